// Package change describes what a mutation does to an object, and writes that as an
// apply configuration or as a JSON patch. Every expression in it reads the object as it
// was before the mutation.
package change

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// Change is what becomes of one place: it is given a Value, or merged as an object
// (Fields, Entries) or as a list (Updates, Front, Missing). A place that is absent is created
// only if something is put into it.
type Change struct {
	// Current is what the place holds. It may be optional.
	Current *expr.Expr
	When    *expr.Expr

	// Value replaces Current if Given holds. Otherwise the place is removed.
	Value, Given *expr.Expr

	Fields []Field
	// Entries is a computed map of scalars, in which null removes its key.
	Entries *expr.Expr

	// Keys identify the elements of a list. A list of scalars has none.
	Keys []string
	// Updates change the elements that Front does not name. Only the first that fits an element applies.
	Updates []Update
	// Front are the elements that end up first, whether or not they were there.
	Front []Element
	// Missing are put before the others, once those are updated.
	Missing []Insertion
}

// Insertion is a new element of a list.
type Insertion struct{ When, Value *expr.Expr }

// Field changes the place under a key, once for each turn of its loops.
type Field struct {
	Key   *expr.Expr
	Loops []Loop
	*Change
}

// Update changes each element for which its loop's condition holds.
type Update struct {
	Loop
	*Change
}

// Element is a list element that is named by its keys, or a scalar that names itself.
type Element struct {
	// Names holds the value of each of the list's keys, or nil for one that is left open.
	Names []*expr.Expr
	*Change
}

// Loop ranges over a list.
type Loop struct {
	Over, Index, Element *expr.Expr
	// Only picks the elements.
	Only       *expr.Expr
	Descending bool
}

// NewLoop returns a loop over every element of an optional list. Depth keeps the indexes of nested loops apart.
func NewLoop(over *expr.Expr, name string, depth int) Loop {
	over = over.Or(expr.List())
	index := string("ijklmn"[depth%6])
	return Loop{Over: over, Index: expr.Local(index, expr.List()).AsForm(schema.Integer), Element: expr.Local(name, over), Only: expr.Lit(true)}
}

// Binds reports whether any of the expressions reads the loop's element or index.
func (l Loop) Binds(expressions ...*expr.Expr) bool {
	return reads(l.Index, expressions...) || reads(l.Element, expressions...)
}

// reads passes over the expressions that are nil.
func reads(variable *expr.Expr, expressions ...*expr.Expr) bool {
	return slices.ContainsFunc(expressions, func(e *expr.Expr) bool { return e != nil && e.Reads(variable) })
}

// Distinguishes reports whether a text differs in each turn, since it has the index or a name that is unique.
func (l Loop) Distinguishes(text *expr.Expr) bool {
	if text.IsBinary("+") {
		return slices.ContainsFunc(text.Args, l.Distinguishes)
	}
	return expr.Equal(text, expr.Call("string", l.Index)) || uniqueBy(l.Over, "name") && expr.Equal(text, l.Element.Field("name").Value())
}

// Some is true if test holds in some turn of the loop.
func (l Loop) Some(test *expr.Expr) *expr.Expr {
	test = expr.And(l.Only, test)
	switch {
	case reads(l.Index, test):
		return expr.Bind("exists", l.Over, l.Index, l.Element, test)
	case !reads(l.Element, test) && NeverEmpty(l.Over):
		return test
	default:
		return expr.Bind("exists", l.Over, l.Element, test)
	}
}

// NeverEmpty reports whether kube-apiserver demands an element in the list.
func NeverEmpty(list *expr.Expr) bool {
	if list.Op == expr.OpBinary {
		return slices.ContainsFunc(list.Args, NeverEmpty)
	}
	return list.Op == expr.OpSelect && list.Form() == schema.List && list.Args[0].Requires(list.Name) &&
		!list.SomeSchema(func(node *schema.Node) bool { return node.MayBeEmpty })
}

// Some is true if test holds in some turn of nested loops, the outermost first.
func Some(loops []Loop, test *expr.Expr) *expr.Expr {
	for _, loop := range slices.Backward(loops) {
		test = loop.Some(test)
	}
	return test
}

