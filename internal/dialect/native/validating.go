package native

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// failureAnnotation is the key of the audit annotation that the Audit action leaves.
	failureAnnotation   = "validation.policy.admission.k8s.io/validation_failure"
	maxAuditedFailures  = 50
	maxAnnotationLength = 10 << 10
)

// validations is the body of a ValidatingAdmissionPolicy.
type validations struct {
	policyName string
	validator  *validation.Validator
}

func compileValidating(build *policy.Build, source *policy.Source) *definition {
	check := checker{build, source}
	var decoded admissionv1.ValidatingAdmissionPolicy
	if !check.decode(&decoded) {
		return nil
	}
	spec := decoded.Spec
	d, compiler := compileCommon(check, commonSpec{spec.ParamKind, spec.MatchConstraints, spec.FailurePolicy, spec.MatchConditions, spec.Variables})
	check.validations(spec.Validations, spec.AuditAnnotations)
	d.template.Executor, d.template.Stage = policy.VAP, policy.Validate
	d.body = &validations{policyName: kube.Name(source.Object), validator: compiler.Validator(validation.Spec{
		Validations: spec.Validations, ValidationsPath: specPath("validations"),
		AuditAnnotations: spec.AuditAnnotations, AuditAnnotationsPath: specPath("auditAnnotations"),
		MessageEnvironment: cel.Kubernetes(cel.Declarations{Params: spec.ParamKind != nil}),
	})}
	return d.finish(compiler)
}

func (v *validations) decide(ctx context.Context, rule *boundPolicy, request *policy.Request, params parameters) policy.Outcome {
	var all validation.Result
	input, matched := newInput(request), false
	for i := range params.len() {
		input.Params = params.at(i)
		if holds, err := rule.conditions.Match(ctx, input); err != nil {
			all.Failures = append(all.Failures, validation.Failure{Message: err.Error(), Err: err})
		} else if holds {
			result := v.validator.Validate(ctx, input)
			all.Failures, all.Annotations = append(all.Failures, result.Failures...), append(all.Annotations, result.Annotations...)
			matched = true
		}
	}
	switch {
	case len(all.Failures)+len(all.Annotations) > 0:
		return v.conclude(rule, request, all)
	case matched:
		return policy.Outcome{Decision: policy.Allow}
	default:
		return unmetConditions()
	}
}

// conclude weighs what went wrong with all of a binding's parameters.
func (v *validations) conclude(rule *boundPolicy, request *policy.Request, result validation.Result) policy.Outcome {
	failures, action := result.Failures, rule.binding.action()
	// An ignored error must not hide a violation. Kyverno's CLI reports whichever comes first.
	if rule.ignoresErrors() && request.Origin != policy.KyvernoCLI && slices.ContainsFunc(failures, isViolation) {
		failures = slices.DeleteFunc(failures, func(failure validation.Failure) bool { return !isViolation(failure) })
	}
	outcome := outcomeOf(failures, action)
	annotations, err := v.joinAnnotations(result.Annotations)
	switch {
	case err == nil:
	case rule.ignoresErrors() && len(failures) == 0:
		outcome = policy.Failed(err)
	case !rule.ignoresErrors() && (len(failures) == 0 || action != policy.ActionDeny):
		outcome = policy.Failed(err)
		outcome.Action = policy.ActionDeny
	}
	if slices.Contains(rule.binding.actions, admissionv1.Audit) && len(failures) > 0 && (!rule.ignoresErrors() || isViolation(failures[0])) {
		annotations[failureAnnotation] = v.auditRecord(rule.binding, failures)
	}
	if len(annotations) > 0 {
		outcome.AuditAnnotations = annotations
	}
	return outcome
}

func isViolation(failure validation.Failure) bool { return failure.Err == nil }

// outcomeOf lets the first failure decide. A denial tells only of that one, a warning of all.
func outcomeOf(failures []validation.Failure, action policy.Action) policy.Outcome {
	if len(failures) == 0 {
		return policy.Outcome{Decision: policy.Allow}
	}
	first := failures[0]
	outcome := policy.Outcome{Decision: policy.Violation, Message: first.Message, Status: string(first.Reason)}
	if first.Err != nil {
		outcome = policy.Failed(first.Err)
	}
	messages := make([]string, len(failures))
	for i, failure := range failures {
		messages[i] = failure.Message
		outcome.Findings = append(outcome.Findings, policy.Finding{Message: failure.Message, Location: failure.Location})
	}
	if action != policy.ActionDeny {
		outcome.Message = strings.Join(messages, "; ")
	}
	return outcome
}

// joinAnnotations gives each key its distinct values, and returns the first error.
func (v *validations) joinAnnotations(annotations []validation.Annotation) (joined map[string]string, err error) {
	values := map[string][]string{}
	for _, annotation := range annotations {
		value := annotation.Value[:min(len(annotation.Value), maxAnnotationLength)]
		if annotation.Err == nil && !slices.Contains(values[annotation.Key], value) {
			values[annotation.Key] = append(values[annotation.Key], value)
		} else if err == nil {
			err = annotation.Err
		}
	}
	joined = make(map[string]string, len(values))
	for key, distinct := range values {
		joined[v.policyName+"/"+key] = strings.Join(distinct, ", ")
	}
	return joined, err
}

func (v *validations) auditRecord(binding *binding, failures []validation.Failure) string {
	type record struct {
		Message           string                         `json:"message"`
		Policy            string                         `json:"policy"`
		Binding           string                         `json:"binding"`
		ExpressionIndex   int                            `json:"expressionIndex"`
		ValidationActions []admissionv1.ValidationAction `json:"validationActions"`
	}
	records := make([]record, min(len(failures), maxAuditedFailures))
	for i := range records {
		records[i] = record{failures[i].Message, v.policyName, binding.name, max(failures[i].Index, 0), binding.actions}
	}
	text, _ := json.Marshal(records) // Strings and numbers always encode.
	return string(text)
}
