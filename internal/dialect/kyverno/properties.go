package kyverno

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/podsecurity"
	"sanmon.dev/sanmon/internal/policy"
)

// properties are a rule's reportProperties.
type properties []property

type property struct {
	key, written string
	value        *template.Template
}

func (c *ruleCompiler) properties(path doc.Path) (compiled properties) {
	// What only adorns a report must neither break the rule nor keep it from being scanned.
	silent := template.Compiler{Build: &policy.Build{}, Source: c.Source, Cache: c.Cache}
	for key, written := range c.written.ReportProperties {
		compiled = append(compiled, property{key, written, silent.Message(path.Child(key), written)})
	}
	if compiled != nil {
		c.Reads.Fields = c.Reads.Fields.Union(silent.Usage.Fields())
	}
	return compiled
}

// addTo leaves a property as it was written if its variables have no value.
func (all properties) addTo(outcome policy.Outcome, s *scope.Scope) policy.Outcome {
	values := make(map[string]string, len(all)+len(outcome.Properties))
	for _, p := range all {
		var err error
		if values[p.key], err = p.value.RenderText(s); err != nil {
			values[p.key] = p.written
		}
	}
	maps.Copy(values, outcome.Properties)
	outcome.Properties = values
	return outcome
}

// Control is a Pod Security check that failed, as the property [ControlsProperty] lists it.
type Control struct {
	ID, Name string
	Images   []string
}

// ControlsProperty is the key of a JSON list of [Control].
const ControlsProperty = "controlsJSON"

func controlProperties(written *spec.PodSecurity, report podsecurity.Report) map[string]string {
	ids, controls := make([]string, len(report.Failures)), make([]Control, len(report.Failures))
	for i, failure := range report.Failures {
		ids[i], controls[i] = failure.ID, Control{ID: failure.ID, Name: failure.Control}
		for _, problem := range failure.Problems {
			if image, err := jmespath.NormalizeImage(problem.Image); err == nil && !slices.Contains(controls[i].Images, image) {
				controls[i].Images = append(controls[i].Images, image)
			}
		}
	}
	encoded, _ := json.Marshal(controls) // Strings always encode.
	return map[string]string{"standard": written.Level, "version": written.Version, "controls": strings.Join(ids, ","), ControlsProperty: string(encoded)}
}
