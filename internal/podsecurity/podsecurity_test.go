package podsecurity

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

func evaluate(t *testing.T, level, object string, exclusions ...Exclusion) (Report, error) {
	t.Helper()
	standard, err := Compile(level, "latest", exclusions)
	if err != nil {
		t.Fatal(err)
	}
	return standard.Evaluate(corpustest.Object(t, "apiVersion: v1\n"+object))
}

func paths(report Report) string {
	var found []string
	report.Each(func(path doc.Path, _ string) { found = append(found, path.String()) })
	return strings.Join(found, " ")
}

func TestExclusions(t *testing.T) {
	const (
		object = `kind: Pod
spec:
  hostPID: true
  containers:
  - {name: a, image: "mesh:1", securityContext: {capabilities: {add: [NET_RAW, NET_ADMIN, CHOWN]}}}
  - {name: b, image: "app:1", securityContext: {capabilities: {add: [NET_RAW]}}}`
		field         = "spec.containers[*].securityContext.capabilities.add"
		a, b, hostPID = "spec.containers[0].securityContext.capabilities.add ", "spec.containers[1].securityContext.capabilities.add ", "spec.hostPID"
	)
	for name, test := range map[string]struct {
		exclusion Exclusion
		left      string
	}{
		"by image":                {Exclusion{"Capabilities", []string{"mesh*"}, "", nil}, b + hostPID},
		"containers need images":  {Exclusion{"Capabilities", nil, "", nil}, a + b + hostPID},
		"all values must fit":     {Exclusion{"Capabilities", []string{"*"}, field, []string{"NET_RAW"}}, a + hostPID},
		"wildcard values":         {Exclusion{"Capabilities", []string{"*"}, field, []string{"NET_*"}}, hostPID},
		"another field":           {Exclusion{"Host Namespaces", nil, "spec.hostIPC", []string{"true"}}, a + b + hostPID},
		"the Pod's own field":     {Exclusion{"Host Namespaces", nil, hostPID, []string{"true"}}, a + b},
		"images miss Pod's field": {Exclusion{"Host Namespaces", []string{"*"}, "", nil}, a + b + hostPID},
	} {
		want := strings.TrimSpace(test.left)
		if report, err := evaluate(t, "baseline", object, test.exclusion); err != nil || paths(report) != want {
			t.Errorf("%s: left %s, %v", name, paths(report), err)
		}
		whole, _ := evaluate(t, "baseline", object)
		exception, _ := CompileExclusions([]Exclusion{test.exclusion})
		if got := paths(whole.Without(exception)); got != want || paths(whole) != a+b+hostPID {
			t.Errorf("%s, as an exception: left %s of %s", name, got, paths(whole))
		}
	}
}

func TestMessageOfAWorkload(t *testing.T) {
	report, err := evaluate(t, "restricted", `kind: Deployment
spec:
  template:
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes: [{nfs: {}}]
      containers: [{securityContext: {capabilities: {add: [KILL, CHOWN]}}}]`)
	const container = "spec.template.spec.containers[0].securityContext"
	want := `Validation rule 'r' failed. It violates PodSecurity "restricted:latest": ` +
		`(Forbidden reason: allowPrivilegeEscalation != false, field error list: [` + container + `.allowPrivilegeEscalation is forbidden, forbidden values found: nil])` +
		`(Forbidden reason: unrestricted capabilities, field error list: [` + container + `.capabilities.drop: Required value, ` +
		container + `.capabilities.add is forbidden, forbidden values found: [CHOWN KILL]])` +
		`(Forbidden reason: restricted volume types, field error list: [spec.template.spec.volumes[0].nfs: Forbidden])`
	if err != nil || report.Message("r") != want {
		t.Errorf("%v\n got %s\nwant %s", err, report.Message("r"), want)
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	for _, object := range []string{
		"kind: Service",
		"kind: Pod\nspec: {containers: {a: b}}",
		"kind: Pod\nspec: {containers: [{securityContext: {privileged: 'true'}}]}",
		"kind: Pod\nspec: {containers: [{ports: [{hostPort: '80'}]}]}",
		"kind: CronJob\nspec: {jobTemplate: []}",
	} {
		if _, err := evaluate(t, "baseline", object); err == nil {
			t.Errorf("no error for %s", object)
		}
	}
}

func TestBadRules(t *testing.T) {
	for _, test := range [][4]string{
		{"strict", "", "Seccomp", "not one of"},
		{"baseline", "1.25", "Seccomp", "v1.x"},
		{"baseline", "v1.25", "Host Port", `did you mean "Host Ports"`},
	} {
		if _, err := Compile(test[0], test[1], []Exclusion{{ControlName: test[2]}}); err == nil || !strings.Contains(err.Error(), test[3]) {
			t.Errorf("%v: got %v", test, err)
		}
	}
}

func compliant(tb testing.TB) (*Standard, doc.Object) {
	standard, _ := Compile("restricted", "", nil)
	const container = "{name: a, ports: [{containerPort: 80}], livenessProbe: {httpGet: {port: 80}}, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}"
	return standard, corpustest.Object(tb, `{apiVersion: v1, kind: Pod, metadata: {annotations: {a: b}}, spec: {volumes: [{emptyDir: {}}],
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [`+container+`, `+container+`]}}`)
}

func TestAPassAllocatesOnce(t *testing.T) {
	standard, object := compliant(t)
	allocations := testing.AllocsPerRun(10, func() {
		if report, err := standard.Evaluate(object); err != nil || !report.Passed() {
			t.Fatal(paths(report), err)
		}
	})
	if allocations > 1 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkEvaluate(b *testing.B) {
	standard, object := compliant(b)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = standard.Evaluate(object)
	}
}
