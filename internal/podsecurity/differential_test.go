package podsecurity

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	upstream "k8s.io/pod-security-admission/policy"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

// generator sets each field of a table, now and then, to one of its values.
type generator struct {
	*rand.Rand
	pod, container, shared doc.Object
}

func newGenerator(t *testing.T) generator {
	tables := corpustest.Object(t, `
apiVersion: v1
kind: Tables
pod:
  hostNetwork: [true, false]
  hostPID: [true, false]
  hostIPC: [true, null]
  os/name: [windows, linux]
  volumes: [[{hostPath: {path: /a}}], [{emptyDir: {}}, {nfs: {}}], [{name: a}], [{image: {}}, {csi: {}}, {ephemeral: {}}], [{secret: {}, hostPath: {}}]]
  securityContext/sysctls: [[{name: kernel.shm_rmid_forced}], [{name: net.ipv4.ip_local_reserved_ports}], [{name: net.ipv4.tcp_fin_timeout}], [{name: net.ipv4.tcp_rmem}], [{name: kernel.msgmax}]]
container:
  ports: [[{hostPort: 0}], [{containerPort: 1}, {hostPort: 80}]]
  livenessProbe/httpGet/host: ["", a]
  startupProbe/tcpSocket/host: [a]
  lifecycle/preStop/httpGet/host: [a]
  securityContext/privileged: [true, false]
  securityContext/allowPrivilegeEscalation: [true, false, false, null]
  securityContext/procMount: [Default, Unmasked, ""]
  securityContext/capabilities: [{}, {drop: [ALL]}, {drop: [all]}, {drop: [ALL], add: [NET_BIND_SERVICE]}, {drop: [ALL], add: [CHOWN]}, {add: [NET_RAW]}]
shared:
  securityContext/runAsNonRoot: [true, true, false]
  securityContext/runAsUser: [0, 1]
  securityContext/windowsOptions/hostProcess: [true, false]
  securityContext/seccompProfile: [{}, {type: RuntimeDefault}, {type: Localhost}, {type: Unconfined}]
  securityContext/appArmorProfile: [{type: RuntimeDefault}, {type: Unconfined}]
  securityContext/seLinuxOptions: [{type: container_t, level: s0}, {type: container_engine_t}, {type: spc_t}, {user: a}, {role: a}]
`)
	table := func(name string) doc.Object { return doc.Get[doc.Object](tables, name) }
	return generator{rand.New(rand.NewPCG(5, 6)), table("pod"), table("container"), table("shared")}
}

func (g generator) fill(object doc.Object, tables ...doc.Object) doc.Object {
	for _, table := range tables {
		for _, field := range slices.Sorted(maps.Keys(table)) {
			if values := doc.Get[[]any](table, field); g.IntN(4) == 0 {
				object = doc.Set(object, strings.Split(field, "/"), values[g.IntN(len(values))])
			}
		}
	}
	return object
}

func (g generator) object() doc.Object {
	spec := g.fill(doc.Object{"restartPolicy": "Never"}, g.pod, g.shared)
	for _, group := range containerGroups {
		if group == "containers" || g.IntN(4) == 0 {
			spec[group] = []any{g.fill(doc.Object{"name": "a", "image": "a"}, g.container, g.shared)}
		}
	}
	annotations := doc.Object{}
	for _, key := range []string{"container.apparmor.security.beta.kubernetes.io/a", "seccomp.security.alpha.kubernetes.io/pod", "container.seccomp.security.alpha.kubernetes.io/a"} {
		if values := []string{"", "runtime/default", "docker/default", "localhost/a", "unconfined"}; g.IntN(4) == 0 {
			annotations[key] = values[g.IntN(len(values))]
		}
	}
	return doc.Object{"kind": "Pod", "metadata": doc.Object{"annotations": annotations}, "spec": spec}
}

// failedUpstream picks the version of each check as Kyverno does.
func failedUpstream(level string, minor int, pod *corev1.Pod) []string {
	var failed []string
	for _, c := range upstream.DefaultChecks() {
		// Upstream has since split procMount by level.
		if level == "baseline" && c.Level != api.LevelBaseline || c.ID == "procMount_restricted" {
			continue
		}
		chosen := c.Versions[0]
		for _, version := range c.Versions {
			if version.MinimumVersion.Minor() <= minor {
				chosen = version
			}
		}
		if result := chosen.CheckPod(&pod.ObjectMeta, &pod.Spec); !result.Allowed {
			failed = append(failed, fmt.Sprint(c.ID, ": ", result.ForbiddenReason))
		}
	}
	return failed
}

func TestAgreesWithUpstream(t *testing.T) {
	g, selection, seen := newGenerator(t), doc.Select(append(Fields("Pod"), doc.Path{"kind"})...), map[string]bool{}
	for range 2000 {
		object, level, minor := g.object(), []string{"baseline", "restricted"}[g.IntN(2)], 17+g.IntN(18)
		var pod corev1.Pod
		if err := doc.Into(object, &pod); err != nil {
			t.Fatal(err)
		}
		standard, _ := Compile(level, fmt.Sprint("v1.", minor), nil)
		report, err := standard.Evaluate(object)
		var failed []string
		for _, failure := range report.Failures {
			failed, seen[failure.ID] = append(failed, failure.ID+": "+failure.Reason), true
		}
		if want := failedUpstream(level, minor, &pod); err != nil || !slices.Equal(failed, want) {
			t.Fatalf("%s v1.%d on %v: %v\n got %q\nwant %q", level, minor, object, err, failed, want)
		}
		selected, _ := selection.Apply(object).(doc.Object)
		if narrow, _ := standard.Evaluate(selected); narrow.Message("r") != report.Message("r") {
			t.Fatalf("Fields misses something of %v", object)
		}
	}
	if len(seen) != len(allChecks()) {
		t.Errorf("only these checks ever failed: %v", seen)
	}
}
