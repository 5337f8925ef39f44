package validation

import "sanmon.dev/sanmon/internal/lang/cel"

// WithBudget saves a test from compiling a policy again for each budget.
func (v Validator) WithBudget(budget cel.Budget) *Validator {
	v.budget = budget
	return &v
}
