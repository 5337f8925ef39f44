package cel

import (
	"encoding/base64"
	"fmt"
	"math"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/doc"
)

// Value is the result of an expression.
type Value struct {
	// value is as the fast path represents it.
	value any
	env   *builtEnvironment
}

// Bool returns the value and true if it is a boolean.
func (v Value) Bool() (value, ok bool) {
	value, ok = v.value.(bool)
	return value, ok
}

// Text returns the value and true if it is a string.
func (v Value) Text() (string, bool) {
	text, ok := v.value.(string)
	return text, ok
}

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v.value == nil }

// Ref returns the value as cel-go represents it.
func (v Value) Ref() ref.Val {
	if v.value == nil {
		return types.NullValue
	}
	return v.env.adapt(v.value)
}

// Document converts the value to a document value. See [Document].
func (v Value) Document() (any, error) { return Document(v.Ref()) }

// Document converts a CEL value to a document value. Bytes become base64, times and
// durations strings, an empty optional null, and a struct such as Object{…} an object.
func Document(value ref.Val) (any, error) {
	switch value := value.(type) {
	case *types.Err:
		return nil, value
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Double, types.String:
		return value.Value(), nil
	case types.Uint:
		if value > math.MaxInt64 {
			return float64(value), nil
		}
		return int64(value), nil
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(value), nil
	case types.Timestamp, types.Duration:
		return Document(value.ConvertToType(types.StringType))
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return Document(value.GetValue())
	case traits.Lister:
		return listDocument(value)
	case traits.Mapper:
		return mapDocument(value)
	}
	native := value.Value()
	if err, failed := native.(error); failed {
		return nil, fmt.Errorf("a %s cannot be converted to JSON: %w", value.Type().TypeName(), err)
	}
	return doc.From(native)
}

func listDocument(list traits.Lister) (any, error) {
	converted := []any{}
	for elements := list.Iterator(); elements.HasNext() == types.True; {
		element, err := Document(elements.Next())
		if err != nil {
			return nil, err
		}
		converted = append(converted, element)
	}
	return converted, nil
}

func mapDocument(mapping traits.Mapper) (any, error) {
	converted := doc.Object{}
	for keys := mapping.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("a map with the %s key %v cannot be converted to JSON", key.Type().TypeName(), key)
		}
		field, err := Document(mapping.Get(key))
		if err != nil {
			return nil, err
		}
		converted[string(name)] = field
	}
	return converted, nil
}

func (e *builtEnvironment) adapt(value any) ref.Val {
	return e.env.CELTypeAdapter().NativeToValue(value)
}
