package contract

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// unmentioned stands for every label value, and namespace, that no selector names.
const unmentioned = "any-other"

// selection is one of the contract's selectors, with the labels that are worth trying against it.
type selection struct {
	labels.Selector
	// mentioned has the values of each label that the contract or the implementation selects by.
	mentioned map[string][]string
}

func newSelections(match *Match, policies []*policy.Source) (objects, namespaces selection) {
	objects, namespaces = newSelection(match.ObjectSelector), newSelection(match.NamespaceSelector)
	namespaces.mention(corev1.LabelMetadataName)
	for _, source := range policies {
		fields(source.Object["spec"], func(key string, value any) {
			var selector metav1.LabelSelector
			var names []string
			switch {
			case key == "namespaceSelector" && doc.Into(value, &selector) == nil:
				namespaces.mentionAll(&selector)
			case (key == "objectSelector" || key == "labelSelector" || key == "selector") && doc.Into(value, &selector) == nil:
				objects.mentionAll(&selector)
			case (key == "namespaces" || key == "excludedNamespaces") && doc.Into(value, &names) == nil:
				namespaces.mention(corev1.LabelMetadataName, names...)
			}
		})
	}
	return objects, namespaces
}

func newSelection(written *metav1.LabelSelector) selection {
	s := selection{Selector: labels.Everything(), mentioned: map[string][]string{}}
	if written != nil {
		s.Selector, _ = metav1.LabelSelectorAsSelector(written) // Its faults were reported when it was read.
		s.mentionAll(written)
	}
	return s
}

func (s selection) mentionAll(selector *metav1.LabelSelector) {
	for key, value := range selector.MatchLabels {
		s.mention(key, value)
	}
	for _, requirement := range selector.MatchExpressions {
		s.mention(requirement.Key, requirement.Values...)
	}
}

// mention takes for a wildcard one of the texts that it matches.
func (s selection) mention(key string, values ...string) {
	concrete := strings.NewReplacer("*", "x", "?", "x")
	key = concrete.Replace(key)
	known := append([]string{unmentioned}, s.mentioned[key]...)
	for _, value := range values {
		known = append(known, concrete.Replace(value))
	}
	slices.Sort(known)
	s.mentioned[key] = slices.Compact(known)
}

// variations yields base with one label changed at a time, and words for the change.
func (s selection) variations(base labels.Set) iter.Seq2[string, labels.Set] {
	return func(yield func(string, labels.Set) bool) {
		for _, key := range slices.Sorted(maps.Keys(s.mentioned)) {
			for _, set := range s.alternatives(base, key) {
				if !yield(describe(set, key), set) {
					return
				}
			}
		}
	}
}

func (s selection) alternatives(base labels.Set, key string) (sets []labels.Set) {
	if key != corev1.LabelMetadataName {
		sets = append(sets, labels.Merge(base, nil))
		delete(sets[0], key)
	}
	for _, value := range s.mentioned[key] {
		sets = append(sets, labels.Merge(base, labels.Set{key: value}))
	}
	return sets
}

func describe(set labels.Set, key string) string {
	switch value, present := set[key]; {
	case !present:
		return "without the label " + key
	case key == corev1.LabelMetadataName && value == unmentioned:
		return "that it does not name"
	case key == corev1.LabelMetadataName:
		return "named " + value
	case value == unmentioned:
		return "with another value of the label " + key
	default:
		return fmt.Sprintf("labelled %s=%s", key, value)
	}
}

// satisfy changes the labels of set for which the selector would reject it.
func (s selection) satisfy(set labels.Set) labels.Set {
	requirements, _ := s.Requirements()
	for _, requirement := range requirements {
		key := requirement.Key()
		candidates := append([]labels.Set{set}, s.alternatives(set, key)...)
		set = candidates[max(0, slices.IndexFunc(candidates, func(candidate labels.Set) bool {
			return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key && !r.Matches(candidate) })
		}))]
	}
	return set
}

func labelsOf(object doc.Object) labels.Set {
	set, written := labels.Set{}, kube.Labels(object)
	for key := range written {
		set[key] = written.Get(key)
	}
	return set
}

func labelTree(set labels.Set) doc.Object {
	tree := make(doc.Object, len(set))
	for key, value := range set {
		tree[key] = value
	}
	return tree
}
