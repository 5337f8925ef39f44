package live

import (
	"context"

	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
)

// layout is data.inventory after some number of changes.
type layout struct {
	changes uint64
	tree    doc.Object
}

// Inventory implements [policy.Cluster]. Whoever reads it asks [Cluster.InventoryLoaded] first.
func (c *Cluster) Inventory() doc.Object {
	s, changes := c.setup.Load(), c.changes.Load()
	if known := s.layout.Load(); known != nil && known.changes == changes {
		return known.tree
	}
	tree := doc.Object{}
	for _, source := range s.Inventory {
		contents := s.mirrors[source].Contents()
		if contents == nil {
			continue
		}
		known, _ := s.types.ForResource(source.Resource.GroupResource())
		version := source.Resource.GroupVersion().String()
		// The objects of a namespace are shared with the cache, so this costs only the branches.
		for namespace, objects := range contents.ByNamespace {
			switch {
			case namespace == "":
				doc.Branch(tree, "cluster", version)[known.Kind] = s.synced(source, objects)
			case !s.Unsynced.Match(namespace):
				doc.Branch(tree, "namespace", namespace, version)[known.Kind] = objects
			}
		}
	}
	s.layout.Store(&layout{changes, tree})
	return tree
}

// synced leaves out of cluster-scoped objects the Namespaces that are themselves excluded.
func (s *setup) synced(source watch.Source, objects doc.Object) doc.Object {
	if source.Resource != namespaceResource() || len(s.Unsynced) == 0 {
		return objects
	}
	kept := make(doc.Object, len(objects))
	for name, object := range objects {
		if !s.Unsynced.Match(name) {
			kept[name] = object
		}
	}
	return kept
}

// InventoryLoaded returns nil if no kind is missing from the inventory.
func (c *Cluster) InventoryLoaded() error {
	if mirror := c.setup.Load().missingInventory(); mirror != nil {
		return notLoaded(mirror)
	}
	return nil
}

// AwaitInventory is [Cluster.InventoryLoaded] after the wait for kinds that are on their way.
func (c *Cluster) AwaitInventory(ctx context.Context) error {
	for {
		changed := c.Changed()
		mirror := c.setup.Load().missingInventory()
		if mirror == nil {
			return nil
		}
		if mirror.Refused() {
			return notLoaded(mirror)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return notLoaded(mirror)
		}
	}
}

// missingInventory counts a kind that may no longer be read, since its cache has stopped following.
func (s *setup) missingInventory() *watch.Mirror {
	for _, source := range s.Inventory {
		if mirror := s.mirrors[source]; mirror.Contents() == nil || mirror.Refused() {
			return mirror
		}
	}
	return nil
}
