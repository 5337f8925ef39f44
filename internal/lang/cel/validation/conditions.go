package validation

import (
	"context"
	"errors"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"sanmon.dev/sanmon/internal/lang/cel"
)

// Conditions are compiled match conditions. An engine with other rules than
// kube-apiserver's evaluates the programs itself.
type Conditions []*cel.Program

// Match reports whether all conditions hold, as kube-apiserver decides it: on a budget
// of their own, without namespaceObject, and with one false outweighing errors in
// the others. Under failurePolicy Ignore, the caller takes an error for no match.
func (c Conditions) Match(ctx context.Context, input cel.Input) (bool, error) {
	if len(c) == 0 {
		return true, nil
	}
	input.Namespace = nil
	activation := cel.Start(ctx, input, cel.MatchConditionsBudget)
	defer activation.Release()
	var errs []error
	matches := true
	// A false condition does not end the loop, as a later one may still exhaust the budget.
	for _, condition := range c {
		value, err := activation.Eval(condition)
		if errors.Is(err, cel.ErrOutOfBudget) {
			return false, err
		}
		if err != nil {
			errs = append(errs, err)
		} else if held, ok := value.Bool(); ok && !held {
			matches = false
		}
	}
	if matches && len(errs) > 0 {
		return false, utilerrors.NewAggregate(errs)
	}
	return matches, nil
}
