package replay

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// lookUps is a cluster that tells what it is asked for.
type lookUps struct {
	policy.Cluster
	use func(doc.Object)
}

// OnLookUp hands use each object that the rules read from now on, and at once those in Gatekeeper's inventory that they can.
func (j *Judge) OnLookUp(use func(doc.Object)) {
	watched := &lookUps{Cluster: j.World.Cluster, use: use}
	j.World.Cluster = watched
	for _, rule := range j.Rules {
		if rule.Executor == policy.GatekeeperRego && rule.Reads.Inventory {
			watched.keepSynced(watched.Inventory(), rule.Reads.Kinds)
		}
	}
}

func (l *lookUps) keep(object doc.Object) {
	if kube.Name(object) != "" && object["kind"] != nil {
		l.use(object)
	}
}

// keepSynced walks Gatekeeper's inventory, which Rego reads as one tree.
func (l *lookUps) keepSynced(tree doc.Object, kinds []schema.GroupKind) {
	if kind, isObject := tree["kind"].(string); isObject {
		if len(kinds) == 0 || slices.ContainsFunc(kinds, func(read schema.GroupKind) bool { return read.Kind == kind }) {
			l.keep(tree)
		}
		return
	}
	for _, branch := range tree {
		l.keepSynced(doc.Get[doc.Object](branch), kinds)
	}
}

func (l *lookUps) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	object, err := l.Cluster.Get(ctx, kind, namespace, name)
	l.keep(object)
	return object, err
}

func (l *lookUps) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	objects, err := l.Cluster.List(ctx, kind, namespace)
	for _, object := range objects {
		l.keep(object)
	}
	return objects, err
}

func (l *lookUps) Call(ctx context.Context, method, address string, body any) (any, error) {
	reply, err := l.Cluster.Call(ctx, method, address, body)
	l.keep(doc.Get[doc.Object](reply))
	// The items of a built-in list do not repeat their kind.
	kind := doc.Get[string](reply, "kind")
	for _, item := range doc.Get[[]any](reply, "items") {
		typed := doc.Set(doc.Get[doc.Object](item), doc.Path{"apiVersion"}, doc.Get[string](reply, "apiVersion"))
		l.keep(doc.Set(typed, doc.Path{"kind"}, kind[:max(0, len(kind)-len("List"))]))
	}
	return reply, err
}
