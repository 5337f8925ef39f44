package filter

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

// Selector is a label selector whose matchLabels may hold wildcards.
type Selector struct {
	exact     labels.Selector
	wildcards []pair
}

type pair struct{ key, value glob.Pattern }

// CompileSelector compiles a selector that is not nil.
func CompileSelector(written *metav1.LabelSelector) (*Selector, error) {
	selector := &Selector{}
	exact := &metav1.LabelSelector{MatchLabels: map[string]string{}, MatchExpressions: written.MatchExpressions}
	for key, value := range written.MatchLabels {
		if glob.HasWildcard(key) || glob.HasWildcard(value) {
			selector.wildcards = append(selector.wildcards, pair{glob.Compile(key), glob.Compile(value)})
		} else {
			exact.MatchLabels[key] = value
		}
	}
	var err error
	selector.exact, err = metav1.LabelSelectorAsSelector(exact)
	return selector, err
}

// Matches reports whether the labels are selected.
func (s *Selector) Matches(actual kube.StringMap) bool {
	return s.exact.Matches(actual) && hasPairs(actual, s.wildcards)
}

func hasPairs(actual kube.StringMap, wanted []pair) bool {
	for _, pair := range wanted {
		if !pair.in(actual) {
			return false
		}
	}
	return true
}

func (p pair) in(actual kube.StringMap) bool {
	for key := range actual {
		if p.key.Match(key) && p.value.Match(actual.Get(key)) {
			return true
		}
	}
	return false
}
