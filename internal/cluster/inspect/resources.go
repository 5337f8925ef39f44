// Package inspect reads a cluster for a command that looks once and ends. It never writes.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// API is a cluster and the kinds of objects that it stores.
type API struct {
	*connect.Clients
	// Stored are sorted by group and resource, and have only the versions that are served.
	Stored []kube.Type
	// Unanswered names the API versions that could not be discovered.
	Unanswered []string
}

// Discover asks a cluster what it stores.
func Discover(ctx context.Context, clients *connect.Clients) (*API, error) {
	api := &API{Clients: clients}
	groups, lists, err := clients.Discovery.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range partial.Groups {
			api.Unanswered = append(api.Unanswered, version.String())
		}
		slices.Sort(api.Unanswered)
	} else if err != nil {
		return nil, fmt.Errorf("the cluster does not answer: %w", err)
	}
	byVersion := map[string]int{}
	for i, list := range lists {
		byVersion[list.GroupVersion] = i
	}
	found := map[schema.GroupResource]kube.Type{}
	for _, group := range groups {
		// A group lists its preferred version first.
		for _, version := range group.Versions {
			i, answered := byVersion[version.GroupVersion]
			if !answered {
				continue
			}
			for _, resource := range lists[i].APIResources {
				// What cannot be both created and listed is a review or a view, such as metrics.
				if !strings.Contains(resource.Name, "/") && slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "create") {
					key := schema.GroupResource{Group: group.Name, Resource: resource.Name}
					found[key] = kube.Type{
						Group: group.Name, Kind: resource.Kind, Resource: resource.Name, Namespaced: resource.Namespaced,
						Versions: append(found[key].Versions, version.Version),
					}
				}
			}
		}
	}
	api.Stored = slices.SortedFunc(maps.Values(found), func(a, b kube.Type) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	})
	return api, nil
}

// Resource returns a type's resource in its preferred version.
func Resource(stored kube.Type) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: stored.Group, Version: stored.Versions[0], Resource: stored.Resource}
}

// Find returns the type of a kind, if the cluster stores it.
func (a *API) Find(kind schema.GroupKind) (kube.Type, bool) {
	i := slices.IndexFunc(a.Stored, func(stored kube.Type) bool { return stored.Group == kind.Group && stored.Kind == kind.Kind })
	if i < 0 {
		return kube.Type{}, false
	}
	return a.Stored[i], true
}

// Meant returns the types that an entry of [policy.Reads.Kinds] can stand for: Rego may leave the group open.
func (a *API) Meant(kind schema.GroupKind) (types []kube.Type) {
	if exact, ok := a.Find(kind); ok {
		return []kube.Type{exact}
	}
	for _, stored := range a.Stored {
		if kind.Group == "" && stored.Kind == kind.Kind {
			types = append(types, stored)
		}
	}
	return types
}

// InScope returns the types that a rule can match. Events count only where a rule names them.
func (a *API) InScope(scope policy.Scope) (types []kube.Type) {
	for _, stored := range a.Stored {
		if scope.Names(stored.Kind, stored.Resource) || scope.AllKinds() && stored.Resource != "events" {
			types = append(types, stored)
		}
	}
	return types
}

// All returns every object of a kind, and none if the cluster has no such kind.
func (a *API) All(ctx context.Context, kind schema.GroupKind) ([]doc.Object, error) {
	stored, ok := a.Find(kind)
	if !ok {
		return nil, nil
	}
	return a.List(ctx, Resource(stored), "")
}

// Types returns the built-in types, the cluster's own, and those of objects. The cluster's
// come without their schemas, which are large and which only defaulting and mutation need.
func (a *API) Types(objects ...doc.Object) *kube.Types {
	builtIn := kube.NewTypes()
	var definitions []doc.Object
	for _, stored := range a.Stored {
		if _, known := builtIn.ForResource(Resource(stored).GroupResource()); known {
			continue
		}
		spec := doc.Object{"group": stored.Group, "scope": "Cluster", "names": doc.Object{"kind": stored.Kind, "plural": stored.Resource}}
		if stored.Namespaced {
			spec["scope"] = "Namespaced"
		}
		var versions []any
		for _, version := range stored.Versions {
			versions = append(versions, doc.Object{"name": version, "served": true})
		}
		spec["versions"] = versions
		definitions = append(definitions, doc.Object{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec})
	}
	return kube.NewTypes(append(definitions, objects...)...)
}
