package live

import (
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/watch"
)

// Mirrors returns all the caches.
func (c *Cluster) Mirrors() []*watch.Mirror {
	return append(slices.Collect(maps.Values(c.setup.Load().mirrors)), c.namespaces)
}
