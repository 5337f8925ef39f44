package query

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// Value is what a query comes to. JMESPath lets one query be a list, a string or null by
// turns, so a Value keeps such cases apart until an operator has been applied to each.
type Value struct {
	// leaf is the value if there is no choice. An optional one is null where it has none.
	leaf   *expr.Expr
	choice *choice
	// items are the members of [a, b], and members makes the fields of a built-in variable.
	items   []Value
	members func(name string) Value
	// declared marks a member that is there even where it is null.
	declared bool

	// fails is when Kyverno's evaluation is an error, and then so is that of the CEL. Nil is never.
	fails *expr.Expr
	// unsure says that it can also fail in ways that CEL cannot test for.
	unsure bool
}

type choice struct {
	when            *expr.Expr
	then, otherwise Value
	// blank is set for a || b, where a is false only if it is null or blank. Whole is a with blank for null.
	blank *expr.Expr
	whole Value
}

// Of returns e as a value. An optional one is null where it has none.
func Of(e *expr.Expr) Value {
	if e.Op == expr.OpNone {
		return null()
	}
	if e.Op == expr.OpList && len(e.Schemas()) == 0 && len(e.Args) > 0 && e.Args[0].Form() != schema.Any &&
		!slices.ContainsFunc(e.Args, func(element *expr.Expr) bool { return element.Form() != e.Args[0].Form() }) {
		e = e.As(&schema.Node{Form: schema.List, Element: &schema.Node{Form: e.Args[0].Form()}})
	}
	return Value{leaf: e}
}

func null() Value { return Of(expr.Lit(nil)) }

// IsNull reports whether e is the constant null.
func IsNull(e *expr.Expr) bool { return e.Is(nil) }

// isPlain reports whether v is one expression that always has a value other than null.
func (v Value) isPlain() bool {
	return v.choice == nil && v.members == nil && v.items == nil && !v.leaf.Optional() && !IsNull(v.leaf) && !v.isFailure()
}

// Fails tells when the evaluation is an error, as far as CEL can test for that.
func (v Value) Fails() *expr.Expr {
	if v.fails == nil {
		return expr.Lit(false)
	}
	return v.fails
}

// Unsure reports whether the evaluation can fail in ways that [Value.Fails] leaves out.
func (v Value) Unsure() bool { return v.unsure }

// MayFail reports whether the evaluation can be an error at all.
func (v Value) MayFail() bool { return v.unsure || !v.Fails().Is(false) }

// After returns v, failing also where one of earlier does.
func (v Value) After(earlier ...Value) Value {
	for _, other := range slices.Backward(earlier) {
		v.fails, v.unsure = expr.Or(other.Fails(), v.Fails()), v.unsure || other.unsure
	}
	return v
}

func (v Value) bare() Value {
	v.fails, v.unsure = nil, false
	return v
}

func (v Value) alwaysThere() Value {
	v.declared = true
	return v
}

func (v Value) risky() Value {
	v.unsure = true
	return v
}

// Choose is then or otherwise, and evaluates only that one.
func Choose(when *expr.Expr, then, otherwise Value) Value {
	switch {
	case when.Is(true):
		return then
	case when.Is(false):
		return otherwise
	case when.Op == expr.OpNot:
		return Choose(when.Args[0], otherwise, then)
	}
	chosen := merge(when, then.bare(), otherwise.bare())
	chosen.fails, chosen.unsure = either(when, then.Fails(), otherwise.Fails()), then.unsure || otherwise.unsure
	return chosen
}

func merge(when *expr.Expr, then, otherwise Value) Value {
	if same(then, otherwise) {
		return then
	}
	if when.Op == expr.OpPresent && then.choice == nil && otherwise.choice == nil && then.items == nil {
		if merged := withoutGuard(when.Args[0], then, otherwise); merged != nil {
			return Of(merged)
		}
	}
	if !then.isPlain() || !otherwise.isPlain() || then.leaf.Form() != otherwise.leaf.Form() || then.leaf.Form() == schema.Any ||
		holdsNull(then.leaf) || holdsNull(otherwise.leaf) {
		return Value{choice: &choice{when: when, then: then, otherwise: otherwise}}
	}
	if then.leaf.Form() == schema.Boolean {
		return Of(either(when, then.leaf, otherwise.leaf))
	}
	merged := expr.If(when, then.leaf, otherwise.leaf)
	if len(then.leaf.Schemas()) > 0 {
		merged = merged.As(then.leaf.Schemas()...)
	}
	return Of(merged)
}

