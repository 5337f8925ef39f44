package rego

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// counting is a context that counts how often it is asked, which a loop does every so many turns.
type counting struct {
	context.Context //nolint:containedctx // It wraps one.
	asked           int
}

func (c *counting) Err() error {
	c.asked++
	return c.Context.Err()
}

// services returns an inventory of size Services in each of two namespaces.
func services(size int) doc.Object {
	byName := make(doc.Object, size)
	for i := range size {
		byName[fmt.Sprint("s", i)] = doc.Object{"spec": doc.Object{"host": fmt.Sprint("h", i)}}
	}
	versions := doc.Object{"v1": doc.Object{"Service": byName}}
	return doc.Object{"namespace": doc.Object{"a": versions, "b": versions}}
}

func lookUps() map[string]string {
	return map[string]string{
		"by key":            saying(`x := data.inventory.namespace[_].v1.Service[input.review.name].spec.host`),
		"by a later ==":     saying(`s := data.inventory.namespace[_][_].Service[name]; x := s.spec.host; name == input.review.name`),
		"by a later value":  saying(`x := data.inventory.namespace[_][_].Service[name].spec.host; wanted := lower(input.review.name); wanted == name`),
		"in a function":     "host(wanted) = h { h := data.inventory.namespace.a.v1.Service[name].spec.host; name = wanted }\n" + saying(`x := host(input.review.name)`),
		"in a partial rule": "hosts[name] = s.spec.host { s := data.inventory.namespace[_].v1.Service[name] }\n" + saying(`x := hosts[input.review.name]`),
		"in a partial set":  "names[[ns, name]] { data.inventory.namespace[ns].v1.Service[name] }\n" + saying(`names[["a", input.review.name]]; x := "h7"`),
	}
}

func searches() map[string]string {
	return map[string]string{
		"search":          saying(`x := data.inventory.namespace[_][_].Service[_].spec.host; x == input.review.host`),
		"ordered search":  saying(`x := [h | h := data.inventory.namespace[_][_].Service[_].spec.host; h == input.review.host][0]`),
		"search for name": saying(`x := data.inventory.namespace[ns][_].Service[name].spec.host; x == input.review.host; [ns, name] != ["a", "s7"]`),
	}
}

func seventh() doc.Object { return doc.Object{"name": "s7", "host": "h7"} }

func TestLookUpsDoNotScanTheInventory(t *testing.T) {
	objects := services(5000)
	for name, rules := range lookUps() {
		ctx := &counting{Context: t.Context()}
		got := messages(evaluate(ctx, mustCompile(t, module(rules), Options{}).Bind(nil), seventh(), objects))
		if got != "h7" || ctx.asked > 2 {
			t.Errorf("%s: got %q after %d looks at the context", name, got, ctx.asked)
		}
	}
}

func TestInventoryIsNotCopied(t *testing.T) {
	objects := services(5000)
	for name, program := range map[string]*Program{
		"search":              mustCompile(t, module(searches()["search"]), Options{}),
		"ordered search":      mustCompile(t, module(searches()["ordered search"]), Options{}),
		"interpreted look-up": mustCompile(t, module(lookUps()["by key"]), Options{Interpret: true}),
	} {
		query, got := program.Bind(nil), ""
		if allocations := testing.AllocsPerRun(2, func() { got = messages(evaluate(t.Context(), query, seventh(), objects)) }); got != "h7" || allocations > 1000 {
			t.Errorf("%s: got %q with %v allocations", name, got, allocations)
		}
	}
}

func TestRulesAndParametersAreComputedOnce(t *testing.T) {
	query := mustCompile(t, module(`sum_of_review := sum([n | n := input.review.list[_]])
`+saying(`x := input.review.list[_]; x > sum_of_review; x > count({n | n := input.parameters.list[_]})`)+
		saying(`x := count({n | n := input.parameters.list[_]})`)), Options{})
	numbers := func(size int) doc.Object {
		list := make([]any, size)
		for i := range list {
			list[i] = int64(i)
		}
		return doc.Object{"list": list}
	}
	bound := query.Bind(numbers(20000))
	evaluate(t.Context(), bound, numbers(0), nil)
	ctx := &counting{Context: t.Context()}
	if got := messages(evaluate(ctx, bound, numbers(1000), nil)); got != "20000" || ctx.asked > 20 {
		t.Errorf("got %q after %d looks at the context", got, ctx.asked)
	}
}

