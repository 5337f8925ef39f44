package scope

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Both returns a selector for what a and b both select. Nil selects everything.
func Both(a, b *metav1.LabelSelector) *metav1.LabelSelector {
	both := &metav1.LabelSelector{}
	for _, selector := range []*metav1.LabelSelector{a, b} {
		if selector == nil {
			continue
		}
		both.MatchExpressions = append(both.MatchExpressions, selector.MatchExpressions...)
		for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
			if known, taken := both.MatchLabels[key]; taken && known != selector.MatchLabels[key] {
				both.MatchExpressions = append(both.MatchExpressions, metav1.LabelSelectorRequirement{
					Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]},
				})
			} else {
				both = metav1.AddLabelToSelector(both, key, selector.MatchLabels[key])
			}
		}
	}
	if len(both.MatchLabels)+len(both.MatchExpressions) == 0 {
		return nil
	}
	return both
}
