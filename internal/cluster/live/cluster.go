// Package live is a real cluster as policies see it: caches of what they are known
// to read, and kube-apiserver for the rest.
package live

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// confirmLimit is how long a cache's "not there" waits for kube-apiserver to say otherwise.
const confirmLimit = 2 * time.Second

// Counts are a cache's look-ups.
type Counts struct{ hits, misses atomic.Uint64 }

// Load returns how many the cache answered, and how many went to kube-apiserver.
func (c *Counts) Load() (hits, misses uint64) { return c.hits.Load(), c.misses.Load() }

// Cluster is a [policy.Cluster]. It must be configured before it is read.
type Cluster struct {
	*caches
	clients *connect.Clients
	api     *api
}

// caches are shared by all accounts.
type caches struct {
	NamespaceCounts, ObjectCounts Counts

	namespaces *watch.Mirror
	objects    watch.Set
	setup      atomic.Pointer[setup]
	// changes counts, and changed announces, each change to a cache.
	changes atomic.Uint64
	changed watch.Signal

	// called has, by path, the Secrets in the last answer to each GlobalContextEntry's call.
	calledMutex sync.Mutex
	called      map[string][]doc.Object
}

// setup is the caches for one set of policies.
type setup struct {
	Needs
	types   *kube.Types
	mirrors map[watch.Source]*watch.Mirror
	layout  atomic.Pointer[layout]
}

// Options are those of a [Cluster].
type Options struct {
	Clients *connect.Clients
	// OwnNamespace holds the webhook's private keys, so policies see its Secrets without their data.
	OwnNamespace string
	// DryRun makes a dry run of all that policies post.
	DryRun              bool
	Namespaces, Objects watch.Options
}

// Start begins to cache Namespaces.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	api, err := newAPI(options)
	if err != nil {
		return nil, err
	}
	c := &Cluster{clients: options.Clients, api: api, caches: &caches{called: map[string][]doc.Object{}}}
	options.Objects.Trim = api.withhold
	c.objects.Options = c.noting(options.Objects)
	c.namespaces = watch.Start(ctx, watch.Source{Resource: namespaceResource()}, c.noting(options.Namespaces))
	return c, nil
}

// Through returns the same caches, with other clients for what they lack.
func (c *Cluster) Through(clients *connect.Clients) (*Cluster, error) {
	api, err := newAPI(Options{Clients: clients, OwnNamespace: c.api.ownNamespace, DryRun: c.api.dryRun})
	return &Cluster{caches: c.caches, clients: clients, api: api}, err
}

func namespaceResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
}

func (c *Cluster) noting(options watch.Options) watch.Options {
	options.Changed = c.note
	return options
}

func (c *Cluster) note() {
	c.changes.Add(1)
	c.changed.Notify()
}

// Changed returns a channel that closes when any cache next changes.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.Next() }

// Configure starts the caches that needs names and stops the others. It is for one goroutine.
func (c *Cluster) Configure(ctx context.Context, types *kube.Types, needs Needs) {
	c.setup.Store(&setup{Needs: needs, types: types, mirrors: c.objects.Keep(ctx, slices.Concat(needs.Objects, needs.Inventory))})
	c.note()
	c.calledMutex.Lock()
	defer c.calledMutex.Unlock()
	maps.DeleteFunc(c.called, func(path string, _ []doc.Object) bool {
		return !slices.ContainsFunc(needs.Supplied[globalcontext.Kind().GroupKind()], func(entry doc.Object) bool {
			return doc.Get[string](entry, "spec", "apiCall", "urlPath") == path
		})
	})
}

// Loaded returns nil once each cache is filled, or is known never to be.
// Look-ups in one that was refused go to kube-apiserver.
func (c *Cluster) Loaded() error {
	if c.namespaces.Contents() == nil {
		return notLoaded(c.namespaces)
	}
	for _, mirror := range c.setup.Load().mirrors {
		if mirror.Contents() == nil && !mirror.Refused() {
			return notLoaded(mirror)
		}
	}
	return nil
}

