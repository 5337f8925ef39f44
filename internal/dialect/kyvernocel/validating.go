package kyvernocel

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

type validator struct {
	trigger
	checks      []check
	annotations annotations
	jsonMode    bool
	alsoWarns   bool
	// checkPrefix is what Kyverno says before the error of a check.
	checkPrefix string
}

type check struct {
	expression, messageExpression *cel.Program
	message                       string
	location                      policy.Location
	properties                    map[string]string
}

func (u *unit) validatingRules() []*policy.Rule {
	spec, ok := decodeSpec[api.ValidatingSpec](u.build, u.source)
	if !ok || !u.checkValidating(&spec) {
		return nil
	}
	rules := []*policy.Rule{u.validatingRule(spec)}
	for _, workloads := range u.workloads(spec.Autogen.PodControllers, spec.MatchConstraints) {
		rules = append(rules, u.validatingRule(spec.For(workloads)))
	}
	return rules
}

// checkValidating drops what the policy's mode does not use, and reports whether that mode is supported.
func (u *unit) checkValidating(spec *api.ValidatingSpec) bool {
	if checkMode(u.build, u.source, specPath("evaluation", "mode"), spec.Evaluation.Mode); u.build.Failed() {
		return false
	}
	for i, action := range spec.ValidationActions {
		u.build.OneOf(u.source, specPath("validationActions").Index(i), string(action), "Deny", "Warn", "Audit")
	}
	if spec.Evaluation.Mode == api.JSONMode {
		spec.MatchConstraints, spec.AuditAnnotations = nil, nil
	} else {
		u.requireRules(spec.MatchConstraints)
		u.warnOfIdleRules(spec.MatchConstraints)
		u.policy.Scans = spec.Evaluation.Background.Or(true)
	}
	return true
}

func (u *unit) validatingRule(spec api.ValidatingSpec) *policy.Rule {
	family := api.ValidatingKind
	if spec.Evaluation.Mode == api.JSONMode {
		family = api.JSONMode
	}
	compiler := u.newCompiler(family)
	v := u.validator(compiler, spec)
	rule := u.newRule(policy.Validate, compiler, v.matcher, v)
	rule.Action, rule.FailurePolicy, rule.Reads.Fields = actionOf(spec), policy.FailurePolicy(spec.FailurePolicy), v.matcher.resources.Fields(compiler.Fields())
	return rule
}

func (u *unit) validator(compiler *validation.Compiler, spec api.ValidatingSpec) *validator {
	v := &validator{
		trigger:   u.trigger(compiler, spec.Trigger, false),
		jsonMode:  spec.Evaluation.Mode == api.JSONMode,
		alsoWarns: actionOf(spec) == policy.ActionDeny && slices.Contains(spec.ValidationActions, admissionv1.Warn),
	}
	v.ignoreErrors, v.errorPrefix, v.checkPrefix = u.failurePolicy(spec.FailurePolicy) == policy.Ignore, "failed to load context", "error"
	if v.jsonMode {
		v.filter = webhookFilter{}
	}
	for i, written := range spec.Validations {
		path := specPath("validations").Index(i)
		next := check{
			expression: compiler.Expression(path.Child("expression"), written.Expression, celgo.BoolType),
			message:    written.Message,
			location:   u.source.At(path.Child("expression")),
			properties: map[string]string{"cel.validationIndex": strconv.Itoa(i)},
		}
		if written.MessageExpression != "" {
			next.messageExpression = compiler.Expression(path.Child("messageExpression"), written.MessageExpression, celgo.StringType)
		}
		v.checks = append(v.checks, next)
	}
	v.annotations = compileAnnotations(compiler, spec.AuditAnnotations)
	return v
}

func actionOf(spec api.ValidatingSpec) policy.Action {
	switch {
	// A policy that only scans still has findings, but stands in nobody's way.
	case !spec.Evaluation.Admission.Or(true) && spec.Evaluation.Mode != api.JSONMode:
		return policy.ActionObserve
	case len(spec.ValidationActions) == 0, slices.Contains(spec.ValidationActions, admissionv1.Deny):
		return policy.ActionDeny
	case slices.Contains(spec.ValidationActions, admissionv1.Warn):
		return policy.ActionWarn
	default:
		return policy.ActionObserve
	}
}

// begin returns no activation if the policy does not match.
func (v *validator) begin(ctx context.Context, request *policy.Request) (*cel.Activation, error) {
	switch {
	case !v.jsonMode:
		matched, err := v.matcher.match(request)
		if matched == nil {
			return nil, err
		}
		return v.start(ctx, matched), nil
	// Kyverno's CLI also takes each Kubernetes object for a payload.
	case isPayload(request), request.Origin == policy.KyvernoCLI:
		return cel.Start(ctx, cel.Input{Request: request, Object: request.Subject(), Extra: &v.extras}, cel.Unlimited), nil
	default:
		return nil, nil
	}
}

func (v *validator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	activation, err := v.begin(ctx, request)
	if activation == nil {
		return unmatched(err)
	}
	outcome, heldBack := v.holdsBack(ctx, activation)
	if !heldBack {
		outcome = v.validate(activation)
	}
	activation.Release()
	// Kyverno answers an error with a denial, so failurePolicy forgives only a missing answer.
	if outcome.Decision == policy.Error && ctx.Err() == nil {
		outcome.FailurePolicy = cmp.Or(outcome.FailurePolicy, policy.Fail)
	}
	outcome.Warn = v.alsoWarns && (outcome.Decision == policy.Violation || outcome.Decision == policy.Error)
	return outcome
}

func (v *validator) validate(activation *cel.Activation) policy.Outcome {
	outcome := policy.Outcome{Decision: policy.Allow, Message: "success"}
	for i := range v.checks {
		held, err := evalBool(activation, v.checks[i].expression)
		if err != nil && outcome.Decision == policy.Allow {
			outcome = failed(v.checkPrefix, err)
			outcome.Findings = []policy.Finding{{Message: outcome.Message, Location: v.checks[i].location}}
			return outcome
		}
		if held || err != nil {
			continue
		}
		outcome.Findings = append(outcome.Findings, policy.Finding{Message: v.message(activation, i), Location: v.checks[i].location})
		if outcome.Decision == policy.Allow {
			outcome.Decision, outcome.Message, outcome.Properties = policy.Violation, outcome.Findings[0].Message, v.checks[i].properties
		}
		if !activation.Input.Request.Exhaustive {
			break
		}
	}
	var err error
	switch outcome.AuditAnnotations, err = v.annotations.evaluate(activation); {
	case err == nil:
		return outcome
	case outcome.Decision == policy.Allow:
		return failed(v.errorPrefix, err)
	default:
		return failed(v.checkPrefix, err)
	}
}

// message words the failure of a check. A broken messageExpression does not fall back to message.
func (v *validator) message(activation *cel.Activation, index int) string {
	message := v.checks[index].message
	if program := v.checks[index].messageExpression; program != nil {
		value, err := activation.Eval(program)
		if err != nil {
			return "failed to evaluate message expression: " + err.Error()
		}
		if message, err = asText(value); err != nil {
			return "failed to convert message expression to string: " + err.Error()
		}
	}
	if message == "" {
		return "CEL expression validation failed at index " + strconv.Itoa(index)
	}
	return message
}
