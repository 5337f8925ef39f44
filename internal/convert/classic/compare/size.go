package compare

import (
	"math"
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/measure"
	"sanmon.dev/sanmon/internal/schema"
)

const (
	numberSyntax   = "^" + expr.NumberSyntax + "$"
	durationSyntax = `^[+-]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|ms|s|m|h))+)$`
)

// IsNumeric reports whether value is known to be a number.
func IsNumeric(value *expr.Expr) bool {
	return value.Form() == schema.Integer || value.Form() == schema.Number
}

// ReadsAsNumber tells whether a scalar is a number, or text that spells one.
func ReadsAsNumber(value *expr.Expr) *expr.Expr {
	if IsNumeric(value) {
		return expr.Lit(true)
	}
	return Text(value).Call("matches", expr.Lit(numberSyntax))
}

// ReadsAsDuration tells whether a scalar is text that spells a duration.
func ReadsAsDuration(value *expr.Expr) *expr.Expr {
	if Span(value) != nil {
		return expr.Lit(true)
	}
	return Text(value).Call("matches", expr.Lit(durationSyntax))
}

// Double returns a number, or text that spells one, as a double.
func Double(value *expr.Expr) *expr.Expr {
	if whole, ok := value.Literal.(int64); ok {
		return expr.Lit(float64(whole))
	}
	if value.Form() == schema.Number {
		return value
	}
	return expr.Call("double", value)
}

// Number returns a constant, as an integer if it is whole.
func Number(value float64) *expr.Expr {
	if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
		return expr.Lit(int64(value))
	}
	return expr.Lit(value)
}

// Numbers compares two scalars as numbers. It is false if one is none.
func Numbers(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	if a.Form() == schema.Integer && b.Form() == schema.Integer {
		return expr.Binary(a, operator, b)
	}
	return expr.And(ReadsAsNumber(a), ReadsAsNumber(b), expr.Binary(Double(a), operator, Double(b)))
}

// Quantities compares two scalars as quantities. It is false if one is none.
func Quantities(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	order := expr.Call("quantity", Text(a)).Call("compareTo", expr.Call("quantity", Text(b)))
	return expr.And(ReadsAsQuantity(a), ReadsAsQuantity(b), expr.Binary(order, operator, expr.Lit(0)))
}

// ReadsAsQuantity tells whether a scalar is a number, or text that spells a quantity.
func ReadsAsQuantity(value *expr.Expr) *expr.Expr {
	if written, constant := value.Literal.(string); constant {
		_, ok := measure.Quantity(written)
		return expr.Lit(ok)
	}
	if IsNumeric(value) || value.Form() == schema.Quantity {
		return expr.Lit(true)
	}
	return expr.Call("isQuantity", Text(value))
}

// Durations compares two texts as durations. It is false if one is none.
func Durations(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	return expr.And(ReadsAsDuration(a), ReadsAsDuration(b), expr.Binary(duration(a), operator, duration(b)))
}

func duration(value *expr.Expr) *expr.Expr {
	if span := Span(value); span != nil {
		return span
	}
	return expr.Call("duration", Text(value))
}

// DurationText writes the difference of two times as text.
func DurationText(span *expr.Expr) *expr.Expr { return expr.Call("string", span) }

// Span undoes [DurationText]. It returns nil for any other value.
func Span(text *expr.Expr) *expr.Expr {
	switch {
	case text.Op == expr.OpNeeding && Span(text.Args[0]) != nil:
		return expr.Needing(*text.Need, Span(text.Args[0]))
	case text.Op == expr.OpNamed && Span(text.Args[0]) != nil:
		return expr.Named(text.Name, Span(text.Args[0]))
	case text.Op == expr.OpIf && (Span(text.Args[1]) != nil || Span(text.Args[2]) != nil) && ReadsAsDuration(text.Args[1]).Is(true) && ReadsAsDuration(text.Args[2]).Is(true):
		return expr.If(text.Args[0], duration(text.Args[1]), duration(text.Args[2]))
	case text.IsCall("string") && text.Args[0].Name == "-" && slices.Contains([]string{"timestamp", "now"}, text.Args[0].Args[0].Name):
		return text.Args[0]
	}
	return nil
}

// Sizes compares two scalars as durations or as quantities. It is false if they are neither.
func Sizes(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	if written, constant := b.Literal.(string); constant && IsNumeric(a) {
		if amount, ok := measure.Quantity(written); ok {
			return Numbers(a, operator, Number(amount.AsApproximateFloat64()))
		}
	}
	switch {
	case IsNumeric(a) && IsNumeric(b):
		return Numbers(a, operator, b)
	// Zero and thousandths, which also spell durations, are in the same order either way.
	case IsNumeric(a), IsNumeric(b), a.Form() == schema.Quantity, b.Form() == schema.Quantity, a.Form() == schema.IntOrString:
		return Quantities(a, operator, b)
	}
	return expr.Or(Quantities(a, operator, b), Durations(a, operator, b))
}

// IsSize reports whether text spells a quantity or a duration.
func IsSize(text string) bool {
	_, isQuantity := measure.Quantity(text)
	_, isDuration := measure.Duration(text)
	return isQuantity || isDuration
}
