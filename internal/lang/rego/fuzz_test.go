package rego

import (
	"math/rand/v2"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func FuzzMachine(f *testing.F) {
	newAuthor := func(seed uint64) *author { return &author{Rand: rand.New(rand.NewPCG(seed, 0))} }
	for seed := range uint64(30) {
		f.Add(newAuthor(seed).template(), seed)
	}
	f.Fuzz(func(t *testing.T, module string, seed uint64) {
		source, a := Source{Module: module, V1: true}, newAuthor(seed)
		if compiled, err := Compile(source, Options{}); err == nil && compiled.Fallback() == "" && compiled.Reads().Deterministic {
			both := pair{compiled, mustCompile(t, source, Options{Interpret: true})}
			for range 3 {
				both.agree(t, a.object(3), doc.Object{"object": a.object(3)}, a.object(3))
			}
		}
	})
}
