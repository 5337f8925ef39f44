package match

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/selection"

	"sanmon.dev/sanmon/internal/policy"
)

// Scope returns a scope that holds every request that m and all the others match.
func (m *Resources) Scope(others ...*Resources) policy.Scope {
	scope := m.ownScope()
	for _, other := range others {
		theirs := other.ownScope()
		scope.Resources = common(scope.Resources, theirs.Resources)
		scope.Operations = common(scope.Operations, theirs.Operations)
		scope.Namespaces = common(scope.Namespaces, theirs.Namespaces)
	}
	return scope
}

func (m *Resources) ownScope() policy.Scope {
	var scope policy.Scope
	if m == nil {
		return scope
	}
	for _, rule := range m.include {
		for _, pattern := range rule.resources {
			scope.Resources = append(scope.Resources, pattern.resource)
		}
		for _, operation := range rule.operations {
			scope.Operations = append(scope.Operations, policy.Operation(operation))
		}
	}
	scope.Resources, scope.Operations = exactSet(scope.Resources), exactSet(scope.Operations)
	for _, requirement := range m.namespaces {
		operator := requirement.Operator()
		if requirement.Key() == corev1.LabelMetadataName && (operator == selection.In || operator == selection.Equals) {
			scope.Namespaces = common(scope.Namespaces, requirement.Values().List())
		}
	}
	return scope
}

// ReadsNamespace reports whether matching depends on labels that someone gave a Namespace.
func (m *Resources) ReadsNamespace() bool {
	if m == nil {
		return false
	}
	for _, requirement := range m.namespaces {
		if requirement.Key() != corev1.LabelMetadataName {
			return true
		}
	}
	return false
}

// exactSet returns the distinct entries, or none, which means all, if one is a wildcard.
func exactSet[T ~string](entries []T) []T {
	if slices.Contains(entries, wildcard) {
		return nil
	}
	slices.Sort(entries)
	return slices.Compact(entries)
}

// common intersects two lists in which empty means all. Nothing has no notation, so disjoint lists give b.
func common[T comparable](a, b []T) []T {
	if len(b) == 0 {
		return a
	}
	shared := slices.DeleteFunc(slices.Clone(a), func(entry T) bool { return !slices.Contains(b, entry) })
	if len(shared) == 0 {
		return b
	}
	return shared
}
