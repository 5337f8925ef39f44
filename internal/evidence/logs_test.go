package evidence

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/kube"
)

func write(t *testing.T, name string, lines ...string) string {
	t.Helper()
	text := []byte(strings.Join(lines, "\n"))
	if strings.HasSuffix(name, ".gz") {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		if _, err := packer.Write(text); err != nil || packer.Close() != nil {
			t.Fatal(err)
		}
		text = packed.Bytes()
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// audited is the creation of a Deployment that takes a tenth of the given second of 1970.
func audited(id string, second int, status, annotations string) string {
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":%q,"stage":"ResponseComplete","requestURI":"/apis/apps/v1/namespaces/shop/deployments",`+
		`"verb":"create","user":{"username":"admin"},"impersonatedUser":{"username":"alice"},`+
		`"objectRef":{"resource":"deployments","namespace":"shop","name":"web","apiGroup":"apps","apiVersion":"v1"},"responseStatus":{%s},`+
		`"requestReceivedTimestamp":"1970-01-01T00:00:%02d.000000Z","stageTimestamp":"1970-01-01T00:00:%02[3]d.100000Z","annotations":{%s}}`, id, status, second, annotations)
}

// logged has the keys that Gatekeeper writes.
func logged(at float64, event, action, message string) string {
	return fmt.Sprintf(`{"level":"info","ts":%f,"logger":"webhook","msg":%q,"details":{"policyId":"x"},"event_type":%q,"constraint_name":"owner","constraint_kind":"K8sOwner",`+
		`"constraint_action":%q,"constraint_enforcement_actions":[],"resource_group":"apps","resource_api_version":"v1","resource_kind":"Deployment",`+
		`"resource_namespace":"shop","resource_name":"web","request_username":"alice"}`, at, message, event, action)
}

func summary(records []Record) string {
	var parts []string
	for _, r := range records {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprint(r.PolicyID, " ", r.Webhook, " ", r.Executor, " ", r.Decision, " ", r.Action, " ", r.Reason, " ", r.Resource.UID)), " "))
	}
	return strings.Join(parts, ", ")
}

func TestJoin(t *testing.T) {
	const created = `"code":201`
	logs := Logs{
		Audit: []string{write(t, "audit.log.gz",
			strings.Replace(audited("early", 1, created, ""), "ResponseComplete", "RequestReceived", 1),
			audited("denied", 1, `"code":403,"message":"admission webhook \"validation.gatekeeper.sh\" denied the request: [owner] no-owner: who?"`,
				`"validation.policy.admission.k8s.io/validation_failure":"[{\"message\":\"no-owner: who?\",\"policy\":\"new\",\"binding\":\"b\",\"validationActions\":[\"Audit\"]}]"`),
			audited("observed", 2, created, ""),
			audited("open", 3, created, `"failed-open.validating.webhook.admission.k8s.io/round_0_index_0":"validation.gatekeeper.sh"`),
			`{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[`+audited("ours", 9, created, `"validate-fail.sanmon.dev/request-uid":"u1"`)+`]}`,
			audited("forbidden", 10, `"code":403,"message":"deployments.apps is forbidden: User cannot create"`, ""),
			`{"kind":"Event","apiVer`,
		)},
		Engine: []string{
			write(t, "gatekeeper.log",
				`I0101 a line of klog {with braces}`,
				"[pod/gatekeeper] "+logged(0.5, "violation_audited", "deny", "no-owner: who?"),
				logged(1.05, "violation", "deny", "denied admission: no-owner: who?"),
				logged(2.2, "violation", "dryrun", "denied admission: template:3: eval_conflict_error: two"),
				logged(7, "violation", "warn", "denied admission: late"),
			),
			write(t, "decisions.log", `{"time":"1970-01-01T00:00:09Z","policyId":"p","executor":"kyverno","phase":"admission","decision":"allow","resource":{"uid":"9"},"requestUid":"u1"}`),
		},
	}
	var got []string
	scans, err := (&Reader{Types: kube.NewTypes()}).Read(t.Context(), logs, func(r *Request) {
		got = append(got, fmt.Sprintf("%s admitted=%v denied=%v watched=%v: %s", r.AuditID, r.Admitted, r.Denied, r.Watched, summary(r.Results)))
		for _, result := range r.Results {
			if result.AuditID != r.AuditID || result.User != "alice" {
				t.Errorf("%s has the result %+v", r.AuditID, result)
			}
		}
	})
	if want := []string{
		"denied admitted=false denied=true watched=true: owner gatekeeper-webhook violation deny no-owner, new kube-apiserver violation observe no-owner",
		"observed admitted=true denied=false watched=true: owner gatekeeper-webhook error observe expression-error",
		"open admitted=true denied=false watched=true: validation.gatekeeper.sh kube-apiserver error evaluator-unavailable",
		"ours admitted=true denied=false watched=false: p kyverno allow 9",
		"forbidden admitted=false denied=false watched=false: ",
		" admitted=false denied=false watched=false: owner gatekeeper-webhook violation warn",
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and\n%s", err, strings.Join(got, "\n"))
	}
	if got, want := summary(scans), "owner gatekeeper-audit violation deny no-owner"; got != want {
		t.Errorf("got the scans %q, want %q", got, want)
	}
}

