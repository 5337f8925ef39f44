package bundle

import (
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// withNamespaces lets selectors see a Namespace that is applied together with its objects.
type withNamespaces struct {
	policy.Cluster
	applied map[string]doc.Object
}

func (c withNamespaces) Namespace(name string) doc.Object {
	if applied := c.applied[name]; applied != nil {
		return applied
	}
	return c.Cluster.Namespace(name)
}

// ApplyNamespace makes the world's Namespace what applying this one would: one in the inventory
// gains its labels and annotations, and loses those that only its earlier forms have. No rule may be running.
func (b *Bundle) ApplyNamespace(namespace doc.Object, earlier ...doc.Object) {
	cluster, wrapped := b.World.Cluster.(withNamespaces)
	if !wrapped {
		cluster = withNamespaces{b.store, map[string]doc.Object{}}
		b.World.Cluster = cluster
	}
	name := kube.Name(namespace)
	if existing := b.store.Namespace(name); existing != nil {
		for _, field := range []string{"labels", "annotations"} {
			for _, form := range earlier {
				for key := range doc.Get[doc.Object](form, "metadata", field) {
					existing = doc.Delete(existing, doc.Path{"metadata", field, key})
				}
			}
			for key, value := range doc.Get[doc.Object](namespace, "metadata", field) {
				existing = doc.Set(existing, doc.Path{"metadata", field, key}, value)
			}
		}
		namespace = existing
	}
	cluster.applied[name] = doc.Set(namespace, doc.Path{"metadata", "labels", "kubernetes.io/metadata.name"}, name)
}
