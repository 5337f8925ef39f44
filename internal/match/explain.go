package match

import (
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Explain adds the criteria of m, which stands at path and may be nil.
func (m *Resources) Explain(request *policy.Request, path doc.Path, criteria *policy.Criteria) {
	if m == nil {
		return
	}
	resource := strings.TrimSuffix(request.Resource.GroupVersion().String()+"/"+request.Resource.Resource+"/"+request.SubResource, "/")
	asked := policy.Fact{Name: "request", Value: strings.TrimSpace(fmt.Sprintf("%s %s %s", request.Operation, resource, request.Name))}
	_, included := m.find(m.include, request)
	for i := range m.include {
		if _, own := m.find(m.include[i:i+1], request); own == included {
			criteria.Add(path.Child("resourceRules").Index(i), m.include[i].String(), own, asked)
		}
	}
	for i := range m.exclude {
		_, excluded := m.find(m.exclude[i:i+1], request)
		criteria.Add(path.Child("excludeResourceRules").Index(i), "not "+m.exclude[i].String(), !excluded, asked)
	}
	if len(m.objects) > 0 {
		criteria.AddWritten(path.Child("objectSelector"), m.objects.MatchesObjectsOf(request), policy.LabelsFact(request.Subject()))
	}
	if len(m.namespaces) > 0 {
		criteria.AddWritten(path.Child("namespaceSelector"), m.namespaces.MatchesNamespaceOf(request), policy.NamespaceLabelsFact(request))
	}
}

func (r *rule) String() string {
	resources := make([]string, len(r.resources))
	for i, pattern := range r.resources {
		resources[i] = strings.TrimSuffix(pattern.resource+"/"+pattern.subResource, "/")
	}
	text := fmt.Sprintf("%v of %v in groups %q, versions %v", r.operations, resources, r.groups, r.versions)
	if len(r.names) > 0 {
		text += fmt.Sprintf(", named %v", r.names)
	}
	if r.scope != wildcard {
		text += ", scope " + string(r.scope)
	}
	return text
}
