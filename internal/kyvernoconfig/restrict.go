package kyvernoconfig

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// Restrict returns rules with those of Kyverno replaced by copies that match no exempt request.
func (c *Config) Restrict(rules []*policy.Rule) []*policy.Rule {
	if c == nil {
		return rules
	}
	rules = slices.Clone(rules)
	for i, rule := range rules {
		if rule.Executor.Family() != policy.KyvernoFamily {
			continue
		}
		copied := *rule
		conditional := c.conditions != nil && sharesWebhook(rule)
		copied.Evaluator = &restricted{c, rule.Evaluator, conditional}
		if conditional {
			copied.Reads.Fields = rule.Reads.Fields.Union(c.fields)
		}
		if c.excluded.namesRoles() || c.included.namesRoles() {
			copied.Reads.Kinds = slices.Concat(rule.Reads.Kinds, scope.BindingKinds())
		}
		rules[i] = &copied
	}
	return rules
}

// sharesWebhook reports whether rule is a classic one whose policy has no match conditions of its own, which would replace the ConfigMap's.
func sharesWebhook(rule *policy.Rule) bool {
	return rule.Executor == policy.Kyverno && rule.Stage != policy.Cleanup &&
		len(doc.Get[[]any](rule.Policy.Source.Object, "spec", "webhookConfiguration", "matchConditions")) == 0
}

type restricted struct {
	config *Config
	inner  policy.Evaluator
	// conditional says that the match conditions apply.
	conditional bool
}

type conditionsKey struct{ *Config }

// unsent reports whether a match condition is false, so that kube-apiserver would not call Kyverno. One that fails exempts nothing.
func (c *Config) unsent(ctx context.Context, request *policy.Request) bool {
	return request.Origin == policy.Admission && policy.Memo(request, conditionsKey{c}, func(request *policy.Request) bool {
		matches, err := c.conditions.Match(ctx, cel.NewInput(request))
		return !matches && err == nil
	})
}

type exemption struct {
	exempt bool
	err    error
}

func (r *restricted) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	known := policy.Memo(request, r.config, func(request *policy.Request) exemption {
		exempt, err := r.config.exempts(ctx, request)
		return exemption{exempt, err}
	})
	if known.exempt || r.conditional && r.config.unsent(ctx, request) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	outcome := r.inner.Evaluate(ctx, request)
	if known.err != nil && outcome.Decision != policy.NoMatch {
		return policy.Failed(known.err)
	}
	return outcome
}

func (c *Config) exempts(ctx context.Context, request *policy.Request) (bool, error) {
	// A request without a kind is a JSON payload, which no webhook carries.
	if request.Kind.Kind == "" {
		return false, nil
	}
	if !c.namespaces.MatchesNamespaceOf(request) || !c.objects.MatchesObjectsOf(request) {
		return true, nil
	}
	review := &scope.Begin(ctx, request, "", "").Review
	for i := range c.filters {
		if c.filters[i].matches(review) {
			return true, nil
		}
	}
	if included, err := c.included.match(ctx, review); included || err != nil {
		return false, err
	}
	return c.excluded.match(ctx, review)
}

func (f *resourceFilter) matches(review *scope.Review) bool {
	kind, request := review.Kind, review.Request
	if !f.kind.Match(kind.Kind) || !f.subresource.Match(review.Subresource) || !f.group.Match(kind.Group) || !f.version.Match(kind.Version) {
		return false
	}
	return f.namespace.Match(request.Namespace) && f.name.Match(request.Name) || kube.IsNamespace(kind) && f.namespace.Match(request.Name)
}

func (u *users) namesRoles() bool { return len(u.roles)+len(u.clusterRoles) > 0 }

func (u *users) match(ctx context.Context, review *scope.Review) (bool, error) {
	// A file that is checked offline has no user, and "*" must not exempt it.
	if review.Anonymous() {
		return false, nil
	}
	if u.names.Match(review.User.Username) || slices.ContainsFunc(review.User.Groups, u.groups.Match) {
		return true, nil
	}
	if !u.namesRoles() {
		return false, nil
	}
	roles, err := review.Roles(ctx)
	return err == nil && (slices.ContainsFunc(roles.Namespaced, u.roles.Match) || slices.ContainsFunc(roles.Cluster, u.clusterRoles.Match)), err
}
