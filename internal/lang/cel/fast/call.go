package fast

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types/ref"
)

func (c *compiler) call(e ast.Expr) Node {
	args := arguments(e.AsCall())
	switch name := e.AsCall().FunctionName(); {
	case name == operators.Conditional:
		return c.conditional(args)
	case name == operators.Add:
		return c.sum(e).node(true)
	case name == LenientOrValue:
		return c.orValue(args, true)
	case name == "orValue" && c.overload(e) == "optional_orValue_value":
		return c.orValue(args, false)
	case name == "or" && c.overload(e) == "optional_or_optional":
		return c.or(args)
	}
	general, nodes, shortcut := c.function(e, len(args)), c.values(args), c.shortcut(e, args)
	switch {
	case c.unsupported:
		return nil
	case shortcut == nil || len(nodes) > len(operands{}):
		return func(m *Machine) any { return general.call(m, general.evaluate(m, nodes, make([]any, 0, 4))...) }
	case len(nodes) == 1:
		only := nodes[0]
		return func(m *Machine) any {
			x := only(m)
			if result, ok := shortcut(m, operands{x}); ok {
				return result
			}
			return general.call(m, x)
		}
	}
	return func(m *Machine) any {
		var values operands
		evaluated := general.evaluate(m, nodes, values[:0])
		if len(evaluated) == len(nodes) {
			if result, ok := shortcut(m, values); ok {
				return result
			}
		}
		return general.call(m, evaluated...)
	}
}

// overload returns the overload that the checker chose, or "" if it is chosen at run time.
func (c *compiler) overload(e ast.Expr) string {
	if candidates := c.checked.GetOverloadIDs(e.ID()); len(candidates) == 1 {
		return candidates[0]
	}
	return ""
}

// function is a call to one of cel-go's bindings.
type function struct {
	library *Library
	name    string
	binding *functions.Overload
	arity   int
	// variadic says that the binding takes a slice, and that cel-go stops at the first failing argument.
	variadic bool
	// cost is nil if nobody counts.
	cost costFunction
}

func (c *compiler) function(e ast.Expr, arity int) *function {
	name, overload := e.AsCall().FunctionName(), c.overload(e)
	f := &function{library: c.Library, name: name, binding: c.bindings[overload], arity: arity}
	if f.binding == nil {
		f.binding = c.bindings[name]
	}
	if f.binding == nil || f.binding.NonStrict {
		c.refuse()
		return f
	}
	f.variadic = (arity != 1 || f.binding.Unary == nil) && (arity != 2 || f.binding.Binary == nil)
	if f.variadic && f.binding.Function == nil {
		c.refuse()
	}
	if c.metered {
		f.cost = costOf(name, overload)
	}
	return f
}

// evaluate appends the values of the arguments that cel-go would evaluate.
func (f *function) evaluate(m *Machine, nodes []Node, values []any) []any {
	for _, node := range nodes {
		value := node(m)
		if values = append(values, value); f.variadic && isFailure(value) {
			break
		}
	}
	return values
}

func (f *function) call(m *Machine, values ...any) (result any) {
	if m.Stopped() {
		return Failure{}
	}
	failing := slices.ContainsFunc(values, isFailure)
	if failing && (f.cost == nil || len(values) < f.arity) {
		// cel-go charges nothing for a call that lacks arguments.
		return Failure{}
	}
	defer m.giveUpOnPanic(&result)
	args := make([]ref.Val, len(values))
	for i, value := range values {
		args[i] = f.library.adapter.NativeToValue(value)
	}
	var value ref.Val
	switch {
	case failing:
		value = errFailure
	case f.binding.OperandTrait != 0 && !args[0].Type().HasTrait(f.binding.OperandTrait):
		return m.giveUp()
	case f.variadic:
		value = f.binding.Function(args...)
	case len(args) == 1:
		value = f.binding.Unary(args[0])
	default:
		value = f.binding.Binary(args[0], args[1])
	}
	if f.cost != nil {
		m.cost += min(f.cost(args, value), abandoned)
	}
	if !m.makes(Made(f.name, value)) {
		return Failure{}
	}
	return Import(value)
}

// giveUpOnPanic is deferred around the code of libraries, whose panics cel-go reports as errors.
func (m *Machine) giveUpOnPanic(result *any) {
	if recover() != nil {
		*result = m.giveUp()
	}
}
