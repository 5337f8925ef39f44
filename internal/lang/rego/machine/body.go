package machine

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// step runs the rest of a body for each of its solutions, until that asks to stop.
type step func(*machine) (stop bool)

// body compiles steps that lead to next. Solutions come in any order and may repeat,
// which spares sorting keys and sets. If ordered is set, next pushes each solution on
// the stack and never stops, and the stack ends up as if they had come in Rego's order.
func (c *compiler) body(steps plan.Body, ordered bool, next step) step {
	for _, s := range slices.Backward(steps) {
		switch s.Action {
		case plan.Bind:
			next = bind(c.expr(s.Expr), slotOf(s.Value), next)
		case plan.Test:
			next = test(c.expr(s.Expr), next)
		case plan.Each:
			next = c.each(s, ordered, next)
		case plan.Not:
			next = c.not(s.Body, next)
		case plan.Watch:
			next = c.watch(s, ordered, next)
		}
	}
	return next
}

// unread is the slot of a variable that nobody reads.
const unread = -1

func slotOf(variable *plan.Expr) int {
	if variable == nil {
		return unread
	}
	return variable.Slot
}

func bind(compute evaluator, slot int, next step) step {
	return func(m *machine) bool {
		v, ok := compute(m)
		if slot != unread {
			m.slots[slot] = v
		}
		return ok && next(m)
	}
}

func test(compute evaluator, next step) step {
	return func(m *machine) bool {
		v, ok := compute(m)
		return ok && v != false && next(m)
	}
}

func (c *compiler) not(body plan.Body, next step) step {
	if !body.MayFail() {
		exists := c.body(body, false, func(*machine) bool { return true })
		return func(m *machine) bool { return !exists(m) && next(m) }
	}
	// Every solution is sought, so that no conflict is passed over.
	at := c.newResult()
	seek := c.body(body, false, func(m *machine) bool {
		m.results[at].solutions++
		return false
	})
	return func(m *machine) bool {
		m.results[at].solutions = 0
		seek(m)
		return m.results[at].solutions == 0 && next(m)
	}
}

func (c *compiler) watch(s *plan.Step, ordered bool, next step) step {
	at, decided := c.newResult(), s.Decided
	seek := c.body(s.Body, ordered, func(m *machine) bool {
		m.results[at].solutions++
		decided(true)
		return next(m)
	})
	return func(m *machine) bool {
		m.results[at].solutions = 0
		stop := seek(m)
		if m.results[at].solutions == 0 {
			decided(false)
		}
		return stop
	}
}

type loop struct {
	key, member int
	ordered     bool
	next        step
}

func (c *compiler) each(s *plan.Step, ordered bool, next step) step {
	collection := c.expr(s.Expr)
	l := &loop{key: slotOf(s.Key), member: slotOf(s.Value), ordered: ordered, next: next}
	if s.Only == nil {
		return func(m *machine) bool {
			v, ok := collection(m)
			return ok && l.over(m, v)
		}
	}
	only := c.expr(s.Only)
	return func(m *machine) bool {
		v, ok := collection(m)
		object, isObject := v.(doc.Object)
		if !ok || !isObject {
			// Other keys may be equal to the wanted one but spelled differently.
			return ok && l.over(m, v)
		}
		key, ok := only(m)
		if !ok {
			return false
		}
		member, ok := value.Lookup(object, key)
		return ok && l.visit(m, key, member)
	}
}

func (l *loop) visit(m *machine, key, member any) bool {
	m.tick()
	if l.key != unread {
		m.slots[l.key] = key
	}
	if l.member != unread {
		m.slots[l.member] = member
	}
	return l.next(m)
}

func (l *loop) over(m *machine, collection any) bool {
	switch collection := collection.(type) {
	case []any:
		return l.overList(m, collection)
	case doc.Object:
		return l.overObject(m, collection)
	case *value.Set:
		if !l.ordered {
			return l.overPairs(m, collection.Members(), collection.Members())
		}
	}
	keys, members := value.Entries(collection)
	return l.overPairs(m, keys, members)
}

func (l *loop) overPairs(m *machine, keys, members []any) bool {
	for i, key := range keys {
		if l.visit(m, key, members[i]) {
			return true
		}
	}
	return false
}

// overList and overObject make a key only if it is read, because that allocates.

func (l *loop) overList(m *machine, list []any) bool {
	var key any
	for i, member := range list {
		if l.key != unread {
			key = value.Int(int64(i))
		}
		if l.visit(m, key, member) {
			return true
		}
	}
	return false
}

func (l *loop) overObject(m *machine, object doc.Object) bool {
	var key any
	runs := make([]run, 0, 8)
	for name, member := range object {
		if l.key != unread {
			key = name
		}
		height := len(m.stack)
		if l.visit(m, key, member) {
			return true
		}
		if l.ordered && len(m.stack) > height {
			runs = append(runs, run{name, height, len(m.stack)})
		}
	}
	if len(runs) > 1 {
		m.sortRuns(runs)
	}
	return false
}

// run is the part of the stack that one key of an object yielded.
type run struct {
	key        string
	start, end int
}

// sortRuns orders the top of the stack by key. Sorting afterwards costs nothing for
// the keys that yield nothing, which in a search of the inventory are nearly all.
func (m *machine) sortRuns(runs []run) {
	start, end := runs[0].start, len(m.stack)
	slices.SortFunc(runs, func(a, b run) int { return strings.Compare(a.key, b.key) })
	for _, r := range runs {
		m.stack = append(m.stack, m.stack[r.start:r.end]...)
	}
	copy(m.stack[start:], m.stack[end:])
	m.pop(end)
}
