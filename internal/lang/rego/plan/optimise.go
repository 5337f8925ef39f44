package plan

import (
	"slices"
)

// optimise improves the clauses of a rule's value, and all clauses within them.
func optimise(value *Expr) {
	uses := optimiser{}
	var clauses []*Clause
	value.walk(func(e *Expr) {
		uses[e]++
		clauses = append(clauses, e.Clauses...)
	})
	for _, clause := range clauses {
		clause.Body = uses.body(clause.Body, clause.Heads)
	}
}

// optimiser counts how often each variable is read.
type optimiser map[*Expr]int

// body returns steps with variables folded into their only use, if that comes next.
// heads is what is computed after the last step.
func (uses optimiser) body(steps Body, heads []*Expr) Body {
	var kept Body
	next := heads
	for _, step := range slices.Backward(steps) {
		if step.Action == Bind && uses[step.Value] == 1 && !step.Expr.MayFail && computes(next, step.Value) {
			*step.Value = *step.Expr
			continue
		}
		if uses[step.Key] == 0 {
			step.Key = nil
		}
		if uses[step.Value] == 0 {
			step.Value = nil
		}
		step.Body = uses.body(step.Body, nil)
		kept, next = append(kept, step), nil
		if step.Expr != nil {
			next = []*Expr{step.Expr}
		}
	}
	slices.Reverse(kept)
	for i, step := range kept {
		if step.Action == Each && step.Key != nil {
			step.Only = onlyKey(kept[i:])
		}
	}
	return kept
}

// computes reports whether computing all of exprs is sure to read variable, once.
func computes(exprs []*Expr, variable *Expr) bool {
	return slices.ContainsFunc(exprs, func(e *Expr) bool { return e == variable || computes(e.Args, variable) })
}

// onlyKey returns what a later step compares the key of the loop steps[0] with,
// if that can be computed before the loop.
func onlyKey(steps Body) *Expr {
	key := steps[0].Key
	// since holds the variables bound from the loop on, each with its value if that is known before it.
	since := map[*Expr]*Expr{key: nil, steps[0].Value: nil}
	for _, step := range steps[1:] {
		if (Body{step}).MayFail() || step.Action == Watch {
			return nil
		}
		switch step.Action {
		case Bind:
			since[step.Value] = before(step.Expr, since)
		case Each:
			since[step.Key], since[step.Value] = nil, nil
		case Test:
			if side := slices.Index(step.Expr.Args, key); step.Expr.Name == "equal" && side >= 0 {
				if wanted := before(step.Expr.Args[1-side], since); wanted != nil {
					return wanted
				}
			}
		default:
		}
	}
	return nil
}

// before returns e without the variables in since, or nil if it needs them.
func before(e *Expr, since map[*Expr]*Expr) *Expr {
	if earlier, ok := since[e]; ok {
		return earlier
	}
	if len(e.Clauses) > 0 {
		return nil
	}
	if len(e.Args) == 0 {
		return e
	}
	moved := *e
	moved.Args = make([]*Expr, len(e.Args))
	for i, arg := range e.Args {
		if moved.Args[i] = before(arg, since); moved.Args[i] == nil {
			return nil
		}
	}
	return &moved
}
