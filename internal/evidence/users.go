package evidence

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
)

// LearnCluster adds the users that the cluster's role bindings name. It is all that is known of them without a log.
func (r *Redactor) LearnCluster(ctx context.Context, api *inspect.API) {
	if r == nil {
		return
	}
	for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
		bindings, _ := api.All(ctx, schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: kind}) // Few may list them, and it is no reason to stop.
		for _, binding := range bindings {
			for _, subject := range doc.Get[[]any](binding, "subjects") {
				if doc.Get[string](subject, "kind") == "User" {
					r.LearnUser(doc.Get[string](subject, "name"))
				}
			}
		}
	}
}
