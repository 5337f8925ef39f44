package kyverno

import (
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/podsecurity"
	"sanmon.dev/sanmon/internal/policy"
)

// podSecurityCheck is validate.podSecurity. An exception with exclusions of its own waives only those.
type podSecurityCheck struct {
	rule, passed string
	standard     *podsecurity.Standard
	exceptions   []*exception
	written      *spec.PodSecurity
}

func (c *ruleCompiler) podSecurity(path doc.Path, written *spec.PodSecurity) check {
	standard, err := podsecurity.Compile(written.Level, written.Version, written.Exclude)
	if err != nil {
		c.Errorf(path, "%v", err)
	}
	for i, exclusion := range written.Exclude {
		if err := exclusion.Validate(); err != nil {
			c.Build.Warnf(c.Source, path.Child("exclude").Index(i), "%v", err)
		}
	}
	c.Usage.ReadsObject(podsecurity.Fields(c.compiled.Scope.Kinds...)...)
	return &podSecurityCheck{c.written.Name, "Validation rule '" + c.written.Name + "' passed.", standard, c.exceptions, written}
}

func (p *podSecurityCheck) run(s *scope.Scope, _ doc.Object) policy.Outcome {
	if s.Deleting() {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	matched := matchingExceptions(p.exceptions, s)
	if i := slices.IndexFunc(matched, func(e *exception) bool { return len(e.podSecurity) == 0 }); i >= 0 {
		return excepted(matched[i : i+1])
	}
	report, err := p.standard.Evaluate(s.Object)
	if err != nil {
		return failed("Error while getting new resource", err)
	}
	if report.Passed() {
		return allowed(p.passed)
	}
	var exclusions podsecurity.Exclusions
	for _, e := range matched {
		exclusions = append(exclusions, e.podSecurity...)
	}
	if report = report.Without(exclusions); report.Passed() {
		return excepted(matched)
	}
	outcome := violated(report.Message(p.rule))
	outcome.Properties = controlProperties(p.written, report)
	if s.Request.Exhaustive {
		report.Each(func(path doc.Path, message string) {
			outcome.Findings = append(outcome.Findings, policy.Finding{Message: message, Path: path})
		})
	}
	return outcome
}
