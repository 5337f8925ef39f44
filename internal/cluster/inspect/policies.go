package inspect

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const syncSetGroup = "syncset.gatekeeper.sh"

// Policies returns the stored objects that loader compiles. Each one's file is its [Key].
func (a *API) Policies(ctx context.Context, loader *load.Loader) ([]*policy.Source, error) {
	var sources []*policy.Source
	for _, stored := range a.Stored {
		resource := Resource(stored)
		if !loader.Claims(&policy.Source{Object: doc.Object{"apiVersion": resource.GroupVersion().String(), "kind": stored.Kind}}) {
			continue
		}
		objects, err := a.List(ctx, resource, "")
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			sources = append(sources, &policy.Source{Object: object, Location: policy.Location{File: Key(object)}})
		}
	}
	return sources, nil
}

// Key names an object as Kind.group/[namespace/]name.
func Key(object doc.Object) string {
	return kube.KindOf(object).GroupKind().String() + "/" + strings.TrimPrefix(kube.Namespace(object)+"/"+kube.Name(object), "/")
}

// Syncs returns Gatekeeper's Configs and SyncSets.
func (a *API) Syncs(ctx context.Context) ([]doc.Object, error) {
	configs, err := a.All(ctx, schema.GroupKind{Group: gatekeeper.ConfigGroup, Kind: "Config"})
	if err != nil {
		return nil, err
	}
	sets, err := a.All(ctx, schema.GroupKind{Group: syncSetGroup, Kind: "SyncSet"})
	return append(configs, sets...), err
}

// SyncedKinds returns what objects put into data.inventory, if they are Configs or SyncSets.
func SyncedKinds(objects ...doc.Object) (kinds []schema.GroupVersionKind) {
	for _, object := range objects {
		var entries []any
		switch group := kube.KindOf(object).Group; {
		case group == gatekeeper.ConfigGroup && kube.Name(object) == "config":
			entries = doc.Get[[]any](object, "spec", "sync", "syncOnly")
		case group == syncSetGroup:
			entries = doc.Get[[]any](object, "spec", "gvks")
		}
		for _, entry := range entries {
			kinds = append(kinds, schema.GroupVersionKind{
				Group: doc.Get[string](entry, "group"), Version: doc.Get[string](entry, "version"), Kind: doc.Get[string](entry, "kind"),
			})
		}
	}
	return kinds
}

// ExcludedFrom returns the patterns of the namespaces that a Config, which may be nil, takes from one of Gatekeeper's processes.
func ExcludedFrom(process string, config doc.Object) (patterns []string) {
	for _, entry := range doc.Get[[]any](config, "spec", "match") {
		if processes := doc.Get[[]any](entry, "processes"); slices.Contains(processes, any(process)) || slices.Contains(processes, "*") {
			for _, pattern := range doc.Get[[]any](entry, "excludedNamespaces") {
				patterns = append(patterns, doc.Get[string](pattern))
			}
		}
	}
	return patterns
}