// Empty reports whether the change is known to do nothing.
func (c *Change) Empty() bool {
	return c.When.Is(false) || c.Value == nil && c.Entries == nil && len(c.Fields)+len(c.Updates)+len(c.Front)+len(c.Missing) == 0
}

// Expressions returns all that the change computes.
func (c *Change) Expressions() []*expr.Expr {
	all := []*expr.Expr{c.When, c.Value, c.Given, c.Entries}
	for _, field := range c.Fields {
		all = append(append(all, field.Key), field.Expressions()...)
		for _, loop := range field.Loops {
			all = append(all, loop.Over, loop.Only)
		}
	}
	for _, update := range c.Updates {
		all = append(append(all, update.Only), update.Expressions()...)
	}
	for _, element := range c.Front {
		all = slices.Concat(all, element.Names, element.Expressions())
	}
	for _, insertion := range c.Missing {
		all = append(all, insertion.When, insertion.Value)
	}
	return slices.DeleteFunc(all, func(e *expr.Expr) bool { return e == nil })
}

// fills is true if the change puts something into its place, given that the place is absent.
func (c *Change) fills() *expr.Expr {
	return Absent(c.writes(), c.Current)
}

// Absent simplifies e for the case that a place is absent.
func Absent(e, place *expr.Expr) *expr.Expr { return expr.Replace(e, place, expr.None()) }

// writes leaves out Updates, which need their list to be there.
func (c *Change) writes() *expr.Expr {
	if c.Entries != nil {
		return expr.Binary(expr.Size(c.Entries), ">", expr.Lit(0))
	}
	if c.Value != nil || len(c.Front)+len(c.Missing) > 0 {
		return expr.Lit(true)
	}
	var cases []*expr.Expr
	for _, field := range c.Fields {
		cases = append(cases, Some(field.Loops, expr.And(field.When, field.writes())))
	}
	return expr.Or(cases...)
}

// exclusive returns the updates with conditions that no two of them share.
func (c *Change) exclusive() []Update {
	updates := slices.Clone(c.Updates)
	for i := range updates {
		for _, earlier := range c.Updates[:i] {
			updates[i].Only = expr.And(updates[i].Only, expr.Not(expr.Replace(earlier.Only, earlier.Element, updates[i].Element)))
		}
	}
	return updates
}

// Is is true of the list element that e names.
func (e Element) Is(keys []string, element *expr.Expr) *expr.Expr {
	if len(keys) == 0 {
		return expr.Eq(element, e.Names[0])
	}
	var same []*expr.Expr
	for i, key := range keys {
		if e.Names[i] != nil {
			same = append(same, expr.Eq(element.Field(key).Or(expr.Lit("")), e.Names[i]))
		}
	}
	return expr.And(same...)
}

// unnamed is true of an element that Front does not name.
func (c *Change) unnamed(element *expr.Expr) *expr.Expr {
	var names, tests []*expr.Expr
	for _, front := range c.Front {
		names, tests = append(names, front.Names[0]), append(tests, front.Is(c.Keys, element))
	}
	switch len(c.Keys) {
	case 0:
		return expr.Not(expr.In(element, expr.List(names...)))
	case 1:
		return expr.Not(expr.In(element.Field(c.Keys[0]).Or(expr.Lit("")), expr.List(names...)))
	default:
		return expr.Not(expr.Or(tests...))
	}
}

func (c *Change) removes() bool { return c.Value != nil && c.Given.Is(false) }

// Each calls a function that returns true in every turn of the loop. It needs no macro of two variables.
func (l Loop) Each(call *expr.Expr) *expr.Expr {
	if !reads(l.Index, l.Only, call) {
		return expr.Bind("all", expr.Bind("filter", l.Over, l.Element, l.Only), l.Element, call)
	}
	body := expr.Replace(expr.If(l.Only, call, expr.Lit(true)), l.Element, l.Over.At(l.Index).Value())
	return expr.Bind("all", expr.Call("lists.range", expr.Size(l.Over)), l.Index, body)
}
