package builtin

import (
	"slices"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

func collection(name string) Shortcut {
	switch name {
	case "count":
		return count
	case "object.get":
		return objectGet
	case "object.keys":
		return objectKeys
	case "internal.member_2":
		return func(a, b, _ any) (any, bool) { return isMember(a, b), true }
	case "and":
		return func(a, b, _ any) (any, bool) { return filterSet(a, b, true) }
	case "or":
		return union
	case "array.concat":
		return func(a, b, _ any) (any, bool) {
			front, frontOK := a.([]any)
			back, backOK := b.([]any)
			return append(slices.Clip(front), back...), frontOK && backOK
		}
	case "any":
		return func(a, _, _ any) (any, bool) {
			items, ok := unordered(a)
			return value.Contains(items, true), ok
		}
	case "all":
		return func(a, _, _ any) (any, bool) {
			items, ok := unordered(a)
			return !slices.ContainsFunc(items, func(item any) bool { return item != true }), ok
		}
	case "sort":
		return func(a, _, _ any) (any, bool) {
			items, ok := ordered(a)
			items = append([]any{}, items...)
			slices.SortStableFunc(items, value.Compare)
			return items, ok
		}
	case "walk":
		return func(a, _, _ any) (any, bool) { return appendWalk(nil, []any{}, a), true }
	}
	return nil
}

// unordered returns the members of an array or set. Those of a set may repeat.
func unordered(v any) ([]any, bool) {
	if set, ok := v.(*value.Set); ok {
		return set.Members(), true
	}
	list, ok := v.([]any)
	return list, ok
}

// ordered returns the members of an array or set, in order.
func ordered(v any) ([]any, bool) {
	if set, ok := v.(*value.Set); ok {
		return set.Sorted(), true
	}
	list, ok := v.([]any)
	return list, ok
}

func count(a, _, _ any) (any, bool) {
	var size int
	switch a := a.(type) {
	case []any:
		size = len(a)
	case *value.Set:
		size = a.Len()
	case doc.Object:
		size = len(a)
	case string:
		size = utf8.RuneCountInString(a)
	default:
		return nil, false
	}
	return value.Int(int64(size)), true
}

func objectGet(object, key, otherwise any) (any, bool) {
	if value.KindOf(object) != value.ObjectKind {
		return nil, false
	}
	path, isPath := key.([]any)
	if !isPath {
		path = []any{key}
	}
	for _, key := range path {
		member, ok := value.Lookup(object, key)
		if !ok {
			return otherwise, true
		}
		object = member
	}
	return object, true
}

func objectKeys(a, _, _ any) (any, bool) {
	object, ok := a.(doc.Object)
	keys := make([]any, 0, len(object))
	for key := range object {
		keys = append(keys, key)
	}
	return value.NewSet(keys), ok
}

func isMember(wanted, collection any) bool {
	switch collection := collection.(type) {
	case []any:
		return value.Contains(collection, wanted)
	case *value.Set:
		return collection.Has(wanted)
	case doc.Object:
		for _, member := range collection {
			if value.Equal(wanted, member) {
				return true
			}
		}
		return false
	}
	_, members := value.Entries(collection)
	return value.Contains(members, wanted)
}

// filterSet keeps the members of set a that are in set b, or those that are not.
func filterSet(a, b any, inside bool) (any, bool) {
	left, leftOK := a.(*value.Set)
	right, rightOK := b.(*value.Set)
	if !leftOK || !rightOK {
		return nil, false
	}
	members := left.Members()
	drop := func(member any) bool { return right.Has(member) != inside }
	first := slices.IndexFunc(members, drop)
	if first < 0 {
		return a, true
	}
	kept := slices.Clip(members[:first])
	for _, member := range members[first+1:] {
		if !drop(member) {
			kept = append(kept, member)
		}
	}
	return value.NewSet(kept), true
}

func union(a, b, _ any) (any, bool) {
	left, leftOK := a.(*value.Set)
	right, rightOK := b.(*value.Set)
	if !leftOK || !rightOK {
		return nil, false
	}
	return value.NewSet(slices.Concat(left.Members(), right.Members())), true
}

// appendWalk appends every [path, node] that the relation walk holds for.
func appendWalk(pairs, path []any, node any) []any {
	pairs = append(pairs, []any{path, node})
	keys, members := value.Entries(node)
	for i, key := range keys {
		pairs = appendWalk(pairs, append(slices.Clip(path), key), members[i])
	}
	return pairs
}
