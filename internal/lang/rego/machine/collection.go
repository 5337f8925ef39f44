package machine

import (
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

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

// literal compiles a collection whose parts are written out.
func (c *compiler) literal(e *plan.Expr) evaluator {
	op, parts := e.Op, c.exprs(e.Args)
	return func(m *machine) (any, bool) {
		height := len(m.stack)
		if !m.push(parts) {
			return nil, false
		}
		if value.Outgrows(m.stack[height:]) {
			panic(halt{policy.ErrValueTooLarge})
		}
		return m.assembleFrom(height, op), true
	}
}

// unmeasured is how high the stack grows before members are measured, which spares most requests that work.
const unmeasured = 32

// comprehension compiles a collection of the solutions of clauses, as a partial rule is too.
func (c *compiler) comprehension(e *plan.Expr) evaluator {
	// That result counts the solutions by their size.
	op, at := e.Op, c.newResult()
	clauses := make([]step, len(e.Clauses))
	for i, clause := range e.Clauses {
		heads := c.exprs(clause.Heads)
		clauses[i] = c.body(clause.Body, op == plan.Array, func(m *machine) bool {
			if height := len(m.stack); m.push(heads) && height >= unmeasured {
				for _, member := range m.stack[height:] {
					m.results[at].solutions += value.MemberSize(member)
				}
				haltIfTooLarge(m.results[at].solutions)
			}
			return false
		})
	}
	return func(m *machine) (any, bool) {
		height := len(m.stack)
		m.results[at].solutions = 0
		for _, clause := range clauses {
			clause(m)
		}
		return m.assembleFrom(height, op), true
	}
}

// assembleFrom takes the parts from a height on off the stack.
func (m *machine) assembleFrom(height int, op plan.Op) any {
	made := m.assemble(op, m.stack[height:])
	m.pop(height)
	return made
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

func (c *compiler) tree(e *plan.Expr) evaluator {
	paths, ofSets := c.expr(e.Args[0]), e.Op == plan.TreeOfSets
	return func(m *machine) (any, bool) {
		set, _ := paths(m)
		_, members := value.Entries(set)
		rows := make([][]any, len(members))
		for i, member := range members {
			rows[i], _ = member.([]any)
		}
		return m.nest(rows, 0, ofSets), true
	}
}

// nest builds a tree from a column on, of sorted rows that agree before that column.
func (m *machine) nest(rows [][]any, column int, ofSets bool) any {
	var parts []any
	if len(rows) > 0 && column == len(rows[0])-1 {
		for _, row := range rows {
			parts = append(parts, row[column])
		}
		if ofSets {
			return value.NewSet(parts)
		}
		if len(parts) > 1 {
			m.giveUp()
		}
		return parts[0]
	}
	for len(rows) > 0 {
		key, size := rows[0][column], 1
		for size < len(rows) && value.Equal(key, rows[size][column]) {
			size++
		}
		parts, rows = append(parts, key, m.nest(rows[:size], column+1, ofSets)), rows[size:]
	}
	return m.assemble(plan.Object, parts)
}
