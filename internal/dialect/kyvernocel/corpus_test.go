package kyvernocel_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// policiesBelow returns this dialect's policies and exceptions in a folder of the corpus.
func policiesBelow(t *testing.T, folder string) (found []*policy.Source) {
	t.Helper()
	err := filepath.WalkDir(corpustest.Path(t, "corpus", folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".yaml") || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(data, []byte("apiVersion: policies.kyverno.io/")) {
			return err
		}
		documents, err := manifest.Parse(path, data)
		for _, document := range documents {
			object := document.Source.Object
			kind := kube.KindOf(object)
			// Chainsaw's assertions look like policies, but are about a status or lack most of the spec.
			if dialect().Claims(kind) && object["spec"] != nil && object["status"] == nil {
				found = append(found, document.Source)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestPublicPoliciesLoad(t *testing.T) {
	loader := load.New(dialect())
	invalid := []string{"reject-all-modes-disabled/policy.yaml", "cross-namespace-denied/policy.yaml", "empty-policy-ref/exception.yaml"}
	for folder, atLeast := range map[string]int{"kyverno-library": 100, "kyverno-cli": 50, "kyverno-cluster": 100} {
		sources := policiesBelow(t, folder)
		if len(sources) < atLeast {
			t.Errorf("%s: found only %d policies", folder, len(sources))
		}
		for _, source := range sources {
			if _, err := loader.Load([]*policy.Source{source}); (err != nil) != slices.Contains(invalid, filepath.Base(filepath.Dir(source.Location.File))+"/"+filepath.Base(source.Location.File)) {
				t.Errorf("%s: error = %v", source.Location, err)
			}
		}
	}
}

func lines(tb testing.TB, path string) []string {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

func TestRecordedVerdicts(t *testing.T) {
	corpus := corpustest.Path(t, "corpus")
	var paths []string
	for _, path := range lines(t, filepath.Join(corpus, "kyverno-verdicts", "cel.policies.txt")) {
		paths = append(paths, filepath.Join(corpus, "kyverno-library", path))
	}
	snapshot, world := engine.New(compile(t, corpustest.Read(t, paths...))), inventory.New().World()
	var got []string
	for _, source := range corpustest.Read(t, filepath.Join(corpus, "manifests")) {
		object := doc.Set(source.Object, doc.Path{"metadata", "namespace"}, "default")
		request := policy.NewRequest(world, policy.Create, object)
		for _, result := range snapshot.Run(t.Context(), request, policy.Validate).Results {
			message := ""
			if result.Decision == policy.Violation {
				message = strings.Join(strings.Fields(result.Message), " ")
			}
			row := []string{result.Rule.Policy.Name, result.Rule.Name, request.Kind.Kind, request.Name, string(result.Decision), message}
			got = append(got, strings.Join(row, "\t"))
		}
	}
	want := lines(t, filepath.Join(corpus, "kyverno-verdicts", "cel.tsv"))[1:]
	for i := range want {
		// Kyverno makes up this rule name for an error in a match condition.
		want[i] = strings.Replace(want[i], "\tevaluation\t", "\t\t", 1)
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("verdicts (-Kyverno +ours):\n%s", diff)
	}
}

func benchmarkInput(tb testing.TB) (*engine.Snapshot, []*policy.Request) {
	tb.Helper()
	world := worldOf(corpustest.Read(tb, corpustest.Path(tb, "bench", "namespaces.yaml")))
	var requests []*policy.Request
	for _, line := range lines(tb, corpustest.Path(tb, "bench", "reviews.jsonl")) {
		review, err := doc.Decode(line)
		if err != nil {
			tb.Fatal(err)
		}
		requests = append(requests, policy.NewRequest(world, policy.Create, doc.Get[doc.Object](review, "request", "object")))
	}
	return engine.New(compile(tb, corpustest.Read(tb, corpustest.Path(tb, "bench", "sets", "kyverno-cel.yaml")))), requests
}

func TestBenchmarkVerdictsFromTheFieldsRead(t *testing.T) {
	snapshot, requests := benchmarkInput(t)
	want := lines(t, corpustest.Path(t, "bench", "reviews.expect"))
	if len(want) != len(requests) {
		t.Fatalf("%d verdicts for %d reviews", len(want), len(requests))
	}
	for i, request := range requests {
		whole := snapshot.Run(t.Context(), request, policy.Validate)
		if whole.Denied() != strings.HasPrefix(want[i], "deny") {
			t.Errorf("review %d: denied = %v, want %s", i+1, whole.Denied(), want[i])
		}
		trimmed := doc.Get[doc.Object](snapshot.Fields(request, policy.Validate).Apply(request.Object))
		partial := snapshot.Run(t.Context(), request.WithObject(trimmed), policy.Validate)
		if got, want := summary(partial), summary(whole); got != want {
			t.Errorf("review %d: from the fields read:\n%s\nfrom the whole object:\n%s", i+1, got, want)
		}
	}
}

func BenchmarkSet(b *testing.B) {
	snapshot, requests := benchmarkInput(b)
	var verdict engine.Verdict
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		request := requests[i%len(requests)]
		snapshot.RunInto(b.Context(), &verdict, request.WithObject(request.Object), policy.Validate)
	}
}
