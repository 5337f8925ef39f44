package gatekeeper

import (
	"context"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
)

// traceRego has a program, whose code stands at path, show its steps if the build is traced.
func traceRego(build *policy.Build, source *policy.Source, path doc.Path, code regoSource, program *rego.Program) {
	if build.Trace == nil {
		return
	}
	program.Trace(rego.Source{Module: code.Rego, Libs: code.Libs, V1: code.Version == "v1"}, func(lib int, clause policy.Clause) *policy.Clause {
		if clause.Source, clause.Path = source, path.Child("rego"); lib != rego.MainModule {
			clause.Path = path.Child("libs").Index(lib)
		}
		return build.Trace.Declare(clause)
	})
}

// ExplainMatch implements [policy.MatchExplainer].
func (c *constraint) ExplainMatch(_ context.Context, rule *policy.Rule, request *policy.Request) []policy.Step {
	subject, object := target.Of(request), request.Subject()
	criteria := &policy.Criteria{Source: c.template.source}
	criteria.Unless(c.template.leavesOut(subject.Point, request.Operation),
		targetPath("operations"), "the template is for this operation", policy.Fact{Name: "operation", Value: string(request.Operation)})
	criteria.Source = rule.Policy.Source
	criteria.Unless(!c.enforcement[subject.Point].applies(), doc.Path{"spec", "scopedEnforcementActions"}, "an action is scoped to "+subject.Point.Name())
	criteria.Unless(c.exemptions.FromValidation(subject), nil, target.NotExempt)
	if matches, _ := c.matcher.Matches(subject, object); !matches && request.OldObject != nil {
		if matches, _ = c.matcher.Matches(subject, request.OldObject); matches {
			object = request.OldObject
		}
	}
	c.matcher.Explain(subject, object, criteria)
	return criteria.Steps
}

// ExplainMatch implements [policy.MatchExplainer].
func (e *expansion) ExplainMatch(_ context.Context, _ *policy.Rule, request *policy.Request) []policy.Step {
	subject, criteria := target.Of(request), &policy.Criteria{Source: e.source}
	criteria.AddWritten(doc.Path{"spec", "applyTo"}, e.covers(subject.Kind), subject.KindFact())
	criteria.Unless(e.exemptions.FromValidation(subject), nil, target.NotExempt)
	return criteria.Steps
}
