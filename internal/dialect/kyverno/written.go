package kyverno

import (
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// WrittenName returns the name of the rule from which autogen derived rule, or else its own.
func WrittenName(rule *policy.Rule) string {
	name := rule.Name
	if rule.Executor != policy.Kyverno || !strings.HasPrefix(name, spec.AutogenPrefix) {
		return name
	}
	for _, entry := range doc.Get[[]any](rule.Policy.Source.Object, "spec", "rules") {
		written := doc.Get[string](entry, "name")
		for _, derived := range []string{spec.AutogenPrefix + written, spec.AutogenPrefix + "cronjob-" + written} {
			// A long name is cut.
			if derived == rule.Name || name == rule.Name && len(name) == spec.MaxRuleNameLength && strings.HasPrefix(derived, name) {
				name = written
			}
		}
	}
	return name
}
