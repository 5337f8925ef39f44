package rego

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
)

// Review is input.review. Make one for each request and share it between all
// constraints, on one goroutine at a time: it remembers the work done for them.
type Review struct {
	tree doc.Object
	term *ast.Term
}

// NewReview returns the review that holds tree, which it does not change.
// Its numbers behave as Gatekeeper's, which have passed through float64.
func NewReview(tree doc.Object) *Review {
	widened, _ := widenObject(tree)
	return &Review{tree: widened}
}

// plainBelow is where a float64 starts to print with an exponent. A smaller
// integer cannot be told from its float64.
const plainBelow = 1_000_000

// widen replaces large integers by float64, and copies only the way to them.
func widen(node any) (widened any, changed bool) {
	switch node := node.(type) {
	case int64:
		if node >= plainBelow || node <= -plainBelow {
			return float64(node), true
		}
	case doc.Object:
		return widenObject(node)
	case []any:
		for i, element := range node {
			if element, ok := widen(element); ok {
				if !changed {
					node, changed = slices.Clone(node), true
				}
				node[i] = element
			}
		}
		if changed {
			return node, true
		}
	}
	return node, false
}

func widenObject(object doc.Object) (widened doc.Object, changed bool) {
	widened = object
	for key, child := range object {
		if child, ok := widen(child); ok {
			if !changed {
				widened, changed = maps.Clone(object), true
			}
			widened[key] = child
		}
	}
	return widened, changed
}
