package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"sanmon.dev/sanmon/internal/doc"
)

// Decode fills the struct behind target from the value at path, by its json tags.
// It reports each unknown field and wrong type with its line, and whether it succeeded.
func (b *Build) Decode(source *Source, path doc.Path, target any) bool {
	value, _ := doc.Lookup(source.Object, path...)
	check := shapeCheck{source: source}
	check.value(path, value, reflect.TypeOf(target), b.Lenient)
	if !check.Failed() {
		if err := doc.Into(value, target); err != nil {
			check.Errorf(source, path, "%v", err)
		}
	}
	b.Diagnostics = append(b.Diagnostics, check.Diagnostics...)
	return !check.Failed()
}

// OneOf reports an error unless value is empty or among allowed.
func (b *Build) OneOf(source *Source, path doc.Path, value string, allowed ...string) bool {
	if value == "" || slices.Contains(allowed, value) {
		return true
	}
	b.Errorf(source, path, "%q is not one of %s%s", value, strings.Join(allowed, ", "), Suggest(value, allowed))
	return false
}

// Suggest returns `; did you mean "x"?` for the known word nearest to word, or "".
func Suggest(word string, known []string) string {
	best, bestDistance := "", len(word)/4+2
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// shapeCheck compares a tree with a Go type. The JSON decoders find the same
// faults, but stop at the first and cannot say on which line it is.
type shapeCheck struct {
	Build
	source *Source
}

func (c *shapeCheck) value(path doc.Path, value any, want reflect.Type, lenient bool) {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if value == nil || want.Kind() == reflect.Interface || reflect.PointerTo(want).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return
	}
	if wanted := jsonTypeName(want); wanted != doc.TypeName(value) {
		c.Errorf(c.source, path, "wrong type: expected %s, found %s", wanted, doc.TypeName(value))
		return
	}
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			c.value(path.Index(i), element, want.Elem(), lenient)
		}
	case doc.Object:
		c.object(path, value, want, lenient)
	}
}

func (c *shapeCheck) object(path doc.Path, object doc.Object, want reflect.Type, lenient bool) {
	keys := slices.Sorted(maps.Keys(object))
	if want.Kind() == reflect.Map {
		for _, key := range keys {
			c.value(path.Child(key), object[key], want.Elem(), lenient)
		}
		return
	}
	fields := jsonFields(want)
	for _, key := range keys {
		if field, known := fields[key]; known {
			c.value(path.Child(key), object[key], field, lenient)
		} else {
			c.report(c.source, path.Child(key), lenient, "unknown field"+Suggest(key, slices.Sorted(maps.Keys(fields))))
		}
	}
}

func jsonFields(structure reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range structure.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}

func jsonTypeName(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Struct, kind == reflect.Map:
		return "object"
	case kind == reflect.String, t == reflect.TypeFor[[]byte]():
		return "string"
	case kind == reflect.Slice:
		return "list"
	case kind == reflect.Bool:
		return "boolean"
	default:
		return "number"
	}
}
