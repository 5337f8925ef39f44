package fast

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"sanmon.dev/sanmon/internal/doc"
)

// sum is a chain a + b + c. It joins strings and lists in one go.
type sum struct {
	terms []Node
	// additions[i] adds terms[i+1].
	additions []*function
}

func (c *compiler) sum(e ast.Expr) *sum {
	s := &sum{}
	c.addTerms(s, e)
	return s
}

// node evaluates the sum. Unless the result is wanted, it need only be charged for.
func (s *sum) node(wanted bool) Node {
	return func(m *Machine) any {
		// No failure keeps cel-go from evaluating a later term.
		values := make([]any, 0, 8)
		for _, term := range s.terms {
			values = append(values, term(m))
		}
		if result, ok := m.join(values, wanted); ok {
			return result
		}
		total := values[0]
		for i, value := range values[1:] {
			total = s.additions[i].call(m, total, value)
		}
		return total
	}
}

func (c *compiler) addTerms(s *sum, e ast.Expr) {
	if !isCall(e, operators.Add) {
		s.terms = append(s.terms, c.value(e))
		return
	}
	args := e.AsCall().Args()
	c.addTerms(s, args[0])
	s.terms, s.additions = append(s.terms, c.value(args[1])), append(s.additions, c.function(e, 2))
}

// join adds values that are all strings or all lists, failures aside.
func (m *Machine) join(values []any, wanted bool) (any, bool) {
	var size, cost uint64
	var texts, lists, failures, filled int
	last := values[0]
	for i, value := range values {
		length := 1
		switch value := value.(type) {
		case string:
			texts, length = texts+1, len(value)
		case []any:
			lists, length = lists+1, len(value)
		case Failure:
			failures++
		default:
			return nil, false
		}
		if length > 0 {
			filled, last = filled+1, value
		}
		// The checker may have taken even lists for strings.
		if size += uint64(length); i > 0 {
			cost += scanCost(size)
		}
	}
	if texts > 0 && lists > 0 {
		return nil, false
	}
	switch m.cost += cost; {
	case failures > 0 || m.Stopped():
		return Failure{}, true
	case filled <= 1 || !wanted:
		return last, true
	case texts > 0 && m.makes(int(size)):
		return joinTexts(values, int(size)), true
	case texts > 0 || size > largestCopy || !m.makes(int(size)*doc.ValueSize):
		return m.giveUp(), true
	}
	joined := slices.Grow([]any(nil), int(size))
	for _, value := range values {
		list, _ := value.([]any)
		joined = append(joined, list...)
	}
	return joined, true
}

func joinTexts(values []any, size int) string {
	var joined strings.Builder
	joined.Grow(size)
	for _, value := range values {
		text, _ := value.(string)
		joined.WriteString(text)
	}
	return joined.String()
}
