package query

import (
	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// callWithReference translates the functions that take &expression. It reports false for any other.
func (t *translator) callWithReference(name string, args []syntax.ASTNode, current Value) (Value, bool) {
	reference, known := map[string]int{"map": 0, "sort_by": 1, "max_by": 1, "min_by": 1}[name]
	if !known || len(args) != 2 || args[reference].NodeType != syntax.ASTExpRef {
		return Value{}, false
	}
	of := func(element *expr.Expr) Value { return t.node(args[reference].Children[0], Of(element), readsAsNull) }
	return t.node(args[1-reference], current, readsAsNull).Map(func(list *expr.Expr) Value {
		if !accepts('l', list) {
			return failure()
		}
		list = AsList(list)
		each := func(element *expr.Expr) *expr.Expr { return of(element).Expr() }
		element := expr.Local(ElementName(list), list)
		key := of(element)
		switch {
		case name == "map":
			return Value{leaf: expr.Collect(list, element.Name, each), unsure: key.unsure, fails: expr.Bind("exists", list, element, key.Fails())}
		case !key.isPlain() || key.MayFail():
			// Kyverno does not look at the key of a lone element.
			return untranslatable(name + " with a key that may be missing")
		case name == "sort_by":
			return Of(expr.Loop("sortBy", list, element.Name, each).As(list.Schemas()...))
		}
		best := expr.Collect(list, element.Name, each).Call(name[:len("max")])
		return Of(expr.Filter(list, element.Name, func(element *expr.Expr) *expr.Expr { return expr.Eq(each(element), best) }).At(expr.Lit(0)))
	}), true
}

func reverse(args []*expr.Expr) Value {
	if args[0].Form() != schema.List {
		return untranslatable("reverse of what may be text")
	}
	return Of(args[0].Call("reverse").As(listSchemas(args[0])...))
}
