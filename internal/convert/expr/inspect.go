package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/schema"
)

// IsIdent reports whether e is one of these globals.
func (e *Expr) IsIdent(names ...string) bool { return e.named(OpIdent, names) }

// IsSelect reports whether e selects one of these fields.
func (e *Expr) IsSelect(fields ...string) bool { return e.named(OpSelect, fields) }

// IsCall reports whether e calls one of these functions.
func (e *Expr) IsCall(functions ...string) bool { return e.named(OpCall, functions) }

// IsMethod reports whether e calls one of these methods.
func (e *Expr) IsMethod(methods ...string) bool { return e.named(OpMethod, methods) }

// IsLoop reports whether e is one of these macros.
func (e *Expr) IsLoop(macros ...string) bool { return e.named(OpLoop, macros) }

// IsBinary reports whether e applies one of these operators.
func (e *Expr) IsBinary(operators ...string) bool { return e.named(OpBinary, operators) }

func (e *Expr) named(op Op, names []string) bool { return e.Op == op && slices.Contains(names, e.Name) }

// IsAccess reports whether e is a selection or an index.
func (e *Expr) IsAccess() bool { return e.Op == OpSelect || e.Op == OpIndex }

// HasNeed reports whether e itself asks for an ability that not every target has.
func (e *Expr) HasNeed() bool { return e.Need != nil }

// Reads reports whether e reads a loop's variable.
func (e *Expr) Reads(variable *Expr) bool {
	if e.Op == OpLocal {
		return Equal(e, variable)
	}
	return e.Op != OpNamed && slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Reads(variable) })
}

// Opposite returns the side of a comparison that stands opposite a loop's variable and does not read it, or nil.
func (e *Expr) Opposite(variable *Expr) *Expr {
	for i, side := range e.Args {
		if other := e.Args[1-i]; Equal(side, variable) && !other.Reads(variable) {
			return other
		}
	}
	return nil
}

// AllSchemas reports whether e's schema is known in every kind, and passes test there.
func (e *Expr) AllSchemas(test func(*schema.Node) bool) bool {
	return len(e.schemas) > 0 && !slices.ContainsFunc(e.schemas, func(node *schema.Node) bool { return node == nil || !test(node) })
}

// SomeSchema reports whether e's schema passes test in a kind where it is known.
func (e *Expr) SomeSchema(test func(*schema.Node) bool) bool {
	return slices.ContainsFunc(e.schemas, func(node *schema.Node) bool { return node != nil && test(node) })
}

// Requires reports whether e's schema demands a field in every kind.
func (e *Expr) Requires(field string) bool {
	return e.AllSchemas(func(node *schema.Node) bool { return slices.Contains(node.Required, field) })
}
