package explain

import (
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// unread returns the outermost fields of object that the webhook would not even decode for rule.
func unread(rule *policy.Rule, object doc.Object) []string {
	if rule.Reads.Fields == nil {
		return nil
	}
	header := doc.Select(doc.Path{"apiVersion"}, doc.Path{"kind"},
		doc.Path{"metadata", "name"}, doc.Path{"metadata", "generateName"}, doc.Path{"metadata", "namespace"}, doc.Path{"metadata", "labels"})
	paths := dropped(object, rule.Reads.Fields.Union(header).Apply(object), "")
	slices.Sort(paths)
	return slices.Compact(paths)
}

func dropped(whole, kept any, at string) (paths []string) {
	switch whole := whole.(type) {
	case []any:
		for i, element := range whole {
			paths = append(paths, dropped(element, doc.Get[[]any](kept)[i], at+"[]")...)
		}
	case doc.Object:
		if at != "" {
			at += "."
		}
		for _, key := range slices.Sorted(maps.Keys(whole)) {
			if below, isKept := doc.Lookup(kept, key); isKept {
				paths = append(paths, dropped(whole[key], below, at+key)...)
			} else {
				paths = append(paths, at+key)
			}
		}
	}
	return paths
}
