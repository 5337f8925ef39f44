package kyverno

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schedule"
)

// cleanup is a CleanupPolicy or ClusterCleanupPolicy. It finds a violation in what it would delete.
type cleanup struct {
	rule
	conditions *condition.Block
	message    string
}

func compileCleanup(c *scope.Compiler) []*policy.Rule {
	var written spec.Cleanup
	if !decodeSpec(c.Build, c.Source, &written) {
		return nil
	}
	path := doc.Path{"spec"}
	if _, err := schedule.Standard(written.Schedule); err != nil {
		c.Errorf(path.Child("schedule"), "is not a cron schedule: %v", err)
	}
	c.Build.OneOf(c.Source, path.Child("deletionPropagationPolicy"), written.DeletionPropagationPolicy, "Foreground", "Background", "Orphan")
	for _, entry := range append(written.Match.Filters(), written.Exclude.Filters()...) {
		if entry.NamesUsers() {
			c.Errorf(path, "a cleanup has no user, so it cannot use roles, clusterRoles or subjects")
		}
	}
	if slices.ContainsFunc(written.Match.Filters(), selectsNamespacesInVain) {
		c.Build.Warnf(c.Source, path.Child("match"), "as in Kyverno, a namespaceSelector keeps no Namespace from being deleted; use selector")
	}
	identity := policy.NewPolicy(c.Source)
	identity.Namespace, identity.Scans = c.Namespace, true
	evaluator := &cleanup{
		rule: rule{
			policy:  identity,
			match:   filter.Compile(c, path.Child("match"), &written.Match, filter.Standalone),
			exclude: filter.Compile(c, path.Child("exclude"), written.Exclude, filter.Standalone),
			gate:    gate{context: c.Entries(path.Child("context"), written.Context)},
		},
		conditions: condition.Compile(c.Compiler, path.Child("conditions"), written.Conditions),
		message:    "would be deleted on the schedule " + written.Schedule,
	}
	return []*policy.Rule{{
		Policy: identity, Executor: policy.Kyverno, Stage: policy.Cleanup, Action: policy.ActionObserve, Location: c.Source.Location,
		Scope: policy.Scope{Kinds: filter.Scope(&written.Match).Kinds}, Reads: readsOf(c), Evaluator: evaluator,
	}}
}

func selectsNamespacesInVain(f spec.Filter) bool {
	return f.Resources.NamespaceSelector != nil && slices.ContainsFunc(f.Resources.Kinds, func(kind string) bool { return glob.Match(spec.ParseKind(kind).Kind, "Namespace") })
}

func (c *cleanup) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	s := scope.Begin(ctx, request, c.policy.Name, "")
	// With no roles to look up, matching cannot fail.
	if matches, _ := c.matches(ctx, &s.Review); !matches || s.Subresource != "" || kube.KindOf(s.Object).Kind == "" {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	s.Target = s.Object
	s.Define(c.context)
	switch holds, err := c.conditions.Holds(s); {
	case err != nil:
		return failed("failed to check conditions", err)
	case holds:
		return violated(c.message)
	default:
		return allowed("conditions not met")
	}
}
