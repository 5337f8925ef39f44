package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// RoleName is also that of its binding, and of its service account in [RoleNamespace].
	RoleName      = "sanmon-migration"
	RoleNamespace = metav1.NamespaceSystem

	admissionGroup    = "admissionregistration.k8s.io"
	expiresAnnotation = "sanmon.dev/expires"
)

// Role returns a service account with the rights that a migration of the cluster's policies needs. RBAC
// has no expiry, so they carry theirs as an annotation, and as the label by which Sanmon and Kyverno clean up.
func Role(ctx context.Context, clients *connect.Clients, expires time.Time, withEngine bool) ([]doc.Object, error) {
	cluster, err := census.Take(ctx, clients)
	if err != nil {
		return nil, err
	}
	var rules []any
	grant := func(verbs []string, group string, resources ...string) {
		rules = append(rules, doc.Object{"apiGroups": []any{group}, "resources": doc.List(resources), "verbs": doc.List(verbs)})
	}
	read, write := []string{"get", "list"}, []string{"get", "list", "create", "patch", "delete"}
	webhooks := []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"}
	grant(write, admissionGroup, "validatingadmissionpolicies", "validatingadmissionpolicybindings")
	grant(read, admissionGroup, append(webhooks, "mutatingadmissionpolicies", "mutatingadmissionpolicybindings")...)
	for _, group := range []string{"kyverno.io", "policies.kyverno.io", "templates.gatekeeper.sh", "constraints.gatekeeper.sh"} {
		grant(write, group, rbacv1.ResourceAll)
	}
	for _, group := range []string{"mutations.gatekeeper.sh", "expansion.gatekeeper.sh", "externaldata.gatekeeper.sh", "config.gatekeeper.sh", "syncset.gatekeeper.sh", "wgpolicyk8s.io", "openreports.io"} {
		grant(read, group, rbacv1.ResourceAll)
	}
	grant(write, "", "configmaps")
	grant(read, "", "namespaces")
	grant(read, "apps", "deployments")
	grant(read, "coordination.k8s.io", "leases")
	grant(read, "apiextensions.k8s.io", "customresourcedefinitions")
	grant(read, rbacv1.GroupName, "clusterrolebindings", "rolebindings")
	grant([]string{"create"}, "authorization.k8s.io", "subjectaccessreviews")
	for _, stored := range probedKinds(cluster) {
		// A dry run takes the right to create.
		grant([]string{"get", "list", "create"}, stored.Group, stored.Resource)
	}
	if withEngine {
		grant([]string{"delete"}, admissionGroup, webhooks...)
		grant([]string{"patch"}, "apps", "deployments/scale")
		grant([]string{"delete"}, rbacv1.GroupName, "clusterrolebindings", "rolebindings")
		grant([]string{"list"}, "", "secrets")
		grant([]string{"create"}, names.Group, "probes")
	}
	rules = append(rules, doc.Object{"nonResourceURLs": []any{"/metrics"}, "verbs": []any{"get"}})

	expires = expires.UTC()
	metadata := doc.Object{
		"name":        RoleName,
		"labels":      doc.Object{"cleanup.kyverno.io/ttl": expires.Format("2006-01-02T150405Z")},
		"annotations": doc.Object{expiresAnnotation: expires.Format(time.RFC3339)},
	}
	version := rbacv1.SchemeGroupVersion.String()
	return []doc.Object{
		{"apiVersion": "v1", "kind": rbacv1.ServiceAccountKind, "metadata": doc.Set(metadata, doc.Path{"namespace"}, RoleNamespace)},
		{"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules},
		{
			"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
			"roleRef":  doc.Object{"apiGroup": rbacv1.GroupName, "kind": "ClusterRole", "name": RoleName},
			"subjects": []any{doc.Object{"kind": rbacv1.ServiceAccountKind, "namespace": RoleNamespace, "name": RoleName}},
		},
	}, nil
}

// probedKinds returns the kinds that validating policies name, or have as parameters. Secrets are left to the user to grant.
func probedKinds(cluster *census.Census) (kinds []kube.Type) {
	validating := cluster.All.Where((*census.Implementation).Validates)
	for _, stored := range cluster.API.Stored {
		named := slices.ContainsFunc(validating, func(i *census.Implementation) bool {
			return slices.ContainsFunc(i.References(), func(r census.Reference) bool { return r.Kind.Group == stored.Group && r.Kind.Kind == stored.Kind })
		})
		for _, rule := range validating.Rules() {
			named = named || rule.Scope.Names(stored.Kind, stored.Resource)
		}
		if named && stored.Resource != "secrets" {
			kinds = append(kinds, stored)
		}
	}
	return kinds
}

// checkRights wants the role unbound once it has expired, or once no migration is under way.
func (r *run) checkRights(ctx context.Context) (string, error) {
	bindings, err := r.roleBindings(ctx)
	if err != nil {
		return "", err
	}
	underWay := slices.ContainsFunc(r.migrated(), func(id string) bool { return r.journal.Progress(id).Last != state.Retire })
	found := ""
	for _, binding := range bindings {
		if doc.Get[string](binding, "roleRef", "name") != RoleName {
			continue
		}
		expires, _ := time.Parse(time.RFC3339, kube.Annotations(binding).Get(expiresAnnotation)) // None counts as long ago.
		if !underWay || time.Now().After(expires) {
			return "", refuse("%s still grants the migration's rights; remove it: sanmon migrate role | kubectl delete -f -", report.ResourceOf(binding))
		}
		found = fmt.Sprintf("the migration is under way, and has its rights until %s", expires.Format(time.RFC3339))
	}
	if found != "" {
		return found, nil
	}
	left, err := r.rightsLeft(ctx, report.Resource{Namespace: RoleNamespace, Name: RoleName})
	if err == nil && left != nil {
		err = refuse("the account %s may still %v", RoleName, left)
	}
	return "nothing binds the role " + RoleName + ", and access reviews confirm that its account has none", err
}
