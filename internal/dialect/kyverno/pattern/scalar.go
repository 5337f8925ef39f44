package pattern

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/dialect/kyverno/measure"
	"sanmon.dev/sanmon/internal/glob"
)

// Scalar is a leaf of a pattern: a number, boolean, null, or text with operators.
type Scalar struct {
	written any
	// alternatives are what | separates; each holds what & separates.
	alternatives [][]term
}

// CompileScalar prepares a leaf.
func CompileScalar(written any) Scalar {
	scalar := Scalar{written: written}
	if text, ok := written.(string); ok {
		for alternative := range strings.SplitSeq(text, "|") {
			var terms []term
			for part := range strings.SplitSeq(alternative, "&") {
				terms = append(terms, compileTerm(strings.Trim(part, " ")))
			}
			scalar.alternatives = append(scalar.alternatives, terms)
		}
	}
	return scalar
}

// Match reports whether value satisfies the leaf. A missing value is nil.
func (s *Scalar) Match(value any) bool {
	switch written := s.written.(type) {
	case string:
		if text, ok := value.(string); ok && text == written {
			return true
		}
		for _, terms := range s.alternatives {
			if matchAll(terms, value) {
				return true
			}
		}
		return false
	case bool:
		actual, ok := value.(bool)
		return ok && actual == written
	case int64:
		return equalsInteger(written, value)
	case float64:
		return equalsFloat(written, value)
	default:
		return isZero(value)
	}
}

func matchAll(terms []term, value any) bool {
	for i := range terms {
		if !terms[i].match(value) {
			return false
		}
	}
	return true
}

func equalsInteger(written int64, value any) bool {
	switch value := value.(type) {
	case int64:
		return value == written
	case float64:
		return value == math.Trunc(value) && int64(value) == written
	case string:
		parsed, err := strconv.ParseInt(value, 10, 64)
		return err == nil && parsed == written
	default:
		return false
	}
}

func equalsFloat(written float64, value any) bool {
	switch value := value.(type) {
	case int64:
		return equalsInteger(value, written)
	case float64:
		return value == written
	case string:
		parsed, err := strconv.ParseFloat(value, 64)
		return err == nil && parsed == written
	default:
		return false
	}
}

func isZero(value any) bool {
	switch value {
	case nil, "", false, int64(0), float64(0):
		return true
	default:
		return false
	}
}

// comparator is the operator in front of an operand, as it is written.
type comparator string

const (
	equal    comparator = ""
	notEqual comparator = "!"
	atLeast  comparator = ">="
	atMost   comparator = "<="
	above    comparator = ">"
	below    comparator = "<"
)

func cutComparator(text string) (comparator, string) {
	if len(text) >= 2 {
		for _, comparison := range [...]comparator{atLeast, atMost, above, below, notEqual} {
			if operand, ok := strings.CutPrefix(text, string(comparison)); ok {
				return comparison, operand
			}
		}
	}
	return equal, text
}

func (c comparator) holds(order int) bool {
	switch c {
	case equal:
		return order == 0
	case notEqual:
		return order != 0
	case atLeast:
		return order >= 0
	case atMost:
		return order <= 0
	case above:
		return order > 0
	default:
		return order < 0
	}
}

var rangeSyntax = sync.OnceValue(func() *regexp.Regexp {
	const end = `([-|+]?\d+(?:\.\d+)?[A-Za-z]*)`
	return regexp.MustCompile(`^` + end + `(!?)-` + end + `$`)
})

func cutRange(text string) (low, high string, outside, ok bool) {
	if !strings.Contains(text, "-") || strings.IndexByte("0123456789+-|", text[0]) < 0 {
		return "", "", false, false
	}
	parts := rangeSyntax().FindStringSubmatch(text)
	if parts == nil {
		return "", "", false, false
	}
	return parts[1], parts[3], parts[2] != "", true
}

// IsRange reports whether text is an inclusive range such as 1-10 or 1Gi-2Gi.
func IsRange(text string) bool {
	_, _, outside, ok := cutRange(text)
	return ok && !outside
}

// term is one comparison, or the two that make a range.
type term struct {
	first   bound
	second  *bound
	outside bool
}

func compileTerm(text string) term {
	low, high, outside, ok := cutRange(text)
	switch {
	case !ok:
		return term{first: compileBound(cutComparator(text))}
	case outside:
		return term{first: compileBound(below, low), second: new(compileBound(above, high)), outside: true}
	default:
		return term{first: compileBound(atLeast, low), second: new(compileBound(atMost, high))}
	}
}

func (t *term) match(value any) bool {
	switch {
	case t.second == nil:
		return t.first.match(value)
	case t.outside:
		return t.first.match(value) || t.second.match(value)
	default:
		return t.first.match(value) && t.second.match(value)
	}
}

// bound is an operand in each of its readings, which are tried as duration, quantity, wildcard.
type bound struct {
	comparison comparator
	duration   *time.Duration
	quantity   *resource.Quantity
	wildcard   glob.Pattern
}

func compileBound(comparison comparator, operand string) bound {
	operand = strings.TrimSpace(operand)
	compiled := bound{comparison: comparison, wildcard: glob.Compile(operand)}
	if duration, ok := measure.Duration(operand); ok {
		compiled.duration = new(duration)
	}
	if quantity, ok := measure.Quantity(operand); ok {
		compiled.quantity = new(quantity)
	}
	return compiled
}

func (b *bound) match(value any) bool {
	if b.duration != nil || b.quantity != nil {
		if order, ok := b.order(value); ok {
			return b.comparison.holds(order)
		}
	}
	if b.comparison != equal && b.comparison != notEqual {
		return false
	}
	var text string
	switch value := value.(type) {
	case string:
		text = value
	case bool:
		text = strconv.FormatBool(value)
	case int64:
		text = strconv.FormatInt(value, 10)
	case float64:
		text = strconv.FormatFloat(value, 'E', -1, 64)
	default:
		return false
	}
	return b.wildcard.Match(text) == (b.comparison == equal)
}

// order compares value with the operand by size. A missing value counts as 0.
func (b *bound) order(value any) (int, bool) {
	text := "0"
	switch value := value.(type) {
	case nil:
	case string:
		text = value
	case float64:
		text = strconv.FormatFloat(value, 'f', 6, 64)
	case int64:
		if value == 0 {
			break
		}
		if b.quantity == nil {
			return 0, false
		}
		// Comparing may rewrite its receiver, and rules are shared.
		operand := *b.quantity
		return -operand.CmpInt64(value), true
	default:
		return 0, false
	}
	if b.duration != nil {
		if duration, ok := measure.Duration(text); ok {
			return cmp.Compare(duration, *b.duration), true
		}
	}
	if b.quantity != nil {
		if quantity, ok := measure.Size(text); ok {
			return quantity.Cmp(*b.quantity), true
		}
	}
	return 0, false
}
