package jmespath

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	reference "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
)

const generatedCases = 10000

// generator draws from few keys and values, so that expressions often find something.
type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) key() string { return g.pick("a", "b", "c") }

func (g generator) object(depth int) doc.Object {
	object := doc.Object{}
	for range g.IntN(5) {
		object[g.key()] = g.value(depth - 1)
	}
	return object
}

func (g generator) value(depth int) any {
	switch kind := g.IntN(8); {
	case depth > 0 && kind < 3:
		return g.object(depth)
	case depth > 0 && kind < 6:
		list := []any{}
		for range g.IntN(4) {
			list = append(list, g.value(depth-1))
		}
		return list
	default:
		scalars := []any{nil, true, false, "", "a", "ab", "2", int64(0), int64(2), int64(-3), 1.5}
		return scalars[g.IntN(len(scalars))]
	}
}

// expression leaves out what depends on the order of an object's fields, unless ordered.
func (g generator) expression(depth int, ordered bool) string {
	if depth == 0 {
		return g.pick("a", "b", "c", "a.b", "b.c", "a", "@", "'a'", "`2`", "`1.5`", "`null`", "`[]`", "`[2, 1]`")
	}
	forms := []string{
		"E.K", "E.K", "E.K.K", "E[0]", "E[-1]", "E[1:]", "E[::-1]", "E[-5:2:2].K", "E[::0]", "E[]", "E[].K", "E[*]", "E[*].K", "E[*].K[]",
		"E[?E]", "E[?E].K", "E[?K == E]", "[E, E]", "E.[K, K][]", "{x: E, a: E}", "(E)", "!E", "E | E", "E || E", "E && E",
		"E == E", "E != E", "E < E", "E <= E", "E > E", "E >= E", "length(E.*)", "length(E.*.type(@))", "sort(keys(E))", "length(values(E))",
		"abs(E)", "ceil(E)", "floor(E)", "contains(E, 'a')", "contains(E, `2`)", "starts_with(E, E)", "ends_with(E, E)", "join('-', E)",
		"length(E)", "map(&E, E)", "max(E)", "min(E)", "max_by(E, &E)", "min_by(E, &E)", "merge({a: E}, {K: E})", "not_null(E, E)", "reverse(E)",
		"sort(E)", "sort_by(map(&@, E), &E)", "to_array(E)", "to_number(E)", "to_string(E)", "type(E)", "avg([`1`, E])", "length(E, E)", "nothing(E)",
	}
	if ordered {
		forms = append(forms, "E.*", "E.*.K", "keys(E)", "values(E)", "items(E, 'a', 'b')", "lookup(E, 'a')")
	}
	var b strings.Builder
	for _, r := range g.pick(forms...) {
		switch r {
		case 'E':
			b.WriteString(g.expression(g.IntN(depth), ordered))
		case 'K':
			b.WriteString(g.key())
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// search returns ok false where the reference panics.
func search(expression string, root any) (value any, ok bool, err error) {
	defer func() { ok = recover() == nil }()
	encoded, _ := json.Marshal(root)
	var floats any
	_ = json.Unmarshal(encoded, &floats)
	value, err = reference.Search(expression, floats)
	return value, true, err
}

func outcome(value any, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	encoded, _ := json.Marshal(value)
	// An integer has no negative zero.
	return negativeZero.ReplaceAllString(string(encoded), "0$1")
}

var negativeZero = regexp.MustCompile(`-0([^.0-9]|$)`)

func TestAgreesWithTheReference(t *testing.T) {
	g, found := generator{rand.New(rand.NewPCG(1, 2))}, 0
	for range generatedCases {
		expression, root := g.expression(3, false), g.object(4)
		before := doc.Hash(root)
		want, ok, wantErr := search(expression, root)
		program, err := Compile(expression)
		var got any
		if err == nil {
			got, err = program.Eval(nil, root)
		}
		if ok && outcome(got, err) != outcome(want, wantErr) {
			t.Fatalf("%s on %s:\n got %s\nwant %s", expression, outcome(root, nil), outcome(got, err), outcome(want, wantErr))
		}
		if doc.Hash(root) != before {
			t.Fatalf("%s changed its input", expression)
		}
		if got != nil {
			found++
		}
	}
	if found < generatedCases/10 {
		t.Errorf("only %d expressions had a value", found)
	}
}

// lazily makes every object on the way from the root a Lazy.
type lazily doc.Object

func (l lazily) Object() (doc.Object, error) { return l, nil }

func (l lazily) Field(name string) (any, bool, error) {
	value, found := l[name]
	if object, ok := value.(doc.Object); ok {
		return lazily(object), true, nil
	}
	return value, found, nil
}

func TestEquivalentWaysToEvaluate(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	for range generatedCases {
		expression, root := g.expression(3, true), g.object(4)
		program, err := Compile(expression)
		if err != nil {
			continue
		}
		value, err := program.Eval(nil, root)
		want := outcome(value, err)
		expect := func(way, got, want string) {
			if got != want {
				t.Fatalf("%s on %s, %s:\n got %s\nwant %s", expression, outcome(root, nil), way, got, want)
			}
		}
		expect("lazily", outcome(program.Eval(nil, lazily(root))), want)
		expect("on what it reads", outcome(program.Eval(nil, doc.Select(program.Reads()...).Apply(root))), want)

		probed, _ := CompileWithProbe(expression, func(string) func(bool) { return func(bool) {} })
		expect("with a probe", outcome(probed.Eval(nil, root)), want)

		flow, onlyA := program.Flow(), doc.Select(doc.Path{"a"})
		for _, path := range flow.Yields {
			flow.Inspects = append(flow.Inspects, path.Child("a"))
		}
		narrowed, narrowedErr := program.Eval(nil, doc.Select(flow.Inspects...).Apply(root))
		expect("for one field of its result", outcome(onlyA.Apply(narrowed), narrowedErr), outcome(onlyA.Apply(value), err))
	}
}