func notLoaded(mirror *watch.Mirror) error {
	if err := mirror.Err(); err != nil {
		return fmt.Errorf("%w: the cache of %s is not loaded: %w", policy.ErrUnavailable, mirror.Source, err)
	}
	return fmt.Errorf("%w: the cache of %s is not loaded yet", policy.ErrUnavailable, mirror.Source)
}

// Types implements [policy.Cluster].
func (c *Cluster) Types() *kube.Types { return c.setup.Load().types }

// Digest implements [policy.Cluster] for the caches. Rules that call the API are never cached.
func (c *Cluster) Digest() (digest doc.Digest) {
	binary.BigEndian.PutUint64(digest[:], c.changes.Load())
	return digest
}

// Namespace implements [policy.Cluster] from the cache alone; see [View.Namespace].
func (c *Cluster) Namespace(name string) doc.Object {
	if contents := c.namespaces.Contents(); contents != nil {
		return contents.Get("", name)
	}
	return nil
}

// Get implements [policy.Cluster].
func (c *Cluster) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	s := c.setup.Load()
	if supplied, ok := s.Supplied[kind.GroupKind()]; ok {
		if i := slices.IndexFunc(supplied, func(object doc.Object) bool { return kube.Name(object) == name }); i >= 0 {
			return supplied[i], nil
		}
		return nil, nil
	}
	source := sourceFor(s.types, kind, namespace, name)
	contents := watch.Covering(s.mirrors, source)
	if contents == nil {
		c.ObjectCounts.misses.Add(1)
		object, err := c.clients.Get(ctx, source.Resource, source.Namespace, name)
		c.api.withhold(object)
		return object, unavailable(err)
	}
	if object := contents.Get(source.Namespace, name); object != nil {
		c.ObjectCounts.hits.Add(1)
		return object, nil
	}
	// The object may have been applied a moment before the request that needs it.
	c.ObjectCounts.misses.Add(1)
	ctx, cancel := context.WithTimeout(ctx, confirmLimit)
	defer cancel()
	object, _ := c.clients.Get(ctx, source.Resource, source.Namespace, name) // Without an answer the cache's stands.
	c.api.withhold(object)
	return object, nil
}

// List implements [policy.Cluster].
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	s := c.setup.Load()
	if supplied, ok := s.Supplied[kind.GroupKind()]; ok {
		return supplied, nil
	}
	source := sourceFor(s.types, kind, namespace, "")
	if contents := watch.Covering(s.mirrors, source); contents != nil {
		c.ObjectCounts.hits.Add(1)
		return contents.List(source.Namespace), nil
	}
	c.ObjectCounts.misses.Add(1)
	objects, err := c.clients.List(ctx, source.Resource, source.Namespace)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, object := range objects {
		c.api.withhold(object)
	}
	return objects, unavailable(err)
}

// Call implements [policy.Cluster] for GlobalContextEntries; rules use [View.Call].
func (c *Cluster) Call(ctx context.Context, method, path string, body any) (any, error) {
	answer, err := c.api.call(ctx, method, path, body, false)
	if secrets := secretsIn(answer); secrets != nil {
		c.calledMutex.Lock()
		defer c.calledMutex.Unlock()
		c.called[path] = secrets
	}
	return answer, err
}

func sourceFor(types *kube.Types, kind schema.GroupVersionKind, namespace, name string) watch.Source {
	known := types.ForKind(kind.GroupKind())
	if !known.Namespaced {
		namespace = ""
	}
	return watch.Source{Resource: kind.GroupVersion().WithResource(known.Resource), Namespace: namespace, Name: name}
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
}

// Mirrors returns all the caches.
func (c *Cluster) Mirrors() []*watch.Mirror {
	return append(slices.Collect(maps.Values(c.setup.Load().mirrors)), c.namespaces)
}

// Authorize answers CEL's authorizer with a SubjectAccessReview.
func (c *Cluster) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	// CEL's library passes a context that never ends.
	ctx, cancel := context.WithTimeout(ctx, 5*confirmLimit)
	defer cancel()
	return c.clients.Authorize(ctx, asked)
}
