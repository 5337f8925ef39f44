package kyvernocel

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// allHold evaluates conditions up to the first false one, which outweighs any error.
func allHold(activation *cel.Activation, conditions validation.Conditions) (bool, error) {
	var failure error
	for _, condition := range conditions {
		held, err := evalBool(activation, condition)
		switch {
		case err != nil && failure != nil:
			failure = fmt.Errorf("%w; %w", failure, err)
		case err != nil:
			failure = err
		case !held:
			return false, nil
		}
	}
	return failure == nil, failure
}

func evalBool(activation *cel.Activation, program *cel.Program) (bool, error) {
	value, err := activation.Eval(program)
	if held, ok := value.Bool(); ok || err != nil {
		return held, err
	}
	return false, wrongType[bool](value)
}

func asText(value cel.Value) (string, error) {
	if text, ok := value.Text(); ok {
		return text, nil
	}
	return "", wrongType[string](value)
}

// wrongType is cel-go's complaint about a value that is not a Wanted.
func wrongType[Wanted any](value cel.Value) error {
	wanted := reflect.TypeFor[Wanted]()
	if _, err := value.Ref().ConvertToNative(wanted); err != nil {
		return err
	}
	return fmt.Errorf("type conversion error from '%s' to '%s'", value.Ref().Type(), wanted)
}

// webhookFilter is a policy's match conditions as kube-apiserver evaluates them. Kyverno
// copies them into its webhook if they need nothing of its own, so both have to agree.
// They can disagree only about an absent object, which is null to one and empty to the other.
type webhookFilter struct {
	readsOldObject bool
	// conditions is nil if the policy has none. It returns none if they are not copied.
	conditions func() validation.Conditions
}

func newWebhookFilter(conditions []admissionv1.MatchCondition) webhookFilter {
	if len(conditions) == 0 {
		return webhookFilter{}
	}
	return webhookFilter{
		readsOldObject: slices.ContainsFunc(conditions, func(c admissionv1.MatchCondition) bool { return strings.Contains(c.Expression, "oldObject") }),
		conditions: sync.OnceValue(func() (compiled validation.Conditions) {
			compiler := cel.NewCompiler(cel.Kubernetes(cel.Declarations{}), nil)
			for _, condition := range conditions {
				program, err := compiler.Compile(condition.Expression, celgo.BoolType)
				if err != nil {
					return nil
				}
				// Kyverno keeps these to itself, since a webhook's conditions are given no Namespace.
				if !strings.Contains(condition.Expression, "namespaceObject") {
					compiled = append(compiled, program)
				}
			}
			return compiled
		}),
	}
}

// drops reports whether kube-apiserver would not have sent request to Kyverno.
func (f webhookFilter) drops(ctx context.Context, request *policy.Request) bool {
	readsAbsent := request.Object == nil || request.OldObject == nil && f.readsOldObject
	if f.conditions == nil || request.Origin != policy.Admission || !readsAbsent {
		return false
	}
	matches, err := f.conditions().Match(ctx, cel.NewInput(request))
	return !matches && err == nil
}
