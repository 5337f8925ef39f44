package change

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// Operations are the steps of a JSON patch.
type Operations []Operation

// Operation is one step, taken only if When holds.
type Operation struct {
	When *expr.Expr
	// One of these is set: a JSONPatch{}, or a list of them.
	single, several *expr.Expr
	// creates is the path of the missing parent that the step adds, or nil.
	creates *expr.Expr
}

// Step returns an operation. Field is "value" or "from", and is left out if operand is nil.
func Step(when *expr.Expr, op string, path *expr.Expr, field string, operand *expr.Expr) Operation {
	fields := []expr.Entry{{Key: expr.Lit("op"), Value: expr.Lit(op)}, {Key: expr.Lit("path"), Value: path}}
	if operand != nil {
		fields = append(fields, expr.Entry{Key: expr.Lit(field), Value: operand})
	}
	return Operation{When: when, single: expr.Struct("JSONPatch", fields...)}
}

// Create returns the operation that adds a missing parent. In a loop it is done once for all turns that share it.
func Create(when, path, empty *expr.Expr) Operation {
	operation := Step(when, "add", path, "value", empty)
	operation.creates = path
	return operation
}

// Below returns the JSON pointer of a key or an index under parent.
func Below(parent, key *expr.Expr) *expr.Expr { return expr.Add(parent, expr.Lit("/"), escaped(key)) }

// Unescape returns the key that one step of a JSON pointer stands for.
func Unescape(step string) string { return strings.NewReplacer("~1", "/", "~0", "~").Replace(step) }

func escaped(key *expr.Expr) *expr.Expr {
	switch text, constant := key.Literal.(string); {
	case constant:
		return expr.Lit(strings.NewReplacer("~", "~0", "/", "~1").Replace(text))
	case key.Form() == schema.Integer:
		return expr.Call("string", key)
	default:
		return expr.Call("jsonpatch.escapeKey", key).AsForm(schema.String)
	}
}

// If holds the operations back unless condition is true.
func (operations Operations) If(condition *expr.Expr) Operations {
	guarded := slices.Clone(operations)
	for i := range guarded {
		guarded[i].When = expr.And(condition, guarded[i].When)
	}
	return guarded
}

// Repeat takes the operations in each turn of a loop.
func (operations Operations) Repeat(loop Loop) Operations {
	var before, body Operations
	for _, operation := range operations {
		switch {
		case operation.When.Is(false):
		case operation.creates != nil && !loop.Binds(operation.creates):
			outside, inside := split(operation.When, loop)
			operation.When = expr.And(outside, loop.Some(inside))
			before = append(before, operation)
		default:
			body = append(body, operation)
		}
	}
	if len(body) == 0 {
		return before
	}
	shared, body := body.Shared()
	only, turn := expr.And(loop.Only, shared), body.List()
	flat := turn.Op == expr.OpList && len(turn.Args) == 1
	if flat {
		turn = turn.Args[0]
	}
	var turns *expr.Expr
	switch {
	case !reads(loop.Index, only, turn):
		turns = expr.BindCollect(loop.Over, loop.Element, only, turn)
	case only.Is(true):
		turns = expr.Bind("transformList", loop.Over, loop.Index, loop.Element, turn)
	default:
		turns = expr.Bind("transformList", loop.Over, loop.Index, loop.Element, only, turn)
	}
	if loop.Descending {
		turns = turns.Call("reverse")
	}
	if !flat {
		turns = turns.Call("flatten")
	}
	return append(before, Operation{When: expr.Lit(true), several: turns})
}

// split parts a conjunction into the terms that are the same in every turn of a loop, and the others.
func split(condition *expr.Expr, loop Loop) (outside, inside *expr.Expr) {
	var same, varying []*expr.Expr
	for _, term := range condition.Demands() {
		if loop.Binds(term) {
			varying = append(varying, term)
		} else {
			same = append(same, term)
		}
	}
	return expr.And(same...), expr.And(varying...)
}

// Shared returns what all operations ask for, and the operations without it.
func (operations Operations) Shared() (*expr.Expr, Operations) {
	rest := slices.DeleteFunc(slices.Clone(operations), func(o Operation) bool { return o.When.Is(false) })
	if len(rest) == 0 {
		return expr.Lit(false), nil
	}
	shared := slices.Clone(rest[0].When.Demands())
	for _, operation := range rest[1:] {
		shared = slices.DeleteFunc(shared, func(term *expr.Expr) bool { return !among(term, operation.When.Demands()) })
	}
	for i := range rest {
		rest[i].When = expr.And(slices.DeleteFunc(slices.Clone(rest[i].When.Demands()), func(term *expr.Expr) bool { return among(term, shared) })...)
	}
	return expr.And(shared...), rest
}

func among(e *expr.Expr, list []*expr.Expr) bool {
	return slices.ContainsFunc(list, func(other *expr.Expr) bool { return expr.Equal(e, other) })
}

// List returns the operations as a list of JSONPatch{}.
func (operations Operations) List() *expr.Expr {
	list := expr.List()
	for i := 0; i < len(operations); {
		when, run := operations[i].When, expr.List()
		for ; i < len(operations) && expr.Equal(operations[i].When, when); i++ {
			if operations[i].single != nil {
				run = join(run, expr.List(operations[i].single))
			} else {
				run = join(run, operations[i].several)
			}
		}
		list = join(list, expr.If(when, run, expr.List()))
	}
	return list
}

// join is a + b, with neighbouring literals made one.
func join(a, b *expr.Expr) *expr.Expr {
	if a.Op == expr.OpBinary && a.Args[1].Op == expr.OpList && b.Op == expr.OpList {
		return expr.Add(a.Args[0], expr.Add(a.Args[1], b))
	}
	return expr.Add(a, b)
}
