package query

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// ordered applies an operator to two numbers. CEL does not mix integers and doubles.
func ordered(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	if a.Form() == schema.Number || b.Form() == schema.Number {
		a, b = compare.Double(a), compare.Double(b)
	} else if strings.ContainsAny(operator, "+-*%") {
		a, b = whole(a), whole(b)
	}
	return expr.Binary(a, operator, b)
}

// whole keeps arithmetic working in Kyverno's command, which reads every number of an object as a double.
func whole(e *expr.Expr) *expr.Expr {
	if e.Form() != schema.Integer || e.Op == expr.OpLiteral || e.Op == expr.OpCall || e.Op == expr.OpBinary {
		return e
	}
	return expr.Call("int", e)
}

func toNumber(args []*expr.Expr) Value {
	switch value := args[0]; {
	case compare.IsNumeric(value):
		return Of(value)
	case !accepts('s', value):
		return null()
	default:
		return Choose(compare.ReadsAsNumber(value), Of(compare.Double(value)), null())
	}
}

func extreme(name string) function {
	return function{parameters: "l", write: func(args []*expr.Expr) Value {
		list := args[0]
		if list.Op == expr.OpList && slices.ContainsFunc(list.Args, compare.IsNumeric) {
			doubles := make([]*expr.Expr, len(list.Args))
			for i, element := range list.Args {
				doubles[i] = compare.Double(element)
			}
			return Of(expr.List(doubles...).Call(name).AsForm(schema.Number)).risky()
		}
		return Choose(truth(list), Of(list.Call(name).AsForm(Sample(list).Form())), null())
	}}
}

// arithmetic is on numbers alone: CEL cannot write a quantity as the text that Kyverno makes of it.
func arithmetic(operator string) function {
	return function{parameters: "vv", write: func(args []*expr.Expr) Value {
		if !canBeNumber(args[0]) || !canBeNumber(args[1]) {
			return amounts(args[0], operator, args[1])
		}
		return Of(ordered(args[0], operator, args[1]))
	}}
}

// amounts computes with quantities. The result is of the right size, though spelt as a plain number.
func amounts(a *expr.Expr, operator string, b *expr.Expr) Value {
	if operator == "%" || a.Form() != schema.Quantity && b.Form() != schema.Quantity {
		return untranslatable("arithmetic on text that may be a duration")
	}
	return Of(expr.Call("string", expr.Binary(amount(a), operator, amount(b))).AsForm(schema.Quantity)).risky()
}

func amount(value *expr.Expr) *expr.Expr {
	if compare.IsNumeric(value) {
		return compare.Double(value)
	}
	return expr.Call("quantity", compare.Text(value)).Call("asApproximateFloat").AsForm(schema.Number)
}

func divide(args []*expr.Expr) Value {
	if !canBeNumber(args[0]) && canBeNumber(args[1]) {
		return amounts(args[0], "/", args[1])
	}
	quotient := Of(expr.Binary(amount(args[0]), "/", amount(args[1])))
	return Choose(expr.Ne(amount(args[1]), expr.Lit(0.0)), quotient, failure()).risky()
}

func sum(args []*expr.Expr) Value {
	list := args[0]
	if canBeNumber(Sample(list)) {
		return Choose(truth(list), Of(list.Call("sum").AsForm(Sample(list).Form())), failure())
	}
	if Sample(list).Form() != schema.Quantity {
		return untranslatable("a sum of text that may be durations")
	}
	total := project(list, ElementName(list), func(element *expr.Expr) (*expr.Expr, Value) { return expr.Lit(true), Of(amount(element)) })
	return Choose(truth(list), Of(expr.Call("string", total.leaf.Call("sum")).AsForm(schema.Quantity)), failure())
}

// rounding adds or takes one where a number is beyond its whole part.
func rounding(beyond, step string) function {
	return total("n", func(args []*expr.Expr) *expr.Expr {
		if args[0].Form() == schema.Integer {
			return args[0]
		}
		cut := expr.Call("int", args[0])
		return expr.If(expr.Binary(compare.Double(args[0]), beyond, compare.Double(cut)), expr.Binary(cut, step, expr.Lit(1)), cut)
	})
}
