package fast

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"sanmon.dev/sanmon/internal/doc"
)

// What cel-go charges for the parts of a comprehension that its macro wrote.
const (
	// The test of the accumulator and its update.
	allCost, existsCost = 3, 4
	// One more test, and the result.
	finishCost = 4
	// Reading the accumulator, and adding to it.
	countCost, appendCost = 2, 2 + listCost
)

// loop is the range and the variables of a comprehension.
type loop struct {
	source Node
	// slot is that of the first variable. A second one has the next.
	slot int
	pair bool
}

// enter compiles the range and declares the variables, until the call of leave.
func (c *compiler) enter(e ast.ComprehensionExpr) (l loop, leave func()) {
	l = loop{source: c.value(e.IterRange()), pair: e.HasIterVar2()}
	if l.slot = c.declare(local{name: e.IterVar()}); l.pair {
		c.declare(local{name: e.IterVar2()})
	}
	return l, func() { c.locals = c.locals[:l.slot] }
}

// each binds the variables to every element of source in turn, until body returns false.
// It reports whether source is something that has elements.
func (l loop) each(m *Machine, source any, cost uint64, body func() bool) bool {
	m.cost += finishCost
	slot := m.frame + l.slot
	switch source := source.(type) {
	case []any:
		for i, element := range source {
			if m.locals[slot] = element; l.pair {
				m.locals[slot], m.locals[slot+1] = int64(i), element
			}
			if !m.step(cost) || !body() {
				break
			}
		}
	case doc.Object:
		start := len(m.keys)
		for key := range source {
			m.keys = append(m.keys, key)
		}
		keys := m.keys[start:]
		slices.Sort(keys)
		for _, key := range keys {
			if m.locals[slot] = key; l.pair {
				m.locals[slot+1] = source[key]
			}
			if !m.step(cost) || !body() {
				break
			}
		}
		clear(m.keys[start:])
		m.keys = m.keys[:start]
	default:
		m.reject(source)
		return false
	}
	return true
}

// isAccumulator reports whether e is the accumulator, which no author can name.
func isAccumulator(e ast.Expr, of ast.ComprehensionExpr) bool {
	return e.Kind() == ast.IdentKind && e.AsIdent() == of.AccuVar() && strings.HasPrefix(of.AccuVar(), "@")
}

// quantifier compiles all, exists and exists_one, and returns nil for other comprehensions.
func (c *compiler) quantifier(e ast.ComprehensionExpr) condition {
	step := e.LoopStep()
	if step.Kind() != ast.CallKind || e.AccuInit().Kind() != ast.LiteralKind {
		return nil
	}
	args, initial := step.AsCall().Args(), e.AccuInit().AsLiteral()
	switch {
	case initial == types.True && isCall(step, operators.LogicalAnd) && isAccumulator(args[0], e):
		return c.search(e, args[1], no, allCost)
	case initial == types.False && isCall(step, operators.LogicalOr) && isAccumulator(args[0], e):
		return c.search(e, args[1], yes, existsCost)
	case initial == types.IntZero && isCall(step, operators.Conditional) && isAccumulator(args[2], e):
		return c.existsOne(e, args[0])
	}
	return nil
}

// search looks for an element with the decisive result, which outweighs failures of the others.
func (c *compiler) search(e ast.ComprehensionExpr, predicate ast.Expr, decisive truth, cost uint64) condition {
	l, leave := c.enter(e)
	defer leave()
	test := c.condition(predicate)
	return func(m *Machine) truth {
		result := decisive ^ 1
		if !l.each(m, l.source(m), cost, func() bool {
			if held := test(m); held != decisive^1 {
				result = held
			}
			return result != decisive
		}) {
			return failed
		}
		return result
	}
}

func (c *compiler) existsOne(e ast.ComprehensionExpr, predicate ast.Expr) condition {
	l, leave := c.enter(e)
	defer leave()
	test := c.condition(predicate)
	return func(m *Machine) truth {
		var counts [failed + 1]int
		if !l.each(m, l.source(m), countCost, func() bool { counts[test(m)]++; return true }) || counts[failed] > 0 {
			return failed
		}
		return truthOf(counts[yes] == 1)
	}
}

