// Package value gives Rego's meaning to document trees.
//
// A Rego value is a document value that may also hold a *[Set], a *[Table] or an
// [ast.Number].
//
// In OPA a number keeps its spelling, and Gatekeeper passes the review and the inventory
// through float64, so that their 1000000 is spelled 1e+06. To need no copy of those
// documents, an int64 here stands for that float64. A large integer from anywhere
// else is an ast.Number: see [Int] and [KeepIntegers].
package value

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// Table is an object with at least one key that is not a string.
type Table struct {
	// keys are sorted.
	keys, values []any
}

// NewObject returns the object of alternating keys and values, and false if a key
// has two different values. It does not keep pairs.
func NewObject(pairs []any) (any, bool) {
	object := make(doc.Object, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		key, ok := pairs[i].(string)
		if !ok {
			return newTable(pairs)
		}
		if earlier, ok := object[key]; ok && !Equal(earlier, pairs[i+1]) {
			return nil, false
		}
		object[key] = pairs[i+1]
	}
	return object, true
}

func newTable(pairs []any) (any, bool) {
	entries := slices.Collect(slices.Chunk(pairs, 2))
	slices.SortStableFunc(entries, func(a, b []any) int { return Compare(a[0], b[0]) })
	table := &Table{}
	for i, entry := range entries {
		if i == 0 || !Equal(entries[i-1][0], entry[0]) {
			table.keys, table.values = append(table.keys, entry[0]), append(table.values, entry[1])
		} else if !Equal(entries[i-1][1], entry[1]) {
			return nil, false
		}
	}
	return table, true
}

// Lookup returns collection[key], and whether that is defined.
func Lookup(collection, key any) (any, bool) {
	switch collection := collection.(type) {
	case doc.Object:
		if name, ok := key.(string); ok {
			member, ok := collection[name]
			return member, ok
		}
	case []any:
		if i, ok := Integer(key); ok && i >= 0 && i < int64(len(collection)) {
			return collection[i], true
		}
	case *Set:
		return key, collection.Has(key)
	case *Table:
		if i, ok := slices.BinarySearchFunc(collection.keys, key, Compare); ok {
			return collection.values[i], true
		}
	}
	return nil, false
}

// Descend is [Lookup] for one name after another.
func Descend(v any, names []string) (_ any, defined bool) {
	for _, name := range names {
		switch collection := v.(type) {
		case doc.Object:
			v, defined = collection[name]
		case *Set, *Table:
			v, defined = Lookup(collection, name)
		default:
			defined = false
		}
		if !defined {
			return nil, false
		}
	}
	return v, true
}

// Entries returns a collection's keys and members in Rego's order, and nothing for
// a scalar. The caller must not change them.
func Entries(collection any) (keys, members []any) {
	switch collection := collection.(type) {
	case doc.Object:
		keys, members = make([]any, len(collection)), make([]any, len(collection))
		for i, name := range sortedNames(collection) {
			keys[i], members[i] = name, collection[name]
		}
	case []any:
		keys, members = make([]any, len(collection)), collection
		for i := range keys {
			keys[i] = Int(int64(i))
		}
	case *Set:
		return collection.Sorted(), collection.Sorted()
	case *Table:
		return collection.keys, collection.values
	}
	return keys, members
}

func sortedNames(object doc.Object) []string {
	names := make([]string, 0, len(object))
	for name := range object {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
