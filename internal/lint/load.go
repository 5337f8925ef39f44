package lint

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// load compiles the documents, reports what the compilers find beyond the checks, and returns the rules.
func (l *linter) load() []*policy.Rule {
	var sources, ofGatekeeper []*policy.Source
	for _, d := range l.documents {
		// A constraint without its template has been reported, and is no reason to call the input broken.
		if d.group == gatekeeper.ConstraintGroup && len(d.templates()) == 0 {
			continue
		}
		if sources = append(sources, d.Source); d.group == gatekeeper.TemplateGroup || d.group == gatekeeper.ConstraintGroup {
			ofGatekeeper = append(ofGatekeeper, d.Source)
		}
	}
	set, err := load.Standard(load.Options{Unbound: true}).Load(sources)
	// Gatekeeper runs only the CEL of a template that has both, but refuses one whose Rego is broken.
	_, regoErr := load.New(gatekeeper.New(gatekeeper.Options{Engine: gatekeeper.Rego})).Load(ofGatekeeper)
	for _, fault := range slices.Concat(load.Faults(err), load.Faults(regoErr)) {
		l.reportDiagnostic(LoadError, fault, "Correct it: until then the policy is not enforced.")
	}
	for _, warning := range set.Warnings {
		if !slices.ContainsFunc(l.reported[warning.Location], func(check Check) bool {
			return slices.Contains([]Check{Unbound, UnknownKind, NeverFails, NeverMatches}, check)
		}) {
			l.reportDiagnostic(LoadWarning, warning, "Correct it or remove it.")
		}
	}
	return set.Rules
}

func (l *linter) reportDiagnostic(check Check, diagnostic policy.Diagnostic, fix string) {
	message, meant, suggests := strings.Cut(diagnostic.Message, didYouMean)
	if suggests {
		fix = "Write " + strings.TrimSuffix(meant, "?") + "."
	}
	l.documentAt(diagnostic.Location).reportAt(check, diagnostic.Location, message, fix)
}

// documentAt returns the document that a location lies in, or a nameless one.
func (l *linter) documentAt(at policy.Location) *document {
	for _, d := range slices.Backward(l.documents) {
		if d.Location.File == at.File && d.Location.Line <= at.Line {
			return d
		}
	}
	return &document{linter: l, Source: &policy.Source{}}
}
