package mutator

import (
	"context"
	"fmt"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// ExplainMatch implements [policy.MatchExplainer].
func (m *mutator) ExplainMatch(_ context.Context, _ *policy.Rule, request *policy.Request) []policy.Step {
	subject, criteria := target.Of(request), &policy.Criteria{Source: m.source}
	operation, facts := operationOf(request), []policy.Fact{subject.KindFact(), {Name: "operation", Value: string(request.Operation)}}
	criteria.Unless(operation == policy.Connect || operation == policy.Delete, nil, "the operation is CREATE or UPDATE", facts[1])
	if m.applyTo != nil {
		criteria.AddWritten(doc.Path{"spec", "applyTo"}, m.appliesTo(subject.Kind, operation), facts...)
	}
	criteria.Unless(m.exemptions.FromMutation(subject), nil, target.NotExempt)
	m.matcher.Explain(subject, request.Subject(), criteria)
	return criteria.Steps
}

// clauses are the location of a traced mutator, and the path test of each of its steps that has one.
type clauses struct {
	location *policy.Clause
	tests    []*policy.Clause
}

// declare returns nil unless there is a trace.
func (m *mutator) declare(trace *policy.Trace) *clauses {
	if trace == nil {
		return nil
	}
	c := &clauses{tests: make([]*policy.Clause, len(m.walk.tests)), location: trace.Declare(policy.Clause{
		Role: policy.Change, Source: m.source, Path: locationPath(), Text: "location: " + doc.Get[string](m.source.Object, locationPath()...),
	})}
	for i, test := range doc.Get[[]any](m.source.Object, parameterPath("pathTests")...) {
		subPath := doc.Get[string](test, "subPath")
		prefix, _ := parseLocation(subPath) // It has been parsed before.
		c.tests[len(prefix)-1] = trace.Declare(policy.Clause{
			Role: policy.Precondition, Source: m.source, Path: parameterPath("pathTests").Index(i), Branches: policy.BothWays,
			Text: fmt.Sprintf("%s %s", subPath, doc.Get[string](test, "condition")),
		})
	}
	return c
}

// note tells of a walk. A path test holds if, on its own, it lets the walk reach the end anywhere.
func (c *clauses) note(w walk, object doc.Object, done effect, err error) {
	for depth, test := range c.tests {
		if test == nil {
			continue
		}
		alone := walk{location: w.location, tests: make([]condition, len(w.tests)), change: func(any, bool) (any, bool, error) { return nil, false, nil }}
		alone.tests[depth] = w.tests[depth]
		_, got, _ := alone.apply(object)
		test.Note(policy.Step{Truth: policy.TruthOf(got != heldBack, nil)})
	}
	if done != heldBack || err != nil {
		c.location.Note(policy.Step{Truth: policy.TruthOf(done == changed, err), Err: err})
	}
}
