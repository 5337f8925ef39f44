package migrate

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
)

// takesDownstream is true of a policy whose engine may delete what it has generated once the policy is deleted.
func takesDownstream(i *census.Implementation) bool {
	enabled := func(name string) bool { return doc.Get[bool](i.Main, "spec", "evaluation", name, "enabled") }
	return enabled("synchronize") && !enabled("orphanDownstreamOnPolicyDelete") ||
		slices.ContainsFunc(doc.Get[[]any](i.Main, "spec", "rules"), func(rule any) bool {
			return doc.Get[bool](rule, "generate", "synchronize") && !doc.Get[bool](rule, "generate", "orphanDownstreamOnPolicyDelete")
		})
}

// checkDownstream does not ask whether there are such objects: one may be made at any moment, or be of a kind that we cannot list.
func (r *run) checkDownstream(old census.Side) error {
	if taking := r.cluster.All.Named(old.Resources()).Where(takesDownstream); len(taking) > 0 {
		return refuse("%s synchronizes what it has generated, which would be deleted with it\nfirst turn on its orphanDownstreamOnPolicyDelete", taking)
	}
	return nil
}

// warnOfDownstream lists what a retirement deletes without a request of its own.
func (r *run) warnOfDownstream(ctx context.Context, old census.Side) {
	for _, i := range old.Where(takesDownstream) {
		objects, err := r.labelled(ctx, owner.GeneratedLabel+"="+kube.Name(i.Main))
		for _, object := range objects {
			if namespace := kube.Namespace(i.Main); namespace == "" || namespace == kube.Namespace(object) {
				r.tell("WARNING", "%s may be deleted with %s, which generated it", census.ResourceOf(object), i)
			}
		}
		if err != nil {
			r.tell("WARNING", "not all that may be deleted with %s can be listed: %v", i, err)
		}
	}
}
