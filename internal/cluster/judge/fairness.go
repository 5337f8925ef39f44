package judge

import (
	"context"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/policy"
)

// sharingTime keeps a rule that fails open and calls a service from using up the time of the later ones
// on its webhook, whose denials and mutations would be lost without a word. One that fails closed denies.
func sharingTime(rule *policy.Rule, later []*policy.Rule) *policy.Rule {
	if rule.FailurePolicy != policy.Ignore || !rule.Reads.Network && !rule.Reads.Registry {
		return rule
	}
	var followers []policy.Scope
	for _, other := range later {
		if other.Stage == rule.Stage && other.FailurePolicy == policy.Ignore && other.Policy != rule.Policy && other.Policy.Namespace == "" {
			followers = append(followers, other.Scope)
		}
	}
	if followers == nil {
		return rule
	}
	limited := *rule
	limited.Evaluator = halving{rule.Evaluator, followers}
	return &limited
}

// halving gives a rule half of the time that is left, if a follower is about the same kind.
// A tenant's policy is never one, so that it cannot shorten the time of the cluster's own.
type halving struct {
	inner     policy.Evaluator
	followers []policy.Scope
}

func (h halving) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	waits := func(scope policy.Scope) bool {
		return scope.AllKinds() || scope.Names(request.Kind.Kind, request.Resource.Resource)
	}
	if deadline, limited := ctx.Deadline(); limited && slices.ContainsFunc(h.followers, waits) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	return h.inner.Evaluate(ctx, request)
}
