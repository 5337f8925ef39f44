package gatekeeper_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// loadFiles returns the rules at paths, and a world of the other objects there.
func loadFiles(tb testing.TB, options gatekeeper.Options, paths ...string) (*engine.Snapshot, *policy.World) {
	tb.Helper()
	set, err := load.New(gatekeeper.New(options)).Load(corpustest.Read(tb, paths...))
	if err != nil || len(set.Rules) == 0 {
		tb.Fatalf("%v gave no rules: %v", paths, err)
	}
	return engine.New(set.Rules), inventory.New(manifest.Batch{Sources: set.Inventory}.Objects()...).World()
}

func glob(tb testing.TB, folder, pattern string) []string {
	tb.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, pattern))
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no %s in %s: %v", pattern, folder, err)
	}
	return paths
}

func lines(tb testing.TB, file string) []string {
	tb.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// narrowed returns request as the webhook would have decoded it.
func narrowed(snapshot *engine.Snapshot, request *policy.Request) *policy.Request {
	object, _ := snapshot.Fields(request, policy.Validate).Apply(request.Object).(doc.Object)
	return request.WithObject(object)
}

func benchmarkSet(tb testing.TB, name string) (*engine.Snapshot, []*policy.Request) {
	tb.Helper()
	snapshot, world := loadFiles(tb, gatekeeper.Options{}, corpustest.Path(tb, "bench", "sets", name+".yaml"), corpustest.Path(tb, "bench", "namespaces.yaml"))
	var requests []*policy.Request
	for _, line := range lines(tb, corpustest.Path(tb, "bench", "reviews.jsonl")) {
		review, err := new(admission.Decoder).Decode(line, nil)
		if err == nil {
			err = admission.Complete(review.Request, world)
		}
		if err != nil {
			tb.Fatal(err)
		}
		requests = append(requests, narrowed(snapshot, review.Request))
	}
	return snapshot, requests
}

func TestBenchmarkVerdicts(t *testing.T) {
	expected := lines(t, corpustest.Path(t, "bench", "reviews.expect"))
	for _, name := range []string{"gatekeeper-cel", "gatekeeper-rego"} {
		snapshot, requests := benchmarkSet(t, name)
		for i, request := range requests {
			verdict := snapshot.Run(t.Context(), request)
			if got := summary(verdict); verdict.Denied() == (expected[i] == "allow") || strings.Contains(got, "| error") {
				t.Errorf("%s, review %d: got %s, want %s", name, i+1, got, expected[i])
			}
		}
	}
}

func BenchmarkSets(b *testing.B) {
	for _, name := range []string{"gatekeeper-cel", "gatekeeper-rego"} {
		b.Run(name, func(b *testing.B) {
			snapshot, requests := benchmarkSet(b, name)
			var verdict engine.Verdict
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				request := requests[i%len(requests)]
				snapshot.RunInto(b.Context(), &verdict, request.WithObject(request.Object), policy.Validate)
			}
		})
	}
}

func TestLibraryReadsNoMoreThanItDeclares(t *testing.T) {
	for _, template := range glob(t, corpustest.Path(t, "corpus", "gatekeeper-library", "library"), "*/*/template.yaml") {
		objects := corpustest.Read(t, glob(t, filepath.Dir(template), "samples/*/*.yaml")...)
		for _, half := range []string{gatekeeper.CEL, gatekeeper.Rego} {
			snapshot, world := loadFiles(t, gatekeeper.Options{Engine: half}, append(glob(t, filepath.Dir(template), "samples/*/constraint.yaml"), template)...)
			for _, source := range objects {
				request := policy.NewRequest(world, policy.Create, source.Object)
				whole, part := summary(snapshot.Run(t.Context(), request)), summary(snapshot.Run(t.Context(), narrowed(snapshot, request)))
				if whole != part {
					t.Errorf("%s in %s:\nwhole    %s\nnarrowed %s", source.Location, half, whole, part)
				}
			}
		}
	}
}

func TestLibraryMutators(t *testing.T) {
	for _, file := range glob(t, corpustest.Path(t, "corpus", "gatekeeper-library", "mutation"), "*/*/samples/*.yaml") {
		snapshot, world := loadFiles(t, gatekeeper.Options{RefuseConflicts: true}, file)
		example := corpustest.Read(t, glob(t, filepath.Dir(file), "*/example.yaml")...)[0].Object
		example = doc.Set(example, doc.Path{"metadata", "namespace"}, "default")
		first := snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, example))
		if first.Denied() || doc.Equal(first.Object, example) {
			t.Errorf("%s did not mutate its example: %s", file, summary(first))
		}
		if second := snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, first.Object)); !doc.Equal(second.Object, first.Object) {
			t.Errorf("%s mutated its own result", file)
		}
	}
}

func decision(verdict engine.Verdict) string {
	worst := policy.Allow
	for _, result := range verdict.Results {
		if result.Acted() {
			worst = result.Decision
		}
	}
	return string(worst)
}

func TestReportedFaults(t *testing.T) {
	for _, folder := range glob(t, corpustest.Path(t, "cases", "reports"), "gk-*") {
		snapshot, world := loadFiles(t, gatekeeper.Options{}, glob(t, folder, "[^r]*.yaml")...)
		expected, err := doc.Decode(strings.Join(lines(t, filepath.Join(folder, "expect.json")), ""))
		if err != nil {
			t.Fatal(err)
		}
		verdict := snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, corpustest.Read(t, filepath.Join(folder, "resource.yaml"))[0].Object))
		if want := doc.Get[string](expected, "decision"); decision(verdict) != want || len(verdict.Results) == 0 {
			t.Errorf("%s: got %s, want %s", folder, summary(verdict), want)
		}
	}
}

func TestLab(t *testing.T) {
	lab := corpustest.Path(t, "cases", "lab")
	const (
		owner = "fixtures/good fixtures/missing-owner fixtures/invalid-suffix"
		quota = "broken/b-inventory/"
	)
	for _, c := range []struct{ policies, objects, want string }{
		{"gatekeeper/template gatekeeper/constraint", owner, "allow violation violation"},
		{"gatekeeper/template faults/gatekeeper-constraint-no-param", owner, "allow violation allow"},
		{"faults/gatekeeper-wrong-path gatekeeper/constraint", owner, "allow allow allow"},
		{"faults/gatekeeper-conflict gatekeeper/constraint", owner, "error error error"},
		{quota + "gatekeeper/[tc]* " + quota + "inventory/*", quota + "fixtures/*", "allow violation allow"},
		{quota + "gatekeeper/[tc]*", quota + "fixtures/*", "allow allow allow"},
	} {
		files := func(patterns string) (paths []string) {
			for pattern := range strings.FieldsSeq(patterns) {
				paths = append(paths, glob(t, lab, pattern+".yaml")...)
			}
			return paths
		}
		snapshot, world := loadFiles(t, gatekeeper.Options{}, files(c.policies)...)
		var got []string
		for _, source := range corpustest.Read(t, files(c.objects)...) {
			got = append(got, decision(snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, source.Object))))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.policies, got, c.want)
		}
	}
}
