package change

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// Operations writes the change of a whole object as a JSON patch.
func (c *Change) Operations() Operations { return c.inside(expr.Lit("")).If(c.When) }

func (c *Change) at(path *expr.Expr) Operations {
	always, absent := expr.Lit(true), expr.Not(c.Current.Present())
	var operations Operations
	switch {
	case c.Value != nil:
		operations = Operations{
			Step(c.Given, "add", path, "value", c.Value),
			Step(expr.And(expr.Not(c.Given), c.Current.Present()), "remove", path, "", nil),
		}
	case len(c.Front) > 0:
		operations = Operations{Step(always, "add", path, "value", c.reordered())}
		position := 0
		for _, element := range c.Front {
			if !element.removes() {
				operations = append(operations, element.inside(Below(path, expr.Lit(position)))...)
				position++
			}
		}
		for _, update := range c.exclusive() {
			update.Over = expr.Filter(update.Over, "other", c.unnamed)
			operations = append(operations, update.operations(Below(path, expr.Add(update.Index, expr.Lit(position)).AsForm(schema.Integer)))...)
		}
	case len(c.Updates)+len(c.Missing) > 0:
		for _, update := range c.exclusive() {
			operations = append(operations, update.operations(Below(path, update.Index))...)
		}
		operations = append(operations, Create(expr.And(absent, c.fills()), path, expr.List()))
		for _, insertion := range slices.Backward(c.Missing) {
			operations = append(operations, Step(insertion.When, "add", Below(path, expr.Lit(0)), "value", insertion.Value))
		}
	default:
		operations = append(Operations{Create(expr.And(absent, c.fills()), path, expr.Map())}, c.inside(path)...)
	}
	return operations.If(c.When)
}

func (u Update) operations(path *expr.Expr) Operations {
	return u.inside(path).If(u.When).Repeat(u.Loop)
}

// inside changes the fields of an object that is there.
func (c *Change) inside(path *expr.Expr) Operations {
	var operations Operations
	for _, field := range c.Fields {
		own := field.at(Below(path, field.Key))
		for i := len(field.Loops) - 1; i >= 0; i-- {
			own = own.Repeat(field.Loops[i])
		}
		operations = append(operations, own...)
	}
	if c.Entries != nil {
		loop := NewLoop(c.Entries, "key", 0)
		key := loop.Element.AsForm(schema.String)
		value := c.Entries.At(key).Value()
		given := expr.Ne(expr.Dyn(value), expr.Lit(nil))
		operations = append(operations, Operations{
			Step(given, "add", Below(path, key), "value", value),
			Step(expr.And(expr.Not(given), c.Current.At(key).Present()), "remove", Below(path, key), "", nil),
		}.Repeat(loop)...)
	}
	return operations
}

// reordered is the list with the elements of Front first. One that is still to be changed starts as it was.
func (c *Change) reordered() *expr.Expr {
	var front []*expr.Expr
	for _, element := range c.Front {
		switch {
		case element.removes():
		case element.Value != nil:
			front = append(front, element.Value)
		default:
			var stub []expr.Entry
			for i, key := range c.Keys {
				if element.Names[i] != nil {
					stub = append(stub, expr.Entry{Key: expr.Lit(key), Value: element.Names[i]})
				}
			}
			front = append(front, element.Current.Or(expr.Map(stub...)))
		}
	}
	return expr.Add(expr.List(front...), expr.Filter(c.Current.Or(expr.List()), "other", c.unnamed))
}
