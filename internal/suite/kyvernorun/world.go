package kyvernorun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/policy"
)

// Setup is all that the policies can see besides the resource in hand. Each family
// of policies sees another part of it, as it does in Kyverno's command line.
type Setup struct {
	Inputs                                   *kyvernofile.Inputs
	Resources, Targets, Params, CloneSources []doc.Object
	// Definitions are CustomResourceDefinitions.
	Definitions []doc.Object
	// Cluster, unless nil, makes all the objects and these a cluster that every policy sees.
	Cluster []doc.Object
	// APICalls lets a classic policy's apiCall read the objects even without a Cluster.
	APICalls bool
	Replies  []Reply
	// Globals is the data of GlobalContextEntries by name. Projections are its fields.
	Globals map[string]any
	// Registries may be nil.
	Registries policy.Registries
}

// Reply is a canned answer to a URL or an API path. Without a method it answers all.
type Reply struct {
	Method, URL string
	Status      int
	Body        doc.Object
}

type worlds struct {
	classic, targets, generate, cel, native *policy.World
}

func (s *Setup) worlds() worlds {
	contextObjects := kyvernofile.Plain(s.Inputs.Context.Spec.Resources)
	everything := slices.Concat(s.Resources, s.Targets, s.Params, s.Cluster, s.Definitions)
	typed := slices.Concat(everything, contextObjects, s.CloneSources)
	for _, sub := range s.Inputs.Values.Subresources {
		parent := schema.GroupVersion{Group: sub.Parent.Group, Version: sub.Parent.Version}
		typed = append(typed, doc.Object{"apiVersion": parent.String(), "kind": sub.Parent.Kind})
	}
	types := kube.NewTypes(typed...)
	namespaces := inventory.New(s.Inputs.Values.NamespaceObjects()...)
	build := func(view cluster, objects []doc.Object) *policy.World {
		view.Store, view.setup, view.namespaces = inventory.NewIn("", types, objects), s, namespaces
		world := view.World()
		world.Cluster = &view
		world.Network = network{Network: world.Network, setup: s, wrapped: view.family == policy.KyvernoCEL}
		world.Globals = globals{Globals: globalcontext.New(world), setup: s, forgiving: view.family == policy.KyvernoCEL}
		image.Connect(world, s.Registries)
		return world
	}
	forCEL, forNative, forGenerate := slices.Concat(s.Targets, contextObjects), s.Params, slices.Concat(s.Cluster, s.CloneSources)
	if s.Cluster != nil {
		forCEL, forNative = slices.Concat(contextObjects, everything), everything
	}
	if s.APICalls {
		forGenerate = everything
	}
	return worlds{
		classic:  build(cluster{family: policy.Kyverno, doubtsConfigMaps: s.Cluster == nil}, everything),
		targets:  build(cluster{family: policy.Kyverno}, slices.Concat(s.CloneSources, everything)),
		generate: build(cluster{family: policy.Kyverno}, forGenerate),
		cel:      build(cluster{family: policy.KyvernoCEL}, forCEL),
		native:   build(cluster{family: policy.VAP}, forNative),
	}
}

func (s *Setup) reply(method, url string) (Reply, bool) {
	for _, wanted := range []string{cmp.Or(method, http.MethodGet), ""} {
		if i := slices.IndexFunc(s.Replies, func(r Reply) bool { return r.Method == wanted && r.URL == url }); i >= 0 {
			return s.Replies[i], true
		}
	}
	return Reply{}, false
}

type cluster struct {
	*inventory.Store
	family     policy.Executor
	setup      *Setup
	namespaces *inventory.Store
	// doubtsConfigMaps makes a ConfigMap that was not supplied unknown, not absent,
	// so that a context entry passes it over.
	doubtsConfigMaps bool
}

func (c *cluster) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	object, err := c.Store.Get(ctx, kind, namespace, name)
	if object == nil && c.doubtsConfigMaps && kind.GroupKind() == (schema.GroupKind{Kind: "ConfigMap"}) {
		return nil, fmt.Errorf("%w: the ConfigMap %s/%s was not supplied", policy.ErrUnavailable, namespace, name)
	}
	return object, err
}

// List gives native policies their parameters in the order of the files, since
// Kyverno hands all that a selector finds to the policy as one list.
func (c *cluster) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	objects, err := c.Store.List(ctx, kind, namespace)
	if c.family != policy.VAP {
		return objects, err
	}
	position := func(object doc.Object) int {
		return slices.IndexFunc(c.setup.Params, func(param doc.Object) bool { return IdentityOf(param) == IdentityOf(object) })
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b doc.Object) int { return position(a) - position(b) }), err
}

func (c *cluster) Namespace(name string) doc.Object {
	namespace := c.namespaces.Namespace(name)
	if namespace == nil && c.setup.Cluster != nil {
		namespace = c.Store.Namespace(name)
	}
	if namespace == nil && c.family == policy.VAP && name != "" {
		return doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name}}
	}
	return namespace
}

func (c *cluster) Call(ctx context.Context, method, path string, body any) (any, error) {
	if reply, ok := c.setup.reply(method, path); ok {
		if reply.Status/100 != 2 {
			return nil, fmt.Errorf("HTTP %d from the canned reply to %s", reply.Status, path)
		}
		return reply.Body, nil
	}
	if c.family == policy.Kyverno && c.setup.Cluster == nil && !c.setup.APICalls {
		return nil, fmt.Errorf("%w: %s needs clusterResources or apiCallResponses", policy.ErrUnavailable, path)
	}
	return c.Store.Call(ctx, method, path, body)
}

type network struct {
	policy.Network
	setup *Setup
	// wrapped puts a canned body under the key "body", where CEL policies look for it.
	wrapped bool
}

func (n network) Do(ctx context.Context, call policy.HTTPCall) (policy.HTTPReply, error) {
	reply, ok := n.setup.reply(call.Method, call.URL)
	if !ok {
		return n.Network.Do(ctx, call)
	}
	if n.wrapped {
		reply.Body = doc.Object{"body": reply.Body, "statusCode": reply.Status}
	}
	body, err := json.Marshal(reply.Body)
	return policy.HTTPReply{Status: reply.Status, Body: body}, err
}

type globals struct {
	policy.Globals
	setup *Setup
	// forgiving makes an unknown entry null.
	forgiving bool
}

func (g globals) Get(ctx context.Context, name, projection string) (any, error) {
	data, canned := g.setup.Globals[name]
	if !canned {
		data, err := g.Globals.Get(ctx, name, projection)
		if g.forgiving && errors.Is(err, globalcontext.ErrNoEntry) {
			return nil, nil
		}
		return data, err
	}
	if projection == "" {
		return data, nil
	}
	if projected, ok := doc.Lookup(data, projection); ok {
		return projected, nil
	}
	return nil, fmt.Errorf("projection %q not found in global context entry %q", projection, name)
}
