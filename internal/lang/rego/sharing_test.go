package rego

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/doc"
)

// sibling returns a module with one small difference, of a kind that sharing might overlook.
func (a *author) sibling(module string) string {
	edits := [][2]string{
		{`"a"`, `"b"`}, {" 1", ` "1"`}, {" 2", " 1"}, {"true", "false"}, {".a", ".b"}, {".b", ".c"}, {"[0]", "[1]"}, {"not ", ""}, {"==", "!="},
		{"(x, y)", "(y, x)"}, {" + ", " - "}, {" & ", " | "}, {"is_object", "is_array"}, {"is_string", "is_number"},
		{"input.review.object", "input.parameters"}, {"input.review.object", "data.inventory"}, {"input.review.object", `object.get(input, "parameters", 1)`},
	}
	for {
		edit, start := pick(a.Rand, edits...), a.IntN(len(module))
		if edited := module[:start] + strings.Replace(module[start:], edit[0], edit[1], 1); edited != module {
			return edited
		}
	}
}

// constraint is a template on both evaluators with its parameters, and an inventory of its own.
type constraint struct {
	pair
	name                  string
	parameters, inventory doc.Object
}

// agreeTogether runs the constraints on one review after each other, and counts those that find a violation.
func agreeTogether(t *testing.T, constraints []constraint, review doc.Object) (denials int) {
	t.Helper()
	for _, c := range constraints {
		want := evaluate(t.Context(), c.interpreted.Bind(c.parameters), review, c.inventory)
		if strings.Contains(want.Error, "eval_internal_error") {
			continue
		}
		if diff := cmp.Diff(want, evaluate(t.Context(), c.compiled.Bind(c.parameters), review, c.inventory)); diff != "" {
			t.Fatalf("%s\ndiffers from OPA:\n%s\nparameters: %v\nreview: %v", c.name, diff, c.parameters, review)
		}
		denials += min(len(want.Violations), 1)
	}
	return denials
}

func TestSimilarTemplatesTogetherAgreeWithEachOnOPA(t *testing.T) {
	ofReview := strings.NewReplacer("input.parameters", "input.review.object", "data.inventory", "input.review.object")
	denials := 0
	for i := range 60 * *effort {
		a := &author{Rand: rand.New(rand.NewPCG(*seed, uint64(i)))}
		// The first function is large enough to be shared, and gives a set.
		base := ofReview.Replace(a.template()) + `
pairs(x, y) := {[k, v, y] | some k, v in x; not is_string(v); k != "a"; count([w | some w in input.review.object.a; w != 2]) != 1}
violation contains {"msg": "pairs", "details": [pairs(z, k), pairs(input.review.object, {k})]} if { some k, z in input.review.object }`
		var constraints []constraint
		for _, module := range []string{base, a.sibling(base), a.sibling(base), a.sibling(base), a.sibling(base)} {
			source := Source{Module: module, V1: true}
			compiled, err := Compile(source, Options{})
			if err != nil || compiled.Fallback() != "" {
				continue
			}
			both := pair{compiled, mustCompile(t, source, Options{Interpret: true})}
			constraints = append(constraints, constraint{both, module, a.object(3), a.object(3)}, constraint{both, module, a.object(3), a.object(3)})
		}
		for range 3 {
			denials += agreeTogether(t, constraints, doc.Object{"object": a.object(3)})
		}
	}
	if t.Log(denials, "runs with violations"); denials < 300 {
		t.Error("the programs reach too little")
	}
}

func TestLibraryTemplatesTogetherAgreeWithEachOnOPA(t *testing.T) {
	samples, reviews := benchmarkSamples(t)
	random, denials := rand.New(rand.NewPCG(*seed, 0)), 0
	var constraints []constraint
	for _, s := range samples {
		both := compilePair(t, s.source)
		for _, parameters := range []any{s.parameters[0], mutate(random, s.parameters[0])} {
			object, _ := parameters.(doc.Object)
			constraints = append(constraints, constraint{pair: both, name: s.name, parameters: object})
		}
	}
	for range 10 * *effort {
		review := pick(random, reviews...)
		denials += agreeTogether(t, constraints, doc.Set(review, doc.Path{"object"}, mutate(random, review["object"])))
	}
	if denials == 0 {
		t.Error("no input has violations")
	}
}

func TestTemplatesShareWhatReadsOnlyTheReview(t *testing.T) {
	numbers := make([]any, 200)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	review, fewest := doc.Object{"list": numbers}, 1000
	// The pool of machines may drop one at any time, and with it what it knew.
	for i := range 20 {
		source := module(fmt.Sprintf(`rule%d := count([1 | a := input.review.list[_]; b := input.review.list[_]; a + b == 1; a * b == 0; a != b])
`, i) + saying(fmt.Sprintf("x := rule%d + %[1]d", i)))
		ctx := &counting{Context: t.Context()}
		if got := messages(evaluate(ctx, mustCompile(t, source, Options{}).Bind(nil), review, nil)); got != fmt.Sprint(2+i) || i == 0 && ctx.asked < 100 {
			t.Fatalf("template %d: got %q after %d looks at the context", i, got, ctx.asked)
		}
		fewest = min(fewest, ctx.asked)
	}
	if fewest > 5 {
		t.Errorf("each template looked at the context at least %d times", fewest)
	}
}
