package kyverno

import (
	"errors"
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// checkCompiler compiles the checks that may stand both in a rule and in its loops.
type checkCompiler struct {
	*ruleCompiler
	wording *wording
	depth   int
}

func countChecks(written *spec.Check) int {
	return count(written.Pattern != nil, written.AnyPattern != nil, written.Deny != nil, written.ForEach != nil)
}

func (c *checkCompiler) check(path doc.Path, written *spec.Check) check {
	switch {
	case written.Deny != nil:
		return &denyCheck{c.wording, condition.Compile(c.Compiler.Compiler, path.Child("deny", "conditions"), written.Deny.Conditions)}
	case written.Pattern != nil:
		skeleton, holes := c.split(path.Child("pattern"), written.Pattern)
		return c.traced(path, &patternCheck{c.wording, holes, c.pattern(skeleton)})
	case written.AnyPattern != nil:
		return c.traced(path, c.anyPattern(path.Child("anyPattern"), written.AnyPattern))
	default:
		return c.loops(path.Child("foreach"), written.ForEach)
	}
}

func (c *checkCompiler) split(path doc.Path, written any) (any, holes) {
	if c.depth == 0 {
		c.checkPattern(path, written)
	}
	var found holes
	skeleton, templates := c.Split(path, written, func(i int) any {
		found.places = append(found.places, &pattern.Hole{Index: i})
		return found.places[i]
	})
	found.templates = templates
	return skeleton, found
}

func (c *checkCompiler) pattern(skeleton any) *pattern.Pattern {
	compiled := pattern.Compile(skeleton, c.Build.Probe)
	c.Usage.ReadsSubject(compiled.Reads())
	return compiled
}

func (c *checkCompiler) anyPattern(path doc.Path, written any) check {
	if _, isList := written.([]any); !isList {
		c.Errorf(path, "wrong type: expected list, found %s", doc.TypeName(written))
	}
	skeleton, holes := c.split(path, written)
	compiled := &anyPatternCheck{wording: c.wording, holes: holes}
	alternatives, _ := skeleton.([]any)
	for i, alternative := range alternatives {
		compiled.alternatives = append(compiled.alternatives, c.pattern(alternative))
		compiled.passed = append(compiled.passed, fmt.Sprintf("validation rule '%s' anyPattern[%d] passed.", c.written.Name, i))
	}
	return compiled
}

// holes are the parts of a pattern that hold variables. All are substituted before any is matched.
type holes struct {
	places    []*pattern.Hole
	templates []*template.Template
}

// input returns what the patterns are matched against, or the outcome if there is nothing:
// on a DELETE, only an element is matched.
func (h *holes) input(s *scope.Scope, element doc.Object) (input pattern.Input, outcome policy.Outcome) {
	if len(h.places) > 0 {
		values, err := template.RenderAll(s, h.templates)
		if err != nil {
			return input, failed("variable substitution failed", err)
		}
		input.Fillings = pattern.Fill(h.places, values)
	}
	input.DropsNulls = s.BuiltIn && !s.CLI()
	switch {
	case element != nil:
		input.Value = element
	case s.Object != nil && !s.Deleting():
		input.Value = s.Object
	default:
		outcome.Decision = policy.NoMatch
	}
	return input, outcome
}

type patternCheck struct {
	*wording
	holes   holes
	pattern *pattern.Pattern
}

func (p *patternCheck) run(s *scope.Scope, element doc.Object) policy.Outcome {
	input, outcome := p.holes.input(s, element)
	if input.Value == nil {
		return outcome
	}
	verdict := p.pattern.Match(input)
	if verdict == pattern.Pass {
		return allowed(p.passed)
	}
	why := p.pattern.Explain(input)
	if verdict == pattern.Skip {
		return skipped(why.Reason)
	}
	opening, worded := p.opening(s)
	switch {
	case !worded:
		outcome = violated(opening + why.Reason)
	case why.At == "":
		outcome = violated(opening + "rule " + p.rule + " execution error: " + why.Reason)
	default:
		outcome = violated(opening + "rule " + p.rule + " failed at path " + why.At)
	}
	if why.At == "" {
		return policy.Failed(errors.New(outcome.Message))
	}
	if s.Request.Exhaustive {
		outcome.Findings = findings(s, element, p.pattern.Failures(input), opening+"rule "+p.rule, outcome.Message)
	}
	return outcome
}

// findings words each failure of a pattern. A lone one keeps the rule's whole message.
func findings(s *scope.Scope, element doc.Object, failures []pattern.Failure, opening, message string) []policy.Finding {
	base, located := doc.Path{}, true
	if element != nil {
		base, located = locate(s, element)
	}
	found := make([]policy.Finding, len(failures))
	for i, failure := range failures {
		found[i].Message = message
		if len(failures) > 1 {
			found[i].Message = opening + " failed at path " + failure.At
		}
		if located {
			found[i].Path = base.Child(failure.Path...)
		}
	}
	return found
}

type anyPatternCheck struct {
	wording      *wording
	holes        holes
	alternatives []*pattern.Pattern
	passed       []string
}

func (a *anyPatternCheck) run(s *scope.Scope, element doc.Object) policy.Outcome {
	input, outcome := a.holes.input(s, element)
	if input.Value == nil {
		return outcome
	}
	for i, alternative := range a.alternatives {
		if alternative.Match(input) == pattern.Pass {
			return allowed(a.passed[i])
		}
	}
	if len(a.alternatives) == 0 {
		return allowed(a.wording.written)
	}
	return a.explain(s, element, input)
}

func (a *anyPatternCheck) explain(s *scope.Scope, element doc.Object, input pattern.Input) policy.Outcome {
	var failures, skips []string
	// The findings are those of the alternative that the object is nearest to.
	var nearest []pattern.Failure
	var nearestName string
	for i, alternative := range a.alternatives {
		name := fmt.Sprintf("rule %s[%d]", a.wording.rule, i)
		why := alternative.Explain(input)
		switch {
		case why.Skipped:
			skips = append(skips, name+" skipped: "+why.Reason)
			continue
		case why.At == "":
			failures = append(failures, name+" failed: "+why.Reason)
		default:
			failures = append(failures, name+" failed at path "+why.At)
		}
		if s.Request.Exhaustive {
			if found := alternative.Failures(input); nearest == nil || len(found) < len(nearest) {
				nearest, nearestName = found, name
			}
		}
	}
	if len(failures) == 0 {
		return skipped(strings.Join(skips, " "))
	}
	opening, _ := a.wording.opening(s)
	outcome := violated(opening + strings.Join(failures, " "))
	if nearest != nil {
		outcome.Findings = findings(s, element, nearest, opening+nearestName, outcome.Message)
	}
	return outcome
}

type denyCheck struct {
	*wording
	conditions *condition.Block
}

func (d *denyCheck) run(s *scope.Scope, _ doc.Object) policy.Outcome {
	denies, detail, err := d.conditions.Evaluate(s)
	switch {
	case err != nil:
		return failed("failed to check deny conditions", err)
	case denies:
		return violated(d.denial(s, detail))
	default:
		return allowed(d.passed)
	}
}
