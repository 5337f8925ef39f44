package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/contract/scratch"
)

// recordsIn returns those among the lines of an output.
func recordsIn(output string) (records []evidence.Record) {
	for line := range strings.Lines(output) {
		if record := (evidence.Record{}); json.Unmarshal([]byte(line), &record) == nil {
			records = append(records, record)
		}
	}
	return records
}

func (b *testbed) writeContract() {
	for _, file := range []string{"contract.yaml", "vap.yaml", "gatekeeper.yaml", "classic.yaml"} {
		b.copy(file)
	}
	b.copy("cel.yaml", "spec:\n", "spec:\n  failurePolicy: Ignore\n")
	for file, owner := range map[string]string{"good.json": "a@example.com", "bad.json": "a@example.org"} {
		b.ok(os.WriteFile(filepath.Join(b.work, file), must(json.Marshal(b.deployment("web", owner))), 0o600))
	}
}

// copies returns what test --cluster has in the cluster. No controller finishes the deletion of a namespace here.
func (b *testbed) copies() (keys []string) {
	api := must(inspect.Discover(b.Context(), b.admin))
	for _, stored := range api.Stored {
		// Sanmon removes the definition of a template's constraints, and a garbage collector the reports.
		if slices.Contains([]string{"Event", "PolicyReport"}, stored.Kind) {
			continue
		}
		objects, _ := api.All(b.Context(), schema.GroupKind{Group: stored.Group, Kind: stored.Kind}) // A kind may be on its way out.
		for _, object := range objects {
			owners := doc.Get[[]any](object, "metadata", "ownerReferences")
			ours := kube.Labels(object).Has(scratch.Label) || strings.HasPrefix(kube.Namespace(object), "sanmon-") || len(owners) > 0 && doc.Get[string](owners[0], "kind") == "Namespace"
			if ours && doc.Get[any](object, "metadata", "deletionTimestamp") == nil {
				keys = append(keys, inspect.Key(object))
			}
		}
	}
	return keys
}

