package native

import (
	"context"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// ExplainMatch implements [policy.MatchExplainer]. It also tells which parameters the binding finds.
func (b *boundPolicy) ExplainMatch(ctx context.Context, rule *policy.Rule, request *policy.Request) []policy.Step {
	criteria := &policy.Criteria{Source: rule.Policy.Source}
	b.constraints.Explain(request, specPath("matchConstraints"), criteria)
	criteria.Unless(exempt(request.Resource), specPath("matchConstraints"), "the request is not for a review or an admission policy, which kube-apiserver exempts")
	criteria.Source = b.binding.source
	b.binding.resources.Explain(request, specPath("matchResources"), criteria)
	if b.binding.paramRef != nil && !b.paramKind.Empty() && b.constraints.Matches(request) && b.binding.resources.Matches(request) {
		params, _ := b.binding.paramRef.collect(ctx, b.paramKind, request)
		names := make([]any, params.len())
		for i := range names {
			object, _ := params.at(i).(map[string]any)
			names[i] = kube.Name(object)
		}
		criteria.AddWritten(specPath("paramRef"), params.found, policy.Fact{Name: b.paramKind.Kind + " objects found", Value: names})
	}
	return criteria.Steps
}
