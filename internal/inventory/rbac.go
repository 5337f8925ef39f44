package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

func rbacKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}
}

// Authorize answers from the store's roles and bindings, as kube-apiserver does in RBAC mode.
func (s *Store) Authorize(_ context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	if slices.Contains(asked.GetUser().GetGroups(), user.SystemPrivilegedGroup) {
		return authorizer.DecisionAllow, "", nil
	}
	clusterWide, namespaced := rbacKind("ClusterRoleBinding"), rbacKind("RoleBinding")
	if !s.Has(clusterWide) && !s.Has(namespaced) {
		s.unsupplied.Store(clusterWide, true)
		return authorizer.DecisionNoOpinion, "", fmt.Errorf("%w: no role binding was supplied", policy.ErrUnavailable)
	}
	bindings := s.lists[listKey{kind: clusterWide}]
	if namespace := asked.GetNamespace(); namespace != "" {
		bindings = slices.Concat(bindings, s.lists[listKey{namespaced, namespace}])
	}
	for _, binding := range bindings {
		if binds(binding, asked.GetUser()) && s.roleAllows(binding, asked) {
			return authorizer.DecisionAllow, fmt.Sprintf("RBAC: allowed by %s %q", kube.KindOf(binding).Kind, kube.Name(binding)), nil
		}
	}
	return authorizer.DecisionNoOpinion, "", nil
}

// MissingRoles names the roles that [Store.Authorize] needed and did not find.
func (s *Store) MissingRoles() []string {
	var roles []string
	for role := range s.missingRoles.Range {
		roles = append(roles, fmt.Sprint(role))
	}
	slices.Sort(roles)
	return roles
}

func binds(binding doc.Object, who user.Info) bool {
	return slices.ContainsFunc(doc.Get[[]any](binding, "subjects"), func(subject any) bool {
		switch name := doc.Get[string](subject, "name"); doc.Get[string](subject, "kind") {
		case rbacv1.UserKind:
			return name == who.GetName()
		case rbacv1.GroupKind:
			return slices.Contains(who.GetGroups(), name)
		case rbacv1.ServiceAccountKind:
			namespace := doc.Get[string](subject, "namespace")
			if namespace == "" {
				namespace = kube.Namespace(binding)
			}
			return serviceaccount.MatchesUsername(namespace, name, who.GetName())
		default:
			return false
		}
	})
}

func (s *Store) roleAllows(binding doc.Object, asked authorizer.Attributes) bool {
	key := objectKey{listKey{kind: rbacKind(doc.Get[string](binding, "roleRef", "kind"))}, doc.Get[string](binding, "roleRef", "name")}
	if key.kind.Kind == "Role" {
		key.namespace = kube.Namespace(binding)
	}
	role := s.objects[key]
	if role == nil {
		s.missingRoles.Store(fmt.Sprintf("%s %q", key.kind.Kind, key.name), true)
		return false
	}
	return slices.ContainsFunc(s.aggregated(role), func(part doc.Object) bool {
		return slices.ContainsFunc(doc.Get[[]any](part, "rules"), func(rule any) bool { return allows(rule, asked) })
	})
}

// aggregated returns role and the roles whose rules a cluster's controller would copy into it.
func (s *Store) aggregated(role doc.Object) []doc.Object {
	parts := []doc.Object{role}
	for i := 0; i < len(parts); i++ {
		for _, written := range doc.Get[[]any](parts[i], "aggregationRule", "clusterRoleSelectors") {
			var spec metav1.LabelSelector
			if doc.Into(written, &spec) != nil {
				continue
			}
			selector, err := metav1.LabelSelectorAsSelector(&spec)
			for _, other := range s.lists[listKey{kind: rbacKind("ClusterRole")}] {
				isOther := func(part doc.Object) bool { return kube.Name(part) == kube.Name(other) }
				if err == nil && selector.Matches(kube.Labels(other)) && !slices.ContainsFunc(parts, isOther) {
					parts = append(parts, other)
				}
			}
		}
	}
	return parts
}

func allows(rule any, asked authorizer.Attributes) bool {
	lists := func(field string, wanted ...string) bool {
		return slices.ContainsFunc(doc.Get[[]any](rule, field), func(entry any) bool {
			text, _ := entry.(string)
			return slices.Contains(wanted, text)
		})
	}
	if !lists("verbs", "*", asked.GetVerb()) {
		return false
	}
	if !asked.IsResourceRequest() {
		return slices.ContainsFunc(doc.Get[[]any](rule, "nonResourceURLs"), func(entry any) bool {
			url, _ := entry.(string)
			return url == asked.GetPath() || strings.HasSuffix(url, "*") && strings.HasPrefix(asked.GetPath(), strings.TrimRight(url, "*"))
		})
	}
	resources := []string{"*", asked.GetResource()}
	if sub := asked.GetSubresource(); sub != "" {
		resources = []string{"*", asked.GetResource() + "/" + sub, "*/" + sub}
	}
	return lists("apiGroups", "*", asked.GetAPIGroup()) && lists("resources", resources...) &&
		(len(doc.Get[[]any](rule, "resourceNames")) == 0 || lists("resourceNames", asked.GetName()))
}
