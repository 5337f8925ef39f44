package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/dossier"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report/page/pagetest"
)

const (
	person   = "oidc:wilhelmina"
	address  = "bartholomew@example.com"
	password = "correct-horse-battery"
)

// createAsPerson stores an object, and returns the refusal.
func (b *testbed) createAsPerson(object doc.Object) error {
	config := rest.CopyConfig(b.plane.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: person, Groups: []string{"system:masters"}}
	stored, _ := must(inspect.Discover(b.Context(), b.admin)).Find(kube.KindOf(object).GroupKind())
	_, err := must(dynamic.NewForConfig(config)).Resource(inspect.Resource(stored)).Namespace(b.namespace).
		Create(b.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	return err
}

func (b *testbed) requireRedacted(what, text string) {
	b.Helper()
	for _, private := range []string{"wilhelmina", "bartholomew", password, base64.StdEncoding.EncodeToString([]byte(password))} {
		if strings.Contains(text, private) {
			b.Errorf("%s has %q in it", what, private)
		}
	}
}

// bundle returns the policy's part of report -o json.
func (b *testbed) bundle(code int, args ...string) dossier.Policy {
	var bundle dossier.Bundle
	output := b.sanmon(code, append([]string{"migrate", "report", b.namespace, "-o", "json"}, args...)...)
	b.requireRedacted("the bundle", output)
	b.ok(json.NewDecoder(strings.NewReader(output)).Decode(&bundle))
	return bundle.Policies[0]
}

// checkFinalBundle follows a migration that passed the diff gate, was rolled back once, and then skipped gates.
func (b *testbed) checkFinalBundle() {
	agreed := draft.Path(state.Dir(filepath.Join(b.work, ".sanmon")), b.namespace)
	loss := "acceptedLosses: [{check: scanExisting, implementation: old, because: " + address + " agreed}]\n"
	b.ok(os.WriteFile(agreed, append(must(os.ReadFile(agreed)), loss...), 0o600))
	p := b.bundle(0)
	if p.Step != state.Retire || p.Old.Revision == "" || p.New.Revision == "" || p.New.Executor != policy.VAP {
		b.Errorf("after %s the sides are %+v and %+v", p.Step, p.Old, p.New)
	}
	if pairs := doc.Get[[]any](p.Diff, "policies"); len(pairs) != 1 || doc.Get[float64](pairs[0], "requests") == 0 || doc.Get[float64](pairs[0], "newCoverage", "reached") == 0 {
		b.Errorf("the diff is %v", p.Diff)
	}
	for _, want := range []dossier.Loss{
		{Source: "contract", Name: "scanExisting", Because: "[redacted] agreed"},
		{Source: "gate", Name: "diff", Because: "a test"},
		{Source: "gate", Name: "shadow", Because: "a test"},
	} {
		if !slices.Contains(p.AcceptedLosses, want) {
			b.Errorf("the accepted losses %v lack %v", p.AcceptedLosses, want)
		}
	}
	var drill []state.Event
	for _, event := range p.RollbackDrill {
		if event.Event == state.Probe && event.AuditID == "" || event.Event == state.Patch && event.Resource == "" || event.Time.IsZero() {
			b.Errorf("the drill has %+v", event)
		}
		if slices.Contains([]state.Event{state.Begin, state.Patch, state.Probe, state.Done}, event.Event) {
			drill = append(drill, event.Event)
		}
	}
	if drill = slices.Compact(drill); !slices.Equal(drill, []state.Event{state.Begin, state.Patch, state.Probe, state.Done}) {
		b.Errorf("the drill is %v: %+v", drill, p.RollbackDrill)
	}
}

func TestEvidence(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "evidence")
	// The old policy quotes the user and the object. The new one wrongly lets example.org in.
	b.apply(b.read("gatekeeper.yaml", `must end with %v", [input.parameters.domain]`, `%v of %v is foreign", [owner, input.review.userInfo.username]`)...)
	b.awaitDenial(b.deployment("bad", ""), "no-owner")
	b.sanmon(0, "migrate", "freeze")
	b.sanmon(0, "migrate", "shadow", "evidence", "--apply", "--new", b.copy("vap.yaml", "endsWith(params.data.domain)", "endsWith(params.data.domain) || variables.owner.endsWith('.org')"))
	logs := []string{"--audit-log", b.auditLog, "--engine-log", b.decisionLog}
	if empty := b.bundle(4, logs...).Window; empty.Verdict != window.Empty {
		t.Errorf("a window without requests is %s", empty.Verdict)
	}

	good := b.deployment("good", address)
	doc.Branch(good, "metadata", "annotations")["note"] = "made by wilhelmina with " + password
	b.ok(errors.Join(
		b.createAsPerson(doc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": doc.Object{"name": "db"}, "stringData": doc.Object{"key": password}}),
		b.createAsPerson(good),
		contains(b.createAsPerson(b.deployment("leaky", password+"@example.net "+password)), "foreign-owner", person, password),
	))
	if alone := b.bundle(0).Window; alone.Verdict != window.ObjectsOnly || alone.Objects.Compared != 1 {
		t.Errorf("with only a kubeconfig: %s", alone.Line())
	}
	p := b.bundle(0, logs...)
	if got := p.Window.Requests; got.Compared != 2 || got.Replayed != 0 || got.Old.Violations != 1 || got.New.Violations != 1 || !slices.Contains(p.Window.Unseen, "an update") {
		t.Errorf("got %+v, and %v unseen", got, p.Window.Unseen)
	}

	i := slices.IndexFunc(p.Denials, func(denial evidence.Record) bool { return denial.Resource.Name == "leaky" })
	if i < 0 {
		t.Fatalf("the denials are %+v", p.Denials)
	}
	trace := append([]string{"migrate", "report", "-o", "jsonl", "--audit-id", p.Denials[i].AuditID}, logs...)
	output, results := b.sanmon(0, trace...), []string(nil)
	for _, r := range recordsIn(output) {
		results = append(results, fmt.Sprint(r.PolicyID, " ", r.Executor, " ", r.Action, " ", r.Reason, " ", r.RequestUID != ""))
	}
	if want := []string{"evidence gatekeeper-rego deny foreign-owner true", "evidence kube-apiserver observe foreign-owner false"}; !slices.Equal(results, want) {
		t.Errorf("got %q, want %q", results, want)
	}
	b.requireRedacted("the request's results", output)
	b.ok(contains(b.sanmon(0, append(trace, "--no-redact")...), person, password))

	b.ok(contains(b.createAsPerson(b.deployment("parting", "bartholomew@example.org")), "foreign-owner"))
	output = b.sanmon(1, append([]string{"migrate", "report"}, logs...)...)
	b.ok(contains(output, "WEAKER decision: CREATE Deployment evidence/parting: violation foreign-owner -> allow", "differ on 1 of 3 requests"))
	b.requireRedacted("the text", output)
	html := b.sanmon(1, append([]string{"migrate", "report", "-o", "html"}, logs...)...)
	b.requireRedacted("the page", html)
	t.Run("page", func(t *testing.T) {
		tab := pagetest.Open(t, []byte(html[:strings.LastIndex(html, "</html>")]))
		all := len(tab.Rows())
		for filter, value := range map[string]string{"policy": "evidence", "namespace": "evidence", "decision": "violation"} {
			tab.Choose(filter, value)
		}
		if rows := tab.Rows(); len(rows) == 0 || len(rows) >= all {
			t.Errorf("the filters leave %d of %d rows", len(rows), all)
		} else if err := contains(rows[0], "weaker", "evidence/parting", "redacted@example.org"); err != nil {
			t.Error(err)
		}
	})

	b.ok(contains(b.sanmon(0, append([]string{"migrate", "record", "evidence"}, logs...)...), "1 allowed and 3 violations (4 logged, 0 stored, 0 made up)"))
	b.ok(contains(b.sanmon(0, "test", ".sanmon/contracts"), "4 passed, 0 failed"))
	b.ok(filepath.WalkDir(filepath.Join(b.work, ".sanmon", "contracts"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			b.requireRedacted(path, string(must(os.ReadFile(path))))
		}
		return err
	}))
	b.ok(contains(b.sanmon(0, "migrate", "record", "evidence"), "kept"))
	b.ok(contains(b.sanmon(0, "migrate", "record", "evidence", "--replace"), "1 allowed and 1 violation (0 logged, 1 stored, 1 made up)"))
}

func TestAnotherClustersFolder(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "foreign")
	baseline := state.Baseline{Version: state.Version, Cluster: "another", Policies: []state.Frozen{{ID: "foreign"}}}
	b.ok(state.WriteJSON(filepath.Join(b.work, ".sanmon", state.FreezeFolder, state.FreezeIndex), baseline))
	for _, step := range []string{"record", "report", "rollback"} {
		b.migrate(2, b.step(step), "belongs to another cluster")
	}
}