// The other tests list every policy and every kind, so these come and go before they start.
func TestLiveContracts(t *testing.T) {
	t.Run("five failures", func(t *testing.T) {
		b := newTestbed(t, "live")
		b.writeContract()
		b.apply(b.deployment("legacy", ""))
		output := b.sanmon(0, "test", "--cluster", "--disruptive", "--wait="+patience.String(), "-o", "jsonl", "contract.yaml")
		got := map[string]string{}
		for _, r := range recordsIn(output) {
			got[r.Case+r.Check+" "+r.Implementation] = fmt.Sprint(r.Status, " ", r.Decision, " ", r.Reason, " ", r.Blocks)
			if r.Case != "" && (r.AuditID == "" || r.Phase != evidence.Admission) {
				t.Errorf("%s of %s was not sent to the cluster", r.Case, r.Implementation)
			}
		}
		for key, want := range map[string]string{
			"good vap":                     "pass allow  false",
			"bad vap":                      "pass violation foreign-owner true",
			"bad gatekeeper":               "pass violation foreign-owner true",
			"disowned cel-ignore":          "pass violation foreign-owner true",
			"missing-parameter vap":        "pass error parameter-missing true",
			"missing-parameter gatekeeper": "skipped allow  false",
			"expression-error vap":         "pass error expression-error true",
			"expression-error classic":     "pass error expression-error true",
			"outage vap":                   "pass error evaluator-unavailable true",
			"outage classic":               "pass error evaluator-unavailable true",
			"outage cel-ignore":            "pass error evaluator-unavailable false",
			"scanExisting gatekeeper":      "pass violation foreign-owner false",
			"scanExisting cel-ignore":      "pass violation foreign-owner false",
		} {
			if got[key] != want {
				t.Errorf("%s: got %q, want %q", key, got[key], want)
			}
		}
		b.ok(contains(output, "1 existing violation, which only a scan finds: Deployment live/legacy"))
		if left := b.copies(); len(left) > 0 {
			t.Errorf("left in the cluster: %v", left)
		}
	})

	t.Run("interrupted", func(t *testing.T) {
		b := newTestbed(t, "interrupted")
		b.writeContract()
		var output strings.Builder
		command, since := b.command("test", "--cluster", "--implementation=vap", "contract.yaml"), len(must(os.ReadFile(b.auditLog)))
		command.Stderr = &output
		b.ok(command.Start())
		b.eventually(func() error {
			return contains(string(must(os.ReadFile(b.auditLog))[since:]), `"resource":"validatingadmissionpolicybindings"`)
		})
		b.ok(command.Process.Signal(syscall.SIGINT))
		b.ok(errors.Join(contains(command.Wait(), "exit status 2"), contains(output.String(), "interrupted")))
		if left := b.copies(); len(left) > 0 {
			t.Errorf("left in the cluster: %v", left)
		}
		// Each copy has a tag of its own, and none may lose a binding after its policy.
		policyGone, bindings := map[string]bool{}, 0
		_, err := (&evidence.Reader{Types: kube.NewTypes()}).Read(t.Context(), evidence.Logs{Audit: []string{b.auditLog}}, func(r *evidence.Request) {
			_, tag, _ := strings.Cut(strings.TrimSuffix(r.About.Name, "-witness"), "-test")
			if r.Operation == policy.Delete && r.About.Kind == "ValidatingAdmissionPolicyBinding" {
				if bindings++; policyGone[tag] {
					t.Errorf("%s was deleted after a policy", r.About)
				}
			}
			policyGone[tag] = policyGone[tag] || r.Operation == policy.Delete && r.About.Kind == "ValidatingAdmissionPolicy"
		})
		if b.ok(err); bindings == 0 {
			t.Error("no binding was deleted")
		}
	})

	t.Run("no workload starts a Pod", func(t *testing.T) {
		b := newTestbed(t, "pods")
		pod := corpustest.Object(t, `{apiVersion: v1, kind: Pod, metadata: {name: sent, namespace: pods}, spec: {containers: [{name: web, image: web}]}}`)
		stored := []doc.Object{b.deployment("web", ""), doc.Set(pod, doc.Path{"metadata", "name"}, "stored")}
		api := must(inspect.Discover(b.Context(), b.admin))
		copied := scratch.Open(b.Context(), api, patience).NewCopy(scratch.Setup{Subjects: []doc.Object{pod}, Stored: stored})
		defer func() { b.ok(copied.Close(b.Context())) }()
		b.ok(copied.Furnish(b.Context()))
		pods := must(api.All(b.Context(), schema.GroupKind{Kind: "Pod"}))
		started := doc.Set(pod, doc.Path{"metadata", "namespace"}, kube.Namespace(pods[0]))
		b.eventually(func() error {
			return contains(must(dryrun.Send(b.Context(), b.admin, dryrun.Request{Object: started})).Refusal, "exceeded quota")
		})
		if answer, _, err := copied.Send(b.Context(), dryrun.Request{Object: pod}); err != nil || !answer.Admitted {
			t.Errorf("a case's own Pod: %+v, %v", answer, err)
		}
	})

	t.Run("guards", func(t *testing.T) {
		b := newTestbed(t, "guards")
		b.writeContract()
		b.ok(os.WriteFile(filepath.Join(b.work, "classic.yaml"), []byte(mutating), 0o600))
		b.ok(contains(b.sanmon(1, "test", "--cluster", "--implementation=classic", "--implementation=cel-ignore", "contract.yaml"),
			"only validations are run in a cluster", "not run: its executor is not healthy",
			"not run: cutting off the evaluator needs --disruptive", "not run: storing Deployment guards/web needs --disruptive"))
	})
}

const mutating = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: guards}, spec: {rules: [
  {name: label, match: {any: [{resources: {kinds: [Deployment]}}]}, mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}}]}}`
