package cel

import (
	"math"

	celconfig "k8s.io/apiserver/pkg/apis/cel"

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

// account keeps an upper bound of what a group has cost. While that is within the
// budget, so is the true cost. Beyond it, the estimates are settled on cel-go.
type account struct {
	budget, spent uint64
	// onVariables is the part of spent that went to variables.
	onVariables uint64
	estimates   []estimate
	sequel      sequel
}

// estimate is a run on the fast path, without the variables that it used.
type estimate struct {
	program *Program
	cost    uint64
}

// sequel is a group begun by [Activation.Continue] that borrows the variables of the one before.
type sequel struct {
	borrowing bool
	// spent and estimates are the account as the earlier group left it.
	spent     uint64
	estimates int
	programs  []*Program
}

func (c *account) reset(budget Budget) {
	clear(c.estimates)
	clear(c.sequel.programs)
	c.budget, c.spent, c.onVariables, c.estimates = uint64(budget), 0, 0, c.estimates[:0]
	c.sequel.borrowing, c.sequel.programs = false, c.sequel.programs[:0]
}

func (c *account) charge(program *Program, cost uint64) {
	if c.spent += cost; program.isVariable {
		c.onVariables += cost
	}
}

func (c *account) estimate(program *Program, cost uint64) {
	if c.charge(program, cost); program.env.kubernetes {
		c.estimates = append(c.estimates, estimate{program, cost})
	}
}

// Continue begins a last group, without the authorizer, on what is left of the budget.
// kube-apiserver computes its variables anew and charges for them again.
func (a *Activation) Continue() {
	c := &a.account
	if a.hadEffects {
		a.settle()
		a.forgetVariables()
	} else {
		// The variables would come out the same, and cost at most what all of them did.
		c.sequel = sequel{borrowing: true, spent: c.spent, estimates: len(c.estimates), programs: c.sequel.programs}
		c.spent += c.onVariables
	}
	a.Input.NoAuthorizer = true
}

// overdrawn reports whether the true cost exceeds the budget, now that program has run.
func (a *Activation) overdrawn(program *Program) bool {
	c := &a.account
	if c.sequel.borrowing {
		c.sequel.programs = append(c.sequel.programs, program)
	}
	if c.spent <= c.budget {
		return false
	}
	if c.sequel.borrowing {
		c.sequel.borrowing, c.spent, c.estimates = false, c.sequel.spent, c.estimates[:c.sequel.estimates]
		for i := range a.slots {
			// A remembered variable may turn out to use these, which the earlier group must then pay for.
			if a.slots[i].inSequel {
				a.slots[i] = slot{}
			}
		}
		a.settle()
		a.forgetVariables()
		for _, program := range c.sequel.programs {
			_, _, _ = a.run(program, costOnly)
		}
	}
	if c.spent > c.budget {
		a.settle()
	}
	return c.spent > c.budget
}

// settle replaces estimates by true costs. It repeats no I/O, as an expression with
// effects never takes the fast path, and the variables are known.
func (a *Activation) settle() {
	for c := &a.account; len(c.estimates) > 0 && a.machine.Context.Err() == nil; {
		last := c.estimates[len(c.estimates)-1]
		c.estimates = c.estimates[:len(c.estimates)-1]
		// A run that the context cut short has not shown its cost.
		if _, cost, _ := a.runReference(last.program); a.machine.Context.Err() == nil {
			c.spent += cost - last.cost
		}
	}
}
