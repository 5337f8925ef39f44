package cel

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	running running
	// asked is a stack of what the running programs have read of their variables, in order.
	asked []read
	slots []slot
	// hadEffects says that some variable in slots has effects.
	hadEffects bool
	account    account
	memory     memory
}

// slot holds the value of a variable.
type slot struct {
	variable *variable
	value    any
	// reference is the value as cel-go computed it, if it did.
	reference ref.Val
	// err is the reason for a value that is a failure, once someone has asked.
	err error
	// cost is what to remember with the value.
	cost uint64
	// inSequel says that the group begun by Continue filled the slot.
	inSequel bool
}

// verbatim is the value of a variable that cel-go computed.
type verbatim struct{ value ref.Val }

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
	a.slots, a.hadEffects = a.slots[:0], false
}

// Release ends the use of a. The values that it returned stay valid.
func (a *Activation) Release() {
	a.Restart(0)
	a.Input, a.running, a.asked = Input{}, running{}, a.asked[:0]
	a.machine.Reset()
	activations.Put(a)
}

// Eval evaluates a program. In a [Kubernetes] environment its errors read as kube-apiserver's:
// "expression '…' resulted in error: …". They wrap the error that a function returned.
func (a *Activation) Eval(program *Program) (Value, error) { return a.eval(program, valueAndError) }

// Try is Eval for a caller that shows no error but [ErrOutOfBudget]. Failing is much cheaper.
func (a *Activation) Try(program *Program) (Value, error) { return a.eval(program, valueOnly) }

// Afford charges for a program whose result is not wanted, and reports whether the budget holds.
func (a *Activation) Afford(program *Program) bool {
	_, err := a.eval(program, costOnly)
	return err != ErrOutOfBudget //nolint:errorlint // It is never wrapped.
}

// interest is how much of an evaluation someone will look at.
type interest uint8

const (
	costOnly interest = iota
	valueOnly
	valueAndError
)

func (a *Activation) eval(program *Program, wanted interest) (Value, error) {
	if program.fault != nil {
		return Value{}, fmt.Errorf("compilation error: %w", program.fault)
	}
	value, _, err := a.decide(program, wanted)
	if program.env.kubernetes {
		if a.overdrawn(program) {
			return Value{}, ErrOutOfBudget
		}
		if err != nil && wanted == valueAndError {
			err = fmt.Errorf("expression '%s' resulted in error: %w", program.source, err)
		}
	}
	if err != nil {
		return Value{}, err
	}
	return Value{value: value, env: program.env}, nil
}

// run evaluates a program and charges for it. The estimate is [unshareable] unless the fast path decided.
func (a *Activation) run(program *Program, wanted interest) (value any, estimate uint64, err error) {
	if program.fast != nil {
		value, cost, done := a.runFast(program, wanted == costOnly)
		if err := unworded(value); done && (err == nil || wanted != valueAndError) {
			a.account.estimate(program, cost)
			return value, cost, err
		}
		if !done && a.machine.Context.Err() != nil {
			return fast.Failure{}, unshareable, fmt.Errorf("%w: %w", interpreter.InterruptError{}, context.Cause(a.machine.Context))
		}
	}
	result, cost, err := a.runReference(program)
	a.account.charge(program, cost)
	if program.isVariable {
		return verbatim{result}, unshareable, err
	}
	return fast.Import(result), unshareable, err
}

func unworded(value any) error {
	if _, failed := value.(fast.Failure); failed {
		return errUnworded
	}
	return nil
}

func (a *Activation) runReference(program *Program) (value ref.Val, cost uint64, err error) {
	reference, err := program.reference()
	if err != nil {
		return types.WrapErr(err), 0, err
	}
	result, details, err := reference.ContextEval(a.machine.Context, &referenceNames{activation: a, program: program})
	if actual := details.ActualCost(); actual != nil {
		cost = *actual
	}
	if cancelled, ok := err.(interpreter.EvalCancelledError); ok { //nolint:errorlint // Only this program's own limit.
		err = budgetError(cancelled.Message)
	}
	if err != nil {
		return types.WrapErr(err), cost, err
	}
	return result, cost, nil
}

// known returns the slot of v if it is filled. The pointer is good until the next evaluation.
func (a *Activation) known(v *variable) *slot {
	if v.index < len(a.slots) && a.slots[v.index].variable == v {
		return &a.slots[v.index]
	}
	return nil
}

// fill computes or recalls a variable that is not known.
func (a *Activation) fill(v *variable) *slot {
	filled := slot{variable: v, value: fast.Failure{}, err: v.program.fault, cost: unshareable, inSequel: a.account.sequel.borrowing}
	key, shareable := keyOf(v, a.Input.Params)
	switch earlier, found := a.memory.recall(key); {
	case filled.err != nil:
	case found:
		filled.value, filled.cost, filled.err = earlier.value, earlier.cost, unworded(earlier.value)
		a.account.estimate(&v.program, earlier.cost)
	default:
		a.hadEffects = a.hadEffects || v.program.effects
		filled.value, filled.cost, filled.err = a.decide(&v.program, valueOnly)
		if computed, ok := filled.value.(verbatim); ok {
			filled.value, filled.reference = fast.Import(computed.value), computed.value
		}
		if shareable {
			if filled.cost = a.withUses(v, filled.cost); filled.cost < unshareable {
				a.memory.remember(key, remembered{filled.value, filled.cost})
			}
		}
	}
	if v.index >= len(a.slots) {
		// What lies beyond the length has been cleared.
		a.slots = slices.Grow(a.slots, v.index+1-len(a.slots))[:v.index+1]
	}
	a.slots[v.index] = filled
	return &a.slots[v.index]
}

// withUses adds to the cost of v that of the variables which it may have used.
func (a *Activation) withUses(v *variable, cost uint64) uint64 {
	for _, used := range v.program.uses {
		if known := a.known(used); known != nil {
			cost += known.cost
		}
	}
	return min(cost, unshareable)
}

// referenceVariable returns a variable to cel-go, which needs the text of its error.
func (a *Activation) referenceVariable(v *variable) ref.Val {
	filled := a.known(v)
	if filled == nil {
		filled = a.fill(v)
	}
	known := *filled
	if known.err == errUnworded { //nolint:errorlint // It is never wrapped.
		known.reference, _, known.err = a.runReference(&v.program)
		a.slots[v.index] = known
	}
	switch {
	case known.err == nil && known.reference != nil:
		return known.reference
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
