package mutation

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// Shape says how an apply configuration merges one place of an object.
type Shape struct {
	// Atomic marks a list, map or struct that can only be replaced whole.
	Atomic bool
	// Keys identify the elements of a list that is merged.
	Keys []string
}

// ShapeAt describes the place at path, which has no list indexes. It reports
// false unless the kind is built in and has such a place.
func ShapeAt(kind schema.GroupVersionKind, path doc.Path) (Shape, bool) {
	builtin, err := builtinSchema()
	if err != nil {
		return Shape{}, false
	}
	atom, known := builtin.Resolve(smdschema.TypeRef{NamedType: new(builtinName(kind))})
	for _, key := range path {
		if known && atom.List != nil {
			atom, known = builtin.Resolve(atom.List.ElementType)
		}
		if !known || atom.Map == nil {
			return Shape{}, false
		}
		next := atom.Map.ElementType
		if field, declared := atom.FindField(key); declared {
			next = field.Type
		}
		atom, known = builtin.Resolve(next)
		known = known && atom != smdschema.Atom{}
	}
	switch {
	case atom.Scalar != nil:
		return Shape{}, known
	case atom.List != nil:
		return Shape{Atomic: atom.List.ElementRelationship == smdschema.Atomic, Keys: atom.Keys}, known
	default:
		return Shape{Atomic: atom.Map != nil && atom.Map.ElementRelationship == smdschema.Atomic}, known
	}
}
