package cli_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/webhook"
)

// server is a running sanmon serve.
type server struct {
	*testing.T
	url, logFile string
	ca           []byte
	client       *http.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, file, text string) string {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func serve(t *testing.T, args ...string) *server {
	t.Helper()
	folder := t.TempDir()
	ca, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	s := &server{T: t, ca: ca, logFile: folder + "/log", client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}}
	command := exec.Command("sanmon", append(args, "--listen=127.0.0.1:0", "--reload-interval=20ms",
		"--tls-cert", write(t, folder+"/tls.crt", string(ca)), "--tls-key", write(t, folder+"/tls.key", string(key)))...)
	command.Args = slices.Insert(command.Args, 1, "serve")
	log := must(os.Create(s.logFile))
	defer log.Close()
	command.Stderr = log
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.client.CloseIdleConnections()
		if err := errors.Join(command.Process.Signal(os.Interrupt), command.Wait()); err != nil {
			t.Errorf("serve did not end cleanly: %v\n%s", err, must(os.ReadFile(s.logFile)))
		}
	})
	s.url = "https://" + s.awaitLog(`listening address=(\S+)`)[1]
	return s
}

func (s *server) awaitLog(pattern string) (found []string) {
	s.Helper()
	controlplane.Eventually(s, func() error {
		log := string(must(os.ReadFile(s.logFile)))
		if found = regexp.MustCompile(pattern).FindStringSubmatch(log); found == nil {
			return fmt.Errorf("the log has no %s:\n%s", pattern, log)
		}
		return nil
	})
	return found
}

// call returns the status and the body of an answer, as one text.
func (s *server) call(method, route, body string) string {
	response, err := s.client.Do(must(http.NewRequestWithContext(s.Context(), method, s.url+route, strings.NewReader(body))))
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
}

func (s *server) expect(method, route, body, pattern string) {
	s.Helper()
	if got := s.call(method, route, body); !regexp.MustCompile(pattern).MatchString(got) {
		s.Errorf("%s %s with %.200s answered %.2000s\nwant %s", method, route, body, got, pattern)
	}
}

// podReview has its header after its object, which kube-apiserver never does.
func podReview(container string) string {
	return `{"request": {"uid": "a\"1", "operation": "CREATE", "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [` +
		container + `]}}, "namespace": "shop", "kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"}},
		"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`
}

func example(name string) string { return filepath.Join(corpustest.Root(), "examples", name) }

func TestServeRefusesBadBodiesAndCarriesOn(t *testing.T) {
	t.Parallel()
	s := serve(t, "--policies", example("policies"))
	good := podReview(`{"name": "c", "image": "c:1"}`)
	for _, body := range []string{
		"", "[]", good[:100], good + "x", strings.Repeat(`{"request":`, 100_000), `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`,
		strings.Replace(good, "CREATE", "create", 1), strings.Replace(good, `"object"`, `"other"`, 1), strings.Replace(good, "AdmissionReview", "Pod", 1),
	} {
		s.expect("POST", "/validate", body, "^400 ")
	}
	s.expect("POST", "/validate", strings.Repeat(" ", webhook.MaxBodyBytes+1), "^413 ")
	s.expect("GET", "/validate", "", "^405 ")
	s.expect("GET", "/readyz", "", "^200 ok")
	s.expect("POST", "/validate", good, `^200 .*"uid":"a\\"1","allowed":true`)
	s.expect("POST", "/v1/admit", podReview(`{"securityContext": {"privileged": true}}`), `"allowed":false.*Policy no-privileged failed: Containers must not`)
	s.expect("POST", "/validate?timeout=1ns", good, `"allowed":false.*deadline exceeded`)
	s.expect("GET", "/metrics", "", `sanmon_admission_requests_total\{phase="validate",result="refused"\} 10`)
}

