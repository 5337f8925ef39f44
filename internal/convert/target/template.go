package target

import (
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

const placeholderStart = "(("

// generation writes a call that makes one object from a literal as a template, which reads like the object.
func (v *variables) generation(call *expr.Expr) api.Generation {
	if !call.IsMethod("Apply") {
		return api.Generation{Expression: v.print(call)}
	}
	objects := call.Args[len(call.Args)-1]
	if objects.Op != expr.OpList || len(objects.Args) != 1 || !isPlainMap(objects.Args[0]) || !isPlainMap(entriesOf(objects.Args[0])["metadata"]) {
		return api.Generation{Expression: v.print(call)}
	}
	object := doc.Get[doc.Object](v.template("", objects.Args[0]))
	if namespace := call.Args[1]; namespace != objects && !namespace.Is("") {
		object = doc.Set(object, doc.Path{"metadata", "namespace"}, v.template("namespace", namespace))
	}
	text, _ := YAML([]doc.Object{object}) // A document tree always encodes.
	template := &api.Template{Value: string(text)}
	if strings.Contains(template.Value, placeholderStart) {
		template.Interpolate = "cel"
	}
	return api.Generation{Template: template}
}

// isPlainMap reports whether e is a map literal whose keys a template can hold.
func isPlainMap(e *expr.Expr) bool {
	return e != nil && e.Op == expr.OpMap && 2*len(entriesOf(e)) == len(e.Args)
}

// entriesOf returns the entries that are always there, under a key that is plain text.
func entriesOf(literal *expr.Expr) map[string]*expr.Expr {
	entries := map[string]*expr.Expr{}
	for entry := range slices.Chunk(literal.Args, 2) {
		if key, isText := entry[0].Literal.(string); isText && !strings.Contains(key, placeholderStart) && !entry[1].Optional() {
			entries[key] = entry[1]
		}
	}
	return entries
}

// template returns the tree for e, the value of the field called name.
func (v *variables) template(name string, e *expr.Expr) any {
	switch text, isText := e.Literal.(string); {
	case isText:
		return strings.ReplaceAll(text, placeholderStart, `\`+placeholderStart)
	case e.Op == expr.OpLiteral:
		return e.Literal
	case e.Op == expr.OpList:
		list := make([]any, len(e.Args))
		for i, element := range e.Args {
			list[i] = v.template(name, element)
		}
		return list
	case isPlainMap(e):
		object, entries := doc.Object{}, entriesOf(e)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			object[key] = v.template(key, entries[key])
		}
		return object
	case e.IsBinary("+") && e.Form() == schema.String && !slices.ContainsFunc(e.Args, endsLikePlaceholder):
		return doc.Get[string](v.template(name, e.Args[0])) + doc.Get[string](v.template(name, e.Args[1]))
	}
	// A long expression would bury the object.
	if e.Op != expr.OpNamed && strings.Contains(e.String(), "\n") {
		e = expr.Named(name, e)
	}
	return placeholderStart + " " + v.print(e) + " ))"
}

// endsLikePlaceholder reports whether a text ends in what would run together with a placeholder after it.
func endsLikePlaceholder(e *expr.Expr) bool {
	for e.Op == expr.OpBinary {
		e = e.Args[1]
	}
	text, _ := e.Literal.(string)
	return strings.HasSuffix(text, "(") || strings.HasSuffix(text, `\`)
}
