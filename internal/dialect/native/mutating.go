package native

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/mutation"
	"sanmon.dev/sanmon/internal/policy"
)

// mutations is the body of a MutatingAdmissionPolicy.
type mutations []*mutation.Mutation

func compileMutating(build *policy.Build, source *policy.Source) *definition {
	check := checker{build, source}
	var decoded admissionv1.MutatingAdmissionPolicy
	if !check.decode(&decoded) {
		return nil
	}
	spec := decoded.Spec
	d, compiler := compileCommon(check, commonSpec{spec.ParamKind, spec.MatchConstraints, spec.FailurePolicy, spec.MatchConditions, spec.Variables})
	check.mutations(spec)
	d.template.Executor, d.template.Stage, d.template.Action = policy.MAP, policy.Mutate, policy.ActionMutate
	if spec.ReinvocationPolicy == admissionv1.IfNeededReinvocationPolicy {
		d.template.Repeat = policy.AfterAnyChange
	}
	patches := cel.Kubernetes(cel.Declarations{Params: spec.ParamKind != nil, Authorizer: true, Patches: true})
	d.body = mutations(mutation.Compile(compiler.In(patches), specPath("mutations"), spec.Mutations))
	d.finish(compiler).template.Reads.Fields = nil
	return d
}

func (m mutations) decide(ctx context.Context, rule *boundPolicy, request *policy.Request, params parameters) policy.Outcome {
	run := mutationRun{request: request, object: request.Object}
	input, matched := newInput(request), false
	input.WholeNamespace = true
	for i := range params.len() {
		input.Object, input.Params = doc.OrNull(run.object), params.at(i)
		holds, err := rule.conditions.Match(ctx, input)
		run.record(err, policy.Location{})
		if matched = matched || holds; !holds || run.object == nil {
			continue
		}
		for _, step := range m {
			input.Object = run.object
			run.record(run.apply(ctx, step, input), step.Location)
		}
	}

	outcome, changed := run.failure, !doc.Equal(request.Object, run.object)
	switch {
	case outcome.Decision == policy.Error:
	case !matched:
		return unmetConditions()
	case changed || request.Origin == policy.KyvernoCLI:
		outcome.Decision = policy.Allow
	default:
		outcome.Decision = policy.Skip
	}
	// When an error is ignored, the mutations around it stand.
	if changed {
		outcome.Patched = run.object
	}
	return outcome
}

// mutationRun is one object's way through a policy's mutations.
type mutationRun struct {
	request *policy.Request
	object  doc.Object
	failure policy.Outcome
}

// undecodableError is a patch's result that is no longer of its kind. No failure policy admits it.
type undecodableError struct{ error }

// record keeps the error that kube-apiserver would report.
func (r *mutationRun) record(err error, location policy.Location) {
	if err == nil {
		return
	}
	_, fatal := errors.AsType[undecodableError](err)
	if r.failure.Decision == policy.Error && (!fatal || r.failure.FailurePolicy == policy.Fail) {
		return
	}
	r.failure = policy.Failed(err)
	r.failure.Findings = []policy.Finding{{Message: r.failure.Message, Location: location}}
	if fatal {
		r.failure.FailurePolicy = policy.Fail
	}
}

// apply gives each mutation a budget of its own, and variables that see the ones before it.
func (r *mutationRun) apply(ctx context.Context, step *mutation.Mutation, input cel.Input) error {
	activation := cel.Start(ctx, input, cel.EvaluationBudget)
	defer activation.Release()
	// Kyverno's CLI knows neither schemas nor defaults.
	var types *kube.Types
	if r.request.Origin != policy.KyvernoCLI {
		types = r.request.World.Cluster.Types()
	}
	mutated, err := step.Apply(activation, r.object, mutation.Options{Types: types})
	if err != nil || doc.Equal(mutated, r.object) {
		return err
	}
	if types != nil {
		if mutated, err = r.withDefaults(mutated, types); err != nil && step.IsPatch() {
			return undecodableError{err}
		} else if err != nil {
			return err
		}
	}
	r.object = mutated
	return nil
}

func (r *mutationRun) withDefaults(mutated doc.Object, types *kube.Types) (doc.Object, error) {
	normalized, unknown, err := defaults.Normalize(mutated, types)
	if err != nil || len(unknown) == 0 {
		return normalized, err
	}
	// The object may be from a newer server, whose fields are not ours to drop.
	if _, before, _ := defaults.Normalize(r.object, types); len(before) >= len(unknown) {
		return mutated, nil
	}
	if types.ForKind(r.request.Kind.GroupKind()).Definition != nil {
		return normalized, nil
	}
	return nil, fmt.Errorf("strict decoding error: unknown field %q", unknown[0])
}
