package rego

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/doc"
)

func TestViolations(t *testing.T) {
	program, err := Compile(Source{Module: `package p
violation[{"msg": sprintf("%v %v %v", [input.review.n, input.parameters.n, data.inventory.n])}] { true }`}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	tree := doc.Object{"n": int64(1000000)}
	got, err := program.Bind(tree).Violations(t.Context(), Input{Review: NewReview(tree), Inventory: tree})
	if diff := cmp.Diff([]Violation{{"1e+06 1000000 1e+06", doc.Object{}}}, got); diff != "" || err != nil {
		t.Fatal(diff, err)
	}
}
