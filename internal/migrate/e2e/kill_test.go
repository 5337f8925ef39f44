package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// intercept runs a step behind a proxy that shows kill each request once kube-apiserver has answered it.
// If kill says so, the process is killed before it gets that answer.
func (b *testbed) intercept(args []string, kill func(write bool, path string) bool) (output string, killed bool) {
	b.Helper()
	var text strings.Builder
	var started sync.Mutex
	kubeconfig := filepath.Join(b.work, "proxy.conf")
	command := b.command(slices.Concat([]string{"migrate"}, args, []string{"--kubeconfig", kubeconfig})...)
	command.Stdout, command.Stderr = &text, &text
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(b.plane.Config.Host)))
	proxy.Transport = must(rest.TransportFor(b.plane.Config))
	proxy.ModifyResponse = func(response *http.Response) error {
		request := response.Request
		// A deletion has its options in its body, so it is known by its effect.
		write := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && !strings.HasSuffix(request.URL.Path, "reviews")
		if request.Method == http.MethodDelete {
			write = b.admin.REST.Get().AbsPath(request.URL.Path).Do(b.Context()).Error() != nil
		}
		started.Lock()
		defer started.Unlock()
		if kill(write, request.URL.Path) {
			return command.Process.Kill()
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	defer server.Close()
	b.ok(clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "proxy", Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}}, Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
	}, kubeconfig))
	started.Lock()
	err := command.Start()
	started.Unlock()
	b.ok(err)
	err = command.Wait()
	b.Logf("$ sanmon migrate %s   (%v)\n%s", strings.Join(args, " "), err, &text)
	return text.String(), command.ProcessState.ExitCode() < 0
}

// killAfterEachWrite runs a step again and again, and lets each run make one write.
func (b *testbed) killAfterEachWrite(args []string, writes int, last string) {
	b.Helper()
	for kills := 0; ; kills++ {
		output, killed := b.intercept(args, func(write bool, _ string) bool { return write })
		if killed && kills < writes {
			continue
		}
		if b.ok(contains(output, last)); kills != writes {
			b.Fatalf("%s was killed %d times, want %d", args[0], kills, writes)
		}
		return
	}
}

// This one goes from a native policy to Gatekeeper, so the old denial hides the new one.
func TestKillInEachStep(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "kill")
	old, updated := b.read("vap.yaml"), b.read("gatekeeper.yaml")
	b.enforce("kubectl", old)
	traffic := b.stream()
	if _, killed := b.intercept([]string{"freeze"}, func(_ bool, path string) bool { return path == "/metrics" }); !killed {
		t.Fatal("freeze was not killed")
	}

	b.killAfterEachWrite(b.step("shadow", "--apply", "--new", b.copy("gatekeeper.yaml")), 2, "gatekeeper/kill observes")
	b.killAfterEachWrite(b.ungated("cutover"), 5, "gatekeeper/kill is in charge")
	b.has(old[1], "<nil>", "spec", "matchConditions")
	b.killAfterEachWrite(b.ungated("retire", "--watch", "0s"), 2, "vap/kill is retired")
	b.isGone(old[1:]...)
	b.delete(old[0])
	traffic.inGap(func() { b.killAfterEachWrite(b.step("rollback", "--apply"), 4, "vap/kill is in charge again") })
	b.has(updated[1], "dryrun", "spec", "enforcementAction")
	b.has(old[2], "[Deny]", "spec", "validationActions")
}

func TestKillThenGoBack(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "back")
	updated := b.read("vap.yaml")
	b.enforce("kubectl", b.read("classic.yaml"))
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("vap.yaml")))
	b.intercept(b.ungated("cutover"), func(write bool, path string) bool { return write && strings.Contains(path, "bindings") })
	b.migrate(1, b.step("status"), "two deniers", "the cutover was not finished")
	b.migrate(1, b.ungated("retire"), "the cutover of back was not finished")
	b.migrate(0, b.step("rollback", "--apply"))
	b.has(updated[1], "<nil>", "spec", "matchConditions")
	b.migrate(0, b.step("status"), "DENY kyverno/back ")

	// A rollback that is killed between its two halves leaves a gap, and the next run lists what came through.
	b.migrate(0, b.ungated("cutover"))
	b.intercept(b.step("rollback", "--apply"), func(write bool, _ string) bool { return write })
	b.migrate(1, b.step("status"), "no denier")
	b.eventually(func() error { return b.try(b.deployment("slipped", "")) })
	b.create(b.deployment("slipped", ""))
	b.migrate(0, b.step("rollback", "--apply"), "ADMITTED  Deployment back/slipped", "1 against the old policy")

	// The pinning of images needs a new owner, and an image policy can be one.
	images := b.read("images.yaml")
	b.apply(images[0])
	b.migrate(1, b.ungated("cutover"), "kyverno/back pins images to digests and vap/back would not")
	b.migrate(0, b.step("shadow", "--emit", "out", "--new", b.copy("images.yaml", "kind: ClusterPolicy\nmetadata: {name: NAME}", "kind: ClusterPolicy\nmetadata: {name: other}")))
	b.ok(contains(string(must(os.ReadFile(filepath.Join(b.work, "out/back/shadow-1-observe/01-imagevalidatingpolicy-back.yaml")))), "mutateDigest: false"))

	// A Secret's data is not saved, and what is saved in its place is not written back.
	secret := b.copy("vap.yaml", "kind: ConfigMap", "kind: Secret", "{name: NAME}", "{name: NAME-secret}", "policyName: NAME", "policyName: NAME-secret", `"@example.com"`, "aHVzaGh1c2g=")
	b.migrate(0, b.step("shadow", "--apply", "--new", secret), "create Secret back/owners")
	saved := filepath.Join(b.work, ".sanmon/policies/back/new.yaml")
	b.ok(contains(string(must(os.ReadFile(saved))), "domain: redacted"))
	b.migrate(0, b.step("shadow", "--new", saved), "Secret back/owners is left out")
}