// withoutGuard returns one expression for "then if field is present, else otherwise", or nil.
func withoutGuard(field *expr.Expr, then, otherwise Value) *expr.Expr {
	value := field.Value()
	switch isField := expr.Equal(then.leaf, value); {
	case isField && IsNull(otherwise.leaf):
		return field.As(then.leaf.Schemas()...)
	case !then.leaf.Contains(func(e *expr.Expr) bool { return expr.Equal(e, value) }):
		return nil
	case otherwise.isFailure():
		return then.leaf
	case !otherwise.isPlain(), then.leaf.Form() == schema.Quantity && compare.ReadsAsQuantity(otherwise.leaf).Is(false):
		return nil
	case isField && (then.leaf.Form() == otherwise.leaf.Form() || isLoose(then.leaf) || isMapping(then.leaf) && isMapping(otherwise.leaf)):
		return field.As(then.leaf.Schemas()...).Or(otherwise.leaf)
	}
	if then.leaf.Form() == schema.Boolean {
		return nil
	}
	for _, blank := range []*expr.Expr{expr.List(), expr.Map()} {
		if fits(value, blank) && expr.Equal(emptied(expr.Replace(then.leaf, value, blank)), otherwise.leaf) {
			return expr.Replace(then.leaf, value, field.Or(blank)).As(then.leaf.Schemas()...)
		}
	}
	return nil
}

// emptied folds what is done to an empty list.
func emptied(e *expr.Expr) *expr.Expr {
	if e.Op != expr.OpMethod && e.Op != expr.OpLoop && e.Op != expr.OpCall || len(e.Args) == 0 {
		return e
	}
	first := emptied(e.Args[0])
	if first.Is([]any{}) && (e.Name == "flatten" || e.Name == "sort") {
		return first
	}
	return e.With(slices.Concat([]*expr.Expr{first}, e.Args[1:])...)
}

// isLoose reports whether e's schema lets it have values of several types.
func isLoose(e *expr.Expr) bool {
	return e.Form() == schema.Any || e.Form() == schema.IntOrString || e.Form() == schema.Quantity
}

func isMapping(e *expr.Expr) bool { return e.Form() == schema.Map || e.Form() == schema.Object }

// fits reports whether e can have the form of example.
func fits(e, example *expr.Expr) bool {
	return e.Form() == schema.Any || e.Form() == example.Form() || isMapping(e) && isMapping(example)
}

// either chooses between two booleans.
func either(when, then, otherwise *expr.Expr) *expr.Expr {
	switch {
	case expr.Equal(then, otherwise):
		return then
	case otherwise.Is(false):
		return expr.And(when, then)
	case otherwise.Is(true):
		return expr.Implies(when, then)
	case then.Is(true):
		return expr.Or(when, otherwise)
	case then.Is(false):
		return expr.And(expr.Not(when), otherwise)
	}
	return expr.If(when, then, otherwise)
}

func same(a, b Value) bool {
	return a.choice == nil && b.choice == nil && a.members == nil && b.members == nil && expr.Equal(a.leaf, b.leaf)
}

// each applies change to every case of v.
func (v Value) each(change func(Value) Value) Value {
	c := v.choice
	switch {
	case v.isFailure():
		return failure()
	case c == nil:
		return change(v.bare()).After(v)
	}
	otherwise := c.otherwise.each(change)
	if c.blank != nil && same(change(Of(c.blank)), otherwise) {
		return c.whole.each(change).After(v)
	}
	return Choose(c.when, c.then.each(change), otherwise).After(v)
}

// Map applies change to every case of v. It is given null, or an expression that is not optional.
func (v Value) Map(change func(*expr.Expr) Value) Value {
	return v.each(func(v Value) Value {
		if !v.leaf.Optional() {
			return change(v.leaf)
		}
		return Choose(v.leaf.Present(), change(v.leaf.Value()), change(expr.Lit(nil)))
	})
}

// instead returns v with fallback in place of null.
func (v Value) instead(fallback Value) Value {
	return v.each(func(v Value) Value {
		switch {
		case IsNull(v.leaf):
			return fallback
		case v.leaf.Optional():
			return Choose(v.leaf.Present(), Of(v.leaf.Value()), fallback)
		}
		return v
	})
}

// Expr returns v as one expression, which is not optional.
func (v Value) Expr() *expr.Expr {
	c := v.choice
	if c == nil {
		if v.leaf.Optional() && isTyped(v.leaf) {
			return expr.If(v.leaf.Present(), dyn(v.leaf.Value()), dyn(expr.Lit(nil)))
		}
		return v.leaf.Or(expr.Lit(nil))
	}
	then, otherwise := c.then.Expr(), c.otherwise.Expr()
	switch {
	case c.otherwise.isFailure():
		return expr.If(c.when, then, otherwise).AsForm(then.Form())
	case c.then.isFailure():
		return expr.If(c.when, then, otherwise).AsForm(otherwise.Form())
	case then.Form() == otherwise.Form() && !holdsNull(then) && !holdsNull(otherwise):
		return expr.If(c.when, then, otherwise)
	}
	return expr.If(c.when, dyn(then), dyn(otherwise))
}

