package coverage

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
)

// Exempt is what no policy is sent, so that neither a policy nor an outage can lock the cluster out.
type Exempt struct {
	Namespaces []string
	Resources  []schema.GroupResource
}

// NewExempt adds to the user's choice what the server itself cannot do without.
func NewExempt(ownNamespace string, namespaces, resources []string) Exempt {
	e := Exempt{Resources: []schema.GroupResource{
		{Group: names.Group, Resource: "probes"}, {Group: names.Group, Resource: "bypasses"},
		{Group: "authorization.k8s.io", Resource: "subjectaccessreviews"}, {Group: "authentication.k8s.io", Resource: "tokenreviews"},
	}}
	for _, namespace := range append(slices.Clone(namespaces), ownNamespace) {
		if namespace != "" && !slices.Contains(e.Namespaces, namespace) {
			e.Namespaces = append(e.Namespaces, namespace)
		}
	}
	for _, resource := range resources {
		if resource != "" {
			e.Resources = append(e.Resources, schema.ParseGroupResource(resource))
		}
	}
	return e
}

// Covers reports whether t is exempt. No lock-out comes of a subresource such as nodes/proxy.
func (e Exempt) Covers(t Target) bool {
	return slices.Contains(e.Resources, t.GroupResource()) && (t.Subresource == "" || t.Subresource == "status")
}

// Includes reports whether t names resource, itself or by a wildcard.
func (t Target) Includes(resource schema.GroupResource) bool {
	return (t.Group == All || t.Group == resource.Group) && (t.Resource == All || t.Resource == resource.Resource)
}
