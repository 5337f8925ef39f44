package library

import (
	"fmt"
	"reflect"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// opaque is a Go value that expressions can only pass around.
type opaque[T comparable] struct {
	celType *cel.Type
	value   T
}

func (o opaque[T]) Type() ref.Type { return o.celType }

func (o opaque[T]) Value() any { return o.value }

func (o opaque[T]) Equal(other ref.Val) ref.Val {
	value, ok := other.Value().(T)
	return types.Bool(ok && value == o.value)
}

func (o opaque[T]) ConvertToNative(wanted reflect.Type) (any, error) {
	return nil, fmt.Errorf("type conversion error from '%s' to '%v'", o.celType, wanted)
}

func (o opaque[T]) ConvertToType(wanted ref.Type) ref.Val {
	if wanted == types.TypeType {
		return o.celType
	}
	return types.NewErr("type conversion error from '%s' to '%s'", o.celType, wanted)
}

// unwrap returns the Go value of an argument whose type the overload has vouched for.
func unwrap[T any](argument ref.Val) T {
	value, _ := argument.Value().(T)
	return value
}

func text(argument ref.Val) string { return unwrap[string](argument) }

func native[T any](value ref.Val) (T, error) {
	converted, err := value.ConvertToNative(reflect.TypeFor[T]())
	typed, _ := converted.(T)
	return typed, err
}

// result is the CEL value of a Go function's results.
func result(value any, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// explained is [result] with the words that Kyverno puts before an error.
func explained(failure string, value any, err error) ref.Val {
	if err != nil {
		err = fmt.Errorf("%s: %w", failure, err)
	}
	return result(value, err)
}

func objectType() *cel.Type { return cel.MapType(cel.StringType, cel.AnyType) }

func stringMapType() *cel.Type { return cel.MapType(cel.StringType, cel.StringType) }

func elements(list ref.Val) []ref.Val {
	var all []ref.Val
	if list, ok := list.(traits.Lister); ok {
		for iterator := list.Iterator(); iterator.HasNext() == types.True; {
			all = append(all, iterator.Next())
		}
	}
	return all
}
