package kyvernocel

import (
	"context"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// ExplainMatch implements [policy.MatchExplainer].
func (t *trigger) ExplainMatch(_ context.Context, rule *policy.Rule, request *policy.Request) []policy.Step {
	return t.matcher.explain(rule, request)
}

// ExplainMatch implements [policy.MatchExplainer].
func (d *deleter) ExplainMatch(_ context.Context, rule *policy.Rule, request *policy.Request) []policy.Step {
	return d.matcher.explain(rule, request)
}

func (m *matcher) explain(rule *policy.Rule, request *policy.Request) []policy.Step {
	source := rule.Policy.Source
	criteria := &policy.Criteria{Source: source}
	if isPayload(request) || m.resources == nil {
		criteria.Add(specPath("evaluation", "mode"), "the policy and the input are both for plain JSON", isPayload(request) && (m.resources == nil || rule.Stage == policy.Cleanup))
		return criteria.Steps
	}
	criteria.Unless(m.namespace != "" && m.namespace != request.Namespace, doc.Path{"metadata", "namespace"},
		"the object is in the policy's namespace, "+m.namespace, policy.Fact{Name: "namespace", Value: request.Namespace})
	admission := specPath("evaluation", "admission", "enabled")
	criteria.Unless(rule.Stage != policy.Validate && !rule.HasTargets && doc.Get[any](source.Object, admission...) == false, admission, "the policy runs on admission")
	m.resources.Explain(request, specPath("matchConstraints"), criteria)
	return criteria.Steps
}
