package coverage

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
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
		// The server and its policies post these, and would otherwise be called about their own questions without end.
		{Group: "authorization.k8s.io", Resource: "localsubjectaccessreviews"}, {Group: "authorization.k8s.io", Resource: "selfsubjectaccessreviews"},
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

// Hides says why no request that rule could match is sent, or returns "".
func (e Exempt) Hides(rule *policy.Rule, types *kube.Types) string {
	namespaces := Namespaces(rule)
	confined := len(namespaces) > 0 && !slices.ContainsFunc(namespaces, func(name string) bool { return !slices.Contains(e.Namespaces, name) })
	reason := ""
	for _, target := range Of(rule, types) {
		known, _ := types.ForResource(target.GroupResource())
		switch {
		case e.Covers(target):
			reason = ExcludedResource(target)
		case confined && (known.Namespaced || target.Scope == admissionv1.NamespacedScope || target.GroupResource() == schema.GroupResource{Resource: "namespaces"}):
			reason = ExcludedNamespace(namespaces[0])
		default:
			return ""
		}
	}
	return reason
}

// ExcludedResource tells a policy's owner that t is exempt.
func ExcludedResource(t Target) string {
	return fmt.Sprintf("no policy is enforced on %s; see --exclude-resource", t.GroupResource())
}

// ExcludedNamespace tells a policy's owner that a namespace is exempt.
func ExcludedNamespace(name string) string {
	return fmt.Sprintf("no policy is enforced in the namespace %s; see --exclude-namespace", name)
}

// Namespaces returns the only ones in which rule can match, or none if it can in any.
func Namespaces(rule *policy.Rule) []string {
	if rule.Policy.Namespace != "" {
		return []string{rule.Policy.Namespace}
	}
	return rule.Scope.Namespaces
}

// Includes reports whether t names resource, itself or by a wildcard.
func (t Target) Includes(resource schema.GroupResource) bool {
	return (t.Group == All || t.Group == resource.Group) && (t.Resource == All || t.Resource == resource.Resource)
}

// NamespaceOf returns the namespace by which a stored object is exempt or not. A Namespace is in itself.
func NamespaceOf(object doc.Object) string {
	if kube.IsNamespace(kube.KindOf(object)) {
		return kube.Name(object)
	}
	return kube.Namespace(object)
}
