package kyvernotest

import (
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// differ returns a unified diff of two objects, or "" if they differ only in empty
// values and in the labels that Kyverno puts on what it generates.
func differ(expected, actual doc.Object) string {
	before, after := tidy(withoutOwnLabels(expected)), tidy(withoutOwnLabels(actual))
	if doc.Equal(before, after) {
		return ""
	}
	lines := func(value any) []string {
		text, _ := yaml.Marshal(value) // A tree always encodes.
		return difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
	}
	// Writing to a string cannot fail.
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(before), B: lines(after), FromFile: "expected", ToFile: "actual", Context: 2})
	return text
}

func withoutOwnLabels(object doc.Object) doc.Object {
	kept := doc.Object{}
	for key, value := range kube.Labels(object) {
		if !strings.HasPrefix(key, "generate.kyverno.io/") && (key != "app.kubernetes.io/managed-by" || value != "kyverno") {
			kept[key] = value
		}
	}
	return doc.Set(object, doc.Path{"metadata", "labels"}, kept)
}

// tidy drops nulls, and objects and lists that hold nothing else.
func tidy(value any) any {
	switch value := value.(type) {
	case doc.Object:
		kept := doc.Object{}
		for key, field := range value {
			if field = tidy(field); field != nil {
				kept[key] = field
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		var kept []any
		for _, element := range value {
			if element = tidy(element); element != nil {
				kept = append(kept, element)
			}
		}
		if kept == nil {
			return nil
		}
		return kept
	default:
		return value
	}
}
