package kyverno

import (
	"reflect"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func locateElement(s *scope.Scope, list []any, index int) doc.Path {
	if path, found := locate(s, list); found {
		return path.Index(index)
	}
	path, _ := locate(s, list[index])
	return path
}

type locationsKey struct{}

// locate finds where in the request's object a query's result stands. Queries
// share the object's lists and objects, so their address tells.
func locate(s *scope.Scope, value any) (doc.Path, bool) {
	locations := policy.Memo(s.Request, locationsKey{}, func(request *policy.Request) map[address]doc.Path {
		locations := map[address]doc.Path{}
		mapAddresses(request.Subject(), nil, locations)
		return locations
	})
	path, found := locations[addressOf(value)]
	return path, found
}

type address struct {
	start  uintptr
	length int
}

// addressOf returns the zero address for a scalar and an empty list, which have none of their own.
func addressOf(value any) address {
	if node := reflect.ValueOf(value); node.Kind() == reflect.Map || node.Kind() == reflect.Slice && node.Len() > 0 {
		return address{node.Pointer(), node.Len()}
	}
	return address{}
}

func mapAddresses(value any, path doc.Path, locations map[address]doc.Path) {
	if at := addressOf(value); at != (address{}) {
		locations[at] = path
	}
	switch value := value.(type) {
	case doc.Object:
		for key, child := range value {
			mapAddresses(child, path.Child(key), locations)
		}
	case []any:
		for i, child := range value {
			mapAddresses(child, path.Index(i), locations)
		}
	}
}
