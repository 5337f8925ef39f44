package cel

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"sanmon.dev/sanmon/internal/lang/cel/fast"
)

// Activation evaluates a group of programs on one input. They share a budget, and
// each variable is computed at most once. One goroutine uses it at a time.
//
// A program runs on the fast path if it can. It runs again on cel-go if the text of
// its error is wanted, if the fast path gave up, or if its exact cost matters.
type Activation struct {
	// Input may be changed between evaluations. Variables keep the values that they have.
	// In a [Kubernetes] environment, a change needs a Restart.
	Input Input

	machine fast.Machine
	slots   []slot
	account account
}

// slot holds the value of a variable.
type slot struct {
	variable *variable
	value    any
	// err is the reason for a value that is a failure, once someone has asked.
	err error
}

// errUnworded stands for an error that the fast path found.
var errUnworded = errors.New("the expression resulted in an error")

var activations = sync.Pool{New: func() any {
	a := new(Activation)
	a.machine.Host = a
	return a
}}

// Start returns an activation, to be released after use. Evaluation stops when ctx ends.
func Start(ctx context.Context, input Input, budget Budget) *Activation {
	a, _ := activations.Get().(*Activation)
	a.Input, a.machine.Context, a.account.budget = input, ctx, uint64(budget)
	return a
}

// Restart begins a new group on the same input: it forgets the variables and takes a new budget.
func (a *Activation) Restart(budget Budget) {
	a.forgetVariables()
	a.account.reset(budget)
}

func (a *Activation) forgetVariables() {
	clear(a.slots)
	a.slots = a.slots[:0]
}

// Release ends the use of a. The values that it returned stay valid.
func (a *Activation) Release() {
	a.Restart(0)
	a.Input = Input{}
	a.machine.Reset()
	activations.Put(a)
}

// Eval evaluates a program. In a [Kubernetes] environment its errors read as kube-apiserver's:
// "expression '…' resulted in error: …". They wrap the error that a function returned.
func (a *Activation) Eval(program *Program) (Value, error) { return a.eval(program, true) }

// Try is Eval for a caller that shows no error but [ErrOutOfBudget]. Failing is much cheaper.
func (a *Activation) Try(program *Program) (Value, error) { return a.eval(program, false) }

func (a *Activation) eval(program *Program, worded bool) (Value, error) {
	if program.fault != nil {
		return Value{}, fmt.Errorf("compilation error: %w", program.fault)
	}
	value, err := a.run(program, worded)
	if program.env.kubernetes {
		if a.overdrawn(program) {
			return Value{}, ErrOutOfBudget
		}
		if err != nil && worded {
			err = fmt.Errorf("expression '%s' resulted in error: %w", program.source, err)
		}
	}
	if err != nil {
		return Value{}, err
	}
	return Value{value: value, env: program.env}, nil
}

// run evaluates a program and charges for it.
func (a *Activation) run(program *Program, worded bool) (any, error) {
	if program.fast != nil {
		value, cost, done := a.machine.Run(program.fast)
		_, failed := value.(fast.Failure)
		if done && !(failed && worded) {
			a.account.estimate(program, cost)
			if failed {
				return value, errUnworded
			}
			return value, nil
		}
		if !done && a.machine.Context.Err() != nil {
			return fast.Failure{}, fmt.Errorf("%w: %w", interpreter.InterruptError{}, context.Cause(a.machine.Context))
		}
	}
	value, cost, err := a.runReference(program)
	a.account.charge(program, cost)
	return value, err
}

func (a *Activation) runReference(program *Program) (value any, cost uint64, err error) {
	reference, err := program.reference()
	if err != nil {
		return fast.Failure{}, 0, err
	}
	result, details, err := reference.ContextEval(a.machine.Context, &referenceNames{a, program})
	if actual := details.ActualCost(); actual != nil {
		cost = *actual
	}
	if cancelled, ok := err.(interpreter.EvalCancelledError); ok { //nolint:errorlint // Only this program's own limit.
		err = budgetError(cancelled.Message)
	}
	if err != nil {
		return fast.Failure{}, cost, err
	}
	return fast.Import(result), cost, nil
}

// variable returns the slot of v, filled. The pointer is good until the next evaluation.
func (a *Activation) variable(v *variable) *slot {
	if v.index < len(a.slots) && a.slots[v.index].variable == v {
		return &a.slots[v.index]
	}
	var value any = fast.Failure{}
	err := v.program.fault
	if err == nil {
		value, err = a.run(v.program, false)
	}
	for len(a.slots) <= v.index {
		a.slots = append(a.slots, slot{})
	}
	a.slots[v.index] = slot{v, value, err}
	return &a.slots[v.index]
}

// referenceVariable returns a variable to cel-go, which needs the text of its error.
func (a *Activation) referenceVariable(v *variable) ref.Val {
	known := *a.variable(v)
	if known.err == errUnworded { //nolint:errorlint // It is never wrapped.
		known.value, _, known.err = a.runReference(v.program)
		a.slots[v.index] = known
	}
	switch {
	case known.err == nil:
		return v.program.env.adapt(known.value)
	case v.program.fault != nil:
		return types.WrapErr(fmt.Errorf("composited variable %q fails to compile: %w", v.name, known.err))
	case v.program.env.kubernetes:
		return types.WrapErr(fmt.Errorf("composited variable %q fails to evaluate: %w", v.name, known.err))
	default:
		return types.WrapErr(known.err)
	}
}
