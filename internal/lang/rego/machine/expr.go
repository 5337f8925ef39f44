package machine

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// evaluator computes an expression.
type evaluator func(*machine) (v any, defined bool)

type compiler struct {
	keep  bool
	rules map[*plan.Rule]*function
	// paths holds the constant paths into the review, each of which is looked up once.
	paths map[string]evaluator
	// results and kept count the places in machine.results and Query.kept.
	results, kept int
	// inSharedFunction says that the rule being compiled is one.
	inSharedFunction bool
}

func (c *compiler) newResult() int {
	c.results++
	return c.results - 1
}

// expr compiles e so that it is computed no more often than its value can change, where that pays.
func (c *compiler) expr(e *plan.Expr) evaluator {
	if path, ok := reviewPath(e); ok {
		return c.path(path)
	}
	compute := c.operation(e)
	switch {
	case e.Op == plan.Input:
		return c.perEvaluation(compute)
	case len(e.Args)+len(e.Clauses) == 0 || e.Lifetime == plan.PerUse:
		return compute
	case e.Lifetime == plan.PerConstraint && c.keep:
		return c.perConstraint(compute)
	default:
		return c.perEvaluation(compute)
	}
}

func (c *compiler) exprs(exprs []*plan.Expr) []evaluator {
	compiled := make([]evaluator, len(exprs))
	for i, e := range exprs {
		compiled[i] = c.expr(e)
	}
	return compiled
}

func remember(v any, defined bool) result {
	if defined {
		return result{value: v, solutions: 1, known: true}
	}
	return result{known: true}
}

func (c *compiler) perEvaluation(compute evaluator) evaluator {
	at := c.newResult()
	return func(m *machine) (any, bool) {
		r := &m.results[at]
		if !r.known {
			*r = remember(compute(m))
		}
		return r.value, r.solutions > 0
	}
}

func (c *compiler) perConstraint(compute evaluator) evaluator {
	at := c.kept
	c.kept++
	return func(m *machine) (any, bool) {
		r := m.query.kept[at].Load()
		if r == nil {
			v, defined := compute(m)
			r = new(remember(value.Freeze(v), defined))
			m.query.kept[at].Store(r)
		}
		return r.value, r.solutions > 0
	}
}

// fieldPath splits e into what it starts from and the constant names that follow.
func fieldPath(e *plan.Expr) (start *plan.Expr, names []string) {
	for ; e.Op == plan.Index; e = e.Args[0] {
		name, ok := e.Args[1].Value.(string)
		if !ok {
			break
		}
		names = append(names, name)
	}
	slices.Reverse(names)
	return e, names
}

func reviewPath(e *plan.Expr) ([]string, bool) {
	start, names := fieldPath(e)
	return names, start.Op == plan.Review
}

func (c *compiler) path(names []string) evaluator {
	if len(names) == 0 {
		return func(m *machine) (any, bool) { return m.Review, true }
	}
	key := doc.Path(names).Pointer()
	if c.paths[key] == nil {
		last := len(names) - 1
		parent, name, at := c.path(names[:last]), names[last:], c.newResult()
		c.paths[key] = func(m *machine) (any, bool) {
			r := &m.results[at]
			if !r.known {
				v, _ := parent(m)
				*r = remember(value.Descend(v, name))
			}
			return r.value, r.solutions > 0
		}
	}
	return c.paths[key]
}

func (c *compiler) operation(e *plan.Expr) evaluator {
	switch e.Op {
	case plan.Constant:
		v := e.Value
		return func(*machine) (any, bool) { return v, true }
	case plan.Variable:
		slot := e.Slot
		return func(m *machine) (any, bool) { return m.slots[slot], true }
	case plan.Input:
		return func(m *machine) (any, bool) {
			return doc.Object{"review": m.Review, "parameters": m.query.parameters}, true
		}
	case plan.Parameters:
		return func(m *machine) (any, bool) { return m.query.parameters, true }
	case plan.Inventory:
		return func(m *machine) (any, bool) { return m.Inventory, m.Inventory != nil }
	case plan.Index:
		return c.index(e)
	case plan.Stored:
		of, key := c.expr(e.Args[0]), e.Args[1].Value
		name := any(string(value.AppendText(nil, key)))
		return func(m *machine) (any, bool) {
			collection, _ := of(m)
			if member, ok := value.Lookup(collection, key); ok {
				return member, true
			}
			return value.Lookup(collection, name)
		}
	case plan.Call:
		return c.call(e)
	case plan.Apply:
		return c.apply(e)
	case plan.Tree, plan.TreeOfSets:
		return c.tree(e)
	case plan.Single:
		return c.single(e)
	default:
		if len(e.Clauses) > 0 {
			return c.comprehension(e)
		}
		return c.literal(e)
	}
}

func (c *compiler) index(e *plan.Expr) evaluator {
	start, names := fieldPath(e)
	if len(names) == 0 {
		of, key := c.expr(e.Args[0]), c.expr(e.Args[1])
		return func(m *machine) (any, bool) {
			collection, ok := of(m)
			if !ok {
				return nil, false
			}
			k, ok := key(m)
			if !ok {
				return nil, false
			}
			return value.Lookup(collection, k)
		}
	}
	if slot := start.Slot; start.Op == plan.Variable {
		return func(m *machine) (any, bool) { return value.Descend(m.slots[slot], names) }
	}
	of := c.expr(start)
	return func(m *machine) (any, bool) {
		v, ok := of(m)
		if !ok {
			return nil, false
		}
		return value.Descend(v, names)
	}
}
