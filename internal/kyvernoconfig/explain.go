package kyvernoconfig

import (
	"context"

	"sanmon.dev/sanmon/internal/policy"
)

// ExplainMatch implements [policy.MatchExplainer].
func (r *restricted) ExplainMatch(ctx context.Context, rule *policy.Rule, request *policy.Request) []policy.Step {
	criteria := &policy.Criteria{Source: rule.Policy.Source}
	exempt, _ := r.config.exempts(ctx, request)
	criteria.Unless(exempt, nil, "the request is not exempted by Kyverno's ConfigMap")
	if inner, ok := r.inner.(policy.MatchExplainer); ok {
		return append(criteria.Steps, inner.ExplainMatch(ctx, rule, request)...)
	}
	return criteria.Steps
}
