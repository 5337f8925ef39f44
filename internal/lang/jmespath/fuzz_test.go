package jmespath

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

// incomparable matches what the reference lacks or does in no fixed order, and numbers that it would round.
var incomparable = regexp.MustCompile(`\*|keys|values|\d{9}|\d[eE]|-0`)

func FuzzExpressions(f *testing.F) {
	const document = `{"a": [{"b": 1, "c": "x"}, {"b": 2.5, "c": ["y", null]}], "b": {"c": "1Gi"}, "c": "a-b"}`
	g := generator{rand.New(rand.NewPCG(5, 6))}
	for range 40 {
		f.Add(g.expression(3, true), document)
	}
	for _, seed := range []string{
		"divide(add(b.c, '1Mi'), `2`)", "regex_replace_all('(a)', c, '$1')", "time_since('', '2020-01-01T00:00:00Z', '2021-01-01T00:00:00Z')", "semver_compare('1.2.3', '>=1.x')",
		"parse_yaml(c) | truncate(@, `1`)", "object_from_lists(split(c, '-'), a)", "round(modulo(a[1].b, `2`), `1`)", "x509_decode(base64_decode(c))", "time_add(time_parse('2006', c), '1h')",
	} {
		f.Add(seed, document)
	}
	f.Fuzz(func(t *testing.T, expression, document string) {
		root, _ := doc.Decode(document)
		program, err := Compile(expression)
		if _, isObject := root.(doc.Object); err != nil || !isObject {
			return
		}
		before, got := doc.Hash(root), outcome(program.Eval(nil, root))
		if doc.Hash(root) != before {
			t.Fatal("the input was changed")
		}
		if part := outcome(program.Eval(nil, doc.Select(program.Reads()...).Apply(root))); program.Deterministic() && part != got {
			t.Fatalf("got %s, but %s on %v", got, part, program.Reads())
		}
		// The reference lets a stray & through as a value of its own type.
		if strings.Contains(got, "an expression reference can only be") {
			return
		}
		if want, ok, err := search(expression, root); ok && err == nil && !incomparable.MatchString(expression+document) && !usesKyvernos(expression) && outcome(want, nil) != got {
			t.Fatalf("got %s, want %s", got, outcome(want, nil))
		}
	})
}

// usesKyvernos is true of an expression that names a function which the reference does not know.
func usesKyvernos(expression string) bool {
	for _, f := range kyvernoFunctions() {
		if strings.Contains(expression, f.name()) {
			return true
		}
	}
	return false
}
