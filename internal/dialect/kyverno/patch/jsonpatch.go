package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// maxPadding bounds the nulls that one add may put in front of an index.
const maxPadding = 1 << 16

var (
	errMissing      = errors.New("missing value")
	errInvalidIndex = errors.New("invalid index referenced")
)

// jsonPatch is RFC 6902 with Kyverno's options: add creates missing parents,
// remove accepts a missing path, and a negative index counts from the end.
type jsonPatch []operation

type operation struct {
	name, pointer string
	path, from    doc.Path
	value         any
}

// JSON compiles a patchesJson6902, written in JSON or YAML.
func JSON(text string) (Patch, error) {
	if !strings.HasPrefix(text, "[") {
		converted, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			return nil, fmt.Errorf("failed to convert patchesJSON6902 to JSON: %w", err)
		}
		text = string(converted)
	}
	tree, err := doc.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("failed to decode patches: %w", err)
	}
	list, isList := tree.([]any)
	if !isList && tree != nil {
		return nil, fmt.Errorf("failed to decode patches: expected list, found %s", doc.TypeName(tree))
	}
	operations := make(jsonPatch, len(list))
	for i, entry := range list {
		if operations[i], err = decodeOperation(entry); err != nil {
			return nil, fmt.Errorf("failed to decode patches: operation %d: %w", i, err)
		}
	}
	return operations, nil
}

func decodeOperation(entry any) (op operation, err error) {
	op.name, op.pointer = doc.Get[string](entry, "op"), doc.Get[string](entry, "path")
	if op.path, err = decodePointer(entry, "path"); err != nil {
		return op, err
	}
	var hasValue bool
	op.value, hasValue = doc.Lookup(entry, "value")
	switch op.name {
	case "add", "replace":
		if !hasValue {
			err = errors.New("value is required")
		}
	case "move", "copy":
		op.from, err = decodePointer(entry, "from")
	case "remove", "test":
	default:
		err = fmt.Errorf("op %q is not one of add, remove, replace, move, copy, test", op.name)
	}
	return op, err
}

func decodePointer(entry any, key string) (doc.Path, error) {
	pointer, rooted := strings.CutPrefix(doc.Get[string](entry, key), "/")
	if !rooted {
		return nil, fmt.Errorf("%s must begin with a forward slash", key)
	}
	path := strings.Split(pointer, "/")
	for i, key := range path {
		path[i] = strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")
	}
	return path, nil
}

func (p jsonPatch) Apply(object doc.Object) (doc.Object, error) {
	var root any = object
	copied := 0
	for _, op := range p {
		if op.name == "copy" {
			// Each copy can double the object. One from nowhere fails below.
			value, _ := find(root, op.from)
			if copied += doc.Size(value, policy.MaxPatchBytes); copied > policy.MaxPatchBytes {
				return nil, policy.ErrPatchTooLarge
			}
		}
		var err error
		if root, err = op.apply(root); err != nil {
			return nil, fmt.Errorf("%s operation does not apply: %s: %w", op.name, op.pointer, err)
		}
	}
	patched, _ := root.(doc.Object)
	return patched, nil
}

func (op operation) apply(root any) (any, error) {
	switch op.name {
	case "add":
		return addWithParents(root, op.path, op.value)
	case "remove":
		return remove(root, op.path)
	case "replace":
		return edit(root, op.path, func(any) (any, error) { return op.value, nil })
	case "test":
		// A missing key equals null, if its parent is there.
		parent, key := split(op.path)
		container, err := find(root, parent)
		actual, absent := find(container, doc.Path{key})
		if _, isObject := container.(doc.Object); err != nil || absent != nil && !isObject || !doc.Equal(actual, op.value) {
			return nil, errors.New("test failed")
		}
		return root, nil
	}
	value, err := find(root, op.from)
	if err == nil && op.name == "move" {
		root, err = remove(root, op.from)
	}
	if err != nil {
		return nil, err
	}
	parent, key := split(op.path)
	return edit(root, parent, func(container any) (any, error) { return insert(container, key, value) })
}

func split(path doc.Path) (parent doc.Path, key string) { return path[:len(path)-1], path[len(path)-1] }

// index reads a position among length places.
func index(key string, length int) (int, error) {
	i, err := strconv.Atoi(key)
	if i < 0 {
		i += length
	}
	if err != nil || i < 0 || i >= length {
		return 0, fmt.Errorf("%w: %s", errInvalidIndex, key)
	}
	return i, nil
}

func find(node any, path doc.Path) (any, error) {
	for _, key := range path {
		if list, isList := node.([]any); isList {
			i, err := index(key, len(list))
			if err != nil {
				return nil, err
			}
			node = list[i]
			continue
		}
		var present bool
		if node, present = doc.Lookup(node, key); !present {
			return nil, errMissing
		}
	}
	return node, nil
}

// edit returns node with the value at path, which must exist, changed.
func edit(node any, path doc.Path, change func(any) (any, error)) (any, error) {
	if len(path) == 0 {
		return change(node)
	}
	child, err := find(node, path[:1])
	if err == nil {
		child, err = edit(child, path[1:], change)
	}
	if err != nil {
		return nil, err
	}
	if list, isList := node.([]any); isList {
		i, _ := index(path[0], len(list))
		list = slices.Clone(list)
		list[i] = child
		return list, nil
	}
	return insert(node, path[0], child)
}

func insert(container any, key string, value any) (any, error) {
	switch container := container.(type) {
	case doc.Object:
		return doc.Set(container, doc.Path{key}, value), nil
	case []any:
		if key == "-" {
			key = "-1"
		}
		i, err := index(key, len(container)+1)
		return slices.Concat(container[:i], []any{value}, container[i:]), err
	default:
		return nil, errMissing
	}
}

func remove(root any, path doc.Path) (any, error) {
	parent, key := split(path)
	container, _ := find(root, parent)
	switch container := container.(type) {
	case doc.Object:
		container = maps.Clone(container)
		delete(container, key)
		return edit(root, parent, func(any) (any, error) { return container, nil })
	case []any:
		if _, err := strconv.Atoi(key); err != nil {
			return nil, fmt.Errorf("%w: %s", errInvalidIndex, key)
		}
		if i, err := index(key, len(container)); err == nil {
			return edit(root, parent, func(any) (any, error) { return slices.Delete(slices.Clone(container), i, i+1), nil })
		}
	}
	return root, nil
}

func addWithParents(container any, path doc.Path, value any) (any, error) {
	key, rest := path[0], path[1:]
	if len(rest) == 0 {
		return insert(container, key, value)
	}
	if child, _ := find(container, path[:1]); child != nil {
		return edit(container, path[:1], func(child any) (any, error) { return addWithParents(child, rest, value) })
	}
	var child any = doc.Object{}
	if _, err := strconv.Atoi(rest[0]); err == nil || rest[0] == "-" {
		child = padded(nil, rest[0])
	}
	child, err := addWithParents(child, rest, value)
	if err != nil {
		return nil, err
	}
	if list, isList := container.([]any); isList {
		if key == "-" {
			return nil, errMissing
		}
		container = padded(list, key)
	}
	return insert(container, key, child)
}

// padded fills list with nulls up to the index in key.
func padded(list []any, key string) []any {
	if i, _ := strconv.Atoi(key); len(list) < i && i <= maxPadding {
		return slices.Concat(list, make([]any, i-len(list)))
	}
	return list
}
