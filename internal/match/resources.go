// Package match decides which requests an admissionregistration MatchResources
// selects, as kube-apiserver does. Matching a request allocates nothing.
package match

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const wildcard = "*"

// Resources is a compiled MatchResources. The nil value matches every request.
type Resources struct {
	include, exclude    []rule
	exact               bool
	namespaces, objects Selector
}

// Compile compiles spec, which stands at path in source, and gives it kube-apiserver's
// defaults. It reports only what can have no meaning: Kyverno accepts rules, such as
// one without operations, that [Validate] refuses. A nil spec gives nil.
func Compile(build *policy.Build, source *policy.Source, path doc.Path, spec *admissionregistrationv1.MatchResources) *Resources {
	if spec == nil {
		return nil
	}
	compiled := &Resources{
		include:    compileRules(spec.ResourceRules),
		exclude:    compileRules(spec.ExcludeResourceRules),
		namespaces: CompileSelector(build, source, path.Child("namespaceSelector"), spec.NamespaceSelector),
		objects:    CompileSelector(build, source, path.Child("objectSelector"), spec.ObjectSelector),
	}
	if spec.MatchPolicy != nil {
		build.OneOf(source, path.Child("matchPolicy"), string(*spec.MatchPolicy), "Equivalent", "Exact")
		compiled.exact = *spec.MatchPolicy == admissionregistrationv1.Exact
	}
	return compiled
}

// Matches reports whether request is selected.
func (m *Resources) Matches(request *policy.Request) bool {
	_, matched := m.Match(request)
	return matched
}

// Match is [Resources.Matches], and also returns the resource that the rule names. With
// matchPolicy Equivalent it may be another version than the request's: see [Convert].
func (m *Resources) Match(request *policy.Request) (schema.GroupVersionResource, bool) {
	resource, matched := request.Resource, true
	if m == nil {
		return resource, true
	}
	if len(m.include) > 0 {
		resource, matched = m.find(m.include, request)
	}
	if !matched || !m.objects.MatchesObjectsOf(request) || !m.namespaces.MatchesNamespaceOf(request) {
		return resource, false
	}
	_, excluded := m.find(m.exclude, request)
	return resource, !excluded
}

func (m *Resources) find(rules []rule, request *policy.Request) (schema.GroupVersionResource, bool) {
	// A webhook may be sent another version than the client used. Rules are about the client's.
	asked := request.RequestResource
	if asked.Resource == "" {
		asked = request.Resource
	}
	var equivalent schema.GroupVersionResource
	for i := range rules {
		rule := &rules[i]
		switch {
		case !rule.matchesAnyVersion(request):
		case listed(rule.groups, asked.Group) && listed(rule.versions, asked.Version):
			return asked, true
		// The Kyverno CLI knows of no equivalent versions.
		case !m.exact && request.Origin != policy.KyvernoCLI && equivalent.Empty():
			equivalent = rule.equivalentOf(asked, request.World.Cluster.Types())
		}
	}
	return equivalent, !equivalent.Empty()
}

// rule is one NamedRuleWithOperations.
type rule struct {
	operations              []admissionregistrationv1.OperationType
	groups, versions, names []string
	resources               []resourcePattern
	scope                   admissionregistrationv1.ScopeType
}

type resourcePattern struct{ resource, subResource string }

func compileRules(specs []admissionregistrationv1.NamedRuleWithOperations) []rule {
	rules := make([]rule, len(specs))
	for i, spec := range specs {
		rules[i] = rule{operations: spec.Operations, groups: spec.APIGroups, versions: spec.APIVersions, names: spec.ResourceNames, scope: wildcard}
		if spec.Scope != nil {
			rules[i].scope = *spec.Scope
		}
		for _, text := range spec.Resources {
			resource, subResource, _ := strings.Cut(text, "/")
			rules[i].resources = append(rules[i].resources, resourcePattern{resource, subResource})
		}
	}
	return rules
}

// matchesAnyVersion checks all but the group and the version.
func (r *rule) matchesAnyVersion(request *policy.Request) bool {
	return r.matchesResource(request) &&
		listed(r.operations, admissionregistrationv1.OperationType(request.Operation)) &&
		r.matchesScope(request) &&
		(len(r.names) == 0 || slices.Contains(r.names, request.Name))
}

func (r *rule) matchesResource(request *policy.Request) bool {
	for _, pattern := range r.resources {
		if (pattern.resource == request.Resource.Resource || pattern.resource == wildcard) &&
			(pattern.subResource == request.SubResource || pattern.subResource == wildcard) {
			return true
		}
	}
	return false
}

func (r *rule) matchesScope(request *policy.Request) bool {
	switch {
	case r.scope == wildcard:
		return true
	case request.Namespace == "" || aboutNamespace(request):
		return r.scope == admissionregistrationv1.ClusterScope
	default:
		return r.scope == admissionregistrationv1.NamespacedScope
	}
}

func aboutNamespace(request *policy.Request) bool {
	return request.Resource.Resource == "namespaces" && request.Resource.Group == ""
}

func listed[T ~string](list []T, wanted T) bool {
	for _, entry := range list {
		if entry == wanted || entry == wildcard {
			return true
		}
	}
	return false
}
