package change

import (
	"slices"
	"strings"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/mutation"
	"sanmon.dev/sanmon/internal/schema"
)

// Configuration is a change written as an apply configuration.
type Configuration struct {
	// Object is to be applied only if When holds.
	When, Object *expr.Expr
	// ReplacesAtomic tells that Object holds a list or a map that is replaced whole.
	ReplacesAtomic bool
}

// Configuration reports false if an apply configuration would mean something else in one
// of the kinds: it cannot remove, it replaces an atomic map, and it knows only built-in types here.
func (c *Change) Configuration(kinds []runtimeschema.GroupVersionKind) (Configuration, bool) {
	w := &configurationWriter{kinds: kinds, possible: len(kinds) > 0, lone: c.isLone()}
	when, object := w.change(c, nil)
	return Configuration{when, object, w.atomic}, w.possible
}

type configurationWriter struct {
	kinds            []runtimeschema.GroupVersionKind
	possible, atomic bool
	// lone is set if there is only one value to write, whose condition can then stand before the whole.
	lone bool
}

func (c *Change) isLone() bool { return c.Value != nil || len(c.Fields) == 1 && c.Fields[0].isLone() }

func (w *configurationWriter) need(met bool) { w.possible = w.possible && met }

func (w *configurationWriter) shape(path doc.Path) mutation.Shape {
	var first mutation.Shape
	for i, kind := range w.kinds {
		shape, known := mutation.ShapeAt(kind, path)
		if i == 0 {
			first = shape
		}
		w.need(known && shape.Atomic == first.Atomic && slices.Equal(shape.Keys, first.Keys))
	}
	return first
}

func typeName(path doc.Path) string { return strings.Join(append([]string{"Object"}, path...), ".") }

// change returns a value, and the condition under which it is to be written.
func (w *configurationWriter) change(c *Change, path doc.Path) (when, value *expr.Expr) {
	shape := w.shape(path)
	switch {
	case c.Value != nil:
		return w.replacement(c, path, shape)
	case len(c.Updates)+len(c.Front)+len(c.Missing) > 0:
		w.need(len(c.Keys) == 1 && slices.Equal(shape.Keys, c.Keys))
		if !w.possible {
			return c.When, expr.List()
		}
		return w.list(c, path)
	}
	w.need(!shape.Atomic && c.Entries == nil)
	return w.object(c, path)
}

func (w *configurationWriter) replacement(c *Change, path doc.Path, shape mutation.Shape) (when, value *expr.Expr) {
	w.need(c.Given.Is(true))
	onlyIfAbsent := expr.Replace(c.When, c.Current.Present(), expr.Lit(true)).Is(false)
	if isScalar(c.Current) {
		if !w.lone && expr.Equal(c.When, expr.Not(c.Current.Present())) {
			return expr.Lit(true), c.Current.Or(c.Value)
		}
		return c.When, c.Value
	}
	w.need(shape.Atomic || onlyIfAbsent)
	return c.When, w.typed(c.Value, c.Current.Schemas(), path)
}

func isScalar(e *expr.Expr) bool { return e.Form() >= schema.String }

// typed writes the maps of a literal as the Object types that their places call for.
func (w *configurationWriter) typed(value *expr.Expr, nodes []*schema.Node, path doc.Path) *expr.Expr {
	w.atomic = w.shape(path).Atomic || w.atomic
	place := expr.Ident("place").As(nodes...)
	switch form := place.Form(); {
	case isScalar(place):
		return value
	case form == schema.List && value.Op == expr.OpList:
		// Kyverno turns an empty list into null.
		w.need(len(value.Args) > 0)
		var elements []*expr.Expr
		for _, element := range value.Args {
			elements = append(elements, w.typed(element, place.At(expr.Lit(0)).Schemas(), path))
		}
		return expr.List(elements...)
	case form == schema.Map && value.Op == expr.OpMap:
		w.need(isScalar(place.Field("key")))
		return value
	case form == schema.Object && value.Op == expr.OpMap:
		var fields []expr.Entry
		for entry := range slices.Chunk(value.Args, 2) {
			key := w.fieldName(entry[0])
			fields = append(fields, expr.Entry{Key: entry[0], Value: w.typed(entry[1], place.Field(key).Schemas(), path.Child(key))})
		}
		return expr.Struct(typeName(path), fields...)
	}
	w.need(false)
	return value
}

