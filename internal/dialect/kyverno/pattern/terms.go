package pattern

import "strings"

// Term is one comparison of a leaf, or the two that make a range.
type Term struct {
	Bounds []Bound
	// Either says that one of the bounds is enough.
	Either bool
}

// Bound is an operand and its operator: "", "!", "<", "<=", ">" or ">=".
type Bound struct{ Operator, Operand string }

// Terms reads the text of a leaf. A value must meet all the terms of some alternative.
func Terms(text string) [][]Term {
	var alternatives [][]Term
	for alternative := range strings.SplitSeq(text, "|") {
		var terms []Term
		for part := range strings.SplitSeq(alternative, "&") {
			terms = append(terms, readTerm(strings.Trim(part, " ")))
		}
		alternatives = append(alternatives, terms)
	}
	return alternatives
}

func readTerm(text string) Term {
	bound := func(comparison comparator, operand string) Bound {
		return Bound{string(comparison), strings.TrimSpace(operand)}
	}
	low, high, outside, ok := cutRange(text)
	switch {
	case !ok:
		return Term{Bounds: []Bound{bound(cutComparator(text))}}
	case outside:
		return Term{Bounds: []Bound{bound(below, low), bound(above, high)}, Either: true}
	default:
		return Term{Bounds: []Bound{bound(atLeast, low), bound(atMost, high)}}
	}
}
