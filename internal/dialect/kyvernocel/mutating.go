package kyvernocel

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/mutation"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// mutator changes the request's own object.
type mutator struct {
	trigger
	mutations     []*mutation.Mutation
	annotations   annotations
	replaceAtomic bool
	onAdmission   bool
	// hasTargets keeps a cluster, but not Kyverno's CLI, from mutating the trigger.
	hasTargets bool
}

func (u *unit) mutatingRules() []*policy.Rule {
	spec, ok := decodeSpec[api.MutatingSpec](u.build, u.source)
	if !ok {
		return nil
	}
	checkMode(u.build, u.source, specPath("evaluation", "mode"), spec.Evaluation.Mode)
	u.build.OneOf(u.source, specPath("reinvocationPolicy"), spec.ReinvocationPolicy, "Never", "IfNeeded")
	u.requireRules(spec.MatchConstraints)
	switch existing := spec.Evaluation.MutateExisting.Or(false); {
	case !existing && !spec.Evaluation.Admission.Or(true):
		u.refuse(specPath("evaluation"), "disabling both admission and mutateExisting evaluation modes is not allowed")
	case !existing && spec.TargetMatchConstraints.IsSet():
		u.build.Warnf(u.source, specPath("targetMatchConstraints"), "has no effect in a cluster without evaluation.mutateExisting.enabled")
	}
	u.policy.Scans = spec.Evaluation.Background.Or(true)
	rules := u.mutatingVariant(spec, spec.Evaluation.MutateExisting.Or(false))
	if spec.TargetMatchConstraints.IsSet() {
		return rules
	}
	for _, workloads := range u.workloads(spec.Autogen.PodControllers, spec.MatchConstraints) {
		rules = append(rules, u.mutatingVariant(spec.For(workloads), false)...)
	}
	return rules
}

// mutatingVariant returns the rule for the request's object and, with existing, the one for other objects.
func (u *unit) mutatingVariant(spec api.MutatingSpec, existing bool) []*policy.Rule {
	compiler, onFailure := u.newCompiler(api.MutatingKind), u.failurePolicy(spec.FailurePolicy)
	m := &mutator{
		trigger:       u.trigger(compiler, spec.Trigger, true),
		mutations:     mutation.Compile(compiler, specPath("mutations"), spec.Mutations),
		annotations:   compileAnnotations(compiler, spec.AuditAnnotations),
		replaceAtomic: spec.Evaluation.UseServerSideApply,
		onAdmission:   spec.Evaluation.Admission.Or(true),
		hasTargets:    spec.TargetMatchConstraints.IsSet(),
	}
	var rules []*policy.Rule
	if targets := u.targetMutator(compiler, m, spec); existing {
		rule := u.newRule(policy.Generate, compiler, m.matcher, targets)
		rule.HasTargets = true
		rule.Reads.Inventory = true
		rules = append(rules, rule)
	}
	if m.hasTargets && existing && !u.build.Lenient {
		return rules
	}
	rule := u.newRule(policy.Mutate, compiler, m.matcher, m)
	rule.FailurePolicy = onFailure
	if spec.ReinvocationPolicy == string(admissionv1.IfNeededReinvocationPolicy) {
		rule.Repeat = policy.OnceMore
	}
	return append(rules, rule)
}

func (m *mutator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	if request.Origin != policy.KyvernoCLI && (!m.onAdmission && request.Origin != policy.Scan || m.hasTargets) {
		return unmatched(nil)
	}
	matched, err := m.matcher.match(request)
	if matched == nil {
		return unmatched(err)
	}
	activation := m.start(ctx, matched)
	defer activation.Release()
	if outcome, heldBack := m.holdsBack(ctx, activation); heldBack {
		return outcome
	}
	if request.Object == nil {
		return skipped()
	}
	before := doc.Get[doc.Object](activation.Input.Object)
	after, audit, err := m.apply(activation, before)
	changed := err == nil && !doc.Equal(before, after)
	if changed {
		after, err = match.Revert(request, matched, after)
	}
	if err != nil {
		return failed(evaluationFailed, err)
	}
	outcome := mutated(request, changed)
	outcome.AuditAnnotations = audit
	if changed {
		// The namespace that was put in for the policy to read is not one of its changes.
		if kube.Namespace(request.Object) == "" && kube.Namespace(before) != "" && kube.Namespace(after) == kube.Namespace(before) {
			after = doc.Delete(after, doc.Path{"metadata", "namespace"})
		}
		outcome.Patched = after
	}
	return outcome
}

// apply runs the mutations. Each sees what the last made, but a variable keeps its first value.
func (m *mutator) apply(activation *cel.Activation, object doc.Object) (_ doc.Object, audit map[string]string, err error) {
	options := mutation.Options{Types: activation.Input.Request.World.Cluster.Types(), ReplaceAtomic: m.replaceAtomic}
	for _, next := range m.mutations {
		if object, err = next.Apply(activation, object, options); err != nil {
			return nil, nil, err
		}
		activation.Input.Object = object
	}
	audit, err = m.annotations.evaluate(activation)
	return object, audit, err
}

// mutated is the outcome of mutations that ran. Kyverno's CLI and its scans call it a pass even if nothing changed.
func mutated(request *policy.Request, changed bool) policy.Outcome {
	if changed || request.Origin == policy.KyvernoCLI || request.Origin == policy.Scan {
		return policy.Outcome{Decision: policy.Allow, Message: "success"}
	}
	return policy.Outcome{Decision: policy.Skip, Message: "no change"}
}
