package patch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/doc"
)

const directiveKey = "$patch"

// merge applies a patch without anchors as kustomize does, copying only what it changes.
// A nil result removes the value.
func merge(base, patch any, s *schema) (any, error) {
	if patch == nil {
		return nil, nil
	}
	if base != nil && structure(base) != structure(patch) {
		return nil, fmt.Errorf("wrong node kind: cannot merge a %s into a %s", structure(patch), structure(base))
	}
	switch patch := patch.(type) {
	case doc.Object:
		object, _ := base.(doc.Object)
		return mergeObject(object, patch, s)
	case []any:
		if s == nil || !s.merged {
			return patch, nil
		}
		list, _ := base.([]any)
		return mergeList(list, patch, s)
	}
	// kustomize keeps the quotes of the value that it replaces.
	if _, quoted := base.(string); quoted {
		return asText(patch), nil
	}
	return patch, nil
}

func structure(value any) string {
	switch value.(type) {
	case doc.Object:
		return "map"
	case []any:
		return "list"
	default:
		return "scalar"
	}
}

// directive reads the value of $patch.
func directive(value any) (replaces, deletes bool, err error) {
	if value != nil && value != "merge" && value != "replace" && value != "delete" {
		err = fmt.Errorf("unknown patch strategy '%v'", value)
	}
	return value == "replace", value == "delete", err
}

func mergeObject(base, patch doc.Object, s *schema) (any, error) {
	replaces, deletes, err := directive(patch[directiveKey])
	if deletes || err != nil {
		return nil, err
	}
	if s == nil {
		s = cmp.Or(schemaOf(base), schemaOf(patch))
	}
	if replaces {
		base = nil
	}
	merged := make(doc.Object, len(base)+len(patch))
	maps.Copy(merged, base)
	for key, value := range patch {
		if key == directiveKey {
			continue
		}
		if merged[key], err = merge(base[key], value, s.field(key)); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if merged[key] == nil {
			delete(merged, key)
		}
	}
	return merged, nil
}

func isListDirective(element any) bool {
	object, _ := element.(doc.Object)
	return len(object) == 1 && object[directiveKey] != nil
}

// mergeList puts the elements that the patch names first, in its order, and the others after them.
func mergeList(base, patch []any, s *schema) (any, error) {
	if i := slices.IndexFunc(patch, isListDirective); i >= 0 {
		replaces, deletes, err := directive(doc.Get[any](patch[i], directiveKey))
		if deletes || err != nil {
			return nil, err
		}
		if patch = slices.Delete(slices.Clone(patch), i, i+1); replaces {
			base = nil
		}
	}
	if len(s.keys) > 1 {
		return mergeByKustomize(base, patch, s.keys)
	}
	// An element without its key finds no place in a list that exists already.
	rest := base
	if base == nil {
		rest = patch
	}
	existing := make(map[string]any, len(base))
	for _, element := range slices.Backward(base) {
		existing[s.identify(element)] = element
	}
	merged := make([]any, 0, len(base)+len(patch))
	named := make(map[string]bool, len(patch))
	for _, element := range patch {
		if len(s.keys) > 0 && structure(element) != "map" {
			return nil, errors.New("wrong node kind: the elements must be maps")
		}
		id := s.identify(element)
		if id == "" || named[id] {
			continue
		}
		named[id] = true
		if existing[id] != nil && doc.Get[string](element, directiveKey) == "replace" {
			// kustomize moves such an element, but keeps its contents.
			merged = append(merged, existing[id])
		} else if value, err := merge(existing[id], element, s); err != nil {
			return nil, err
		} else if value != nil {
			merged = append(merged, value)
		}
	}
	for _, element := range rest {
		if !named[s.identify(element)] {
			merged = append(merged, element)
		}
	}
	return merged, nil
}

// identify returns the text of an element's key, or "".
func (s *schema) identify(element any) string {
	if len(s.keys) > 0 {
		element = doc.Get[any](element, s.keys[0])
	}
	if element == nil {
		return ""
	}
	text, _ := asText(element).(string)
	return text
}

// asText spells out a scalar, and returns anything else as it is.
func asText(value any) any {
	switch value := value.(type) {
	case doc.Object, []any, string:
		return value
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case nil:
		return "null"
	default:
		return fmt.Sprint(value)
	}
}
