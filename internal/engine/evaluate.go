package engine

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// evaluateSafely turns whatever keeps a rule from answering into that rule's error.
func evaluateSafely(ctx context.Context, rule *policy.Rule, request *policy.Request) (outcome policy.Outcome) {
	if err := ctx.Err(); err != nil {
		return policy.Failed(fmt.Errorf("not evaluated: %w", err))
	}
	defer func() {
		if cause := recover(); cause != nil {
			outcome = internalError(fmt.Sprint(cause))
		}
	}()
	if rule.Trace != nil {
		outcome = rule.Trace.Evaluate(ctx, rule, request)
	} else {
		outcome = rule.Evaluator.Evaluate(ctx, request)
	}
	if outcome.Decision == "" {
		return internalError("the rule gave no decision")
	}
	if addsTooMuch(request, &outcome) {
		return policy.Failed(policy.ErrPatchTooLarge)
	}
	return outcome
}

// addsTooMuch is asked before anything copies or encodes what a rule made, which may share its parts many times over.
func addsTooMuch(request *policy.Request, outcome *policy.Outcome) bool {
	grew := func(before, after doc.Object) bool {
		if after == nil || doc.Size(after, policy.MaxPatchBytes) <= policy.MaxPatchBytes {
			return false
		}
		limit := doc.Size(before, policy.MaxValueBytes) + policy.MaxPatchBytes
		return doc.Size(after, limit) > limit
	}
	return grew(request.Object, outcome.Patched) ||
		slices.ContainsFunc(outcome.Generated, func(object doc.Object) bool { return grew(nil, object) }) ||
		slices.ContainsFunc(outcome.Targets, func(target policy.Target) bool { return grew(target.Before, target.After) })
}

func internalError(cause string) policy.Outcome {
	return policy.Outcome{Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: "internal error: " + cause}
}
