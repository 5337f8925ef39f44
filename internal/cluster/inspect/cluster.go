package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Cluster is a [policy.Cluster] that asks kube-apiserver each question once and remembers the answer.
type Cluster struct {
	api *API
	// lifetime limits the questions. One rule's time limit must not spoil an answer that others share.
	lifetime context.Context
	// supplied lies over what the cluster holds.
	supplied  *inventory.Store
	inventory doc.Object

	mutex    sync.Mutex
	answers  map[string]*answer
	failures []error
}

type answer struct {
	done  chan struct{}
	value any
	err   error
}

// NewCluster returns the cluster as it would be with the supplied objects in it.
func NewCluster(lifetime context.Context, api *API, supplied []doc.Object) *Cluster {
	types := api.Types(supplied...)
	return &Cluster{
		api: api, lifetime: lifetime, supplied: inventory.NewIn("default", types, supplied), answers: map[string]*answer{},
		// This layout is a store's own, and will be added to.
		inventory: inventory.NewIn("default", types, supplied).Inventory(),
	}
}

// Err returns the questions that went unanswered. A rule may have gone on with a default in their place.
func (c *Cluster) Err() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return errors.Join(c.failures...)
}

// Sync fills Gatekeeper's inventory with kinds, before any rule runs.
func (c *Cluster) Sync(ctx context.Context, kinds []schema.GroupVersionKind) error {
	for _, kind := range kinds {
		objects, err := c.List(ctx, kind, "")
		if err != nil {
			return err
		}
		for _, object := range objects {
			c.addToInventory(object)
		}
	}
	return nil
}

// addToInventory keeps each version of an object, as Gatekeeper does if several are synced.
func (c *Cluster) addToInventory(object doc.Object) {
	path := []string{"cluster"}
	if namespace := kube.Namespace(object); namespace != "" {
		path = []string{"namespace", namespace}
	}
	node := doc.Branch(c.inventory, append(path, doc.Get[string](object, "apiVersion"), doc.Get[string](object, "kind"))...)
	node[kube.Name(object)] = object
}

// ask returns the remembered answer to question, or waits for it until ctx ends.
func ask[T any](ctx context.Context, c *Cluster, question string, find func(context.Context) (T, error)) (T, error) {
	c.mutex.Lock()
	known := c.answers[question]
	if known == nil {
		known = &answer{done: make(chan struct{})}
		c.answers[question] = known
		go func() {
			defer close(known.done)
			if known.value, known.err = find(c.lifetime); isFailure(known.err) {
				c.mutex.Lock()
				defer c.mutex.Unlock()
				c.failures = append(c.failures, fmt.Errorf("a policy could not %s: %w", question, known.err))
				known.err = fmt.Errorf("%w: %w", policy.ErrUnavailable, known.err)
			}
		}()
	}
	c.mutex.Unlock()
	select {
	case <-known.done:
		value, _ := known.value.(T)
		return value, known.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// locate returns where a kind is served: in the version asked for if possible.
func (c *Cluster) locate(kind schema.GroupVersionKind, namespace string) (resource schema.GroupVersionResource, in string, ok bool) {
	stored, ok := c.api.Find(kind.GroupKind())
	if !ok {
		return resource, "", false
	}
	resource = Resource(stored)
	if slices.Contains(stored.Versions, kind.Version) {
		resource.Version = kind.Version
	}
	if stored.Namespaced {
		in = namespace
	}
	return resource, in, true
}

// Types implements [policy.Cluster].
func (c *Cluster) Types() *kube.Types { return c.supplied.Types() }

// Namespace implements [policy.Cluster].
func (c *Cluster) Namespace(name string) doc.Object {
	// A failure is reported by [Cluster.Err].
	namespace, _ := c.Get(c.lifetime, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, "", name)
	return namespace
}

// Get implements [policy.Cluster].
func (c *Cluster) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	object, err := c.supplied.Get(ctx, kind, namespace, name)
	resource, namespace, served := c.locate(kind, namespace)
	if object != nil || err != nil || !served || name == "" {
		return object, err
	}
	return ask(ctx, c, "get "+describe(resource, namespace)+" named "+name, func(ctx context.Context) (doc.Object, error) {
		return c.api.Get(ctx, resource, namespace, name)
	})
}

// List implements [policy.Cluster].
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	supplied, err := c.supplied.List(ctx, kind, namespace)
	resource, namespace, served := c.locate(kind, namespace)
	if err != nil || !served {
		return supplied, err
	}
	return ask(ctx, c, "list "+describe(resource, namespace), func(ctx context.Context) ([]doc.Object, error) {
		stored, err := c.api.List(ctx, resource, namespace)
		return join(supplied, stored), err
	})
}

func describe(resource schema.GroupVersionResource, namespace string) string {
	text := resource.GroupVersion().String() + " " + resource.Resource
	if namespace != "" {
		text += " in " + namespace
	}
	return text
}

// join sorts objects by namespace and name. Of two with the same, the supplied one stays.
func join(supplied, stored []doc.Object) []doc.Object {
	compare := func(a, b doc.Object) int {
		return cmp.Or(cmp.Compare(kube.Namespace(a), kube.Namespace(b)), cmp.Compare(kube.Name(a), kube.Name(b)))
	}
	objects := slices.Concat(supplied, stored)
	slices.SortStableFunc(objects, compare)
	return slices.CompactFunc(objects, func(a, b doc.Object) bool { return compare(a, b) == 0 })
}

// Inventory implements [policy.Cluster].
func (c *Cluster) Inventory() doc.Object { return c.inventory }

// Digest implements [policy.Cluster]. An answer, once given, never changes.
func (c *Cluster) Digest() doc.Digest { return c.supplied.Digest() }
