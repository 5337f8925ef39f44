package target

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// withValues puts the values of p's parameters in their place, so that the policy stands alone.
// Each setting becomes a variable of its name, and the tests for absent ones fold away.
func withValues(p *form.Policy) *form.Policy {
	var values doc.Object
	if p.Parameters != nil {
		values = p.Parameters.Values
	}
	// Verbatim text may ask anything of a value, so the checker must not know its type.
	whole := expr.Named("params", expr.Dyn(expr.Lit(values)))
	var change func(*expr.Expr) *expr.Expr
	change = func(e *expr.Expr) *expr.Expr {
		switch e.Op {
		case expr.OpParams:
			return whole
		case expr.OpBinary:
			// A setting that only picks a mode takes the code for the other modes with it.
			if e.Name == "==" || e.Name == "!=" {
				if decided := expr.Replace(e, expr.Params(nil), expr.Lit(values)); decided.Op == expr.OpLiteral {
					return decided
				}
			}
		case expr.OpVerbatim:
			return e.With(expr.Rewrite(expr.List(e.Args...), func(node *expr.Expr) *expr.Expr {
				if node.Op == expr.OpSelect {
					return nil
				}
				return change(node)
			}).Args...)
		}
		return setting(e, values, change)
	}
	return p.Rewrite(change)
}

// setting returns the value of an access to the parameters, or nil if e is something else.
func setting(e *expr.Expr, values doc.Object, change func(*expr.Expr) *expr.Expr) *expr.Expr {
	name, root := "", e
	for ; slices.Contains([]expr.Op{expr.OpSelect, expr.OpIndex, expr.OpOrValue, expr.OpPresent}, root.Op); root = root.Args[0] {
		if root.Op == expr.OpIndex && root.Args[1].Op != expr.OpLiteral {
			return nil
		}
		if name == "" && root.Op == expr.OpSelect {
			name = root.Name
		}
	}
	if root.Op != expr.OpParams {
		return nil
	}
	value := expr.Replace(e, root, expr.Lit(values))
	switch _, constant := value.Constant(); {
	case value.Op == expr.OpNone && !e.Optional():
		return expr.Dyn(value.Value())
	case !constant:
		return expr.Rewrite(value, change)
	case name == "", value.Is(""), value.Is(nil), value.Form() == schema.Boolean, value.Op != expr.OpLiteral && len(value.Args) == 0:
		return value
	case value.Op == expr.OpLiteral, isTextList(value):
		return expr.Named(name, value)
	}
	// The fields of an element may be absent or of any type, whatever these values have.
	return expr.Named(name, expr.Dyn(value))
}

func isTextList(e *expr.Expr) bool {
	return e.Op == expr.OpList && !slices.ContainsFunc(e.Args, func(element *expr.Expr) bool { return element.Form() != schema.String })
}
