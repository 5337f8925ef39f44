// Package fast compiles checked CEL expressions to closures over the document tree.
//
// cel-go stays the reference. A run here ends in one of three ways: with the value that
// cel-go would give, with [Failure] where cel-go would give an error, or by giving up.
// It gives up on whatever is rare enough not to be worth imitating, and at the limits of cost
// and size. It words no errors, and it counts a cost that is never below cel-go's. It
// asks for the same variables as cel-go would, or for fewer if it gives up.
package fast

import (
	"context"
	"math"
)

// Node evaluates an expression to a value. A value is a document value, [Failure], an
// optional, or a ref.Val for all that JSON lacks. Lists and objects may hold any but the second.
type Node func(*Machine) any

// Failure is the value of an expression that has an error.
type Failure struct{}

type (
	none struct{}
	some struct{ value any }
)

const (
	// abandoned is a cost beyond every limit, which leaves room to count on.
	abandoned = math.MaxUint64 / 4
	// pollInterval is the number of loop iterations between looks at the context.
	pollInterval = 128
)

// Machine is the state of the programs that one goroutine runs. The zero value is ready.
type Machine struct {
	// Host is for the nodes that [Names] supplies.
	Host    any
	Context context.Context

	cost, limit uint64
	iterations  uint
	// made is the bytes that the run has taken.
	made int
	// locals is a stack of frames for comprehension variables, the current one starting at frame.
	locals []any
	frame  int
	// elements and keys are stacks on which comprehensions gather and sort.
	elements []any
	keys     []string
}

// Program is a compiled expression.
type Program struct {
	root Node
	// costing is root without the work that only its value needs.
	costing Node
	locals  int
	limit   uint64
}

// Run evaluates p, with no value if costOnly. It may be called from within a run. If it gives up, done is false.
func (m *Machine) Run(p *Program, costOnly bool) (value any, cost uint64, done bool) {
	outerCost, outerLimit, outerMade, outerFrame, top := m.cost, m.limit, m.made, m.frame, len(m.locals)
	m.cost, m.limit, m.made, m.frame = 0, p.limit, 0, top
	for range p.locals {
		m.locals = append(m.locals, nil)
	}
	if costOnly {
		p.costing(m)
	} else {
		value = p.root(m)
	}
	cost = m.cost
	for i := top; i < len(m.locals); i++ {
		m.locals[i] = nil
	}
	m.cost, m.limit, m.made, m.frame, m.locals = outerCost, outerLimit, outerMade, outerFrame, m.locals[:top]
	return value, cost, cost <= p.limit
}

// Reset readies m for another use, even if a panic ended the last.
func (m *Machine) Reset() {
	m.Context, m.locals, m.elements, m.keys = nil, m.locals[:0], m.elements[:0], m.keys[:0]
}

// giveUp ends the current run as soon as it can. The result is a value to return meanwhile.
func (m *Machine) giveUp() any {
	m.cost = abandoned
	return Failure{}
}

// Stopped reports whether the run has given up. No node may then compute a variable.
func (m *Machine) Stopped() bool { return m.cost > m.limit }

// step charges for an iteration, and reports whether to make it.
func (m *Machine) step(cost uint64) bool {
	m.cost += cost
	if m.iterations++; m.iterations%pollInterval == 0 && m.Context.Err() != nil {
		m.giveUp()
	}
	return !m.Stopped()
}

// truth is the result of a condition.
type truth uint8

const (
	no truth = iota
	yes
	failed
)

type condition func(*Machine) truth

func truthOf(held bool) truth {
	if held {
		return yes
	}
	return no
}

func (t truth) value() any {
	if t == failed {
		return Failure{}
	}
	return t == yes
}

func (m *Machine) truth(value any) truth {
	if held, ok := value.(bool); ok {
		return truthOf(held)
	}
	if !isNative(value) {
		m.giveUp()
	}
	return failed
}

func isFailure(value any) bool {
	_, is := value.(Failure)
	return is
}
