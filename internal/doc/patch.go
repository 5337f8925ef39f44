package doc

import (
	"maps"
	"slices"
)

// Diff returns the RFC 6902 operations that turn before into after, in a fixed order.
func Diff(before, after Object) []Object {
	return appendDiff(nil, nil, before, after)
}

func appendDiff(patch []Object, at Path, before, after any) []Object {
	if Equal(before, after) {
		return patch
	}
	switch before := before.(type) {
	case Object:
		if after, ok := after.(Object); ok {
			return appendObjectDiff(patch, at, before, after)
		}
	case []any:
		if after, ok := after.([]any); ok {
			return appendListDiff(patch, at, before, after)
		}
	}
	return append(patch, Object{"op": "replace", "path": at.Pointer(), "value": after})
}

func appendObjectDiff(patch []Object, at Path, before, after Object) []Object {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			patch = append(patch, Object{"op": "remove", "path": at.Child(key).Pointer()})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[key]; existed {
			patch = appendDiff(patch, at.Child(key), old, after[key])
		} else {
			patch = append(patch, Object{"op": "add", "path": at.Child(key).Pointer(), "value": after[key]})
		}
	}
	return patch
}

func appendListDiff(patch []Object, at Path, before, after []any) []Object {
	// Dropping the common tail makes an element put in front one operation.
	for len(before) > 0 && len(after) > 0 && Equal(before[len(before)-1], after[len(after)-1]) {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	common := min(len(before), len(after))
	for i := range common {
		patch = appendDiff(patch, at.Index(i), before[i], after[i])
	}
	for i := len(before) - 1; i >= common; i-- {
		patch = append(patch, Object{"op": "remove", "path": at.Index(i).Pointer()})
	}
	for i := common; i < len(after); i++ {
		patch = append(patch, Object{"op": "add", "path": at.Index(i).Pointer(), "value": after[i]})
	}
	return patch
}
