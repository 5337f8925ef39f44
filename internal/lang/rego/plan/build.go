package plan

import (
	"slices"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// The functions here make expressions and work out their facts.

func constant(v any) *Expr { return &Expr{Op: Constant, Value: v} }

func undefined() *Expr { return index(constant(nil), constant(nil)) }

func document(op Op) *Expr {
	if op == Parameters {
		return &Expr{Op: op}
	}
	return &Expr{Op: op, Facts: Facts{Lifetime: PerEvaluation, ReadsInventory: op == Inventory}}
}

func operation(op Op, args ...*Expr) *Expr {
	e := &Expr{Op: op, Args: args}
	for _, arg := range args {
		e.Facts = e.with(arg.Facts)
	}
	return e
}

// inputField returns input[key] if that is one of the two fields which are always there.
func inputField(of, key *Expr) (*Expr, bool) {
	switch {
	case of.Op == Input && key.Op == Constant && key.Value == "review":
		return document(Review), true
	case of.Op == Input && key.Op == Constant && key.Value == "parameters":
		return document(Parameters), true
	}
	return nil, false
}

func index(of, key *Expr) *Expr {
	if field, ok := inputField(of, key); ok {
		return field
	}
	return operation(Index, of, key)
}

func call(name string, args ...*Expr) *Expr {
	if name == "object.get" && args[2].Op == Constant {
		if field, ok := inputField(args[0], args[1]); ok {
			return field
		}
	}
	e := operation(Call, args...)
	e.Name = name
	if builtin.Volatile(name) {
		e.Lifetime = max(e.Lifetime, PerEvaluation)
	}
	// A template string refuses an operand with several values.
	e.MayFail = e.MayFail || name == "internal.template_string"
	return e
}

func apply(rule *Rule, args ...*Expr) *Expr {
	e := operation(Apply, args...)
	e.Rule, e.Facts = rule, e.with(rule.Facts)
	return e
}

// gather returns an expression over clauses. Their own variables are those from firstSlot on.
func gather(op Op, clauses []*Clause, firstSlot int) *Expr {
	e := &Expr{Op: op, Clauses: clauses}
	var facts Facts
	e.walk(func(part *Expr) {
		own := part.Facts
		switch {
		case part.Op == Variable && part.Slot >= firstSlot:
			own.Lifetime = PerConstraint
		case part.Op == Apply:
			own.Lifetime = part.Rule.Lifetime
		case part.Op == Call && builtin.Volatile(part.Name):
			own.Lifetime = PerEvaluation
		case len(part.Args)+len(part.Clauses) > 0:
			own.Lifetime = PerConstraint // Its parts speak for themselves.
		}
		facts = facts.with(own)
	})
	e.Facts = facts
	e.MayFail = e.MayFail || op == Object || op == Single && e.mayDisagree()
	return e
}

// mayDisagree reports whether the solutions of a [Single] could have different heads.
func (e *Expr) mayDisagree() bool {
	var heads []*Expr
	definitions, loops := 0, 0
	for _, clause := range e.Clauses {
		if clause.Role == Always {
			definitions++
		}
		if clause.Role != Default {
			heads, loops = append(heads, clause.Heads[0]), loops+clause.Body.loops()
		}
	}
	return (definitions > 1 || loops > 0) && slices.ContainsFunc(heads, func(head *Expr) bool {
		return head.Op != Constant || !value.Equal(head.Value, heads[0].Value)
	})
}
