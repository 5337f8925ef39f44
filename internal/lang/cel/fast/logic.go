package fast

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"

	"sanmon.dev/sanmon/internal/doc"
)

// LenientOrValue is the function that Kyverno has x.orValue(y) stand for. It evaluates
// both arguments, and returns x if that is not an optional. An environment that
// declares a function of this name must give it that meaning.
const LenientOrValue = "__orValueCompat__"

// junction compiles a chain of && or of ||. One decisive term outweighs failures in the others.
func (c *compiler) junction(e ast.Expr, decisive truth) condition {
	terms := c.terms(nil, e, e.AsCall().FunctionName())
	return func(m *Machine) truth {
		result := decisive ^ 1
		for _, term := range terms {
			switch term(m) {
			case decisive:
				return decisive
			case failed:
				result = failed
			}
		}
		return result
	}
}

func (c *compiler) terms(terms []condition, e ast.Expr, operator string) []condition {
	if !isCall(e, operator) {
		return append(terms, c.condition(e))
	}
	for _, arg := range e.AsCall().Args() {
		terms = c.terms(terms, arg, operator)
	}
	return terms
}

func (c *compiler) not(e ast.Expr) condition {
	test := c.condition(e)
	return func(m *Machine) truth {
		m.cost++
		result := test(m)
		if result == failed {
			return failed
		}
		return result ^ 1
	}
}

func (c *compiler) conditional(args []ast.Expr) Node {
	test, then, otherwise := c.condition(args[0]), c.operand(args[1]), c.operand(args[2])
	return func(m *Machine) any {
		switch test(m) {
		case yes:
			return then(m)
		case no:
			return otherwise(m)
		default:
			return Failure{}
		}
	}
}

func (c *compiler) equality(a, b ast.Expr, same bool) condition {
	left, library := c.value(a), c.Library
	if constant, ok := c.constant(b); ok {
		cost := scanCost(sizeOf(constant))
		return func(m *Machine) truth {
			value := left(m)
			if m.cost += cost; isFailure(value) {
				return failed
			}
			return truthOf(library.equal(value, constant) == same)
		}
	}
	right := c.value(b)
	return func(m *Machine) truth {
		x, y := left(m), right(m)
		if m.cost += scanCost(min(sizeOf(x), sizeOf(y))); isFailure(x) || isFailure(y) {
			return failed
		}
		return truthOf(library.equal(x, y) == same)
	}
}

// isInEmptyList reports whether e is `x in []`, which cel-go's optimiser makes false even if x fails.
func (c *compiler) isInEmptyList(e ast.Expr) bool {
	if !c.metered || !isCall(e, operators.In) || c.overload(e) != overloads.InList {
		return false
	}
	list := e.AsCall().Args()[1]
	return list.Kind() == ast.ListKind && list.AsList().Size() == 0
}

func (c *compiler) in(e ast.Expr) condition {
	args := e.AsCall().Args()
	left, right, library := c.value(args[0]), c.value(args[1]), c.Library
	general := c.function(e, 2)
	perElement := c.overload(e) == overloads.InList
	// The optimiser makes a set of a constant list, which differs in how it compares unusual values.
	isSet := c.metered && perElement && c.isConstant(args[1])
	return func(m *Machine) truth {
		x, container := left(m), right(m)
		if isSet && !isOrdinary(x) {
			return m.truth(m.giveUp())
		}
		switch container := container.(type) {
		case []any:
			if m.cost++; perElement {
				m.cost += uint64(len(container))
			}
			if isFailure(x) {
				return failed
			}
			for _, element := range container {
				if library.equal(x, element) {
					return yes
				}
			}
			return no
		case doc.Object:
			if name, ok := x.(string); ok && !perElement {
				m.cost++
				_, found := container[name]
				return truthOf(found)
			}
		}
		return m.truth(general.call(m, x, container))
	}
}

func isOrdinary(value any) bool {
	const exactInFloat = 1 << 53
	if number, ok := value.(int64); ok {
		return -exactInFloat < number && number < exactInFloat
	}
	return isNative(value)
}

// orValue compiles the functions that give an optional a fall-back, without making the optional.
func (c *compiler) orValue(args []ast.Expr, lenient bool) Node {
	optional, fallback := c.optional(args[0]), c.value(args[1])
	if !lenient {
		return func(m *Machine) any {
			switch value, state := optional(m); state {
			case present:
				return value
			case absent:
				return fallback(m)
			default:
				return m.reject(value)
			}
		}
	}
	return func(m *Machine) any {
		value, state := optional(m)
		m.cost++
		if other := fallback(m); state == absent || isFailure(other) {
			return other
		}
		return value
	}
}

func (c *compiler) or(args []ast.Expr) Node {
	first, second := c.value(args[0]), c.value(args[1])
	return func(m *Machine) any {
		value := first(m)
		switch value.(type) {
		case some:
			return value
		case none:
			return second(m)
		default:
			return m.reject(value)
		}
	}
}

// optional compiles an expression that is expected to give an optional.
func (c *compiler) optional(e ast.Expr) func(*Machine) (any, presence) {
	if isPath(e) {
		p := c.path(e)
		return func(m *Machine) (any, presence) {
			value, state := p.walk(m)
			if state == plain {
				return unwrap(value)
			}
			return value, state
		}
	}
	node := c.value(e)
	return func(m *Machine) (any, presence) { return unwrap(node(m)) }
}

func unwrap(value any) (any, presence) {
	switch value := value.(type) {
	case some:
		return value.value, present
	case none:
		return nil, absent
	}
	return value, plain
}