func (w *configurationWriter) fieldName(key *expr.Expr) string {
	name, constant := key.Literal.(string)
	w.need(constant && expr.Identifier(name) == name)
	return name
}

func (w *configurationWriter) object(c *Change, path doc.Path) (when, value *expr.Expr) {
	isMap := c.Current.Form() == schema.Map
	w.need(isMap && isScalar(c.Current.Field("key")) || c.Current.Form() == schema.Object)
	var entries []expr.Entry
	var conditions []*expr.Expr
	for _, field := range c.Fields {
		name := "key"
		if !isMap {
			name = w.fieldName(field.Key)
		}
		w.need(len(field.Loops) == 0)
		condition, value := w.change(field.Change, path.Child(name))
		entries, conditions = append(entries, expr.Entry{Key: field.Key, Value: value}), append(conditions, condition)
	}
	if len(conditions) > 0 && !slices.ContainsFunc(conditions, func(e *expr.Expr) bool { return !expr.Equal(e, conditions[0]) }) {
		when = expr.And(c.When, conditions[0])
	} else {
		when = expr.And(c.When, expr.Or(c.Current.Present(), c.fills()))
		for i, condition := range conditions {
			if !condition.Is(true) {
				w.need(!isMap)
				entries[i] = optional(entries[i], condition)
			}
		}
	}
	if isMap {
		return when, expr.Map(entries...)
	}
	return when, expr.Struct(typeName(path), entries...)
}

// optional returns a field that is left out unless condition holds.
func optional(field expr.Entry, condition *expr.Expr) expr.Entry {
	name, _ := field.Key.Literal.(string)
	return expr.Entry{Key: expr.Lit("?" + name), Value: expr.If(condition, expr.Call("optional.of", field.Value), expr.Call("optional.none"))}
}

func (w *configurationWriter) list(c *Change, path doc.Path) (when, value *expr.Expr) {
	key := c.Keys[0]
	if len(c.Front) == 0 {
		var parts []*expr.Expr
		for _, update := range c.exclusive() {
			condition, element := w.element(update.Change, path, key, update.Element.Field(key).Value())
			only := expr.And(update.Only, condition)
			w.need(!reads(update.Index, only, element))
			parts = append(parts, expr.BindCollect(c.Current.Value(), update.Element, only, element))
		}
		// Naming elements out of their order would move them.
		w.need(len(parts) == 1 && uniqueBy(c.Current, key))
		return expr.And(c.When, c.Current.Present()), expr.Add(parts...)
	}
	// A new element goes to the end, unless the others are named after it. Only distinct ones can be.
	w.need(uniqueBy(c.Current, key) && len(c.Updates) == 0)
	var front []*expr.Expr
	for _, named := range c.Front {
		condition, element := w.element(named.Change, path, key, named.Names[0])
		w.need(condition.Is(true))
		front = append(front, element)
	}
	rest := NewLoop(c.Current, "other", 0)
	stub := expr.Struct(typeName(path), expr.Entry{Key: expr.Lit(key), Value: rest.Element.Field(key).Value()})
	return c.When, expr.Add(expr.List(front...), expr.BindCollect(rest.Over, rest.Element, c.unnamed(rest.Element), stub))
}

func (w *configurationWriter) element(c *Change, path doc.Path, key string, name *expr.Expr) (when, value *expr.Expr) {
	w.need(c.Value == nil)
	identity := expr.Entry{Key: expr.Lit(key), Value: name}
	if len(c.Fields) == 0 {
		return c.When, expr.Struct(typeName(path), identity)
	}
	when, value = w.object(c, path)
	return when, value.With(append([]*expr.Expr{identity.Key, identity.Value}, value.Args...)...)
}

// uniqueBy reports whether kube-apiserver refuses two elements with the same key.
func uniqueBy(list *expr.Expr, key string) bool {
	return list.AllSchemas(func(node *schema.Node) bool { return node.UniqueBy == key })
}