func TestServeReloadsAndKeepsTheLastGoodSet(t *testing.T) {
	t.Parallel()
	folder, original := t.TempDir(), string(must(os.ReadFile(example("policies/kyverno-cel.yaml"))))
	file, privileged := write(t, folder+"/policy.yaml", original), podReview(`{"securityContext": {"privileged": true}}`)
	s := serve(t, "--policies", folder, "--policies", example("policies/vap.yaml"))

	write(t, file, strings.Replace(original, ".all(", ".al(", 1))
	s.awaitLog(`edit is refused.*policy.yaml:\d+`)
	s.expect("POST", "/validate", privileged, `"allowed":false`)
	s.expect("GET", "/metrics", "", `sanmon_policies_stale 1`)

	write(t, file, strings.Replace(original, "[Deny]", "[Warn]", 1))
	s.awaitLog(`(?s)edit is refused.*"policies loaded" rules=\d+ compiled=1`)
	s.expect("POST", "/validate", privileged, `"allowed":true,"warnings":\["Policy no-privileged failed`)
}

func TestServeGivesTheBenchmarksVerdicts(t *testing.T) {
	t.Parallel()
	reviews := slices.Collect(bytes.Lines(must(os.ReadFile(corpustest.Path(t, "bench", "reviews.jsonl")))))
	verdicts := slices.Collect(bytes.Lines(must(os.ReadFile(corpustest.Path(t, "bench", "reviews.expect")))))
	for _, set := range []string{"kyverno-classic", "kyverno-cel", "gatekeeper-cel", "gatekeeper-rego"} {
		t.Run(set, func(t *testing.T) {
			s := serve(t, "--policies", corpustest.Path(t, "bench", "sets", set+".yaml"), "--inventory", corpustest.Path(t, "bench", "namespaces.yaml"))
			for i, review := range reviews {
				s.expect("POST", "/validate", string(review), fmt.Sprintf(`^200 .*"allowed":%v`, bytes.HasPrefix(verdicts[i], []byte("allow"))))
			}
			if metrics := s.call("GET", "/metrics", ""); strings.Contains(metrics, "sanmon_rule_errors_total{") {
				t.Errorf("a verdict came from an error:\n%s", metrics)
			}
		})
	}
}

func TestServeBehindARealAPIServer(t *testing.T) {
	t.Parallel()
	plane := controlplane.ForTest(t)
	owner := strings.Replace(string(must(os.ReadFile(example("policies/vap.yaml")))), "[Warn]", "[Deny]", 1)
	s := serve(t, "--policies", write(t, t.TempDir()+"/owner.yaml", owner), "--policies", example("policies/kyverno.yaml"))
	for kind, route := range map[string]string{"Validating": "/validate", "Mutating": "/mutate"} {
		if err := plane.Create(t.Context(), corpustest.Object(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: sanmon}
webhooks:
  - name: test.sanmon.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [deployments, services]}]`,
			kind, s.url+route, base64.StdEncoding.EncodeToString(s.ca)))); err != nil {
			t.Fatal(err)
		}
	}
	if err := plane.CreateNamespace(t.Context(), "shop", nil); err != nil {
		t.Fatal(err)
	}
	shop := corpustest.Read(t, example("manifests/shop.yaml"))
	good, service := shop[0].Object, shop[1].Object
	for _, bad := range []doc.Object{
		doc.Delete(good, doc.Path{"metadata", "annotations"}),
		doc.Set(good, doc.Path{"metadata", "annotations", "owner"}, "someone@example.org"),
	} {
		controlplane.Eventually(t, func() error {
			if _, err := plane.DryRun(t.Context(), bad); err == nil || !strings.Contains(err.Error(), `"test.sanmon.dev" denied the request`) ||
				!strings.Contains(err.Error(), "owner-invalid") {
				return errors.Join(errors.New("a bad Deployment was not denied"), err)
			}
			return nil
		})
	}
	if err := plane.Create(t.Context(), good); err != nil {
		t.Errorf("a good Deployment was refused: %v", err)
	}
	controlplane.Eventually(t, func() error {
		stored, err := plane.DryRun(t.Context(), service)
		if kube.Labels(stored).Get("tier") != "internal" {
			return errors.Join(errors.New("the Service was not mutated"), err)
		}
		return nil
	})
}
