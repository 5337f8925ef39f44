package value

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// The functions here take a ground *ast.Term in place of any value, so that OPA has the same limits.

// allLevels is a depth that counting down never ends.
const allLevels = -1

// Size is [doc.Size] for a value. It stops counting past [policy.MaxValueBytes].
func Size(v any) int { return sizeWithin(v, allLevels, policy.MaxValueBytes) }

// MemberSize is what a comprehension counts for each member: the value and its elements, but nothing
// deeper. Members are often objects of the inventory, which take no memory and are slow to measure.
func MemberSize(v any) int { return sizeWithin(v, 1, policy.MaxValueBytes) }

// Outgrows reports whether the parts of a literal, the largest aside, are above the limit. Only with
// several large parts can literals in one another double a value, and it measures no more of the
// largest than of the next, so that naming the inventory beside an object stays cheap.
func Outgrows[Part any](parts []Part) bool {
	collections := 0
	for _, part := range parts {
		if isCollection(part) {
			collections++
		}
	}
	for limit, unmeasured := 1<<10, collections; unmeasured > 1; limit *= 4 {
		total, largest := 0, 0
		unmeasured = 0
		for _, part := range parts {
			size := sizeWithin(part, allLevels, limit)
			if total, largest = total+size, max(largest, size); size > limit {
				unmeasured++
			}
		}
		if total-largest > policy.MaxValueBytes {
			return true
		}
	}
	return false
}

func isCollection(v any) bool {
	if term, ok := v.(*ast.Term); ok {
		return !ast.IsScalar(term.Value)
	}
	return KindOf(v) >= ArrayKind
}

func sizeWithin(v any, depth, limit int) int {
	size := doc.ValueSize
	add := func(member any) (stop bool) {
		if depth != 0 {
			size += sizeWithin(member, depth-1, limit-size)
		}
		return depth == 0 || size > limit
	}
	switch v := v.(type) {
	case *ast.Term:
		return termSize(v, depth, limit)
	case string:
		size += len(v)
	case []any:
		_ = slices.ContainsFunc(v, add)
	case *Set:
		_ = slices.ContainsFunc(v.items, add)
	case *Table:
		_ = slices.ContainsFunc(v.keys, add) || slices.ContainsFunc(v.values, add)
	case doc.Object:
		if depth == 0 {
			break
		}
		for name, member := range v {
			if size += len(name); add(member) {
				break
			}
		}
	}
	return size
}

func termSize(term *ast.Term, depth, limit int) int {
	if text, ok := term.Value.(ast.String); ok {
		return doc.ValueSize + len(text)
	}
	if depth == 0 {
		return doc.ValueSize
	}
	size := doc.ValueSize
	add := func(member *ast.Term) (stop bool) {
		size += termSize(member, depth-1, limit-size)
		return size > limit
	}
	switch v := term.Value.(type) {
	case *ast.Array:
		v.Until(add)
	case ast.Set:
		v.Until(add)
	case ast.Object:
		v.Until(func(key, member *ast.Term) bool { return add(key) || add(member) })
	}
	return size
}
