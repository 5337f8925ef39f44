package admissible

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"sanmon.dev/sanmon/internal/doc"
)

// route leads to any number of values: each step may take one of several keys, and
// continues in every element of a list.
type route [][]string

func parseRoute(text string) route {
	var steps route
	for step := range strings.SplitSeq(text, ".") {
		steps = append(steps, strings.Split(step, "|"))
	}
	return steps
}

// reaches tells whether test holds for a value at the end of the route.
func (r route) reaches(value any, test func(any) bool) bool {
	if list, ok := value.([]any); ok {
		return slices.ContainsFunc(list, func(element any) bool { return r.reaches(element, test) })
	}
	if len(r) == 0 {
		return test(value)
	}
	object, _ := value.(doc.Object)
	for _, key := range r[0] {
		if next := object[key]; next != nil && r[1:].reaches(next, test) {
			return true
		}
	}
	return false
}

// each calls visit with every object at the end of the route.
func (r route) each(value any, visit func(doc.Object)) {
	r.reaches(value, func(found any) bool {
		if object, ok := found.(doc.Object); ok {
			visit(object)
		}
		return false
	})
}

// objects returns the objects in the lists that owner has under keys.
func objects(owner doc.Object, keys ...string) []doc.Object {
	var found []doc.Object
	route{keys}.each(owner, func(object doc.Object) { found = append(found, object) })
	return found
}

func objectsIn(list []any) []doc.Object {
	found := make([]doc.Object, 0, len(list))
	route{}.each(list, func(object doc.Object) { found = append(found, object) })
	return found
}

// fill sets a key that is absent. It ignores a nil object.
func fill(object doc.Object, key string, value any) {
	if _, present := object[key]; !present && object != nil {
		object[key] = value
	}
}

// child returns the object at path, adding what is absent. It is nil if another value is in the way.
func child(object doc.Object, path ...string) doc.Object {
	for _, key := range path {
		if object[key] == nil {
			fill(object, key, doc.Object{})
		}
		object, _ = object[key].(doc.Object)
	}
	return object
}

// extend appends to a list, unless another value is in its place.
func extend(object doc.Object, key string, element any) {
	fill(object, key, []any{})
	if list, ok := object[key].([]any); ok {
		object[key] = append(list, element)
	}
}

// find returns the first of candidates whose key has a value, or nil.
func find(candidates []doc.Object, key string, value any) doc.Object {
	for _, candidate := range candidates {
		if doc.Equal(candidate[key], value) {
			return candidate
		}
	}
	return nil
}

// repeated tells whether two candidates agree in all of keys.
func repeated(candidates []doc.Object, keys ...string) bool {
	for i, a := range candidates {
		for _, b := range candidates[:i] {
			if !slices.ContainsFunc(keys, func(key string) bool { return !doc.Equal(a[key], b[key]) }) {
				return true
			}
		}
	}
	return false
}

func having(candidates []doc.Object, key string) []doc.Object {
	return slices.DeleteFunc(slices.Clone(candidates), func(candidate doc.Object) bool { return !isSet(candidate[key]) })
}

func isSet(value any) bool {
	list, isList := value.([]any)
	return value != nil && value != "" && (!isList || len(list) > 0)
}

func sortedKeys(object doc.Object) []string {
	if len(object) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(object))
}

func clone(object doc.Object) doc.Object { return runtime.DeepCopyJSON(object) }
