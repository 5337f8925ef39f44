package mutation

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	celmutation "k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
)

func operationsOf(value ref.Val) ([]operation, error) {
	list, ok := value.(traits.Lister)
	if !ok {
		return nil, errors.New("type mismatch: JSONPatchType.expression should evaluate to array")
	}
	var operations []operation
	for elements := list.Iterator(); elements.HasNext() == types.True; {
		element := elements.Next()
		patch, ok := element.(*celmutation.JSONPatchVal)
		if !ok {
			return nil, fmt.Errorf("type mismatch: JSONPatchType.expression should evaluate to array of JSONPatch, got element of %s", element.Type().TypeName())
		}
		if err := checkTypeNames(patch.Val); err != nil {
			return nil, err
		}
		added := operation{Op: patch.Op, Path: patch.Path, From: patch.From}
		if patch.Val != nil {
			tree, err := treeOf(patch.Val)
			if err != nil {
				return nil, fmt.Errorf("JSONPath valueExpression evaluated to a type that could not marshal to JSON: %w", err)
			}
			added.Value = &tree
		}
		operations = append(operations, added)
	}
	return operations, nil
}

func configurationOf(value ref.Val) (doc.Object, error) {
	if _, ok := value.(*dynamic.ObjectVal); !ok {
		return nil, fmt.Errorf("unsupported return type from ApplyConfiguration expression: %v", value.Type())
	}
	if err := checkTypeNames(value); err != nil {
		return nil, err
	}
	tree, err := treeOf(value)
	configuration, _ := tree.(doc.Object)
	return configuration, err
}

// checkTypeNames makes sure that Object.spec{…} stands in the field spec, and so on.
func checkTypeNames(value ref.Val) error {
	if object, ok := value.(*dynamic.ObjectVal); ok {
		if err := object.CheckTypeNamesMatchFieldPathNames(); err != nil {
			return fmt.Errorf("type mismatch: %w", err)
		}
	}
	return nil
}

// errNestedLiteral is for what an Object{…} leaves unconverted. kube-apiserver and Kyverno fail on it too.
var errNestedLiteral = errors.New("inside an Object{}, a map or list literal cannot hold another: write the inner map as Object.path.to.field{}")

// treeOf returns a new tree for a CEL value, or for the Go value that an Object{…} gives.
func treeOf(value any) (any, error) {
	switch value := value.(type) {
	case nil, string, int64, bool:
		return value, nil
	case *dynamic.ObjectVal:
		return treeOf(value.Value())
	case error:
		return nil, value
	case traits.Lister, traits.Mapper:
		return collectionOf(value)
	case ref.Val:
		return cel.Document(value)
	case doc.Object:
		return objectOf(value)
	case []any:
		return listOf(value)
	case map[ref.Val]ref.Val, []ref.Val:
		return nil, errNestedLiteral
	}
	if value == types.NullValue.Value() {
		return nil, nil
	}
	return doc.From(value)
}

func collectionOf(collection any) (any, error) {
	var keys []ref.Val
	if iterable, ok := collection.(traits.Iterable); ok {
		for iterator := iterable.Iterator(); iterator.HasNext() == types.True; {
			keys = append(keys, iterator.Next())
		}
	}
	mapping, ok := collection.(traits.Mapper)
	if !ok {
		return listOf(keys)
	}
	fields := make(doc.Object, len(keys))
	for _, key := range keys {
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("map key %v is of type %s, not string", key, key.Type().TypeName())
		}
		fields[string(name)] = mapping.Get(key)
	}
	return objectOf(fields)
}

func objectOf(fields doc.Object) (_ any, err error) {
	object := make(doc.Object, len(fields))
	for key, field := range fields {
		if object[key], err = treeOf(field); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func listOf[T any](elements []T) (_ any, err error) {
	list := make([]any, len(elements))
	for i, element := range elements {
		if list[i], err = treeOf(element); err != nil {
			return nil, err
		}
	}
	return list, nil
}
