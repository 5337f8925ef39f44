package rego

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

func module(rules string) Source { return Source{Module: "package p\n" + rules} }

// saying returns a template whose one rule has body, and says the text of x.
func saying(body string) string {
	return `violation[{"msg": sprintf("%v", [x])}] { ` + body + " }\n"
}

func onBoth(t *testing.T, source Source, options Options, test func(*testing.T, *Program)) {
	t.Helper()
	for name, interpret := range map[string]bool{"compiled": false, "interpreted": true} {
		options.Interpret = interpret
		t.Run(name, func(t *testing.T) { test(t, mustCompile(t, source, options)) })
	}
}

func messages(got outcome) string {
	lines := []string{got.Error}
	for _, violation := range got.Violations {
		lines = append(lines, violation.Message)
	}
	return strings.TrimPrefix(strings.Join(lines, "|"), "|")
}

func TestViolations(t *testing.T) {
	review := corpustest.Object(t, `{"n": 1000000, huge: 9007199254740993, list: [b, a, b], map: {c: 1, a: 2, b: 3}}`)
	for _, c := range []struct{ name, rules, want string }{
		{"duplicates collapse", `violation[{"msg": m, "other": i}] { m := input.review.list[i] }`, "a|b"},
		{"details keep messages apart, and order them", `violation[{"msg": m, "details": i}] { m := input.review.list[i] }`, "b|a|b"},
		{"no msg", `violation[{"details": 1}] { true } violation[{"msg": "m"}] { true }`, "m"},
		{"a msg that is no string", `violation[{"msg": input.review.map.c}] { true }`, "the msg of a violation is a number, not a string: 1"},
		{"a built-in's error is undefined", saying(`not to_number(input.review.list[0]); x := 1`), "1"},
		{"not of a missing field", saying(`not input.review.no; not input.review.no == "a"; x := 1`), "1"},
		{"not of a call with a missing argument", saying(`not startswith(input.review.no, "a"); x := 1`), ""},
		{"a review's number prints as a float", saying(`x := [input.review.n, input.parameters.n, input.review.n + 1]`), "[1e+06, 1000000, 1000001]"},
		{"also on its own", saying(`x := sprintf("%v %d", [input.review.n, input.parameters.n])`), "1e+06 1000000"},
		{"and equals the integer", saying(`x := input.review.n == input.parameters.n`), "true"},
		{"and is rounded", saying(`x := [input.review.huge == 9007199254740993, input.review.huge == 9007199254740992]`), "[false, true]"},
		{"beyond int64", saying(`x := 4294967296 * input.parameters.n * 4294967296`), "18446744073709551616000000"},
		{"sets print sorted", saying(`x := [{m | m := input.review.list[_]}, {m | m := input.review.no}]`), `[{"a", "b"}, set()]`},
		{"arrays follow the order of keys", saying(`x := [[v, w] | v := input.review.map[_]; w := input.review.map[_]; v != w]`), "[[2, 3], [2, 1], [3, 2], [3, 1], [1, 2], [1, 3]]"},
		{"groups", "import future.keywords\ng[m] contains i if m := input.review.list[i]\n" + saying(`x := g`), `{"a": {1}, "b": {0, 2}}`},
		{"a pattern narrows a set", `s[{"f": f, "v": v}] { v := input.review[f][_] }` + "\n" + saying(`s[{"f": "list", "v": x}]`), "a|b"},
		{"conflicting rule", "v = m { m := input.review.list[_] }\n" + saying(`x := v`), "template:2: eval_conflict_error: complete rules must not produce multiple outputs"},
		{"conflicting function", "f(_) = 1\nf(_) = 2\n" + saying(`not f(1); x := 1`), "template:3: eval_conflict_error: functions must not produce multiple outputs for same inputs"},
		{"conflicting key", saying(`x := {m: i | m := input.review.list[i]}`), "template:2: eval_conflict_error: object keys must be unique"},
		{
			"a conflict before the key is compared", "f(1) = 1\nf(_) = 2\n" + saying(`x := f(input.review.map[k]); k == "a"`),
			"template:3: eval_conflict_error: functions must not produce multiple outputs for same inputs",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			onBoth(t, module(c.rules), Options{}, func(t *testing.T, program *Program) {
				if got := messages(evaluate(t.Context(), program.Bind(doc.Object{"n": int64(1000000)}), review, nil)); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestDetailsAreDocuments(t *testing.T) {
	source := module(`violation[{"msg": "a"}] { input.parameters == {} }
violation[{"msg": "b", "details": {"set": {2, 1}, "keys": {1: 1.5}, "none": sort(set() | set())}}] { true }`)
	want := outcome{Violations: []Violation{
		{"a", doc.Object{}},
		{"b", doc.Object{"set": []any{int64(1), int64(2)}, "keys": doc.Object{"1": 1.5}, "none": []any{}}},
	}}
	onBoth(t, source, Options{}, func(t *testing.T, program *Program) {
		if diff := cmp.Diff(want, evaluate(t.Context(), program.Bind(nil), nil, nil)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestInventoryNumbersPassThroughFloat(t *testing.T) {
	query := mustCompile(t, module(saying(`x := data.inventory.n`)), Options{}).Bind(nil)
	if got := messages(evaluate(t.Context(), query, nil, doc.Object{"n": int64(1000000)})); got != "1e+06" {
		t.Errorf("got %s", got)
	}
}

func TestCompileErrors(t *testing.T) {
	fine := saying("x := 1")
	withLib := func(lib string) Source {
		return Source{Module: "package p\n" + fine, Libs: []string{"package lib.a", lib}}
	}
	doubling := "a0 := 1\n"
	for i := range 40 {
		doubling += fmt.Sprintf("a%d := [a%d, a%[2]d]\n", i+1, i)
	}
	for want, source := range map[string]Source{
		"template:25: the literals in a22 make a value above": module(doubling + saying("x := a40")),
		"template:2: the literals in x make a value above":    module(saying(doubling + "x := a40")),
		"template:3: rego_parse_error":                        module("\nviolation[x] { ) }"),
		"template:2: rego_parse_error: `if` keyword":          {Module: "package p\n" + fine, V1: true},
		"template:2: rego_unsafe_var_error":                   module(saying("true")),
		"template: invalid rego: missing required rules":      module("deny { true }"),
		"template:2: disallowed ref data.secrets":             module(saying("x := input[data.secrets]")),
		"template:2: bad import input.review":                 module("import input.review\n" + fine),
		"template:2: http.send is not supported":              module(saying("x := http.send(input.parameters)")),
		"template:3: net.lookup_ip_addr is not supported":     module("\n" + saying(`x := lower("a") with lower as net.lookup_ip_addr`)),
		`libs["lib_1"]:1: the package of a library must`:      withLib("package other.a"),
		`libs["lib_1"]:2: rego_type_error: undefined func`:    withLib("package lib.b\nf { g(1) }"),
		`libs["lib_1"]:2: disallowed ref data.template.foo`:   withLib("package lib.b\nf { data.template.foo }"),
	} {
		_, err := Compile(source, Options{})
		if faults, _ := errors.AsType[Errors](err); !strings.HasPrefix(faults.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFallback(t *testing.T) {
	program, err := Compile(module("v := input.a\n"+saying(`x := v with input as {"a": data.inventory.a}`)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := program.Fallback(); got != `template:3: the keyword "with"` {
		t.Errorf("falls back for %q", got)
	}
	if got := messages(evaluate(t.Context(), program.Bind(nil), nil, doc.Object{"a": "found"})); got != "found" {
		t.Errorf("got %s", got)
	}
}

func TestFallbackReadsWhatItNames(t *testing.T) {
	for body, want := range map[string]string{
		`x := input.review.a.b[input.review.c].d`:             "[a.b c]",
		`x := input.parameters.a`:                             "[]",
		`x := input.review.a with input as input.review.b`:    "[a b]",
		`x := input.review.a with input.review.b.c as 1`:      "[a b.c]",
		`x := [y | y := input.review.a[_]; input.review.b.c]`: "[a b.c]",
		`x := input.review[_].a`:                              "all",
		`x := input[_].a`:                                     "all",
		`x := object.get(input, "review", 1)`:                 "all",
		`r := input.review; x := r.a`:                         "all",
	} {
		got := "all"
		if fields := mustCompile(t, module(saying(body)), Options{Interpret: true}).Reads().Review; fields != nil {
			got = fmt.Sprint(fields.Paths())
		}
		if got != want {
			t.Errorf("%s reads %s, want %s", body, got, want)
		}
	}
}

func TestReviewFields(t *testing.T) {
	review := corpustest.Object(t, `{uid: u, object: {a: {b: 1, c: 2}, list: [{b: 1, c: 2}], d: 3}}`)
	for body, want := range map[string]string{
		`x := 1`:                                                         `{}`,
		`input.review.object.a; x := 1`:                                  `{object: {a: {}}}`,
		`x := input.review.object.a`:                                     `{object: {a: {b: 1, c: 2}}}`,
		`x := input.review.object.list[_].b`:                             `{object: {list: [{b: 1}]}}`,
		`x := input.review.object.list[_][_]`:                            `{object: {list: [{b: 1, c: 2}]}}`,
		`x := count(input.review.object.list)`:                           `{object: {list: [{}]}}`,
		`input.review.object.a[x]`:                                       `{object: {a: {b: 1, c: 2}}}`,
		`x := get(get(input, "review"), "uid")`:                          `{uid: u}`,
		`o := input.review.object; x := get(o.a, ["b", "e"][_])`:         `{object: {a: {b: 1}}}`,
		`x := object.get(input.review, ["object", "a"], {}).c`:           `{object: {a: {c: 2}}}`,
		`x := input.review.object.a[input.parameters.key]`:               `{object: {a: {b: 1, c: 2}}}`,
		`x := {e | e := input.review.object.list[_]}[_].b`:               `{object: {list: [{b: 1}]}}`,
		`x := count({e | e := input.review.object.list[_]})`:             `{object: {list: [{b: 1, c: 2}]}}`,
		`s := {e | e := input.review.object.list[_]}; x := [e.b | s[e]]`: `{object: {list: [{b: 1, c: 2}]}}`,
		`input.review[x]`:                                                `{uid: u, object: {a: {b: 1, c: 2}, list: [{b: 1, c: 2}], d: 3}}`,
	} {
		fields := mustCompile(t, module("get(o, k) = o[k]\n"+saying(body)), Options{}).Reads().Review
		if diff := cmp.Diff(corpustest.Object(t, "want: "+want)["want"], fields.Apply(review)); diff != "" {
			t.Errorf("%s:\n%s", body, diff)
		}
	}
}

func TestReads(t *testing.T) {
	for body, want := range map[string]Reads{
		`x := 1`:                  {Deterministic: true},
		`x := time.now_ns()`:      {},
		`x := external_data({})`:  {ExternalData: true},
		`data.inventory[x][_][_]`: {Deterministic: true, Inventory: true},
		`data.inventory.namespace[_][_].Ingress[x]; data.inventory.cluster["storage.k8s.io/v1"].StorageClass`: {
			Deterministic: true, Inventory: true, Kinds: []schema.GroupKind{{Kind: "Ingress"}, {Group: "storage.k8s.io", Kind: "StorageClass"}},
		},
	} {
		got := mustCompile(t, module(saying(body)), Options{}).Reads()
		if got.Review = nil; !cmp.Equal(want, got) {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestExternalDataAndClock(t *testing.T) {
	source := module(saying(`x := [external_data({"k": {1}}), external_data({"k": [1]}), time.now_ns()]; not external_data("fail")`))
	onBoth(t, source, Options{}, func(t *testing.T, program *Program) {
		query := program.Bind(nil)
		for round := range int64(2) {
			var asked []any
			found, err := query.Violations(t.Context(), Input{
				Review: NewReview(nil), Now: func() time.Time { return time.Unix(0, round) },
				ExternalData: func(_ context.Context, request any) (any, error) {
					if asked = append(asked, request); request == "fail" {
						return true, errors.New("refused")
					}
					return round, nil
				},
			})
			if got, want := fmt.Sprint(found, asked, err), fmt.Sprintf("[{[%d, %[1]d, %[1]d] map[]}] [map[k:[1]] fail] <nil>", round); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}

func TestSchemasAreNotFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	onBoth(t, module(saying(`[x, _] := json.verify_schema({"$ref": input.parameters.url})`)), Options{}, func(t *testing.T, program *Program) {
		if got := messages(evaluate(t.Context(), program.Bind(doc.Object{"url": server.URL}), nil, nil)); got != "false" {
			t.Errorf("got %s", got)
		}
	})
}

func TestProbe(t *testing.T) {
	heard := map[string]string{}
	probe := func(condition string) func(bool) {
		return func(held bool) { heard[condition] += fmt.Sprint(held, " ") }
	}
	source := module("on { input.parameters.on }\n" + saying(`on; x := input.review.list[_]; not startswith(x, "a"); count(x) > 1`))
	want := map[string]string{
		"input.parameters.on": "true ", "on": "true ", "x := input.review.list[_]": "true true ", `not startswith(x, "a")`: "false true ", "count(x) > 1": "false ",
	}
	onBoth(t, source, Options{Probe: probe}, func(t *testing.T, program *Program) {
		query := program.Bind(doc.Object{"on": true})
		for range 2 {
			clear(heard)
			evaluate(t.Context(), query, doc.Object{"list": []any{"a", "b"}}, nil)
			if diff := cmp.Diff(want, heard); diff != "" {
				t.Error(diff)
			}
		}
	})
}

func TestConstraintsAndGoroutinesShareNothing(t *testing.T) {
	program := mustCompile(t, module("allowed[n] { n := input.parameters.names[_] }\n"+saying(`x := [allowed, allowed - {input.review.name}]`)), Options{})
	var group sync.WaitGroup
	for _, last := range []string{"c", "d"} {
		query := program.Bind(doc.Object{"names": []any{last, "b", "a", "b"}})
		for name, other := range map[string]string{"a": "b", "b": "a"} {
			group.Go(func() {
				want := fmt.Sprintf(`[{"a", "b", %q}, {%q, %[1]q}]`, last, other)
				for range 200 {
					if got := messages(evaluate(t.Context(), query, doc.Object{"name": name}, nil)); got != want {
						t.Errorf("got %s, want %s", got, want)
						return
					}
				}
			})
		}
	}
	group.Wait()
}
