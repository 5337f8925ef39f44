package image

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Getter returns an object, or nil and no error if there is none.
type Getter func(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (doc.Object, error)

// SecretsFrom looks for a Secret that names no namespace in each of own.
func SecretsFrom(get Getter, own ...string) policy.Secrets {
	return func(ctx context.Context, wanted types.NamespacedName) (_ doc.Object, failure error) {
		namespaces := own
		if wanted.Namespace != "" {
			namespaces = []string{wanted.Namespace}
		}
		for _, namespace := range namespaces {
			secret, err := get(ctx, schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, namespace, wanted.Name)
			if secret != nil {
				return secret, nil
			}
			failure = cmp.Or(failure, err)
		}
		return nil, failure
	}
}

// UsualNamespaces are where a command that is not the server looks for the engine's own Secrets.
func UsualNamespaces() []string { return []string{"sanmon", "kyverno", "default"} }

// Connect gives a world of plain objects its registries, which may be nil.
func Connect(world *policy.World, registries policy.Registries) {
	if registries == nil {
		return
	}
	world.Registries = registries.With(SecretsFrom(func(ctx context.Context, _ schema.GroupVersionResource, namespace, name string) (doc.Object, error) {
		return world.Cluster.Get(ctx, schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, namespace, name)
	}, UsualNamespaces()...))
}
