package library

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/lang/regen"
)

func valueFunctions() []cel.EnvOption {
	list := cel.ListType(cel.DynType)
	return []cel.EnvOption{
		function(overload{[]*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType, func(args ...ref.Val) ref.Val {
			scale := math.Pow(10, float64(unwrap[int64](args[1])))
			return types.Double(math.Round(unwrap[float64](args[0])*scale) / scale)
		}}, "math.round"),
		function(fromString(cel.StringType, randomText), "random", "random.random"),
		function(overload{nil, cel.StringType, func(...ref.Val) ref.Val { return randomText("[0-9a-z]{8}") }}, "random", "random.random"),
		function(overload{[]*cel.Type{list, list, cel.StringType, cel.StringType}, cel.MapType(cel.DynType, cel.DynType), func(args ...ref.Val) ref.Val {
			return result(zipFields(elements(args[0]), elements(args[1]), args[2], args[3]))
		}}, "listObjToMap", "transform.listObjToMap"),
		function(fromString(cel.ObjectType(serviceAccountType), parseServiceAccount), "parseServiceAccount", "user.parseServiceAccount"),
	}
}

func randomText(pattern string) ref.Val {
	if pattern == "" {
		return types.String("")
	}
	return result(regen.Text(pattern))
}

// zipFields maps one field of each object in keys to one field of its counterpart in values.
func zipFields(keys, values []ref.Val, keyField, valueField ref.Val) (map[string]any, error) {
	if len(keys) != len(values) {
		return nil, fmt.Errorf("listObjToMap must take lists of equal length. list1: %d, list2: %d", len(keys), len(values))
	}
	zipped := make(map[string]any, len(keys))
	for i := range keys {
		named, isNamed := keys[i].(traits.Mapper)
		valued, isValued := values[i].(traits.Mapper)
		if !isNamed || !isValued {
			return nil, fmt.Errorf("listObjToMap must take lists of objects, which element %d is not", i)
		}
		key, ok := named.Get(keyField).(types.String)
		if !ok {
			return nil, errors.New("the passed key name cannot be handled as a string in the key object list")
		}
		value, found := valued.Find(valueField)
		if !found {
			value = types.NullValue
		}
		zipped[string(key)] = value
	}
	return zipped, nil
}

// parseServiceAccount gives empty names for any other kind of user.
func parseServiceAccount(user string) ref.Val {
	account, isAccount := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, complete := strings.Cut(account, ":")
	if !isAccount || !complete {
		namespace, name = "", ""
	}
	return serviceAccount{opaque[[2]string]{cel.ObjectType(serviceAccountType), [2]string{namespace, name}}}
}

// serviceAccount holds a namespace and a name. It is not a map, as has() is false of an empty field.
type serviceAccount struct{ opaque[[2]string] }

func (a serviceAccount) Get(field ref.Val) ref.Val {
	switch text(field) {
	case "Namespace":
		return types.String(a.value[0])
	case "Name":
		return types.String(a.value[1])
	default:
		return types.NewErr("no such field: %v", field)
	}
}

func (a serviceAccount) IsSet(field ref.Val) ref.Val { return types.Bool(text(a.Get(field)) != "") }
