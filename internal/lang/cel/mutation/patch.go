package mutation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// operation is one step of a JSON Patch.
type operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	// Value is nil if there is none, which differs from null.
	Value *any `json:"value,omitempty"`
}

// applyPatch edits the tree as long as the operations are plain and succeed. The library
// that kube-apiserver uses, which departs from RFC 6902 in places, decides all the rest.
func applyPatch(object doc.Object, operations []operation) (doc.Object, error) {
	patched := object
	for _, step := range operations {
		var ok bool
		if patched, ok = step.applyPlain(patched); !ok {
			return applyEncoded(object, operations)
		}
	}
	return patched, nil
}

func (o operation) applyPlain(object doc.Object) (doc.Object, bool) {
	path, ok := parsePointer(o.Path)
	if !ok {
		return nil, false
	}
	current, exists := doc.Lookup(object, path...)
	switch {
	case o.Op == "remove":
		return doc.Delete(object, path), exists
	case o.Value == nil:
		return nil, false
	case o.Op == "add":
		return add(object, path, *o.Value)
	case o.Op == "replace":
		return doc.Set(object, path, *o.Value), exists
	default:
		text, isText := current.(string)
		return object, o.Op == "test" && isText && text == *o.Value
	}
}

func add(object doc.Object, path doc.Path, value any) (doc.Object, bool) {
	parentPath, key := path[:len(path)-1], path[len(path)-1]
	switch parent, _ := doc.Lookup(object, parentPath...); parent := parent.(type) {
	case doc.Object:
		return doc.Set(object, path, value), true
	case []any:
		i, err := strconv.Atoi(key)
		if key == "-" {
			i, err = len(parent), nil
		}
		if err == nil && i >= 0 && i <= len(parent) {
			return doc.Set(object, parentPath, slices.Concat(parent[:i], []any{value}, parent[i:])), true
		}
	}
	return nil, false
}

func parsePointer(pointer string) (doc.Path, bool) {
	rest, ok := strings.CutPrefix(pointer, "/")
	path := strings.Split(rest, "/")
	for i, key := range path {
		path[i] = strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")
	}
	return path, ok
}

func applyEncoded(object doc.Object, operations []operation) (_ doc.Object, err error) {
	// The library panics on a path that leads through a null that the same patch has set.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("JSON Patch: %v", cause)
		}
	}()
	var patch jsonpatch.Patch
	text, err := json.Marshal(object)
	if err = errors.Join(err, doc.Into(operations, &patch)); err != nil {
		return nil, fmt.Errorf("failed to create JSON patch: %w", err)
	}
	for i, step := range operations {
		// Decoding takes a null for no value at all.
		if step.Value != nil && *step.Value == nil {
			patch[i]["value"] = new(json.RawMessage("null"))
		}
	}
	text, err = applyWithinLimit(patch, text)
	if errors.Is(err, jsonpatch.ErrTestFailed) {
		return object, nil
	}
	if err != nil {
		return nil, fmt.Errorf("JSON Patch: %w", err)
	}
	value, err := doc.Decode(string(text))
	patched, ok := value.(doc.Object)
	if !ok {
		return nil, errors.Join(err, fmt.Errorf("JSON Patch: the result is a %s, not an object", doc.TypeName(value)))
	}
	return patched, nil
}

// applyWithinLimit looks at the size after every few copies, each of which can double the object.
func applyWithinLimit(patch jsonpatch.Patch, text []byte) (_ []byte, err error) {
	const copiesAtOnce = 2
	limit, start, copies := len(text)+policy.MaxPatchBytes, 0, 0
	for i, step := range patch {
		if step.Kind() == "copy" {
			copies++
		}
		if copies < copiesAtOnce && i < len(patch)-1 {
			continue
		}
		if text, err = patch[start : i+1].Apply(text); err != nil {
			return nil, err
		}
		if len(text) > limit {
			return nil, policy.ErrPatchTooLarge
		}
		start, copies = i+1, 0
	}
	return text, nil
}
