package cel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/lang/cel/celtest"
	"sanmon.dev/sanmon/internal/policy"
)

// policyText is the expressions of the variables v0, v1 and so on, and then one that uses them.
type policyText []string

func generateText(g *celtest.Generator) (text policyText) {
	g.Variables = nil
	for i := range 3 {
		text, g.Variables = append(text, g.Any(g.IntN(2))), append(g.Variables, fmt.Sprint("v", i))
	}
	// Which variables a run reads depends on the input.
	return append(text, fmt.Sprintf("[dyn(1), dyn('a')].map(x0, [dyn(%s ? dyn(variables.v0) : dyn(variables.v1)), dyn(variables.v2), dyn(%s)])", g.Bool(g.IntN(2)), g.Any(g.IntN(3))))
}

// sibling returns the text with one small difference, of a kind that sharing might overlook.
func (text policyText) sibling(g *celtest.Generator) policyText {
	edits := [][2]string{
		{"'a'", "'s'"}, {"1", "1.0"}, {"1", "1u"}, {"2", "1"}, {"'a'", "b'a'"}, {"true", "false"}, {".on", ".n"}, {".s", ".?s"}, {"[?", "["}, {"{?", "{"},
		{"has(", "("}, {".all(", ".exists("}, {"&&", "||"}, {"==", "!="}, {"object", "params"}, {"params", "object"}, {"object", "oldObject"},
		{"v0", "v1"}, {"v0", "v2"}, {"v1", "v0"}, {"x0", "x1"}, {"x1", "x0"}, {"dyn(", "("},
	}
	sibling := slices.Clone(text)
	for slices.Equal(sibling, text) {
		i, edit := g.IntN(len(text)), edits[g.IntN(len(edits))]
		start := g.IntN(len(text[i])) * g.IntN(2)
		sibling[i] = text[i][:start] + strings.Replace(text[i][start:], edit[0], edit[1], 1)
		if g.IntN(40) == 0 {
			g.Variables = nil
			sibling[g.IntN(len(text)-1)] = g.Any(1)
		}
	}
	return sibling
}

func (text policyText) compile(environment *Environment) (*Program, error) {
	compiler := NewCompiler(environment, nil)
	for i, expression := range text[:len(text)-1] {
		// One that does not compile is a case too.
		_ = compiler.Variable(fmt.Sprint("v", i), expression)
	}
	return compiler.Compile(text[len(text)-1])
}

func TestSimilarPoliciesTogetherAgreeWithEachOnReference(t *testing.T) {
	environments := []*Environment{Kubernetes(Declarations{Params: true}), kyvernoLike(true)}
	// It is never released, so that it remembers all that it can.
	together := Start(t.Context(), Input{}, Unlimited)
	values, recalled := 0, 0
	for seed := range *rounds / 10 {
		g, environment := celtest.New(seed), environments[seed%2]
		g.Extended = !environment.kubernetes
		objects := []any{g.Object(), g.Object(), nil}
		input := Input{Request: &policy.Request{Operation: policy.Create}, Object: objects[0], Params: objects[0]}
		var texts []policyText
		var programs []*Program
		// A family starts from a policy that has a value.
		for len(texts) == 0 {
			text := generateText(g)
			if program, err := text.compile(environment); err == nil && !evaluate(t, program, input, valueOnly).failed {
				texts = append(texts, text)
			}
		}
		for range 7 {
			texts = append(texts, texts[g.IntN(len(texts))].sibling(g))
		}
		for _, text := range texts {
			if program, err := text.compile(environment); err == nil {
				programs = append(programs, program)
			}
		}
		for range 6 * len(programs) {
			switch g.IntN(30) {
			case 0:
				input.Object = objects[g.IntN(2)]
			case 1:
				input.OldObject = objects[g.IntN(3)]
			case 2:
				input.Request = &policy.Request{Operation: []policy.Operation{policy.Create, policy.Update}[g.IntN(2)]}
			}
			input.Params = objects[g.IntN(2)]
			program, wanted := programs[g.IntN(len(programs))], interest(g.IntN(3))
			want := evaluateOnReference(t, program, input)
			together.Input = input
			together.Restart(Unlimited)
			before := len(together.memory.history.runs)
			got := evaluateOn(together, program, wanted)
			if wanted != costOnly && (got.failed != want.failed || !got.failed && got.text != want.text) || wanted == valueAndError && got.text != want.text ||
				got.estimated < want.settled || environment.kubernetes && got.settled != want.settled {
				t.Fatalf("seed %d: %s\n got %+v\nwant %+v\namong %q", seed, program.source, got, want, texts)
			}
			if wanted != costOnly && !got.failed {
				if values++; program.inputs&^onObjects == 0 && len(together.memory.history.runs) == before {
					recalled++
				}
			}
		}
	}
	if t.Logf("%d values, %d of them recalled", values, recalled); values < int(*rounds) || recalled < values/10 {
		t.Error("too little was shared")
	}
}

func TestOnlyExpressionsThatMeanTheSameShareCode(t *testing.T) {
	const loop = "[1, 2].map(a, [3].map(b, a - b + variables.v0 - variables.v1))"
	first, err := policyText{"10", "20", loop}.compile(Kubernetes(Declarations{}))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		text   policyText
		shared bool
		want   string
	}{
		{policyText{"10", "20", loop}, true, "[[-12], [-11]]"},
		{policyText{"30", "20", " " + loop}, true, "[[8], [9]]"},
		{policyText{"dyn(10)", "20", loop}, false, "[[-12], [-11]]"},
		// The same part, with its locals and then its variables in other places.
		{policyText{"10", "20", "[1, 2].map(b, [3].map(a, a - b + variables.v0 - variables.v1))"}, false, "[[-8], [-9]]"},
		{policyText{"10", "20", "[1, variables.v1].map(a, [3].map(b, a - b + variables.v0 - variables.v1))"}, false, "[[-12], [7]]"},
	} {
		program, err := c.text.compile(Kubernetes(Declarations{}))
		if err != nil {
			t.Fatal(err)
		}
		got := evaluate(t, program, Input{Request: &policy.Request{}}, valueAndError).text
		if shared := program.fast == first.fast; shared != c.shared || got != c.want {
			t.Errorf("%q gives %s, want %s; shared = %v", c.text, got, c.want, shared)
		}
	}
}

func TestBoundValuesAreNotShared(t *testing.T) {
	environment := kyvernoLike(false)
	for _, want := range []string{"1", "2"} {
		program, err := policyText{"cel.bind(x, " + want + ", x + 0)"}.compile(environment)
		if err != nil {
			t.Fatal(err)
		}
		if got := evaluate(t, program, Input{}, valueAndError).text; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
