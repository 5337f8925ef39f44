// Package defaults makes an object what kube-apiserver would show to admission.
//
// What the server always does in the same way is done here too. What is random or
// depends on the cluster is left out: the UID, creation time and managed fields, a
// generated name, a Pod's token volume, what a ServiceAccount, LimitRange, PriorityClass,
// RuntimeClass or default StorageClass or IngressClass adds, a Service's addresses,
// address families and node ports, and a Job's generated selector.
package defaults

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// ValueError is a value that kube-apiserver could not decode.
type ValueError struct {
	Path  doc.Path
	Cause string
}

func (e *ValueError) Error() string { return e.Path.String() + ": " + e.Cause }

// Apply returns object as a validating webhook would see it when it is created: decoded
// as by [Normalize], and completed by the default admission plug-ins and the registry.
// An object with a resourceVersion has been through that already, and keeps its status.
func Apply(object doc.Object, types *kube.Types) (applied doc.Object, unknown []doc.Path, err error) {
	applied, unknown, err = Normalize(object, types)
	if err == nil && doc.Get[string](applied, "metadata", "resourceVersion") == "" {
		create(applied, types)
	}
	return applied, unknown, err
}

// Normalize returns object as kube-apiserver decodes it: with defaults, canonical
// quantities, and without nulls, empty values and the unknown fields, which it lists.
// Of a kind whose schema it lacks, only the metadata changes. The error is a [*ValueError].
func Normalize(object doc.Object, types *kube.Types) (normalized doc.Object, unknown []doc.Path, err error) {
	d := &decoder{path: make(doc.Path, 0, 12)}
	kind := kube.KindOf(object)
	if known, ok := builtins()[kind]; ok {
		normalized = d.structure(object, known.shape())
	} else {
		schema := types.ForKind(kind.GroupKind()).Version(kind.Version)["schema"]
		normalized = d.resource(object, doc.Get[doc.Object](schema, "openAPIV3Schema"))
	}
	if d.fault != nil {
		return nil, nil, d.fault
	}
	slices.SortFunc(d.unknown, slices.Compare)
	return normalized, d.unknown, nil
}

// Siblings returns the fields that a kind has where path, one of its unknown fields, stands.
func Siblings(kind schema.GroupVersionKind, path doc.Path, types *kube.Types) []string {
	parents := path[:len(path)-1]
	if known, ok := builtins()[kind]; ok {
		return known.shape().fieldsAt(parents)
	}
	if len(parents) > 0 && parents[0] == "metadata" {
		return metadataShape().fieldsAt(parents[1:])
	}
	node := doc.Get[doc.Object](types.ForKind(kind.GroupKind()).Version(kind.Version), "schema", "openAPIV3Schema")
	for _, key := range parents {
		if property := doc.Get[doc.Object](node, "properties", key); property != nil {
			node = property
		} else if items := doc.Get[doc.Object](node, "items"); items != nil {
			node = items
		} else {
			node = doc.Get[doc.Object](node, "additionalProperties")
		}
	}
	return slices.Sorted(maps.Keys(doc.Get[doc.Object](node, "properties")))
}

// decoder copies a tree, so that defaults can then be written into the copy in place.
type decoder struct {
	path    doc.Path
	unknown []doc.Path
	fault   *ValueError
}

func (d *decoder) enter(key string) { d.path = append(d.path, key) }

func (d *decoder) leave() { d.path = d.path[:len(d.path)-1] }

// failf keeps the first fault by path, so that the order of a map does not show.
func (d *decoder) failf(format string, args ...any) {
	if d.fault == nil || slices.Compare(d.path, d.fault.Path) < 0 {
		d.fault = &ValueError{Path: slices.Clone(d.path), Cause: fmt.Sprintf(format, args...)}
	}
}

func (d *decoder) wrongType(wanted string, value any) {
	d.failf("wrong type: expected %s, found %s", wanted, doc.TypeName(value))
}

// expect returns value as a T. A null is T's zero value.
func expect[T any](d *decoder, value any, wanted string) T {
	typed, ok := value.(T)
	if !ok && value != nil {
		d.wrongType(wanted, value)
	}
	return typed
}
