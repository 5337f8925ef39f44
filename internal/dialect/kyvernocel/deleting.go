package kyvernocel

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schedule"
)

type deleter struct {
	matcher    *matcher
	exceptions exceptions
	conditions validation.Conditions
	extras     extras
}

func (u *unit) deletingRules() []*policy.Rule {
	spec, ok := decodeSpec[api.DeletingSpec](u.build, u.source)
	if !ok {
		return nil
	}
	if spec.MatchConstraints == nil {
		u.build.Warnf(u.source, specPath(), "without matchConstraints the policy applies only to JSON payloads")
	} else {
		u.requireRules(spec.MatchConstraints)
	}
	u.build.OneOf(u.source, specPath("deletionPropagationPolicy"), spec.DeletionPropagationPolicy, "Foreground", "Background", "Orphan")
	if spec.Schedule == "" {
		u.refuse(specPath("schedule"), "schedule is required")
	} else if _, err := schedule.Extended(spec.Schedule); err != nil {
		u.refuse(specPath("schedule"), "not in proper cron format: "+err.Error())
	}
	compiler := u.newCompiler(api.DeletingKind)
	compiler.Variables(specPath("variables"), spec.Variables)
	d := &deleter{
		matcher:    u.existingMatcher(specPath("matchConstraints"), u.sparingExcluded(spec.MatchConstraints)),
		exceptions: u.compileExceptions(compiler),
		conditions: compiler.Conditions(specPath("conditions"), spec.Conditions),
		extras:     extras{namespace: u.policy.Namespace},
	}
	rule := u.newRule(policy.Cleanup, compiler, d.matcher, d)
	rule.Action, u.policy.Scans = policy.ActionObserve, true
	if len(rule.Scope.Resources) > 0 {
		// That is the kind of a payload.
		rule.Scope.Kinds = []string{""}
	}
	return []*policy.Rule{rule}
}

// sparingExcluded makes each exclusion hold whatever its operations. Kyverno matches a stored
// object as a CREATE, and so deletes what any other exclusion names.
func (u *unit) sparingExcluded(constraints *admissionv1.MatchResources) *admissionv1.MatchResources {
	if constraints = constraints.DeepCopy(); constraints == nil {
		return nil
	}
	for i := range constraints.ExcludeResourceRules {
		operations := &constraints.ExcludeResourceRules[i].Operations
		if !slices.Contains(*operations, admissionv1.Create) && !slices.Contains(*operations, admissionv1.OperationAll) {
			u.build.Warnf(u.source, specPath("matchConstraints", "excludeResourceRules").Index(i), "Sanmon keeps these objects, but Kyverno deletes them unless operations has CREATE")
		}
		*operations = []admissionv1.OperationType{admissionv1.OperationAll}
	}
	return constraints
}

// Evaluate reports a violation for an object that the policy would delete.
func (d *deleter) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	// In a cluster it sees only objects that exist, never one that is being deleted.
	if request.Origin == policy.Admission && request.Object == nil {
		return unmatched(nil)
	}
	if !isPayload(request) {
		matched, err := d.matcher.match(request)
		if matched == nil {
			return unmatched(err)
		}
		request = matched
	}
	input := newInput(request, &d.extras)
	input.Object, input.OldObject = placed(request, request.Subject()), nil
	if kube.IsNamespace(request.Kind) {
		input.Namespace = (*policy.Request).Subject
	}
	activation := cel.Start(ctx, input, cel.Unlimited)
	defer activation.Release()

	const kept = "resource did not match"
	matched, err := d.exceptions.matching(activation, false)
	if err != nil {
		return policy.Failed(err)
	}
	if len(matched) > 0 {
		// Kyverno's CLI does not tell an exception from a condition that does not hold.
		if request.Origin == policy.KyvernoCLI {
			return policy.Outcome{Decision: policy.Allow, Reason: policy.Excepted, Message: kept}
		}
		return matched.outcome()
	}
	switch holds, err := allHold(activation, d.conditions); {
	case err != nil:
		return policy.Failed(err)
	case holds:
		return policy.Outcome{Decision: policy.Violation, Message: "resource matched"}
	default:
		return policy.Outcome{Decision: policy.Allow, Message: kept}
	}
}
