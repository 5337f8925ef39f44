package jmespath

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func compile(tb testing.TB, expression string) *Program {
	tb.Helper()
	program, err := Compile(expression)
	if err != nil {
		tb.Fatalf("%s: %v", expression, err)
	}
	return program
}

func pod() doc.Object {
	container := func(name string) any { return doc.Object{"name": name, "image": "registry.example/" + name + ":1"} }
	return doc.Object{"request": doc.Object{"operation": "CREATE", "object": doc.Object{
		"metadata": doc.Object{"labels": nil, "generation": int64(9007199254740993)},
		"spec":     doc.Object{"replicas": int64(3), "containers": []any{container("a"), container("b")}},
	}}}
}

func TestMissingKeysAndNumbers(t *testing.T) {
	for expression, want := range map[string]string{
		"spec.absent.deeper":            `error: Unknown key "absent" in path`,
		"spec && absent":                `error: Unknown key "absent" in path`,
		"metadata.labels.app":           "null",
		"absent || 'default'":           `"default"`,
		"absent == `null`":              "true",
		"!absent":                       "true",
		"absent[]":                      "null",
		"spec.containers[?absent].name": "[]",
		"length(absent)[]":              "null",
		"spec.replicas > `2.5`":         "true",
		"spec.replicas == `3.0`":        "true",
		"spec.replicas > '2'":           "null",
		"add(metadata.generation, `2`)": "9007199254740995",
		"[metadata.generation == `9007199254740993`, metadata.generation > `9007199254740992`]": "[true,true]",
		"keys(spec)": `["containers","replicas"]`,
	} {
		if got := outcome(compile(t, expression).Eval(nil, doc.Get[doc.Object](pod(), "request", "object"))); got != want {
			t.Errorf("%s = %s, want %s", expression, got, want)
		}
	}
}

func TestTruncatedExpressionsAreErrors(t *testing.T) {
	whole := "a.{b: c[?d == `1`] | [0:1], e: sort_by(f, &g)}"
	for end := len("a.{"); end < len(whole); end++ {
		if _, err := Compile(whole[:end]); err == nil {
			t.Errorf("%s compiled", whole[:end])
		}
	}
}

type unavailable struct{}

func (unavailable) Object() (doc.Object, error)     { return nil, policy.ErrUnavailable }
func (unavailable) Field(string) (any, bool, error) { return nil, false, policy.ErrUnavailable }

func TestNothingAbsorbsAFailedLookUp(t *testing.T) {
	for _, expression := range []string{"a", "a || 'b'", "a[]", "a[?b]", "a.*", "*", "!a", "length(@)", "[a][]"} {
		if _, err := compile(t, expression).Eval(nil, unavailable{}); !errors.Is(err, policy.ErrUnavailable) {
			t.Errorf("%s: got %v", expression, err)
		}
	}
}

func TestLongLoopsEndWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, expression := range []string{"[*].a", "[?a][]", "map(&a, @)"} {
		if _, err := compile(t, expression).Eval(&Env{Context: ctx}, make([]any, 1000)); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", expression, err)
		}
	}
}

func TestReadsAreTight(t *testing.T) {
	for expression, want := range map[string]string{
		"request.operation || 'BACKGROUND'":                "[request.operation]",
		"spec.[containers, initContainers][].image":        "[spec.containers.image spec.initContainers.image]",
		"spec.containers[?name == 'a'] | [0].ports[].port": "[spec.containers.name spec.containers.ports.port]",
		"length(spec.volumes)":                             "[spec.volumes]",
		"'constant'":                                       "[]",
	} {
		if got := fmt.Sprint(compile(t, expression).Reads()); got != want {
			t.Errorf("%s reads %s, want %s", expression, got, want)
		}
	}
}

func TestDeterministic(t *testing.T) {
	for expression, want := range map[string]bool{
		"to_upper(a)": true, "time_add(a, '1h')": true,
		"[time_now()]": false, "map(&random('a'), b)": false, "is_external_url(a)": false, "time_since('', a, '')": false,
	} {
		if got := compile(t, expression).Deterministic(); got != want {
			t.Errorf("%s: deterministic is %v", expression, got)
		}
	}
}

func TestProbeSeesEachCondition(t *testing.T) {
	var seen []string
	program, err := CompileWithProbe(`request.object.spec.containers[?name=='b' && !contains(image, ':2')] || "x-y"[0]`, func(condition string) func(bool) {
		return func(held bool) { seen = append(seen, fmt.Sprint(condition, " is ", held)) }
	})
	if err == nil {
		_, err = program.Eval(nil, pod())
	}
	want := []string{
		"name == 'b' is false", "name == 'b' is true", "!contains(image, ':2') is true",
		"request.object.spec.containers[?name == 'b' && !contains(image, ':2')] is true",
	}
	if err != nil || !slices.Equal(seen, want) {
		t.Errorf("got %v:\n%s", err, strings.Join(seen, "\n"))
	}
}

func TestCommonExpressionsAllocateNothing(t *testing.T) {
	root := pod()
	for _, expression := range []string{
		"request.operation || 'BACKGROUND'", "request.object.absent || ''", "request.object.spec.containers[]",
		"length(request.object.spec.containers[?name == 'c']) > `0`", "starts_with(request.operation, 'C')",
	} {
		program := compile(t, expression)
		if allocations := testing.AllocsPerRun(10, func() { _, _ = program.Eval(nil, root) }); allocations > 0 {
			t.Errorf("%s allocates %v times", expression, allocations)
		}
	}
}

func BenchmarkEval(b *testing.B) {
	program, root := compile(b, "request.object.spec.[initContainers, containers][].image"), pod()
	b.ReportAllocs()
	for b.Loop() {
		_, _ = program.Eval(nil, root)
	}
}
