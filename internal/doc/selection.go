package doc

import (
	"maps"
	"slices"
	"strconv"
)

// Selection is the part of a tree that someone reads. The nil Selection is the
// whole tree, so that whoever does not know what it reads is safe by default.
//
// Lists are transparent: spec.containers.image selects every container's image.
// Whatever lies on the way to a selected field keeps its presence, type and, if
// it is a list, its length; an object on the way loses its other fields.
type Selection struct {
	fields   map[string]*Selection
	iterated bool
}

// Shape returns the selection of fields, which it keeps. With none, a value keeps only what
// lies on the way. If the value is iterated, an object in its place is kept whole, since
// its keys would be visited; the elements of a list still lose their other fields.
func Shape(fields map[string]*Selection, iterated bool) *Selection {
	return &Selection{fields: fields, iterated: iterated}
}

// ofObject returns what is selected of a value that turns out to be an object.
func (s *Selection) ofObject() *Selection {
	if s != nil && s.iterated {
		return nil
	}
	return s
}

func (s *Selection) clone() *Selection {
	fields := make(map[string]*Selection, len(s.fields)+1)
	maps.Copy(fields, s.fields)
	return Shape(fields, s.iterated)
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
	if other.iterated && !s.iterated {
		united = s.clone()
		united.iterated = true
	}
	for key, theirs := range other.fields {
		if ours, ok := s.fields[key]; ok {
			if theirs = ours.Union(theirs); theirs == ours {
				continue
			}
		}
		if united == s {
			united = s.clone()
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

// Paths lists the selected paths in order. Selecting them gives at least s.
func (s *Selection) Paths() []Path {
	if s == nil || s.iterated {
		return []Path{{}}
	}
	var paths []Path
	for _, key := range slices.Sorted(maps.Keys(s.fields)) {
		below := s.fields[key].Paths()
		if len(below) == 0 {
			paths = append(paths, Path{key})
		}
		for _, path := range below {
			paths = append(paths, Path{key}.Child(path...))
		}
	}
	return paths
}

// Selections keeps one copy of each selection, for holders of many alike.
type Selections map[string]*Selection

// Shared returns the first selection given to it that equals s.
func (all Selections) Shared(s *Selection) *Selection {
	key := string(s.appendKey(nil))
	if _, known := all[key]; !known {
		all[key] = s
	}
	return all[key]
}

func (s *Selection) appendKey(key []byte) []byte {
	if s == nil {
		return append(key, '*')
	}
	key = append(strconv.AppendBool(key, s.iterated), '{')
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		key = s.fields[name].appendKey(strconv.AppendQuote(key, name))
	}
	return append(key, '}')
}

// Apply returns the selected part of value, as [Decoder.Value] would have decoded it.
func (s *Selection) Apply(value any) any {
	if _, ok := value.(Object); ok {
		s = s.ofObject()
	}
	return s.applyToElement(value)
}

func (s *Selection) applyToElement(value any) any {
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
			kept[i] = s.applyToElement(element)
		}
		return kept
	default:
		return value
	}
}
