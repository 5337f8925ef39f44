// Package doc is the JSON tree that every policy language reads.
//
// A value is an [Object], []any, string, int64, float64, bool or nil. Trees are
// shared between rules and goroutines, so nobody changes one in place: an edit
// copies the nodes on its path and shares the rest.
package doc

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Object is a JSON object.
type Object = map[string]any

// Path leads from a root to a value. A list index is written in decimal.
type Path []string

// Child returns p extended by keys. It never shares its tail with p.
func (p Path) Child(keys ...string) Path { return slices.Concat(p, keys) }

// Index returns p extended by a list index.
func (p Path) Index(i int) Path { return p.Child(strconv.Itoa(i)) }

// String renders p as people write it: spec.containers[0].image.
func (p Path) String() string {
	var b strings.Builder
	for i, key := range p {
		if _, err := strconv.Atoi(key); err == nil {
			b.WriteString("[" + key + "]")
			continue
		}
		if i > 0 {
			b.WriteByte('.')
		}
		b.WriteString(key)
	}
	return b.String()
}

// Pointer renders p as an RFC 6901 JSON Pointer.
func (p Path) Pointer() string {
	var b strings.Builder
	for _, key := range p {
		b.WriteByte('/')
		b.WriteString(strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1"))
	}
	return b.String()
}

// Lookup returns the value at path, and whether there is one. A null is a value.
func Lookup(root any, path ...string) (any, bool) {
	for _, key := range path {
		switch node := root.(type) {
		case Object:
			child, ok := node[key]
			if !ok {
				return nil, false
			}
			root = child
		case []any:
			i, ok := listIndex(node, key)
			if !ok {
				return nil, false
			}
			root = node[i]
		default:
			return nil, false
		}
	}
	return root, true
}

// Get returns the value at path, or T's zero value if there is none of that type.
func Get[T any](root any, path ...string) T {
	value, _ := Lookup(root, path...)
	typed, _ := value.(T)
	return typed
}

// OrNull returns object as a value. A nil Object would otherwise read as {}.
func OrNull(object Object) any {
	if object == nil {
		return nil
	}
	return object
}

// Equal reports whether two values are the same JSON. 1 equals 1.0.
// Shared objects are not looked into, so comparing an edit with its original costs only its path.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case Object:
		b, ok := b.(Object)
		if !ok || len(a) != len(b) {
			return false
		}
		if reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() {
			return true
		}
		for key, left := range a {
			if right, ok := b[key]; !ok || !Equal(left, right) {
				return false
			}
		}
		return true
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case int64:
		if f, ok := b.(float64); ok {
			return float64(a) == f
		}
	case float64:
		if i, ok := b.(int64); ok {
			return a == float64(i)
		}
	}
	return a == b
}

// TypeName names a value's JSON type, for messages.
func TypeName(value any) string {
	switch value.(type) {
	case Object:
		return "object"
	case []any:
		return "list"
	case string:
		return "string"
	case int64, float64:
		return "number"
	case bool:
		return "boolean"
	default:
		return "null"
	}
}

func listIndex(list []any, key string) (int, bool) {
	i, err := strconv.Atoi(key)
	return i, err == nil && i >= 0 && i < len(list)
}
