package defaults

import (
	"maps"
	"math"
	"reflect"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
)

var metadataShape = sync.OnceValue(func() *shape { return newShape(reflect.TypeFor[metav1.ObjectMeta]()) })

// resource decodes a custom resource by its OpenAPI schema, which may be nil.
func (d *decoder) resource(object, schema doc.Object) doc.Object {
	body := maps.Clone(object)
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		delete(body, key)
	}
	if schema != nil {
		body = d.properties(body, schema, false)
	}
	for key, value := range object {
		switch key {
		case "apiVersion", "kind":
			body[key] = value
		case "metadata":
			d.enter(key)
			body[key] = d.value(value, metadataShape())
			d.leave()
		}
	}
	return body
}

// custom prunes and defaults a value. preserve says that the list around it keeps unknown fields.
func (d *decoder) custom(value any, schema doc.Object, preserve bool) any {
	if value == nil || schema == nil {
		return value
	}
	switch wanted := schema["type"]; wanted {
	case "object":
		object := expect[doc.Object](d, value, "object")
		if object != nil && schema["x-kubernetes-embedded-resource"] == true {
			return d.resource(object, schema)
		}
		return d.properties(object, schema, preserve)
	case "array":
		return d.items(expect[[]any](d, value, "list"), schema, preserve)
	case "integer":
		return d.integer(value, math.MaxInt64)
	case "string", "boolean", "number":
		if name := doc.TypeName(value); name != wanted {
			d.failf("wrong type: expected %s, found %s", wanted, name)
		}
	}
	return value
}

func (d *decoder) items(list []any, schema doc.Object, preserve bool) []any {
	items := doc.Get[doc.Object](schema, "items")
	decoded := make([]any, len(list))
	for i, value := range list {
		if value == nil && items["nullable"] != true {
			value = items["default"]
		}
		d.enter(strconv.Itoa(i))
		decoded[i] = d.custom(value, items, preserve || preserves(schema))
		d.leave()
	}
	return decoded
}

func (d *decoder) properties(object, schema doc.Object, preserve bool) doc.Object {
	properties := doc.Get[doc.Object](schema, "properties")
	decoded := make(doc.Object, len(object))
	set := func(key string, value, declared any) {
		property, _ := declared.(doc.Object)
		if value == nil && property != nil && property["nullable"] != true {
			if value = property["default"]; value == nil {
				return
			}
		}
		d.enter(key)
		decoded[key] = d.custom(value, property, false)
		d.leave()
	}
	for key, value := range object {
		if property, ok := properties[key]; ok {
			set(key, value, property)
		} else if others := schema["additionalProperties"]; others != nil || preserve || preserves(schema) {
			set(key, value, others)
		} else {
			d.unknown = append(d.unknown, d.path.Child(key))
		}
	}
	for key, property := range properties {
		if _, given := object[key]; !given {
			if value, _ := doc.Lookup(property, "default"); value != nil {
				set(key, value, property)
			}
		}
	}
	return decoded
}

func preserves(schema doc.Object) bool { return schema["x-kubernetes-preserve-unknown-fields"] == true }
