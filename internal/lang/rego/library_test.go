package rego

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
)

// sample is a template with the parameters of its constraints, and objects to try.
type sample struct {
	name       string
	source     Source
	parameters []any
	objects    []doc.Object
}

func sourceOf(template doc.Object) (Source, bool) {
	holder := doc.Get[any](template, "spec", "targets", "0")
	for _, code := range doc.Get[[]any](holder, "code") {
		if doc.Get[string](code, "engine") == "Rego" {
			holder = doc.Get[any](code, "source")
		}
	}
	source := Source{Module: doc.Get[string](holder, "rego"), V1: doc.Get[string](holder, "version") == "v1"}
	for _, lib := range doc.Get[[]any](holder, "libs") {
		source.Libs = append(source.Libs, fmt.Sprint(lib))
	}
	return source, source.Module != ""
}

// readSamples returns the templates at paths. All other objects there go with each.
func readSamples(tb testing.TB, paths ...string) (samples []sample) {
	tb.Helper()
	var objects []doc.Object
	parameters := map[string][]any{}
	for _, read := range corpustest.Read(tb, paths...) {
		if source, ok := sourceOf(read.Object); ok {
			samples = append(samples, sample{name: doc.Get[string](read.Object, "spec", "crd", "spec", "names", "kind"), source: source})
		} else if kind := doc.Get[string](read.Object, "kind"); strings.HasPrefix(doc.Get[string](read.Object, "apiVersion"), "constraints.") {
			parameters[kind] = append(parameters[kind], doc.Get[any](read.Object, "spec", "parameters"))
		} else {
			objects = append(objects, read.Object)
		}
	}
	for i := range samples {
		samples[i].parameters, samples[i].objects = parameters[samples[i].name], objects
	}
	return samples
}

func librarySamples(tb testing.TB) (samples []sample) {
	tb.Helper()
	err := filepath.WalkDir(corpustest.Path(tb, "corpus", "gatekeeper-library"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "template.yaml" {
			samples = append(samples, readSamples(tb, path, filepath.Join(filepath.Dir(path), "samples"))...)
		}
		return err
	})
	if err != nil || len(samples) < 30 {
		tb.Fatalf("found %d templates: %v", len(samples), err)
	}
	return samples
}

func benchmarkSamples(tb testing.TB) (samples []sample, reviews []doc.Object) {
	tb.Helper()
	text, err := os.ReadFile(corpustest.Path(tb, "bench", "reviews.jsonl"))
	if err != nil {
		tb.Fatal(err)
	}
	var pods []doc.Object
	for line := range strings.Lines(string(text)) {
		review, err := doc.Decode(line)
		if err != nil {
			tb.Fatal(err)
		}
		reviews = append(reviews, doc.Get[doc.Object](review, "request"))
		pods = append(pods, doc.Get[doc.Object](review, "request", "object"))
	}
	samples = readSamples(tb, corpustest.Path(tb, "bench", "sets", "gatekeeper-rego.yaml"))
	for i := range samples {
		samples[i].objects = pods
	}
	return samples, reviews
}

