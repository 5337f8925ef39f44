package engine

import (
	"context"
	"fmt"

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
	return outcome
}

func internalError(cause string) policy.Outcome {
	return policy.Outcome{Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: "internal error: " + cause}
}
