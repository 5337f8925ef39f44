package schema

import (
	"math"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// FromOpenAPI converts the structural schema of a custom resource or of a constraint's parameters.
func FromOpenAPI(openAPIV3Schema doc.Object) *Node {
	source := openAPIV3Schema
	node := plain(formOf(source))
	switch node.Form {
	case Object:
		node.Fields = map[string]*Node{}
		for name := range doc.Get[doc.Object](source, "properties") {
			node.Fields[name] = FromOpenAPI(doc.Get[doc.Object](source, "properties", name))
		}
		for _, entry := range doc.Get[[]any](source, "required") {
			name, _ := entry.(string)
			if _, defaulted := doc.Lookup(source, "properties", name, "default"); node.Fields[name] != nil && !defaulted {
				node.Required = append(node.Required, name)
			}
		}
	case Map:
		node.Element = FromOpenAPI(doc.Get[doc.Object](source, "additionalProperties"))
		node.MayBeEmpty = doc.Get[int64](source, "minProperties") == 0
	case List:
		node.Element = FromOpenAPI(doc.Get[doc.Object](source, "items"))
		node.MayBeEmpty = doc.Get[int64](source, "minItems") == 0
		if keys := doc.Get[[]any](source, "x-kubernetes-list-map-keys"); len(keys) == 1 {
			node.UniqueBy, _ = keys[0].(string)
		}
	default:
		node.constrainScalar(source)
	}
	return node
}

func formOf(source doc.Object) Form {
	declared := doc.Get[string](source, "type")
	switch {
	case doc.Get[bool](source, "x-kubernetes-int-or-string"):
		// controller-gen marks a quantity only by the suffixes in its pattern.
		if strings.Contains(doc.Get[string](source, "pattern"), "KMGTPE") {
			return Quantity
		}
		return IntOrString
	case source["properties"] != nil:
		return Object
	case source["items"] != nil:
		return List
	}
	return map[string]Form{"object": Map, "array": List, "string": String, "integer": Integer, "number": Number, "boolean": Boolean}[declared]
}

func (n *Node) constrainScalar(source doc.Object) {
	if values := doc.Get[[]any](source, "enum"); len(values) > 0 {
		n.enumerate(values)
		return
	}
	switch format := doc.Get[string](source, "format"); {
	case n.Form == Integer:
		n.bound(limit(source["minimum"], math.MinInt64), limit(source["maximum"], math.MaxInt64))
	case n.Form == String && format == "date-time":
		n.Examples = formats()["time"].examples
	case n.Form == String && format == "byte":
		n.Examples = formats()["base64"].examples
	}
	for _, keyword := range []string{"example", "default"} {
		if value := source[keyword]; value != nil && n.Check(value) == nil {
			others := slices.DeleteFunc(slices.Clone(n.Examples), func(other any) bool { return doc.Equal(other, value) })
			n.Examples = append([]any{value}, others...)
		}
	}
}

func limit(value any, otherwise int64) int64 {
	if number, ok := value.(int64); ok {
		return number
	}
	return otherwise
}
