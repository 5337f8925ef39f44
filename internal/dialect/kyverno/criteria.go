package kyverno

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// ExplainMatch implements [policy.MatchExplainer].
func (r *rule) ExplainMatch(ctx context.Context, _ *policy.Rule, request *policy.Request) []policy.Step {
	s, criteria := scope.Begin(ctx, request, r.policy.Name, r.name), &policy.Criteria{Source: r.policy.Source}
	namespace := kube.Namespace(s.Subject())
	criteria.Unless(r.policy.Namespace != "" && r.policy.Namespace != namespace, doc.Path{"metadata", "namespace"},
		"the object is in the policy's namespace, "+r.policy.Namespace, policy.Fact{Name: "namespace", Value: namespace})
	r.match.Explain(ctx, &s.Review, criteria)
	r.exclude.ExplainExclusion(ctx, &s.Review, criteria)
	if slices.ContainsFunc(criteria.Steps, func(step policy.Step) bool { return step.Truth == policy.False }) {
		return criteria.Steps
	}
	criteria.Unless(r.skipsDelete && s.Deleting(), doc.Path{"spec"}, "the operation is not DELETE, on which Kyverno does not run such a rule")
	criteria.Unless(slices.Contains(r.exceptKinds, s.Kind.Kind) || r.onlyKinds != nil && !slices.Contains(r.onlyKinds, s.Kind.Kind),
		doc.Path{"metadata", "annotations", spec.ControllersAnnotation}, "autogen leaves this kind to this rule", policy.Fact{Name: "kind", Value: s.Kind.Kind})
	criteria.Unless(r.siblings != nil && !slices.ContainsFunc(r.siblings, func(b *filter.Block) bool { return b.Registered(&s.Review) }),
		doc.Path{"spec"}, "the policy's kinds make Kyverno's webhook hear of the request")
	return criteria.Steps
}
