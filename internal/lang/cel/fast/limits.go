package fast

import (
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// makes notes that the run needs size more bytes, and reports whether to go on. It counts garbage
// too, so past the limit it only gives up: cel-go's run tells whether that much is held at once.
func (m *Machine) makes(size int) bool {
	if m.made += size; m.made > policy.MaxValueBytes {
		m.giveUp()
	}
	return !m.Stopped()
}

// Made estimates the bytes that a call of function took for its result.
func Made(function string, result ref.Val) int {
	switch result := result.(type) {
	case types.String, types.Bytes:
		return shallowSize(result)
	case traits.MutableLister:
		// A loop has gathered one more element.
		size, _ := result.Size().(types.Int)
		return shallowSize(result.Get(size - 1))
	case traits.MutableMapper:
		return 2 * doc.ValueSize
	case traits.Sizer:
	default:
		return 0
	}
	switch function {
	case overloads.TypeConvertDyn, "value", "orValue", LenientOrValue:
		return 0
	case operators.Add:
		// Value would copy the lists that it has joined.
		return shallowSize(result)
	default:
		// A parser's result is new all the way down.
		return max(shallowSize(result), doc.Size(result.Value(), policy.MaxValueBytes))
	}
}

// shallowSize is [doc.Size] without what the elements of a collection hold.
func shallowSize(value any) int {
	switch value.(type) {
	case string, types.String, types.Bytes:
		return doc.ValueSize + int(sizeOf(value))
	default:
		return doc.ValueSize * int(max(1, sizeOf(value)))
	}
}
