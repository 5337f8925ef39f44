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
	rules map[*plan.Rule]evaluator
	// paths holds the constant paths into the review, each of which is looked up once.
	paths map[string]evaluator
	// results and kept count the places in machine.results and Query.kept.
	results, kept int
}

func (c *compiler) newResult() int {
	c.results++
	return c.results - 1
}

func (c *compiler) rule(rule *plan.Rule) evaluator {
	if c.rules[rule] == nil {
		c.rules[rule] = c.expr(rule.Value)
	}
	return c.rules[rule]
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
		parent, name, at := c.path(names[:last]), names[last], c.newResult()
		c.paths[key] = func(m *machine) (any, bool) {
			r := &m.results[at]
			if !r.known {
				v, _ := parent(m)
				*r = remember(value.Field(v, name))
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
		name := string(value.AppendText(nil, key))
		return func(m *machine) (any, bool) {
			collection, _ := of(m)
			if member, ok := value.Lookup(collection, key); ok {
				return member, true
			}
			return value.Field(collection, name)
		}
	case plan.Call:
		return c.call(e)
	case plan.Apply:
		return c.apply(e)
	case plan.Single:
		return c.single(e)
	default:
		return c.collection(e)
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
	of := c.expr(start)
	return func(m *machine) (any, bool) {
		v, ok := of(m)
		for i := 0; ok && i < len(names); i++ {
			v, ok = value.Field(v, names[i])
		}
		return v, ok
	}
}

func (c *compiler) apply(e *plan.Expr) evaluator {
	body := c.rule(e.Rule)
	if len(e.Args) == 0 {
		return body
	}
	// The parameters' slots are consecutive.
	first, args := e.Rule.Params[0].Slot, c.exprs(e.Args)
	if len(args) == 1 {
		arg := args[0]
		return func(m *machine) (any, bool) {
			v, ok := arg(m)
			if !ok {
				return nil, false
			}
			m.tick()
			m.slots[first] = v
			return body(m)
		}
	}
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
		m.tick()
		for i, v := range values {
			m.slots[first+i] = v
		}
		return body(m)
	}
}

// push puts the values of exprs on the stack, or nothing if one is undefined.
func (m *machine) push(exprs []evaluator) bool {
	height := len(m.stack)
	for _, compute := range exprs {
		v, ok := compute(m)
		if !ok {
			m.pop(height)
			return false
		}
		m.stack = append(m.stack, v)
	}
	return true
}

func (c *compiler) collection(e *plan.Expr) evaluator {
	op, parts := e.Op, c.exprs(e.Args)
	clauses := make([]step, len(e.Clauses))
	for i, clause := range e.Clauses {
		heads := c.exprs(clause.Heads)
		clauses[i] = c.body(clause.Body, op == plan.Array, func(m *machine) bool {
			m.push(heads)
			return false
		})
	}
	return func(m *machine) (any, bool) {
		height := len(m.stack)
		if !m.push(parts) {
			return nil, false
		}
		for _, clause := range clauses {
			clause(m)
		}
		made := m.assemble(op, m.stack[height:])
		m.pop(height)
		return made, true
	}
}

func (m *machine) assemble(op plan.Op, parts []any) any {
	switch op {
	case plan.Set:
		return m.newSet(parts)
	case plan.Object:
		object, ok := value.NewObject(parts)
		if !ok {
			m.giveUp()
		}
		return object
	default:
		return append([]any{}, parts...)
	}
}

// single compiles a complete rule or a function.
func (c *compiler) single(e *plan.Expr) evaluator {
	// If nothing can go wrong in the others, the first solution settles it.
	at, firstSettles := c.newResult(), !e.MayFail
	clauses, roles := make([]step, len(e.Clauses)), make([]plan.Role, len(e.Clauses))
	for i, clause := range e.Clauses {
		head := c.expr(clause.Heads[0])
		roles[i], clauses[i] = clause.Role, c.body(clause.Body, false, func(m *machine) bool {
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
			return firstSettles
		})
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
