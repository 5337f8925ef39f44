package kyverno_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

func lines(tb testing.TB, path ...string) []string {
	tb.Helper()
	text, err := os.ReadFile(corpustest.Path(tb, path...))
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Split(strings.TrimRight(string(text), "\n"), "\n")
}

// noCluster is what Kyverno's CLI has when it is given none.
type noCluster struct{ policy.Cluster }

func (noCluster) Get(context.Context, schema.GroupVersionKind, string, string) (doc.Object, error) {
	return nil, policy.ErrUnavailable
}

func (noCluster) Call(context.Context, string, string, any) (any, error) {
	return nil, policy.ErrUnavailable
}

func cliRequest(object doc.Object) *policy.Request {
	world := inventory.New().World()
	world.Cluster = noCluster{world.Cluster}
	if kube.Namespace(object) == "" {
		object = doc.Set(object, doc.Path{"metadata", "namespace"}, "default")
	}
	request := policy.NewRequest(world, policy.Create, object)
	request.Origin = policy.KyvernoCLI
	return request
}

func TestRecordedVerdicts(t *testing.T) {
	for _, set := range []string{"classic", "classic-cel"} {
		t.Run(set, func(t *testing.T) {
			var rules []*policy.Rule
			for _, file := range lines(t, "corpus", "kyverno-verdicts", set+".policies.txt") {
				rules = append(rules, compile(t, corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library", file)))...)
			}
			snapshot := engine.New(rules)
			var got []string
			for _, source := range corpustest.Read(t, corpustest.Path(t, "corpus", "manifests")) {
				request := cliRequest(source.Object)
				for _, result := range snapshot.Run(t.Context(), request, policy.Validate).Results {
					message := ""
					if result.Decision == policy.Violation {
						message = strings.Join(strings.Fields(result.Message), " ")
					}
					got = append(got, strings.Join([]string{result.Rule.Policy.Name, result.Rule.Name, request.Kind.Kind, request.Name, string(result.Decision), message}, "\t"))
				}
			}
			want := lines(t, "corpus", "kyverno-verdicts", set+".tsv")[1:]
			slices.Sort(got)
			slices.Sort(want)
			for _, row := range want {
				if _, found := slices.BinarySearch(got, row); !found {
					t.Errorf("missing:    %s", row)
				}
			}
			for _, row := range got {
				if _, found := slices.BinarySearch(want, row); !found {
					t.Errorf("unexpected: %s", row)
				}
			}
			t.Logf("%d recorded verdicts", len(want))
		})
	}
}

func benchmarkSet(tb testing.TB) (*engine.Snapshot, []doc.Object) {
	tb.Helper()
	var pods []doc.Object
	for _, line := range lines(tb, "bench", "reviews.jsonl") {
		review, err := doc.Decode(line)
		if err != nil {
			tb.Fatal(err)
		}
		pods = append(pods, doc.Get[doc.Object](review, "request", "object"))
	}
	return engine.New(compile(tb, corpustest.Read(tb, corpustest.Path(tb, "bench", "sets", "kyverno-classic.yaml")))), pods
}

func TestBenchmarkVerdicts(t *testing.T) {
	snapshot, pods := benchmarkSet(t)
	world := inventory.New().World()
	for i, want := range lines(t, "bench", "reviews.expect") {
		request := policy.NewRequest(world, policy.Create, pods[i])
		request.Object = selected(snapshot.Fields(request, policy.Validate), pods[i])
		if verdict := snapshot.Run(t.Context(), request); verdict.Denied() != (want != "allow") {
			t.Errorf("review %d: denied is %v, want %s", i+1, verdict.Denied(), want)
		}
	}
}

func BenchmarkSet(b *testing.B) {
	snapshot, pods := benchmarkSet(b)
	b.Run("reviews", func(b *testing.B) { benchmark(b, snapshot, policy.Validate, pods) })
	for _, size := range []int{10, 100, 1000} {
		containers := doc.Get[[]any](pods[0], "spec", "containers")[:1]
		pod := doc.Set(pods[0], doc.Path{"spec", "containers"}, slices.Repeat(containers, size))
		b.Run(fmt.Sprint(size, " containers"), func(b *testing.B) { benchmark(b, snapshot, policy.Validate, []doc.Object{pod}) })
	}
}

func benchmark(b *testing.B, snapshot *engine.Snapshot, stage policy.Stage, objects []doc.Object) {
	world := inventory.New().World()
	var verdict engine.Verdict
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		snapshot.RunInto(b.Context(), &verdict, policy.NewRequest(world, policy.Create, objects[i%len(objects)]), stage)
	}
}

// TestCorpusLoads compiles every policy file that Kyverno accepts.
func TestCorpusLoads(t *testing.T) {
	loaded := 0
	for _, folder := range []string{"kyverno-library", "kyverno-cli", "kyverno-cluster"} {
		err := filepath.WalkDir(corpustest.Path(t, "corpus", folder), func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			sources := policiesIn(t, file)
			result := policy.Build{Lenient: folder == "kyverno-cli"}
			build(sources, &result)
			switch err := result.Err(); {
			case err == nil:
				loaded += len(sources)
			case !strings.Contains(err.Error(), "Sanmon reaches no") && !expectedToBeRefused(file):
				t.Error(err)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if t.Logf("%d documents loaded", loaded); loaded == 0 {
		t.Fail()
	}
}

// policiesIn leaves out the partial policies that Chainsaw compares with a cluster's.
func policiesIn(t *testing.T, file string) []*policy.Source {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(file) != ".yaml" || !bytes.Contains(text, []byte("apiVersion: kyverno.io/")) {
		return nil
	}
	documents, _ := manifest.Parse(file, text)
	var sources []*policy.Source
	for _, document := range documents {
		if object := document.Source.Object; kube.KindOf(object).Group == "kyverno.io" && len(doc.Get[doc.Object](object, "spec")) > 0 && object["status"] == nil {
			sources = append(sources, document.Source)
		}
	}
	return sources
}

// expectedToBeRefused reports whether the Chainsaw test beside file expects an error of it.
func expectedToBeRefused(file string) bool {
	if filepath.Base(file) == "schedule-based-quotas.yaml" {
		// This one of the library has no test, and does not fit Kyverno's schema.
		return true
	}
	documents, _ := manifest.ParseFile(filepath.Join(filepath.Dir(file), "chainsaw-test.yaml"))
	for _, document := range documents {
		for _, step := range doc.Get[[]any](document.Value, "spec", "steps") {
			for _, try := range doc.Get[[]any](step, "try") {
				if text := fmt.Sprint(try); strings.Contains(text, filepath.Base(file)) && strings.Contains(text, "$error") {
					return true
				}
			}
		}
	}
	return false
}
