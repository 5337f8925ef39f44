package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// Review is input.review. Make one for each request and share it between all
// constraints, on one goroutine at a time: it remembers the work done for them.
type Review struct {
	tree doc.Object
	term *ast.Term
}

// NewReview returns the review that holds tree, which it does not change.
// Its numbers behave as Gatekeeper's, which have passed through float64.
func NewReview(tree doc.Object) *Review { return &Review{tree: tree} }

func (r *Review) converted() *ast.Term {
	if r.term == nil {
		r.term = value.ToAST(r.tree)
	}
	return r.term
}
