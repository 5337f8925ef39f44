package kyvernocel

import (
	"context"
	"fmt"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// trigger is what validating, mutating and generating policies do before their own work.
type trigger struct {
	matcher    *matcher
	exceptions exceptions
	conditions validation.Conditions
	filter     webhookFilter
	extras     extras
	// ignoreErrors takes a condition that cannot be evaluated for false.
	ignoreErrors bool
	// errorPrefix is what Kyverno says before the error of a condition.
	errorPrefix string
}

// evaluationFailed is what mutating and generating policies say before any error.
const evaluationFailed = "failed to evaluate policy"

// trigger compiles spec and declares its variables. Only some kinds let match conditions see those.
func (u *unit) trigger(compiler *validation.Compiler, spec api.Trigger, variablesFirst bool) trigger {
	t := trigger{
		matcher:     u.matcher(specPath("matchConstraints"), spec.MatchConstraints),
		exceptions:  u.compileExceptions(compiler),
		filter:      newWebhookFilter(spec.MatchConditions),
		extras:      extras{namespace: u.policy.Namespace},
		errorPrefix: evaluationFailed,
	}
	if variablesFirst {
		compiler.Variables(specPath("variables"), spec.Variables)
	}
	t.conditions = compiler.Conditions(specPath("matchConditions"), spec.MatchConditions)
	if !variablesFirst {
		compiler.Variables(specPath("variables"), spec.Variables)
	}
	return t
}

func (t *trigger) start(ctx context.Context, request *policy.Request) *cel.Activation {
	return cel.Start(ctx, newInput(request, &t.extras), cel.Unlimited)
}

// holdsBack applies the exceptions and then the conditions, and returns the outcome if they end the evaluation.
func (t *trigger) holdsBack(ctx context.Context, activation *cel.Activation) (policy.Outcome, bool) {
	if t.filter.drops(ctx, activation.Input.Request) {
		return skipped(), true
	}
	matched, err := t.exceptions.matching(activation, t.ignoreErrors)
	if err != nil {
		return failed(t.errorPrefix, err), true
	}
	if matched.exempt() {
		return matched.outcome(), true
	}
	matched.show(&activation.Input)
	holds, err := allHold(activation, t.conditions)
	if outcome, counts := t.conditionError(ctx, activation.Input.Request, err); counts {
		return outcome, true
	}
	return skipped(), !holds
}

// conditionError returns the outcome for the error of a match condition, unless the condition is taken for false.
// A look-up that cannot be made says nothing about the request, so it is reported even where it is ignored.
func (t *trigger) conditionError(ctx context.Context, request *policy.Request, err error) (outcome policy.Outcome, counts bool) {
	if err == nil {
		return outcome, false
	}
	if outcome = failed(t.errorPrefix, err); !t.ignoreErrors {
		return outcome, true
	}
	outcome.FailurePolicy = policy.Ignore
	return outcome, ctx.Err() != nil || outcome.Reason == policy.DependencyUnavailable && request.Origin != policy.KyvernoCLI
}

func skipped() policy.Outcome { return policy.Outcome{Decision: policy.Skip, Message: "skip"} }

func failed(prefix string, err error) policy.Outcome {
	return policy.Failed(fmt.Errorf("%s: %w", prefix, err))
}

type annotations []annotation

type annotation struct {
	key   string
	value *cel.Program
}

func compileAnnotations(compiler *validation.Compiler, specs []admissionv1.AuditAnnotation) annotations {
	compiled := make(annotations, len(specs))
	for i, spec := range specs {
		path := specPath("auditAnnotations").Index(i).Child("valueExpression")
		compiled[i] = annotation{spec.Key, compiler.Expression(path, spec.ValueExpression, celgo.StringType, celgo.NullType)}
	}
	return compiled
}

// evaluate leaves out empty values. Null is an error, although it compiles.
func (all annotations) evaluate(activation *cel.Activation) (map[string]string, error) {
	var values map[string]string
	for _, a := range all {
		value, err := activation.Eval(a.value)
		if err != nil {
			return nil, fmt.Errorf("failed to evaluate auditAnnotation '%s': %w", a.key, err)
		}
		text, err := asText(value)
		if err != nil {
			return nil, fmt.Errorf("failed to convert auditAnnotation '%s' expression: %w", a.key, err)
		}
		if text == "" {
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		values[a.key] = text
	}
	return values, nil
}
