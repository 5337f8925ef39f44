package doc

import (
	"maps"
	"slices"
)

// Set returns root with value at path, which must not be empty. A parent that is
// missing, or that cannot hold the next key, becomes an object.
func Set(root Object, path Path, value any) Object {
	edited := make(Object, len(root)+1)
	maps.Copy(edited, root)
	edited[path[0]] = setBelow(root[path[0]], path[1:], value)
	return edited
}

func setBelow(node any, path Path, value any) any {
	if len(path) == 0 {
		return value
	}
	if list, ok := node.([]any); ok {
		if i, ok := listIndex(list, path[0]); ok {
			edited := slices.Clone(list)
			edited[i] = setBelow(list[i], path[1:], value)
			return edited
		}
	}
	object, _ := node.(Object)
	return Set(object, path, value)
}

// Delete returns root without the field or list element at path.
func Delete(root Object, path Path) Object {
	if _, ok := Lookup(root, path...); !ok || len(path) == 0 {
		return root
	}
	parentPath, key := path[:len(path)-1], path[len(path)-1]
	parent, _ := Lookup(root, parentPath...)
	if list, ok := parent.([]any); ok {
		i, _ := listIndex(list, key)
		return Set(root, parentPath, slices.Delete(slices.Clone(list), i, i+1))
	}
	object, _ := parent.(Object)
	object = maps.Clone(object)
	delete(object, key)
	if len(parentPath) == 0 {
		return object
	}
	return Set(root, parentPath, object)
}

// Branch returns the object at path, and makes those on the way that are missing.
// It changes object in place, so it is only for a tree that nobody else holds yet.
func Branch(object Object, path ...string) Object {
	for _, key := range path {
		next, ok := object[key].(Object)
		if !ok {
			next = Object{}
			object[key] = next
		}
		object = next
	}
	return object
}
