package watch

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Contents is what a [Mirror] held at one moment. It never changes.
type Contents struct {
	// Version is the resourceVersion up to which no change is missing.
	Version uint64
	// ByNamespace maps a namespace, or "", to its objects by name. An edit copies
	// only that namespace, so readers can share the rest.
	ByNamespace map[string]doc.Object

	all func() []doc.Object
}

func newContents(version uint64, byNamespace map[string]doc.Object) *Contents {
	c := &Contents{Version: version, ByNamespace: byNamespace}
	c.all = sync.OnceValue(func() (objects []doc.Object) {
		for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
			objects = append(objects, c.in(namespace)...)
		}
		return objects
	})
	return c
}

// Get returns an object, or nil.
func (c *Contents) Get(namespace, name string) doc.Object {
	return doc.Get[doc.Object](c.ByNamespace[namespace], name)
}

// List returns the objects by namespace and name. Namespace "" means all.
func (c *Contents) List(namespace string) []doc.Object {
	if namespace == "" {
		return c.all()
	}
	return c.in(namespace)
}

func (c *Contents) in(namespace string) (objects []doc.Object) {
	for _, name := range slices.Sorted(maps.Keys(c.ByNamespace[namespace])) {
		objects = append(objects, c.Get(namespace, name))
	}
	return objects
}

// with returns c after object was stored or deleted.
func (c *Contents) with(object doc.Object, deleted bool) *Contents {
	namespace, name := kube.Namespace(object), kube.Name(object)
	byNamespace := maps.Clone(c.ByNamespace)
	byNamespace[namespace] = doc.Set(byNamespace[namespace], doc.Path{name}, object)
	if deleted {
		if delete(byNamespace[namespace], name); len(byNamespace[namespace]) == 0 {
			delete(byNamespace, namespace)
		}
	}
	return newContents(max(c.Version, VersionOf(object)), byNamespace)
}

// VersionOf returns an object's resourceVersion. Those of one resource can be compared.
func VersionOf(object doc.Object) uint64 {
	return ParseVersion(kube.ResourceVersion(object))
}

// ParseVersion gives 0 for the opaque versions that an aggregated API may have.
func ParseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}