func reviewOf(object doc.Object) doc.Object {
	if doc.Get[string](object, "kind") == "AdmissionReview" {
		return doc.Get[doc.Object](object, "request")
	}
	group, version, _ := strings.Cut(doc.Get[string](object, "apiVersion"), "/")
	if version == "" {
		group, version = "", group
	}
	return doc.Object{
		"kind":      doc.Object{"group": group, "version": version, "kind": object["kind"]},
		"name":      doc.Get[string](object, "metadata", "name"),
		"namespace": doc.Get[string](object, "metadata", "namespace"),
		"operation": "CREATE", "object": object, "oldObject": nil,
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func oddValue(random *rand.Rand) any {
	return pick[any](random, nil, true, false, "", "*", "a", "1Gi", "100m", "/", "Localhost", "UPDATE", int64(0), int64(1), int64(-1),
		int64(1000000), int64(1<<62+1), 0.5, 2.0, 1234567.5, []any{}, []any{"a", "a"}, doc.Object{}, doc.Object{"name": "a"})
}

// mutate changes, drops, repeats or reshapes one random part of a copy of node.
func mutate(random *rand.Rand, node any) any {
	switch node := node.(type) {
	case doc.Object:
		if len(node) > 0 && random.IntN(15) > 0 {
			node = maps.Clone(node)
			name := pick(random, slices.Sorted(maps.Keys(node))...)
			if node[name] = mutate(random, node[name]); random.IntN(8) == 0 {
				delete(node, name)
			}
			return node
		}
	case []any:
		if len(node) > 0 && random.IntN(15) > 0 {
			i := random.IntN(len(node))
			changed := mutate(random, node[i])
			return pick[any](random, append(slices.Clone(node), changed), slices.Replace(slices.Clone(node), i, i+1, changed),
				append([]any{changed}, node...), doc.Object{"first": node[0], "second": changed})
		}
	}
	return oddValue(random)
}

// pair is a template on both evaluators.
type pair struct{ compiled, interpreted *Program }

func compilePair(tb testing.TB, source Source) pair {
	tb.Helper()
	return pair{mustCompile(tb, source, Options{}), mustCompile(tb, source, Options{Interpret: true})}
}

func mustCompile(tb testing.TB, source Source, options Options) *Program {
	tb.Helper()
	program, err := Compile(source, options)
	if err != nil {
		tb.Fatal(err)
	}
	if !options.Interpret && program.Fallback() != "" {
		tb.Fatalf("falls back: %s\n%s", program.Fallback(), source.Module)
	}
	return program
}

type outcome struct {
	Violations []Violation
	Error      string
}

func evaluate(ctx context.Context, query *Query, review, objects doc.Object) outcome {
	found, err := query.Violations(ctx, Input{Review: NewReview(review), Inventory: objects})
	if err != nil {
		return outcome{Error: err.Error()}
	}
	return outcome{Violations: found}
}

// agree checks the compiled program against OPA, on the whole review and on the part that it claims to read.
func (p pair) agree(t *testing.T, parameters any, review, objects doc.Object) outcome {
	t.Helper()
	want := evaluate(t.Context(), p.interpreted.Bind(parameters), review, objects)
	if strings.Contains(want.Error, "eval_internal_error") {
		t.Skip("OPA tripped over a fault of its own: ", want.Error)
	}
	named, _ := p.interpreted.Reads().Review.Apply(review).(doc.Object)
	if diff := cmp.Diff(want, evaluate(t.Context(), p.interpreted.Bind(parameters), named, objects)); diff != "" {
		t.Fatalf("OPA reads more than %v:\n%s\nreview: %v", p.interpreted.Reads().Review.Paths(), diff, review)
	}
	selected, _ := p.compiled.Reads().Review.Apply(review).(doc.Object)
	query := p.compiled.Bind(parameters)
	for i, review := range []doc.Object{review, selected} {
		if diff := cmp.Diff(want, evaluate(t.Context(), query, review, objects)); diff != "" {
			t.Fatalf("run %d differs from OPA:\n%s\nparameters: %v\nreview: %v\ninventory: %v", i, diff, parameters, review, objects)
		}
	}
	return want
}

func TestLibraryAgreesWithOPA(t *testing.T) {
	benchmark, _ := benchmarkSamples(t)
	runs, denials, faults := 0, 0, 0
	for i, s := range append(librarySamples(t), benchmark...) {
		t.Run(s.name, func(t *testing.T) {
			both, random := compilePair(t, s.source), rand.New(rand.NewPCG(*seed, uint64(i)))
			unread := doc.Object{"object": doc.Object{"status": "", "metadata": doc.Object{"managedFields": ""}}}
			if kept := fmt.Sprint(both.compiled.Reads().Review.Apply(unread)); strings.Contains(kept, "status") || strings.Contains(kept, "managedFields") {
				t.Errorf("reads too much: %v", both.compiled.Reads().Review.Paths())
			}
			var objects doc.Object
			if both.compiled.Reads().Inventory {
				objects = inventory.New(s.objects...).Inventory()
			}
			for range 60 * *effort {
				parameters, review := pick(random, s.parameters...), maps.Clone(reviewOf(pick(random, s.objects...)))
				if random.IntN(6) == 0 {
					review["operation"], review["oldObject"] = "UPDATE", pick(random, s.objects...)
				}
				for range random.IntN(4) {
					review["object"] = mutate(random, review["object"])
				}
				if random.IntN(3) == 0 {
					parameters = mutate(random, parameters)
				}
				got := both.agree(t, parameters, review, objects)
				runs, denials, faults = runs+1, denials+min(len(got.Violations), 1), faults+min(len(got.Error), 1)
			}
		})
	}
	t.Logf("%d inputs, %d with violations, %d with errors", runs, denials, faults)
	if denials < runs/10 {
		t.Error("too few inputs have violations")
	}
}
