package fast

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/doc"
)

// largestCopy bounds the elements that one step may copy. cel-go shares the parts of
// the lists that it joins, so a cheap expression can describe an enormous one.
const largestCopy = 1 << 16

var (
	emptyList  any = []any{}
	errFailure     = types.NewErr("failure")
)

// Adapter shows values to cel-go without copying them, and gives the keys of an object an order.
type Adapter struct {
	// Others converts the Go types that are not ours.
	Others types.Adapter
}

// NativeToValue implements types.Adapter.
func (a *Adapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case string:
		return types.String(value)
	case nil:
		return types.NullValue
	case doc.Object:
		return &objectValue{Mapper: types.NewStringInterfaceMap(a, value), object: value}
	case []any:
		return &listValue{Lister: types.NewDynamicList(a, value), list: value}
	case none:
		return types.OptionalNone
	case some:
		return types.OptionalOf(a.NativeToValue(value.value))
	case Failure:
		return errFailure
	}
	return a.Others.NativeToValue(value)
}

type objectValue struct {
	traits.Mapper
	object doc.Object
}

func (v *objectValue) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, slices.Sorted(maps.Keys(v.object))).Iterator()
}

func (v *objectValue) IsZeroValue() bool { return len(v.object) == 0 }

func (v *objectValue) String() string {
	var entries []string
	for keys := v.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		entries = append(entries, fmt.Sprintf("%v: %v", key, v.Get(key)))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

type listValue struct {
	traits.Lister
	list []any
}

func (v *listValue) IsZeroValue() bool { return len(v.list) == 0 }
func (v *listValue) String() string    { return fmt.Sprint(v.Lister) }

// Import converts a value of cel-go to one of ours.
func Import(value ref.Val) any {
	room := largestCopy
	return importWithin(value, &room)
}

func importWithin(value ref.Val, room *int) any {
	switch value := value.(type) {
	case types.Bool:
		return bool(value)
	case types.String:
		return string(value)
	case types.Int:
		return int64(value)
	case types.Double:
		return float64(value)
	case types.Null:
		return nil
	case *types.Err:
		return Failure{}
	case *objectValue:
		return value.object
	case *listValue:
		return value.list
	case *types.Optional:
		if !value.HasValue() {
			return none{}
		}
		return some{importWithin(value.GetValue(), room)}
	case traits.Lister:
		if value.Type() == types.ListType && claim(value, room) {
			return importList(value, room)
		}
	}
	return value
}

func claim(container traits.Sizer, room *int) bool {
	size, _ := container.Size().(types.Int)
	if size < 0 || int(size) > *room {
		return false
	}
	*room -= int(size)
	return true
}

func importList(list traits.Lister, room *int) any {
	size, _ := list.Size().(types.Int)
	imported := make([]any, size)
	for i := range size {
		if imported[i] = importWithin(list.Get(i), room); isFailure(imported[i]) {
			return list
		}
	}
	return imported
}

// isNative reports whether value is of a type that the closures know all about.
func isNative(value any) bool {
	switch value.(type) {
	case nil, bool, string, int64, float64, doc.Object, []any, none, some, Failure:
		return true
	}
	return false
}

// equal is CEL's == on values that are not failures.
func (l *Library) equal(a, b any) bool {
	switch a := a.(type) {
	case string:
		if b, ok := b.(string); ok {
			return a == b
		}
	case bool:
		if b, ok := b.(bool); ok {
			return a == b
		}
	case int64:
		if b, ok := b.(int64); ok {
			return a == b
		}
	}
	if isNative(a) && isNative(b) && (isAtom(a) || isAtom(b)) {
		return a == nil && b == nil
	}
	return types.Equal(l.adapter.NativeToValue(a), l.adapter.NativeToValue(b)) == types.True
}

// isAtom reports whether value is of a type that equals no value of another.
func isAtom(value any) bool {
	switch value.(type) {
	case nil, bool, string:
		return true
	}
	return false
}
