package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// value is a Rego value of which only some is known: a [term], a [composite], a [stream],
// a [tally] or a [position].
type value interface {
	// possible returns the kinds that the value may have.
	possible() kinds
}

// asTerm is for a value that was made as a term, or whose kinds only a term can have.
func asTerm(v value) *term {
	return v.(*term) //nolint:forcetypeassert // Anything else is a bug, which convert reports as that policy's failure.
}

// term is a value that one CEL expression yields. It is never a set.
type term struct {
	e     *expr.Expr
	kinds kinds
	// assumed marks kinds that are only those of a namesake in a built-in type.
	assumed bool
	// rough marks a value that is not quite Rego's, in its order or spelling, and will only do for a message.
	rough bool
	// shuffled marks a rough list that is wrong only in its order.
	shuffled bool
	// formatted marks the result of sprintf.
	formatted bool
}

// composite is an array, an object or a set that is written out. The keys of an array
// are its indexes, and those of a set its items.
type composite struct {
	kind        kinds
	keys, items []value
}

// stream is a collection whose members are worked out anew wherever it is read.
type stream struct {
	kind kinds
	name string
	// members may leave out those whose key does not fit the pattern, in which nil fits all.
	// It may repeat a member unless it is an array's and exact is set. An array's have no keys.
	members func(p path, pattern value, exact bool) []solution
	// field, if set, looks up a constant key.
	field func(p path, key string) []solution
	// whole and dropped are set for a subset: what it was taken from, and the rest of that.
	whole, dropped value
}

// tally is the count of a stream. Most are compared with zero, which needs no counting.
type tally struct{ of *stream }

// position is an index that is only ever used to read its element again.
type position struct{ element value }

func (v *term) possible() kinds      { return v.kinds }
func (v *composite) possible() kinds { return v.kind }
func (v *stream) possible() kinds    { return v.kind }
func (*tally) possible() kinds       { return integerKind }
func (*position) possible() kinds    { return integerKind }

func constant(scalar any) *term {
	if scalar == nil {
		return &term{e: expr.Lit(nil), kinds: nullKind}
	}
	e := expr.Lit(scalar)
	if e.Form() == schema.Number {
		return &term{e: e, kinds: fractionKind}
	}
	return &term{e: e, kinds: kindsOfForm(e.Form())}
}

func text(e *expr.Expr) *term    { return narrow(&term{e: e, kinds: anyKind}, textKind) }
func integer(e *expr.Expr) *term { return narrow(&term{e: e, kinds: anyKind}, integerKind) }
func double(e *expr.Expr) *term  { return narrow(&term{e: e, kinds: anyKind}, fractionKind) }
func boolean(e *expr.Expr) *term { return &term{e: e, kinds: booleanKind} }

// typed returns e with the kinds that its schemas allow.
func typed(e *expr.Expr) *term {
	if e.Op == expr.OpLiteral {
		return constant(e.Literal)
	}
	if len(e.Schemas()) == 0 {
		return &term{e: e, kinds: kindsOfForm(e.Form())}
	}
	v := &term{e: e}
	for _, node := range e.Schemas() {
		v.kinds |= kindsOfNode(node)
	}
	return v
}

// part returns e as a value that lies within v.
func (v *term) part(e *expr.Expr) *term {
	inner := typed(e)
	inner.assumed, inner.rough = v.assumed, v.rough && !v.shuffled
	return inner
}

func (v *term) with(e *expr.Expr) *term {
	changed := *v
	changed.e = e
	return &changed
}

// nodes returns v's schemas, or one that says as much as its kinds do.
func (v *term) nodes() []*schema.Node {
	if len(v.e.Schemas()) > 0 {
		return v.e.Schemas()
	}
	return []*schema.Node{{Form: v.kinds.form()}}
}

func listOf(e *expr.Expr, elements ...*schema.Node) *term {
	lists := make([]*schema.Node, len(elements))
	for i, element := range elements {
		lists[i] = &schema.Node{Form: schema.List, Element: element}
	}
	return &term{e: e.As(lists...), kinds: arrayKind}
}

