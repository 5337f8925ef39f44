package engine

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// maxExpansionDepth is Gatekeeper's limit.
const maxExpansionDepth = 30

// expand mutates, validates and expands in turn each object that the request implies.
// An expanding rule has a result of its own only if it fails.
func (r *run) expand(ctx context.Context, depth int) {
	x := &r.stages[policy.Expand]
	for _, position := range x.candidates(r.request) {
		rule := x.rules[position]
		if !r.offers(rule) {
			continue
		}
		outcome := r.evaluate(ctx, rule)
		if len(outcome.Generated) > 0 && depth >= maxExpansionDepth {
			outcome = policy.Failed(fmt.Errorf("maximum recursion depth of %d reached: %w", maxExpansionDepth, policy.ErrBudget))
		}
		if outcome.Decision == policy.Error {
			r.verdict.Results = append(r.verdict.Results, policy.NewResult(rule, outcome))
			return
		}
		for _, object := range outcome.Generated {
			r.decideImplied(ctx, object, policy.NewResult(rule, outcome), depth)
		}
	}
}

func (r *run) decideImplied(ctx context.Context, object doc.Object, expansion policy.Result, depth int) {
	first := len(r.verdict.Results)
	implied := run{Snapshot: r.Snapshot, verdict: r.verdict, request: impliedRequest(r.request, object)}
	implied.mutate(ctx)
	// What a mutator does to a made-up object changes nothing real, so only its errors are kept.
	kept := slices.DeleteFunc(r.verdict.Results[first:], func(result policy.Result) bool { return result.Decision != policy.Error })
	r.verdict.Results = r.verdict.Results[:first+len(kept)]
	object = implied.request.Object
	r.verdict.Implied = append(r.verdict.Implied, object)

	implied.stage(ctx, policy.Validate)
	prefix := "[Implied by " + expansion.Rule.Policy.Name + "] "
	for i := first; i < len(r.verdict.Results); i++ {
		result := &r.verdict.Results[i]
		result.Implied = object
		if expansion.Action != "" && result.Rule.Stage == policy.Validate {
			result.Action = expansion.Action
		}
		if result.Decision == policy.Violation || result.Decision == policy.Error {
			result.Message, result.Findings = prefix+result.Message, slices.Clone(result.Findings)
			for j := range result.Findings {
				result.Findings[j].Message = prefix + result.Findings[j].Message
			}
		}
	}
	implied.expand(ctx, depth+1)
}

// impliedRequest keeps the user and the operation, so that a rule which asks for them fires.
func impliedRequest(parent *policy.Request, object doc.Object) *policy.Request {
	request := policy.NewRequest(parent.World, policy.Create, object)
	request.UID, request.Operation, request.User = parent.UID, parent.Operation, parent.User
	request.DryRun, request.Options = parent.DryRun, parent.Options
	request.Origin, request.Exhaustive, request.Implied = parent.Origin, parent.Exhaustive, true
	if request.Namespace == "" && !kube.IsNamespace(parent.Kind) {
		request.Namespace = parent.Namespace
	}
	return request
}
