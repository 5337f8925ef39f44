// Package mutator compiles Assign, AssignMetadata, AssignImage and ModifySet.
package mutator

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/provider"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Kinds returns the kinds of mutator, in the order in which they run.
func Kinds() []string { return []string{"Assign", "AssignImage", "AssignMetadata", "ModifySet"} }

// Report is [policy.Build.Errorf] or [policy.Build.Warnf].
type Report func(source *policy.Source, path doc.Path, format string, args ...any)

// Compile returns a rule for each mutator, in the order in which they run.
// Mutators that disagree on the shape of an object are left out and told to conflict.
func Compile(build *policy.Build, sources []*policy.Source, exemptions *target.Exemptions, conflict Report) []*policy.Rule {
	var mutators []*mutator
	for _, source := range sources {
		c := compiler{Build: &policy.Build{Lenient: build.Lenient}, mutator: &mutator{source: source, exemptions: exemptions}}
		if c.compile(); !c.Failed() {
			mutators = append(mutators, c.mutator)
		}
		build.Diagnostics = append(build.Diagnostics, c.Diagnostics...)
	}
	slices.SortFunc(mutators, func(a, b *mutator) int {
		return cmp.Or(cmp.Compare(a.kind(), b.kind()), cmp.Compare(kube.Name(a.source.Object), kube.Name(b.source.Object)))
	})
	var rules []*policy.Rule
	for _, m := range mutators {
		if i := slices.IndexFunc(mutators, m.conflictsWith); i >= 0 {
			conflict(m.source, locationPath(), "conflicting schemas: %s %s (%s) expects another type on this path, so neither is applied",
				mutators[i].kind(), kube.Name(mutators[i].source.Object), mutators[i].source.Location)
			continue
		}
		m.clauses = m.declare(build.Trace)
		rules = append(rules, m.rule())
	}
	return rules
}

type mutator struct {
	source     *policy.Source
	exemptions *target.Exemptions
	// applyTo is nil for AssignMetadata, which fits every kind.
	applyTo []applyTo
	matcher *target.Matcher
	walk    walk
	// prepare, if set, supplies the walk's change for each request.
	prepare  func(context.Context, *policy.Request) (change, error)
	leaf     shape
	external bool
	clauses  *clauses
}

type applyTo struct {
	target.ApplyTo
	Operations []policy.Operation `json:"operations"`
}

// allows reports whether the entry is for operation. An object that comes without
// one is mutated only if it would be on both CREATE and UPDATE.
func (a applyTo) allows(operation policy.Operation) bool {
	if operation == "" {
		return a.allows(policy.Create) && a.allows(policy.Update)
	}
	return len(a.Operations) == 0 || a.Operations[0] == "*" || slices.Contains(a.Operations, operation)
}

func (m *mutator) kind() string { return kube.KindOf(m.source.Object).Kind }

func (m *mutator) rule() *policy.Rule {
	rule := &policy.Rule{
		Policy: policy.NewPolicy(m.source), Executor: policy.GatekeeperMutation,
		Stage: policy.Mutate, Action: policy.ActionMutate, Repeat: policy.UntilStable, SeesImplied: true,
		Location: m.source.At(locationPath()), Scope: m.matcher.Scope(), Evaluator: m,
	}
	if m.applyTo != nil {
		rule.Scope.Kinds = nil
		for _, entry := range m.applyTo {
			rule.Scope.Kinds = append(rule.Scope.Kinds, entry.Kinds...)
		}
	}
	if m.external {
		rule.Reads = policy.Reads{Kinds: []schema.GroupKind{provider.Kind().GroupKind()}, Network: true}
	}
	return rule
}

// Evaluate implements [policy.Evaluator].
func (m *mutator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	matched, err := m.matches(request)
	if err != nil {
		return policy.Failed(err)
	}
	if !matched {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	walk := m.walk
	if m.prepare != nil {
		if walk.change, err = m.prepare(ctx, request); err != nil {
			return policy.Failed(err)
		}
	}
	patched, done, err := walk.apply(request.Object)
	if m.clauses != nil {
		m.clauses.note(walk, request.Object, done, err)
	}
	switch {
	case err != nil:
		return policy.Failed(fmt.Errorf("%s: %w", doc.Get[string](m.source.Object, locationPath()...), err))
	case done == changed:
		return policy.Outcome{Decision: policy.Allow, Patched: patched}
	default:
		return policy.Outcome{Decision: policy.Skip}
	}
}

// operationOf returns none for an implied object, which is mutated whatever its parent's request.
func operationOf(request *policy.Request) policy.Operation {
	if request.Implied {
		return ""
	}
	return request.Operation
}

func (m *mutator) appliesTo(kind schema.GroupVersionKind, operation policy.Operation) bool {
	return m.applyTo == nil || slices.ContainsFunc(m.applyTo, func(entry applyTo) bool { return entry.Covers(kind) && entry.allows(operation) })
}

func (m *mutator) matches(request *policy.Request) (bool, error) {
	operation := operationOf(request)
	if request.Object == nil || operation == policy.Connect || operation == policy.Delete {
		return false, nil
	}
	subject := target.Of(request)
	if !m.appliesTo(subject.Kind, operation) || m.exemptions.FromMutation(subject) {
		return false, nil
	}
	return m.matcher.Matches(subject, request.Object)
}