func newArray(items ...value) *composite {
	array := &composite{kind: arrayKind, items: items}
	for i := range items {
		array.keys = append(array.keys, constant(i))
	}
	return array
}

// literal returns the Go value of a constant scalar.
func literal[T any](v value) (scalar T, ok bool) {
	if v, isTerm := v.(*term); isTerm && v.e.Op == expr.OpLiteral && !v.rough {
		scalar, ok = v.e.Literal.(T)
	}
	return scalar, ok
}

// fromAST returns the value of a term without variables, references or comprehensions.
func fromAST(ground *ast.Term) value {
	switch v := ground.Value.(type) {
	case ast.Boolean:
		return constant(bool(v))
	case ast.String:
		return constant(string(v))
	case ast.Number:
		if whole, ok := v.Int64(); ok {
			return constant(whole)
		}
		fraction, _ := v.Float64()
		return constant(fraction)
	case ast.Null:
		return constant(nil)
	}
	kind, parts := partsOf(ground)
	return assemble(kind, transform(parts, fromAST))
}

// partsOf returns the terms within a literal, an object's keys and values in turn. The kind is 0 for any other term.
func partsOf(written *ast.Term) (kind kinds, parts []*ast.Term) {
	add := func(part *ast.Term) { parts = append(parts, part) }
	switch v := written.Value.(type) {
	case *ast.Array:
		v.Foreach(add)
		return arrayKind, parts
	case ast.Set:
		v.Sorted().Foreach(add)
		return setKind, parts
	case ast.Object:
		for _, key := range v.Keys() {
			parts = append(parts, key, v.Get(key))
		}
		return objectKind, parts
	}
	return 0, nil
}

func assemble(kind kinds, parts []value) *composite {
	switch kind {
	case arrayKind:
		return newArray(parts...)
	case setKind:
		return &composite{kind: setKind, keys: parts, items: parts}
	}
	object := &composite{kind: objectKind}
	for entry := range slices.Chunk(parts, 2) {
		object.keys, object.items = append(object.keys, entry[0]), append(object.items, entry[1])
	}
	return object
}

// toAST returns v as a Rego term, or nil if it is not a constant.
func toAST(v value) *ast.Term {
	switch v := v.(type) {
	case *term:
		if known, ok := v.e.Constant(); ok && !v.rough {
			if converted, err := ast.InterfaceToValue(known); err == nil {
				return ast.NewTerm(converted)
			}
		}
	case *composite:
		keys, items := transform(v.keys, toAST), transform(v.items, toAST)
		switch {
		case slices.Contains(keys, nil) || slices.Contains(items, nil):
			return nil
		case v.kind == arrayKind:
			return ast.ArrayTerm(items...)
		case v.kind == setKind:
			return ast.SetTerm(items...)
		}
		object := ast.NewObject()
		for i, key := range keys {
			object.Insert(key, items[i])
		}
		return ast.NewTerm(object)
	}
	return nil
}

// identical reports whether two values are evidently one.
func identical(a, b value) bool {
	switch a := a.(type) {
	case *term:
		b, ok := b.(*term)
		return ok && a.kinds == b.kinds && a.rough == b.rough && expr.Equal(a.e, b.e)
	case *composite:
		b, ok := b.(*composite)
		return ok && a.kind == b.kind && slices.EqualFunc(a.keys, b.keys, identical) && slices.EqualFunc(a.items, b.items, identical)
	}
	return a == b
}

// dependsOn reports whether v may read the variable of one of p's loops.
func dependsOn(v value, p path) bool {
	switch v := v.(type) {
	case nil:
		return false
	case *term:
		return p.binds(v.e)
	case *composite:
		return slices.ContainsFunc(slices.Concat(v.keys, v.items), func(part value) bool { return dependsOn(part, p) })
	}
	return p.firstLoop() >= 0
}

func transform[From, To any](items []From, change func(From) To) []To {
	changed := make([]To, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

func flatMap[From, To any](items []From, expand func(From) []To) []To {
	return slices.Concat(transform(items, expand)...)
}
