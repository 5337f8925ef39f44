package cel

import (
	"testing"

	"sanmon.dev/sanmon/internal/lang/cel/celtest"
	"sanmon.dev/sanmon/internal/policy"
)

func FuzzFastPath(f *testing.F) {
	for seed := range uint64(40) {
		generator := celtest.New(seed)
		generator.Extended = seed%2 == 1
		f.Add(generator.Any(2), seed)
	}
	environments := []*Environment{Kubernetes(Declarations{Params: true}), kyvernoLike(true)}
	f.Fuzz(func(t *testing.T, source string, seed uint64) {
		generator, compiler := celtest.New(seed), NewCompiler(environments[seed%2], nil)
		if program, err := compiler.Compile(source); err == nil {
			new(tally).compare(t, program, compiler.Fields(), Input{Request: &policy.Request{Operation: policy.Create}, Object: generator.Object(), Params: generator.Object()})
		}
	})
}
