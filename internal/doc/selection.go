package doc

import (
	"maps"
	"slices"
)

// Selection is the part of a tree that someone reads. The nil Selection is the
// whole tree, so that whoever does not know what it reads is safe by default.
//
// Lists are transparent: spec.containers.image selects every container's image.
// Whatever lies on the way to a selected field keeps its presence, type and, if
// it is a list, its length; an object on the way loses its other fields.
type Selection struct {
	fields map[string]*Selection
}

// Select returns the selection of all that lies at or below paths. With no paths
// it selects no field; with an empty path, everything.
func Select(paths ...Path) *Selection {
	selection := &Selection{}
	for _, path := range paths {
		var branch *Selection
		for _, key := range slices.Backward(path) {
			branch = &Selection{fields: map[string]*Selection{key: branch}}
		}
		selection = selection.Union(branch)
	}
	return selection
}

// Union returns what either selection holds. It returns s itself if that covers other.
func (s *Selection) Union(other *Selection) *Selection {
	if s == nil || other == nil {
		return nil
	}
	united := s
	for key, theirs := range other.fields {
		if ours, ok := s.fields[key]; ok {
			if theirs = ours.Union(theirs); theirs == ours {
				continue
			}
		}
		if united == s {
			united = &Selection{fields: make(map[string]*Selection, len(s.fields)+1)}
			maps.Copy(united.fields, s.fields)
		}
		united.fields[key] = theirs
	}
	return united
}

// Field returns what is selected below key, and whether key is selected at all.
func (s *Selection) Field(key string) (*Selection, bool) {
	if s == nil {
		return nil, true
	}
	below, ok := s.fields[key]
	return below, ok
}

// Paths lists the selected paths in order.
func (s *Selection) Paths() []Path {
	if s == nil {
		return []Path{{}}
	}
	var paths []Path
	for _, key := range slices.Sorted(maps.Keys(s.fields)) {
		for _, below := range s.fields[key].Paths() {
			paths = append(paths, Path{key}.Child(below...))
		}
	}
	return paths
}

// Apply returns the selected part of value, as [Decoder.Value] would have decoded it.
func (s *Selection) Apply(value any) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case Object:
		kept := make(Object, len(s.fields))
		for key, below := range s.fields {
			if child, ok := value[key]; ok {
				kept[key] = below.Apply(child)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(value))
		for i, element := range value {
			kept[i] = s.Apply(element)
		}
		return kept
	default:
		return value
	}
}
