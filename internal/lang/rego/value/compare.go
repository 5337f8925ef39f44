package value

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
)

// Kind is a type of Rego. Values of different kinds sort in the order of these constants.
type Kind uint8

// The kinds.
const (
	NullKind Kind = iota
	BooleanKind
	NumberKind
	StringKind
	ArrayKind
	ObjectKind
	SetKind
)

// KindOf returns the kind of v.
func KindOf(v any) Kind {
	switch v.(type) {
	case string:
		return StringKind
	case doc.Object, *Table:
		return ObjectKind
	case bool:
		return BooleanKind
	case int64, float64, ast.Number:
		return NumberKind
	case []any:
		return ArrayKind
	case *Set:
		return SetKind
	default:
		return NullKind
	}
}

// Equal reports whether Rego takes two values for the same.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case string:
		b, ok := b.(string)
		return ok && a == b
	case bool:
		b, ok := b.(bool)
		return ok && a == b
	case nil:
		return b == nil
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case doc.Object:
		b, ok := b.(doc.Object)
		if !ok || len(a) != len(b) {
			return false
		}
		for name, left := range a {
			if right, ok := b[name]; !ok || !Equal(left, right) {
				return false
			}
		}
		return true
	}
	return Compare(a, b) == 0
}

// Identical reports whether two values are one and the same in memory, or equal
// scalars of one spelling. It takes constant time for collections.
func Identical(a, b any) bool {
	switch left := a.(type) {
	case string:
		return left == b
	case doc.Object:
		_, ok := b.(doc.Object)
		return ok && reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
	case []any:
		right, ok := b.([]any)
		return ok && len(left) == len(right) && (len(left) == 0 || &left[0] == &right[0])
	default:
		return a == b
	}
}

// Compare orders any two values as Rego does.
func Compare(a, b any) int {
	switch a := a.(type) {
	case string:
		if b, ok := b.(string); ok {
			return strings.Compare(a, b)
		}
	case int64, ast.Number:
		if x, ok := modest(a); ok {
			if y, ok := modest(b); ok {
				return cmp.Compare(x, y)
			}
		}
	case []any:
		if b, ok := b.([]any); ok {
			return slices.CompareFunc(a, b, Compare)
		}
	case *Set:
		if b, ok := b.(*Set); ok {
			return slices.CompareFunc(a.Sorted(), b.Sorted(), Compare)
		}
	}
	kind := KindOf(a)
	if order := cmp.Compare(kind, KindOf(b)); order != 0 {
		return order
	}
	switch {
	case kind == NumberKind:
		return ast.NumberCompare(spelling(a), spelling(b))
	case kind == ObjectKind:
		return compareObjects(a, b)
	case a == b:
		return 0
	case a == true:
		return 1
	default:
		return -1
	}
}

func compareObjects(a, b any) int {
	aKeys, aMembers := Entries(a)
	bKeys, bMembers := Entries(b)
	for i := range min(len(aKeys), len(bKeys)) {
		if order := Compare(aKeys[i], bKeys[i]); order != 0 {
			return order
		}
		if order := Compare(aMembers[i], bMembers[i]); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(aKeys), len(bKeys))
}
