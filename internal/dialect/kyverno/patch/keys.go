package patch

import "sanmon.dev/sanmon/internal/doc"

// MergeKeys tells whether a strategic merge merges the list at path, which has no list
// indexes, or replaces it. The keys identify the elements; a list of scalars has none.
func MergeKeys(apiVersion, kind string, path doc.Path) (keys []string, merged bool) {
	s := schemaOf(doc.Object{"apiVersion": apiVersion, "kind": kind})
	for _, key := range path {
		s = s.field(key)
	}
	if s == nil {
		return nil, false
	}
	return s.keys, s.merged
}
