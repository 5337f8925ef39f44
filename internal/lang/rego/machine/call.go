package machine

import (
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

func (c *compiler) call(e *plan.Expr) evaluator {
	implementation := topdown.GetBuiltin(e.Name)
	if e.Name == "sprintf" && e.Args[1].Op == plan.Array && len(e.Args[1].Clauses) == 0 {
		if format, ok := e.Args[0].Value.(string); ok {
			return sprintf(format, c.exprs(e.Args[1].Args), implementation)
		}
	}
	if e.Name == "equal" || e.Name == "neq" {
		return equality(c.expr(e.Args[0]), c.expr(e.Args[1]), e.Name == "equal")
	}
	if shortcut := limited(builtin.FindShortcut(e.Name), builtin.FindPredictor(e.Name)); shortcut != nil {
		return withShortcut(shortcut, c.exprs(e.Args), implementation)
	}
	args := c.exprs(e.Args)
	if e.Name == builtin.ExternalData {
		return externalData(args[0])
	}
	return func(m *machine) (any, bool) {
		height := len(m.stack)
		if !m.push(args) {
			return nil, false
		}
		v, ok := m.callOPA(implementation, m.stack[height:]...)
		m.pop(height)
		return v, ok
	}
}

// limited ends the evaluation before a built-in makes too large a value. Either function may be nil.
func limited(shortcut builtin.Shortcut, predict builtin.Predictor) builtin.Shortcut {
	if predict == nil {
		return shortcut
	}
	return func(a, b, c any) (any, bool) {
		haltIfTooLarge(predict(a, b, c))
		if shortcut == nil {
			return nil, false
		}
		return shortcut(a, b, c)
	}
}

func haltIfTooLarge(size int) {
	if size > policy.MaxValueBytes {
		panic(halt{policy.ErrValueTooLarge})
	}
}

func equality(left, right evaluator, wanted bool) evaluator {
	return func(m *machine) (any, bool) {
		a, ok := left(m)
		if !ok {
			return nil, false
		}
		b, ok := right(m)
		if !ok {
			return nil, false
		}
		return value.Equal(a, b) == wanted, true
	}
}

func withShortcut(shortcut builtin.Shortcut, args []evaluator, implementation topdown.BuiltinFunc) evaluator {
	return func(m *machine) (any, bool) {
		var values [3]any
		for i, arg := range args {
			v, ok := arg(m)
			if !ok {
				return nil, false
			}
			values[i] = v
		}
		if v, handled := shortcut(values[0], values[1], values[2]); handled {
			return v, true
		}
		return m.callOPA(implementation, values[:len(args)]...)
	}
}

// sprintf formats from the stack, without making the array of its operands.
func sprintf(format string, operands []evaluator, implementation topdown.BuiltinFunc) evaluator {
	return func(m *machine) (any, bool) {
		height := len(m.stack)
		if !m.push(operands) {
			return nil, false
		}
		size := 0
		for _, operand := range m.stack[height:] {
			size += value.Size(operand)
		}
		haltIfTooLarge(size)
		text, ok := builtin.Sprintf(format, m.stack[height:])
		if !ok {
			text, ok = m.callOPA(implementation, format, m.stack[height:])
		}
		m.pop(height)
		return text, ok
	}
}

func externalData(arg evaluator) evaluator {
	return func(m *machine) (any, bool) {
		request, ok := arg(m)
		if !ok {
			return nil, false
		}
		reply, ok := m.ExternalData(value.Export(request))
		m.checkContext()
		return reply, ok
	}
}

func (m *machine) callOPA(implementation topdown.BuiltinFunc, args ...any) (any, bool) {
	if m.bridge == nil {
		m.bridge = builtin.NewBridge(m.ctx, m.Now())
	}
	v, defined, err := m.bridge.Call(implementation, args)
	if err != nil {
		m.giveUp()
	}
	return v, defined
}
