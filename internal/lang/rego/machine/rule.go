package machine

import (
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// function is a compiled rule.
type function struct {
	body evaluator
	// firstParam is the first of the parameters' consecutive slots.
	firstParam int
	// latest is the result for the arguments that are still in those slots. Policies
	// often repeat a call, as each definition must rule out the others.
	latest int
	// definition is set if the results are shared between programs.
	definition definition
}

func (c *compiler) rule(rule *plan.Rule) *function {
	if c.rules[rule] == nil {
		f, outer := &function{}, c.inSharedFunction
		if c.keep && worthSharing(rule) {
			f.definition = newDefinition(rule)
		}
		c.inSharedFunction = f.isShared() && len(rule.Params) > 0
		f.body, c.inSharedFunction = c.expr(rule.Value), outer
		if len(rule.Params) > 0 {
			f.firstParam, f.latest = rule.Params[0].Slot, c.newResult()
		}
		c.rules[rule] = f
	}
	return c.rules[rule]
}

func (f *function) isShared() bool { return f.definition != definition{} }

func (c *compiler) apply(e *plan.Expr) evaluator {
	f := c.rule(e.Rule)
	switch {
	case len(e.Args) == 0 && f.isShared():
		return c.perEvaluation(func(m *machine) (any, bool) { return m.callShared(f, nil) })
	case len(e.Args) == 0:
		return f.body
	}
	// A function whose result is recalled makes no calls of its own.
	args, share := c.exprs(e.Args), f.isShared() && !c.inSharedFunction
	return func(m *machine) (any, bool) {
		// An argument may itself call this function, so none is stored before all are known.
		var few [4]any
		values := few[:0]
		for _, arg := range args {
			v, ok := arg(m)
			if !ok {
				return nil, false
			}
			values = append(values, v)
		}
		if share {
			return m.callShared(f, values)
		}
		return f.call(m, values)
	}
}

func (f *function) call(m *machine, values []any) (any, bool) {
	if len(values) == 0 {
		return f.body(m)
	}
	r, params := &m.results[f.latest], m.slots[f.firstParam:]
	for i, v := range values {
		r.known = r.known && value.Identical(v, params[i])
		params[i] = v
	}
	if !r.known {
		m.tick()
		*r = remember(f.body(m))
	}
	return r.value, r.solutions > 0
}

// single compiles a complete rule or a function.
func (c *compiler) single(e *plan.Expr) evaluator {
	at := c.newResult()
	// If nothing can go wrong in the others, the first solution settles it.
	firstSettles := !e.MayFail
	clauses, roles := make([]step, len(e.Clauses)), make([]plan.Role, len(e.Clauses))
	for i, clause := range e.Clauses {
		roles[i], clauses[i] = clause.Role, c.body(clause.Body, false, agree(c.expr(clause.Heads[0]), at, firstSettles))
	}
	return func(m *machine) (any, bool) {
		r := &m.results[at]
		r.solutions = 0
		// earlier counts the solutions before the current chain of else.
		earlier := 0
		for i, clause := range clauses {
			if roles[i] == plan.Always {
				earlier = r.solutions
			} else if roles[i] == plan.Else && r.solutions > earlier || roles[i] == plan.Default && r.solutions > 0 {
				continue
			}
			if clause(m) {
				break
			}
		}
		if r.solutions == 0 {
			return nil, false
		}
		return r.value, true
	}
}

// agree records head as a solution in the result at a place.
func agree(head evaluator, at int, stop bool) step {
	return func(m *machine) bool {
		v, ok := head(m)
		if !ok {
			return false
		}
		r := &m.results[at]
		if r.solutions == 0 {
			r.value = v
		} else if !value.Equal(r.value, v) {
			m.giveUp()
		}
		r.solutions++
		return stop
	}
}