func (c *compiler) comprehension(e ast.ComprehensionExpr) Node {
	if isEmptyList(e.IterRange()) && e.LoopCondition().Kind() == ast.LiteralKind && e.LoopCondition().AsLiteral() == types.False {
		return c.bind(e)
	}
	var filter ast.Expr
	step := e.LoopStep()
	if isCall(step, operators.Conditional) && isAccumulator(step.AsCall().Args()[2], e) {
		filter, step = step.AsCall().Args()[0], step.AsCall().Args()[1]
	}
	if !isEmptyList(e.AccuInit()) || !isCall(step, operators.Add) || !isAccumulator(step.AsCall().Args()[0], e) || !isAccumulator(e.Result(), e) {
		return c.refuse()
	}
	added := step.AsCall().Args()[1].AsList()
	if added.Size() != 1 || added.IsOptional(0) {
		return c.refuse()
	}
	return c.gather(e, filter, added.Elements()[0])
}

func isEmptyList(e ast.Expr) bool { return e.Kind() == ast.ListKind && e.AsList().Size() == 0 }

// gather compiles map, filter and transformList. Like cel-go it goes on after a failure.
func (c *compiler) gather(e ast.ComprehensionExpr, filter, element ast.Expr) Node {
	l, leave := c.enter(e)
	defer leave()
	test, transform := func(*Machine) truth { return yes }, c.value(element)
	if filter != nil {
		test = c.condition(filter)
	}
	_, slot, _ := c.name(element)
	unchanged := slot == l.slot && !l.pair
	return func(m *Machine) any {
		source := l.source(m)
		start, failing := len(m.elements), false
		iterable := l.each(m, source, 1, func() bool {
			held := test(m)
			if held == yes {
				m.cost += appendCost
				value := transform(m)
				m.makes(shallowSize(value))
				m.elements, failing = append(m.elements, value), failing || isFailure(value)
			}
			failing = failing || held == failed
			return true
		})
		gathered, result := m.elements[start:], emptyList
		m.elements = m.elements[:start]
		switch list, _ := source.([]any); {
		case failing || !iterable:
			result = Failure{}
		case len(gathered) == 0:
			return result
		case unchanged && len(list) == len(gathered):
			result = source
		default:
			result = slices.Clone(gathered)
		}
		clear(gathered)
		return result
	}
}

// unbound is in the slot of a variable of cel.bind until its first use.
type unbound struct{}

// bind compiles cel.bind, and the macros that name a value in the same way.
func (c *compiler) bind(e ast.ComprehensionExpr) Node {
	if c.checked.GetType(e.LoopStep().ID()).Kind() == types.TypeKind {
		// cel-go takes the variable for the name of a type.
		return c.refuse()
	}
	// The value is computed in the midst of the body, so their locals must not share slots.
	slot := c.declare(local{})
	outerDepth := c.depth
	c.depth = len(c.locals)
	compute := c.value(e.AccuInit())
	for len(c.locals) < c.depth {
		c.declare(local{})
	}
	c.locals[slot] = local{name: e.AccuVar(), initial: func(m *Machine) any {
		value := m.locals[m.frame+slot]
		if _, waiting := value.(unbound); !waiting {
			return value
		}
		switch value = compute(m); value.(type) {
		case []any, doc.Object:
			if sizeOf(value) == 0 {
				// cel-go takes it for an accumulator, which + then changes in place.
				value = m.giveUp()
			}
		}
		m.locals[m.frame+slot] = value
		return value
	}}
	body := c.value(e.Result())
	c.locals, c.depth = c.locals[:slot], max(c.depth, outerDepth)
	return func(m *Machine) any {
		m.locals[m.frame+slot] = unbound{}
		return body(m)
	}
}
