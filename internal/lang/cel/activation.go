package cel

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/library"

	"sanmon.dev/sanmon/internal/policy"
)

// Budget is the cost that a group of expressions may spend together. It binds only
// the programs of a [Kubernetes] environment, which also have a limit each.
type Budget uint64

// The budgets of kube-apiserver.
const (
	EvaluationBudget      Budget = celconfig.RuntimeCELCostBudget
	MatchConditionsBudget Budget = celconfig.RuntimeCELCostBudgetMatchConditions
	// ExpressionBudget is the limit of a single expression.
	ExpressionBudget Budget = celconfig.PerCallLimit
	Unlimited        Budget = math.MaxInt64
)

// ErrOutOfBudget is what [Activation.Eval] returns, unwrapped, once the group's budget is
// spent. It is a policy.ErrBudget, as is the error of an expression that passes its own limit.
var ErrOutOfBudget error = budgetError("validation failed due to running out of cost budget, no further validation rules will be run")

type budgetError string

func (e budgetError) Error() string { return string(e) }
func (budgetError) Unwrap() error   { return policy.ErrBudget }

// Activation evaluates a group of programs on one input. They share a budget, and
// each variable is computed at most once. One goroutine uses it at a time.
type Activation struct {
	// Input may be changed between evaluations. Variables keep the values that they have.
	Input Input

	ctx    context.Context
	budget uint64
	spent  uint64
	slots  []slot
}

type slot struct {
	variable *variable
	value    any
}

var activations = sync.Pool{New: func() any { return new(Activation) }}

// Start returns an activation, to be released after use. Evaluation stops when ctx ends.
func Start(ctx context.Context, input Input, budget Budget) *Activation {
	a, _ := activations.Get().(*Activation)
	a.Input, a.ctx, a.budget = input, ctx, uint64(budget)
	return a
}

// Restart begins a new group on the same input: it forgets the variables and takes a new budget.
func (a *Activation) Restart(budget Budget) {
	clear(a.slots)
	a.slots, a.spent, a.budget = a.slots[:0], 0, uint64(budget)
}

// Remaining returns what is left of the budget.
func (a *Activation) Remaining() Budget { return Budget(a.budget - min(a.spent, a.budget)) }

// Release ends the use of a. The values that it returned stay valid.
func (a *Activation) Release() {
	a.Restart(0)
	a.Input, a.ctx = Input{}, nil
	activations.Put(a)
}

// Eval evaluates a program. In a [Kubernetes] environment its errors read as kube-apiserver's:
// "expression '…' resulted in error: …". They wrap the error that a function returned.
func (a *Activation) Eval(program *Program) (Value, error) {
	if program.fault != nil {
		return Value{}, fmt.Errorf("compilation error: %w", program.fault)
	}
	value, err := a.run(program)
	switch {
	case !program.env.kubernetes:
	case a.spent > a.budget:
		return Value{}, ErrOutOfBudget
	case err != nil:
		err = fmt.Errorf("expression '%s' resulted in error: %w", program.source, err)
	}
	return Value{value: value, env: program.env}, err
}

func (a *Activation) run(program *Program) (any, error) {
	reference, err := program.reference()
	if err != nil {
		return nil, err
	}
	value, details, err := reference.ContextEval(a.ctx, &names{a, program})
	if cost := details.ActualCost(); cost != nil {
		a.spent += *cost
	}
	if cancelled, ok := err.(interpreter.EvalCancelledError); ok { //nolint:errorlint // Only this program's own limit.
		return nil, budgetError(cancelled.Message)
	}
	if err != nil {
		return nil, err
	}
	return value, nil
}

func (a *Activation) variable(v *variable) any {
	if v.index < len(a.slots) && a.slots[v.index].variable == v {
		return a.slots[v.index].value
	}
	var value any
	err := v.program.fault
	if err != nil {
		err = fmt.Errorf("composited variable %q fails to compile: %w", v.name, err)
	} else if value, err = a.run(v.program); err != nil && v.program.env.kubernetes {
		err = fmt.Errorf("composited variable %q fails to evaluate: %w", v.name, err)
	}
	if err != nil {
		value = types.WrapErr(err)
	}
	for len(a.slots) <= v.index {
		a.slots = append(a.slots, slot{})
	}
	a.slots[v.index] = slot{v, value}
	return value
}

// names is an activation as cel-go sees it.
type names struct {
	activation *Activation
	program    *Program
}

func (*names) Parent() interpreter.Activation { return nil }

func (n *names) ResolveName(name string) (any, bool) {
	a, in := n.activation, &n.activation.Input
	if global, ok := n.program.env.globals[name]; ok {
		return global(a.ctx, in), true
	}
	switch name {
	case objectName:
		return in.Object, true
	case oldObjectName:
		return in.OldObject, true
	case paramsName:
		return in.Params, true
	case requestName:
		return in.request(), true
	case namespaceName:
		return in.namespaceObject(), true
	case variablesName:
		return n.program.scope.lazyValue(a), true
	case authorizerName:
		return library.NewAuthorizerVal(in.user(), in.Request.World.Authorizer), !in.NoAuthorizer
	case requestResourceName:
		return library.NewResourceAuthorizerVal(in.user(), in.Request.World.Authorizer, requestResource{in.Request}), !in.NoAuthorizer
	default:
		return nil, false
	}
}