func TestBadLogs(t *testing.T) {
	event := audited("a", 1, `"code":201`, "")
	for want, logs := range map[string]Logs{
		"a.log:2: the line is not valid JSON": {Audit: []string{write(t, "a.log", event, "{", event)}},
		"b.log:1: the line is not valid JSON": {Audit: []string{write(t, "b.log", "hello")}},
		"c.log:1: this is not an event":       {Audit: []string{write(t, "c.log", logged(1, "violation", "deny", "no"))}},
		"d.log: no line is of":                {Engine: []string{write(t, "d.log", event)}},
		"e.log:1: evidence of version 2":      {Engine: []string{write(t, "e.log", `{"time":1,"version":2,"policyId":"p"}`)}},
		"f.log:1: the line is not valid JSON": {Engine: []string{write(t, "f.log", `{"policyId":"p",`, "")}},
	} {
		if _, err := (&Reader{Types: kube.NewTypes()}).Read(t.Context(), logs, func(*Request) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestScanResults(t *testing.T) {
	got := summary(append(fromConstraint(corpustest.Object(t, `{kind: K8sOwner, metadata: {name: owner}, status: {violations: [
  {enforcementAction: scoped, enforcementActions: [warn], kind: Pod, name: web, message: "no-owner: who?"}]}}`)), fromReport(corpustest.Object(t, `
{kind: PolicyReport, scope: {kind: Pod, name: web, uid: "7"}, results: [
  {source: kyverno, policy: shop/a, rule: r, result: fail, message: "too-big: no"}, {source: KyvernoValidatingPolicy, policy: b, result: error},
  {source: ValidatingAdmissionPolicy, policy: c, result: pass}, {source: Trivy, policy: d, result: fail}]}`))...))
	want := "owner gatekeeper-audit violation warn no-owner, a kyverno-report violation too-big 7, b kyverno-report error expression-error 7, c kyverno-report allow 7"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWhatALogTeachesTheRedactor(t *testing.T) {
	event := strings.NewReplacer(`{"username":"admin"}`, `{"username":"CORP\\bjones","extra":{"sessionName":["dmiller"]}}`, `"resource":"deployments"`, `"resource":"secrets"`,
		`"verb":"create"`, `"verb":"patch","requestObject":[{"op":"add","path":"/data/k","value":"aHVudGVyMg=="}]`).Replace(audited("a", 1, `"code":200`, ""))
	reader := &Reader{Types: kube.NewTypes(), Redactor: NewRedactor()}
	_, err := reader.Read(t.Context(), Logs{Audit: []string{write(t, "audit.log", event)}}, func(*Request) {})
	if got := reader.Redactor.Text("bjones dmiller hunter2"); err != nil || got != "[redacted] [redacted] [redacted]" {
		t.Errorf("got %q, %v", got, err)
	}
}