func TestTheSizeLimitLeavesRoom(t *testing.T) {
	text, large := strings.Repeat("a", 1<<20), make([]any, 100)
	for i := range large {
		large[i] = text
	}
	review := doc.Object{"large": large, "text": text, "some": make([]any, 50), "rows": []any{doc.Object{"k": "a"}, doc.Object{"k": "b"}}}
	for name, rules := range map[string]string{
		"one large part":      saying(`both := [input.review.large, input.review.rows]; x := count(both)`),
		"each run on its own": "f(i) = count([[i, t] | t := input.review.text; input.review.some[_]])\n" + saying(`x := count({i | input.review.rows[i]; f(i) == 50})`),
		"an indexed body":     saying(`y := count(input.review.rows); k := input.review.rows[_].k; found := [[y, y] | input.review.rows[_].k == k]; x := count(found[0])`),
		"patterns":            saying(`[a, [_, b]] := [1, input.review.rows]; walk(b, [[c], d]); x := count([c, d])`),
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, module(rules), Options{}, func(t *testing.T, program *Program) {
				if got := messages(evaluate(t.Context(), program.Bind(nil), review, nil)); got != "2" {
					t.Errorf("got %s", got)
				}
			})
		})
	}
}

func TestPartialRulesAndCallsAreHeldToTheSizeLimit(t *testing.T) {
	review := doc.Object{"text": strings.Repeat("a", 1<<20), "list": make([]any, 200)}
	calls := "f0(v) = count(v)\n"
	for i := range 20 {
		calls += fmt.Sprintf("f%d(v) = f%d([v, v])\n", i+1, i)
	}
	for name, rules := range map[string]string{
		"set":    "s[[i, input.review.text]] { input.review.list[i] }\n" + saying(`x := count(s)`),
		"object": "o[i] = input.review.text { input.review.list[i] }\n" + saying(`x := count(o)`),
		"calls":  calls + saying(`x := f20(input.review.text)`),
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, module(rules), Options{}, func(t *testing.T, program *Program) {
				if _, err := program.Bind(nil).Violations(t.Context(), Input{Review: NewReview(review)}); !errors.Is(err, policy.ErrValueTooLarge) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestEvaluationEndsWithTheContext(t *testing.T) {
	for name, body := range map[string]string{
		"loops":    `r := numbers.range(1, 1000); x := r[_] + r[_] + r[_] + r[_]; x < 0`,
		"built-in": `r := numbers.range(1, 1000); x := count(numbers.range(r[_], 1000000)); x < 0`,
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, module(saying(body)), Options{}, func(t *testing.T, program *Program) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
				defer cancel()
				if _, err := program.Bind(nil).Violations(ctx, Input{Review: NewReview(nil)}); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func BenchmarkInventory(b *testing.B) {
	templates := lookUps()
	maps.Copy(templates, searches())
	for _, size := range []int{1000, 100_000} {
		input := Input{Review: NewReview(seventh()), Inventory: services(size / 2)}
		for name, rules := range templates {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				judge(b, []*Query{mustCompile(b, module(rules), Options{}).Bind(nil)}, input)
			})
		}
	}
}

func BenchmarkContainers(b *testing.B) {
	queries, reviews := benchmarkSet(b)
	path := doc.Path{"object", "spec", "containers"}
	for _, size := range []int{1, 200, 819} {
		containers := make([]any, size)
		for i := range containers {
			containers[i] = doc.Set(doc.Get[doc.Object](reviews[0], path.Index(0)...), doc.Path{"name"}, fmt.Sprint("c", i))
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) { judge(b, queries, Input{Review: NewReview(doc.Set(reviews[0], path, containers))}) })
	}
}

func BenchmarkPolicySet(b *testing.B) {
	queries, reviews := benchmarkSet(b)
	// A request has just been decoded when it is judged, so few enough are used to stay in the CPU's cache.
	inputs := make([]Input, 25)
	for i := range inputs {
		inputs[i].Review = NewReview(reviews[i])
	}
	judge(b, queries, inputs...)
}

func BenchmarkCompile(b *testing.B) {
	samples, _ := benchmarkSamples(b)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		mustCompile(b, samples[i%len(samples)].source, Options{})
	}
}

// benchmarkSet returns the set's constraints, and its reviews as the webhook would decode them.
func benchmarkSet(b *testing.B) (queries []*Query, reviews []doc.Object) {
	b.Helper()
	samples, reviews := benchmarkSamples(b)
	fields := doc.Select()
	for _, s := range samples {
		program := mustCompile(b, s.source, Options{})
		fields = fields.Union(program.Reads().Review)
		for _, parameters := range s.parameters {
			queries = append(queries, program.Bind(parameters))
		}
	}
	for i, review := range reviews {
		reviews[i], _ = fields.Apply(review).(doc.Object)
	}
	return queries, reviews
}

// judge measures all queries on one input after another.
func judge(b *testing.B, queries []*Query, inputs ...Input) {
	b.Helper()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		for _, query := range queries {
			if _, err := query.Violations(b.Context(), inputs[i%len(inputs)]); err != nil {
				b.Fatal(err)
			}
		}
	}
}
