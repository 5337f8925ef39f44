package target

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Match is spec.match of a constraint or a mutator.
type Match struct {
	Source             string                `json:"source"`
	Kinds              []Kinds               `json:"kinds"`
	Scope              string                `json:"scope"`
	Namespaces         []string              `json:"namespaces"`
	ExcludedNamespaces []string              `json:"excludedNamespaces"`
	LabelSelector      *metav1.LabelSelector `json:"labelSelector"`
	NamespaceSelector  *metav1.LabelSelector `json:"namespaceSelector"`
	Name               string                `json:"name"`
}

// Kinds is every combination of some groups and kinds. An empty list means all.
type Kinds struct {
	APIGroups []string `json:"apiGroups"`
	Kinds     []string `json:"kinds"`
}

const (
	clusterScope    = "Cluster"
	namespacedScope = "Namespaced"
	originalSource  = "Original"
	generatedSource = "Generated"
)

// Matcher is a compiled [Match].
type Matcher struct {
	kinds                   []Kinds
	scope, source           string
	namespaces, excluded    wildcards
	name                    *wildcard
	labels, namespaceLabels labels.Selector
}

// Compile checks the match, which stands at spec.match of source.
func (m Match) Compile(build *policy.Build, source *policy.Source) *Matcher {
	path := doc.Path{"spec", "match"}
	refuseNullElements(build, source, path)
	build.OneOf(source, path.Child("source"), m.Source, "All", originalSource, generatedSource)
	if scopes := []string{clusterScope, namespacedScope, "*"}; m.Scope != "" && !slices.Contains(scopes, m.Scope) {
		build.Warnf(source, path.Child("scope"), "%q is not a scope, so objects of either scope match%s", m.Scope, policy.Suggest(m.Scope, scopes))
	}
	matcher := &Matcher{
		kinds: m.Kinds, scope: m.Scope, source: m.Source,
		namespaces:      compileWildcards(build, source, path.Child("namespaces"), m.Namespaces),
		excluded:        compileWildcards(build, source, path.Child("excludedNamespaces"), m.ExcludedNamespaces),
		labels:          compileSelector(build, source, path.Child("labelSelector"), m.LabelSelector),
		namespaceLabels: compileSelector(build, source, path.Child("namespaceSelector"), m.NamespaceSelector),
	}
	if m.Name != "" {
		matcher.name = new(compileWildcard(build, source, path.Child("name"), m.Name))
	}
	return matcher
}

// refuseNullElements does as a cluster would. Read as "", an entry left blank would quietly match nothing.
func refuseNullElements(build *policy.Build, source *policy.Source, path doc.Path) {
	switch node := doc.Get[any](source.Object, path...).(type) {
	case doc.Object:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			refuseNullElements(build, source, path.Child(key))
		}
	case []any:
		for i, element := range node {
			if element == nil {
				build.Errorf(source, path.Index(i), `this entry is null; write "" for an empty name`)
			}
			refuseNullElements(build, source, path.Index(i))
		}
	}
}

func compileSelector(build *policy.Build, source *policy.Source, path doc.Path, selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return nil
	}
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		build.Errorf(source, path, "%v", err)
	}
	return compiled
}

// Scope returns the requests that can match.
func (m *Matcher) Scope() policy.Scope {
	scope := policy.Scope{Namespaces: m.namespaces.literals()}
	for _, entry := range m.kinds {
		if listsAll(entry.Kinds) {
			scope.Kinds = nil
			break
		}
		scope.Kinds = append(scope.Kinds, entry.Kinds...)
	}
	return scope
}

// Matches reports whether object, the subject's new or old one, matches.
// It fails only if the answer depends on a Namespace that is not known.
func (m *Matcher) Matches(s *Subject, object doc.Object) (bool, error) {
	if !m.matchesKind(s) || !m.matchesPlace(s) || m.labels != nil && !m.labels.Matches(kube.Labels(object)) {
		return false, nil
	}
	// gator complains of the Namespace before it looks at the name or the source.
	if m.namespaceLabels != nil && s.Point == Gator && s.NamespaceMissing() {
		return false, s.MissingNamespaceError("match.namespaceSelector")
	}
	if !m.matchesName(object) || !m.matchesSource(s) {
		return false, nil
	}
	switch {
	case m.namespaceLabels == nil:
		return true, nil
	case s.isNamespace:
		return m.namespaceLabels.Matches(kube.Labels(object)), nil
	case s.NamespaceObject != nil:
		return m.namespaceLabels.Matches(kube.Labels(s.NamespaceObject)), nil
	case s.NamespaceMissing() && !m.namespaceLabels.Empty():
		return false, s.MissingNamespaceError("match.namespaceSelector")
	default:
		return true, nil
	}
}

func (m *Matcher) matchesKind(s *Subject) bool {
	for _, entry := range m.kinds {
		if lists(entry.Kinds, s.Kind.Kind) && lists(entry.APIGroups, s.Kind.Group) {
			return true
		}
	}
	return len(m.kinds) == 0
}

func (m *Matcher) matchesPlace(s *Subject) bool {
	if m.scope == clusterScope && s.namespaced() || m.scope == namespacedScope && !s.namespaced() {
		return false
	}
	name, applies := s.namespaceName()
	return !applies || (len(m.namespaces) == 0 || m.namespaces.match(name)) && !m.excluded.match(name)
}

func (m *Matcher) matchesName(object doc.Object) bool {
	if m.name == nil || m.name.matches(kube.Name(object)) {
		return true
	}
	// The end of a generated name is not known yet, so only a pattern that is open there can match.
	return m.name.anySuffix && m.name.matches(doc.Get[string](object, "metadata", "generateName"))
}

func (m *Matcher) matchesSource(s *Subject) bool {
	if s.request.Implied {
		return m.source != originalSource
	}
	return m.source != generatedSource
}

func lists(names []string, name string) bool { return slices.Contains(names, name) || listsAll(names) }

func listsAll(names []string) bool { return len(names) == 0 || slices.Contains(names, "*") }
