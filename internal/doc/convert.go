package doc

import (
	"encoding/json"

	kjson "sigs.k8s.io/json"
)

// From converts any Go value that encodes as JSON to a tree. It is not for hot paths.
func From(value any) (any, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return Decode(string(text))
}

// Into fills the struct behind target from a tree, as kube-apiserver would: names
// are case-sensitive and integers stay int64. It is not for hot paths.
func Into(value, target any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(text, target)
}

// List converts a slice of tree values, such as strings or objects, to a list.
func List[T any](elements []T) []any {
	list := make([]any, len(elements))
	for i, element := range elements {
		list[i] = element
	}
	return list
}
