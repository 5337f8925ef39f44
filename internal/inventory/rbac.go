package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Authorize answers CEL's authorizer from the roles and bindings in the store. With no
// binding at all, "not allowed" would be a guess, so that is an error.
func (s *Store) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	if slices.Contains(asked.GetUser().GetGroups(), user.SystemPrivilegedGroup) {
		return authorizer.DecisionAllow, "", nil
	}
	rbac := rbacv1.SchemeGroupVersion
	clusterWide, local := s.lists[listKey{kind: rbac.WithKind("ClusterRoleBinding").GroupKind()}], rbac.WithKind("RoleBinding")
	if len(clusterWide) == 0 && !s.Has(local.GroupKind()) {
		s.lookUp(local, "", "")
		return authorizer.DecisionNoOpinion, "", fmt.Errorf("%w: the authorizer needs roles and bindings in the inventory", policy.ErrUnavailable)
	}
	bindings := clusterWide
	if asked.GetNamespace() != "" {
		bindings = slices.Concat(bindings, s.lists[listKey{local.GroupKind(), asked.GetNamespace()}])
	}
	for _, binding := range bindings {
		if !slices.ContainsFunc(doc.Get[[]any](binding, "subjects"), func(subject any) bool { return names(subject, kube.Namespace(binding), asked.GetUser()) }) {
			continue
		}
		role, err := s.Get(ctx, rbac.WithKind(doc.Get[string](binding, "roleRef", "kind")), kube.Namespace(binding), doc.Get[string](binding, "roleRef", "name"))
		if err != nil {
			return authorizer.DecisionNoOpinion, "", err
		}
		if slices.ContainsFunc(doc.Get[[]any](role, "rules"), func(rule any) bool { return grants(rule, asked) }) {
			return authorizer.DecisionAllow, fmt.Sprintf("RBAC: allowed by %s %q", binding["kind"], kube.Name(binding)), nil
		}
	}
	return authorizer.DecisionNoOpinion, "", nil
}

func names(subject any, bindingNamespace string, who user.Info) bool {
	name, namespace := doc.Get[string](subject, "name"), doc.Get[string](subject, "namespace")
	switch doc.Get[string](subject, "kind") {
	case rbacv1.UserKind:
		return who.GetName() == name
	case rbacv1.GroupKind:
		return slices.Contains(who.GetGroups(), name)
	default:
		if namespace == "" {
			namespace = bindingNamespace
		}
		return serviceaccount.MatchesUsername(namespace, name, who.GetName())
	}
}

func grants(rule any, asked authorizer.Attributes) bool {
	lists := func(field string, wanted ...any) bool {
		return slices.ContainsFunc(doc.Get[[]any](rule, field), func(entry any) bool { return slices.Contains(wanted, any(doc.Get[string](entry))) })
	}
	if !lists("verbs", "*", asked.GetVerb()) {
		return false
	}
	if !asked.IsResourceRequest() {
		return slices.ContainsFunc(doc.Get[[]any](rule, "nonResourceURLs"), func(entry any) bool {
			prefix, open := strings.CutSuffix(doc.Get[string](entry), "*")
			return asked.GetPath() == prefix || open && strings.HasPrefix(asked.GetPath(), prefix)
		})
	}
	resources := []any{"*", asked.GetResource()}
	if sub := asked.GetSubresource(); sub != "" {
		resources = []any{"*", asked.GetResource() + "/" + sub, "*/" + sub}
	}
	return lists("apiGroups", "*", asked.GetAPIGroup()) && lists("resources", resources...) &&
		(len(doc.Get[[]any](rule, "resourceNames")) == 0 || lists("resourceNames", asked.GetName()))
}
