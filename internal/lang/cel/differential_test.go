package cel

import (
	"flag"
	"fmt"
	"regexp"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/celtest"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/policy"
)

var rounds = flag.Uint64("rounds", 600, "the number of policies that a differential test generates")

// kyvernoLike has the libraries and the orValue that set Kyverno's environments apart.
func kyvernoLike(costLimit bool) *Environment {
	return NewEnvironment(Extension{CostLimit: costLimit, Options: func() []celgo.EnvOption {
		return append([]celgo.EnvOption{
			celgo.OptionalTypes(), celgo.CrossTypeNumericComparisons(true), ext.Bindings(), ext.Lists(ext.ListsVersion(3)), ext.Sets(), ext.Math(),
			ext.Strings(ext.StringsVersion(2)), ext.Regex(ext.RegexVersion(1)), ext.TwoVarComprehensions(), ext.Encoders(),
			library.Format(), library.IP(), library.CIDR(), library.Lists(), library.Regex(), library.URLs(), library.Quantity(),
			admissionVariables(), celgo.Variable(paramsName, celgo.DynType), PatchTypes(),
		}, LenientOrValue()...)
	}})
}

// goType matches the Go types that a few of cel-go's errors name.
var goType = regexp.MustCompile(`\*?(types|fast)\.\w+|map\[string\]interface \{\}|\[\]interface \{\}|<nil>|invalid qualifier type: .*`)

// outcome is all that can be seen of an evaluation.
type outcome struct {
	text   string
	failed bool
	// settled is the exact cost, with that of the variables.
	estimated, settled uint64
}

func evaluate(t *testing.T, program *Program, input Input, wanted interest) outcome {
	a := Start(t.Context(), input, Unlimited)
	defer a.Release()
	return evaluateOn(a, program, wanted)
}

func evaluateOn(a *Activation, program *Program, wanted interest) outcome {
	value, _, err := a.run(program, wanted)
	seen := outcome{text: goType.ReplaceAllString(fmt.Sprint("error: ", err), "T"), failed: err != nil, estimated: a.account.spent}
	if err == nil {
		seen.text = types.Format(program.env.adapt(value))
	}
	a.settle()
	seen.settled = a.account.spent
	return seen
}

// evaluateOnReference runs a program and its variables on cel-go alone.
func evaluateOnReference(t *testing.T, program *Program, input Input) outcome {
	defer func(compiled *fast.Program) { program.fast = compiled }(program.fast)
	program.fast = nil
	for _, v := range program.scope {
		defer func(compiled *fast.Program, ofParams bool) { v.program.fast, v.ofParams = compiled, ofParams }(v.program.fast, v.ofParams)
		v.program.fast, v.ofParams = nil, false
	}
	return evaluate(t, program, input, valueAndError)
}

// tally counts how the fast path ended, so that a test cannot pass by never taking it.
type tally struct{ values, failures, others int }

// compare checks the fast path and the selection of fields against cel-go on the whole input.
func (c *tally) compare(t *testing.T, program *Program, fields *doc.Selection, input Input) {
	t.Helper()
	want := evaluateOnReference(t, program, input)
	fail := func(what string, got any) {
		t.Helper()
		for _, v := range program.scope {
			t.Logf("variables.%s = %s", v.name, v.program.source)
		}
		t.Fatalf("%s\n%s: %+v\ncel-go: %+v\nobject: %v\nparams: %v", program.source, what, got, want, input.Object, input.Params)
	}
	// From the second run on, variables are remembered.
	for _, wanted := range []interest{valueOnly, valueAndError, costOnly} {
		got := evaluate(t, program, input, wanted)
		if wanted == valueAndError && got.text != want.text || wanted == valueOnly && got.failed != want.failed {
			fail("result", got)
		}
		if got.estimated < want.settled || program.env.kubernetes && got.settled != want.settled {
			fail("cost", got)
		}
	}
	selected := input
	selected.Object, selected.OldObject = fields.Apply(input.Object), fields.Apply(input.OldObject)
	if got := evaluate(t, program, selected, valueAndError); got.text != want.text {
		fail(fmt.Sprint("on the fields ", fields.Paths()), got)
	}
	c.count(t, program, input)
}

func (c *tally) count(t *testing.T, program *Program, input Input) {
	if program.fast == nil {
		c.others++
		return
	}
	a := Start(t.Context(), input, Unlimited)
	defer a.Release()
	switch value, _, done := a.runFast(program, false); {
	case !done:
		c.others++
	case value == fast.Failure{}:
		c.failures++
	default:
		c.values++
	}
}

func TestGeneratedExpressionsAgreeWithReference(t *testing.T) {
	for name, environment := range map[string]*Environment{
		"kubernetes": Kubernetes(Declarations{Params: true}), "limited": kyvernoLike(true), "unlimited": kyvernoLike(false),
	} {
		t.Run(name, func(t *testing.T) {
			var counts tally
			for seed := range *rounds {
				generator, compiler := celtest.New(seed), NewCompiler(environment, nil)
				generator.Extended = !environment.kubernetes
				for i := range generator.IntN(3) {
					// One that does not compile is a case too.
					name := fmt.Sprint("v", i)
					_ = compiler.Variable(name, generator.Any(2))
					generator.Variables = append(generator.Variables, name)
				}
				program, err := compiler.Compile(generator.Any(1 + generator.IntN(3)))
				if err != nil {
					continue
				}
				for range 5 {
					input := Input{Request: &policy.Request{Operation: policy.Create}, Object: generator.Object(), Params: generator.Object()}
					counts.compare(t, program, compiler.Fields(), input)
				}
			}
			if t.Logf("%+v", counts); counts.values < int(*rounds) || counts.failures < int(*rounds)/2 || counts.others > counts.values/5 {
				t.Errorf("too little was compared: %+v", counts)
			}
		})
	}
}
