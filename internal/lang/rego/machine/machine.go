// Package machine compiles a plan to Go closures, and runs them on document trees.
//
// It reports no error of Rego itself: where OPA might have one, it gives up with
// [ErrUndecided], so that the caller can take verdict and text from OPA.
package machine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// ErrUndecided means that an evaluation met a conflict between values.
var ErrUndecided = errors.New("the evaluation met a conflict")

// Program is a compiled plan. It is safe for concurrent use.
type Program struct {
	root                 evaluator
	slots, results, kept int
}

// machines serve all programs, so that each evaluation works in memory that the last one left in the CPU's cache.
var machines = sync.Pool{New: func() any { return new(machine) }}

// Compile compiles a plan. If keep is set, what depends only on parameters is
// computed once for each [Query], and what depends only on the review once for all programs.
func Compile(p *plan.Plan, keep bool) *Program {
	c := &compiler{keep: keep, rules: map[*plan.Rule]*function{}, paths: map[string]evaluator{}}
	root := c.rule(p.Root).body
	return &Program{root: root, slots: p.Slots, results: c.results, kept: c.kept}
}

// Query is a program with parameters. It is safe for concurrent use.
type Query struct {
	program    *Program
	parameters any
	kept       []atomic.Pointer[result]
}

// Bind returns the query whose input.parameters is parameters.
func (p *Program) Bind(parameters any) *Query {
	return &Query{program: p, parameters: parameters, kept: make([]atomic.Pointer[result], p.kept)}
}

// Input is what an evaluation reads besides parameters.
type Input struct {
	Review any
	// Inventory is undefined if it is nil.
	Inventory doc.Object
	// ExternalData is the built-in of that name.
	ExternalData func(request any) (reply any, defined bool)
	Now          func() time.Time
}

// Members evaluates the plan's root, which is a set, and returns its members in
// order as documents. The error is [ErrUndecided], that of a limit or that of ctx.
func (q *Query) Members(ctx context.Context, input Input) (members []any, err error) {
	m, _ := machines.Get().(*machine)
	m.ctx, m.query, m.Input = ctx, q, input
	// What lies beyond the lengths has been cleared.
	m.slots = slices.Grow(m.slots[:0], q.program.slots)[:q.program.slots]
	m.results = slices.Grow(m.results[:0], q.program.results)[:q.program.results]
	defer func() {
		if cause := recover(); cause != nil {
			stop, ok := cause.(halt)
			if !ok {
				panic(cause)
			}
			err = stop.cause
		}
		m.reset()
		machines.Put(m)
	}()
	m.checkContext()
	m.turnTo(input.Review)
	root, _ := q.program.root(m)
	if set, _ := root.(*value.Set); set.Len() > 0 {
		members, _ = value.Export(set).([]any)
	}
	return members, nil
}

// halt is the panic that unwinds an evaluation. It never leaves this package.
type halt struct{ cause error }

// result is a value that is remembered, or is being agreed on.
type result struct {
	value any
	// solutions counts the solutions found, so it is 0 for an undefined value.
	solutions int
	known     bool
}

// machine is the state of one evaluation.
type machine struct {
	Input
	ctx     context.Context //nolint:containedctx // It lives for one call.
	query   *Query
	bridge  *builtin.Bridge
	slots   []any
	results []result
	// stack holds the parts of collections that are being made, and arguments for OPA.
	stack []any
	ticks uint8
	// The first few sets live here, so that most evaluations allocate nothing.
	setsUsed, itemsUsed int
	sets                [64]value.Set
	items               [192]any
	shared              shared
}

// keptStack is the largest stack that a machine holds on to between evaluations.
const keptStack = 1024

// reset lets go of all that is not shared.
func (m *machine) reset() {
	clear(m.slots)
	clear(m.results)
	m.freeSets()
	m.pop(0)
	if cap(m.stack) > keptStack {
		m.stack = nil
	}
	m.Input, m.ctx, m.query, m.bridge = Input{}, nil, nil, nil
}

func (m *machine) freeSets() {
	clear(m.sets[m.shared.sets:m.setsUsed])
	clear(m.items[m.shared.items:m.itemsUsed])
	m.setsUsed, m.itemsUsed = m.shared.sets, m.shared.items
}

func (m *machine) pop(height int) {
	clear(m.stack[height:])
	m.stack = m.stack[:height]
}

// tick looks now and then at the context.
func (m *machine) tick() {
	if m.ticks++; m.ticks == 0 {
		m.checkContext()
	}
}

func (m *machine) checkContext() {
	if err := m.ctx.Err(); err != nil {
		panic(halt{err})
	}
}

func (m *machine) giveUp() {
	m.checkContext()
	panic(halt{ErrUndecided})
}

// newSet copies items into a set that lasts until the evaluation ends, or as long as a shared call that follows it.
func (m *machine) newSet(items []any) *value.Set {
	end := m.itemsUsed + len(items)
	if m.setsUsed == len(m.sets) || end > len(m.items) {
		return value.NewSet(slices.Clone(items))
	}
	own := m.items[m.itemsUsed:end:end]
	copy(own, items)
	set := &m.sets[m.setsUsed]
	*set = value.MakeSet(own)
	m.setsUsed, m.itemsUsed = m.setsUsed+1, end
	return set
}
