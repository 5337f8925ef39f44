package live

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// View is the cluster for one request, whose goroutine alone uses it.
type View struct {
	*Cluster
	// Err is set if a Namespace could not be read. Selectors then saw no labels, so the verdict is void.
	Err error
	// Secrets are those that rules have looked up.
	Secrets []doc.Object

	world   policy.World
	ctx     context.Context
	dryRun  bool
	fetched map[string]doc.Object
}

// Enter gives request a world like its own, but seen through a view that lasts as long as ctx.
func (c *Cluster) Enter(ctx context.Context, request *policy.Request) *View {
	v := &View{Cluster: c, world: *request.World, ctx: ctx, dryRun: request.DryRun}
	v.world.Cluster, request.World = v, &v.world
	return v
}

// Namespace implements [policy.Cluster]. It asks kube-apiserver for one that is newer than the cache.
func (v *View) Namespace(name string) doc.Object {
	if name == "" {
		return nil
	}
	if cached := v.Cluster.Namespace(name); cached != nil {
		v.NamespaceCounts.hits.Add(1)
		return cached
	}
	namespace, asked := v.fetched[name]
	if !asked {
		v.NamespaceCounts.misses.Add(1)
		var err error
		if namespace, err = v.clients.Get(v.ctx, namespaceResource(), "", name); err != nil {
			v.Err = fmt.Errorf("the Namespace %q is not cached and cannot be read: %w", name, err)
		}
		v.fetched = map[string]doc.Object{name: namespace}
	}
	return namespace
}

// Get implements [policy.Cluster].
func (v *View) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	object, err := v.Cluster.Get(ctx, kind, namespace, name)
	if kind.Kind == "Secret" {
		v.Secrets = append(v.Secrets, object)
	}
	return object, err
}

// List implements [policy.Cluster].
func (v *View) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	objects, err := v.Cluster.List(ctx, kind, namespace)
	if kind.Kind == "Secret" {
		v.Secrets = append(v.Secrets, objects...)
	}
	return objects, err
}

// Call implements [policy.Cluster]. What a policy posts during a dry run is a dry run too.
func (v *View) Call(ctx context.Context, method, path string, body any) (any, error) {
	answer, err := v.api.call(ctx, method, path, body, v.dryRun)
	v.Secrets = append(v.Secrets, secretsIn(answer)...)
	return answer, err
}

// secretsIn returns those in an answer of kube-apiserver.
func secretsIn(answer any) (secrets []doc.Object) {
	switch doc.Get[string](answer, "kind") {
	case "Secret":
		secrets = append(secrets, doc.Get[doc.Object](answer))
	case "SecretList":
		for _, item := range doc.Get[[]any](answer, "items") {
			secrets = append(secrets, doc.Get[doc.Object](item))
		}
	}
	return secrets
}

// CachedSecrets returns those that rules can reach through the inventory or a GlobalContextEntry.
func (c *Cluster) CachedSecrets() (secrets []doc.Object) {
	for source, mirror := range c.setup.Load().mirrors {
		if contents := mirror.Contents(); contents != nil && source.Resource.GroupResource() == (schema.GroupResource{Resource: "secrets"}) {
			secrets = append(secrets, contents.List("")...)
		}
	}
	c.calledMutex.Lock()
	defer c.calledMutex.Unlock()
	for _, called := range c.called {
		secrets = append(secrets, called...)
	}
	return secrets
}