// holdsNull reports whether e is a list of null, which CEL gives a type of its own.
func holdsNull(e *expr.Expr) bool { return e.Op == expr.OpList && slices.ContainsFunc(e.Args, IsNull) }

// Optional is like [Value.Expr], but a field that may be missing stays optional and null is [expr.None].
func (v Value) Optional() *expr.Expr {
	switch {
	case v.choice != nil:
		return v.Expr()
	case IsNull(v.leaf):
		return expr.None()
	}
	return v.leaf
}

// isTyped reports whether e is a part of what has a static type, unlike the objects: request, or a computed value.
func isTyped(e *expr.Expr) bool {
	for len(e.Args) > 0 && e.Name != "dyn" && e.Op != expr.OpListAll {
		if e.IsMethod("split") || e.IsLoop("map") || e.Op == expr.OpList || e.Op == expr.OpMap {
			return true
		}
		e = e.Args[0]
	}
	return e.IsIdent("request")
}

func dyn(e *expr.Expr) *expr.Expr {
	if e.Op == expr.OpSelect && !isTyped(e) {
		return e
	}
	return expr.Dyn(e)
}

// truth is JMESPath's: all but null, false and what is empty.
func (v Value) truth() Value {
	return v.Map(func(e *expr.Expr) Value { return Of(truth(e)) })
}

func truth(e *expr.Expr) *expr.Expr {
	if IsNull(e) {
		return expr.Lit(false)
	}
	switch e.Form() {
	case schema.Boolean:
		return e
	case schema.String:
		return expr.Ne(e, expr.Lit(""))
	case schema.List:
		return Some(e, func(*expr.Expr) *expr.Expr { return expr.Lit(true) })
	case schema.Object, schema.Map:
		return expr.Or(expr.Lit(e.AllSchemas(func(node *schema.Node) bool { return len(node.Required) > 0 })), expr.Binary(expr.Size(e), ">", expr.Lit(0)))
	case schema.Any:
		return expr.Not(expr.In(e, expr.List(expr.Lit(nil), expr.Lit(false), expr.Lit(""), expr.List(), expr.Map())))
	default:
		return expr.Lit(true)
	}
}

// or is v || fallback.
func (v Value) or(fallback Value) Value {
	leaves := slices.DeleteFunc(v.leaves(), IsNull)
	if len(leaves) == 0 {
		return v.instead(fallback)
	}
	example := Of(leaves[0])
	left := example.leaf
	if left.Form() == schema.Any && fallback.isPlain() {
		// A field without a schema is taken to be of its default's sort.
		left = left.AsForm(fallback.leaf.Form())
	}
	blank := blankOf(left)
	switch {
	case len(leaves) > 1:
	case blank == nil && left.Form() != schema.Any, example.leaf.Form() == schema.String && left.AllSchemas(func(node *schema.Node) bool { return node.ZeroIsUnset }):
		return v.instead(fallback)
	case blank == nil:
	case same(Of(blank), fallback):
		return v.instead(fallback)
	case left.Form() != schema.Boolean:
		whole := v.instead(Of(blank))
		when := truth(whole.Expr().AsForm(left.Form()))
		if example.leaf.Form() == schema.Any {
			when = expr.Ne(whole.Expr(), blank)
		}
		chosen := Choose(when, whole.bare(), fallback).After(v)
		if when.Op == expr.OpLiteral {
			return chosen
		}
		chosen.leaf, chosen.choice = nil, &choice{when: when, then: whole.bare(), otherwise: fallback.bare(), blank: blank, whole: whole.bare()}
		return chosen
	}
	return v.Map(func(e *expr.Expr) Value {
		if e.Form() == schema.Boolean {
			return Choose(e, Of(expr.Lit(true)), fallback)
		}
		return Choose(truth(e), Of(e), fallback)
	})
}

// leaves returns the cases of v that are not errors.
func (v Value) leaves() []*expr.Expr {
	switch {
	case v.isFailure():
		return nil
	case v.choice == nil:
		return []*expr.Expr{v.leaf}
	}
	return append(v.choice.then.leaves(), v.choice.otherwise.leaves()...)
}

// blankOf returns the one value of e's form that is false, or nil.
func blankOf(e *expr.Expr) *expr.Expr {
	switch e.Form() {
	case schema.String:
		return expr.Lit("")
	case schema.List:
		return expr.List()
	case schema.Map, schema.Object:
		return expr.Map()
	case schema.Boolean:
		return expr.Lit(false)
	default:
		return nil
	}
}

// Dynamic keeps CEL's checker from settling on a type for a value whose form is not known here.
func Dynamic(value *expr.Expr) *expr.Expr {
	if value.Op == expr.OpNamed && value.Args[0].Op == expr.OpSelect {
		return value
	}
	return dyn(value)
}
