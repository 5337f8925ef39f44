package lint

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/doc"
)

// checkLabelSelectors finds, among the given fields of the block at path, a selector that contradicts itself.
func (d *document) checkLabelSelectors(path doc.Path, fields ...string) {
	for _, field := range fields {
		var written metav1.LabelSelector
		if doc.Into(d.get(path.Child(field)), &written) != nil {
			continue
		}
		parsed, err := metav1.LabelSelectorAsSelector(&written)
		if err != nil {
			continue
		}
		requirements, _ := parsed.Requirements()
		for _, requirement := range requirements {
			if key := requirement.Key(); !canHold(requirements, key) {
				d.report(NeverMatches, path.Child(field), "no value of the label "+key+" meets all that the selector asks of it", "Every requirement must hold: use one In for alternatives.")
				break
			}
		}
	}
}

// canHold tries the label absent, with each value that is named, and with another.
func canHold(requirements labels.Requirements, key string) bool {
	tries := []labels.Set{{}, {key: " "}}
	for _, requirement := range requirements {
		for _, value := range requirement.ValuesUnsorted() {
			tries = append(tries, labels.Set{key: value})
		}
	}
	return slices.ContainsFunc(tries, func(set labels.Set) bool {
		return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key && !r.Matches(set) })
	})
}

// covers reports whether wide, a list of names in which none means all, has every entry of narrow.
func covers(wide, narrow []string) bool {
	return lists(wide, "any name") || len(narrow) > 0 && !slices.ContainsFunc(narrow, func(name string) bool { return !lists(wide, name) })
}

// overlap reports whether two such lists may have a name in common.
func overlap(a, b []string) bool {
	meets := func(patterns, names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return lists(patterns, name) })
	}
	return len(a) == 0 || len(b) == 0 || meets(a, b) || meets(b, a)
}
