package condition

import (
	"strconv"
	"strings"

	"github.com/blang/semver/v4"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/measure"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/schema"
)

// comparer translates the operator of the condition at path.
type comparer struct {
	env  *query.Env
	path doc.Path
}

func (c comparer) decide(operator string, key, value *expr.Expr) *expr.Expr {
	if operands, constant := expr.List(key, value).Constant(); constant {
		pair, _ := operands.([]any)
		return expr.Lit(condition.Decide(operator, pair[0], pair[1]))
	}
	if query.IsNull(key) || query.IsNull(value) {
		return expr.Lit(!query.IsNull(key) && strings.HasPrefix(operator, "NotEqual"))
	}
	symbols := map[string]string{"GreaterThan": ">", "GreaterThanOrEquals": ">=", "LessThan": "<", "LessThanOrEquals": "<="}
	switch size, isDuration := strings.CutPrefix(operator, "Duration"); {
	case strings.HasPrefix(operator, "Equal"):
		return c.equals(key, value)
	case strings.HasPrefix(operator, "NotEqual"):
		return expr.Not(c.equals(key, value))
	case symbols[size] == "":
		return c.membership(operator, key, value)
	case !isScalar(key) || !isScalar(value) || key.Form() == schema.Boolean || value.Form() == schema.Boolean:
		return expr.Lit(false)
	case isDuration:
		return compare.Durations(inSeconds(key), symbols[size], inSeconds(value))
	default:
		return c.order(key, symbols[size], value)
	}
}

func isScalar(e *expr.Expr) bool {
	return e.Form() != schema.List && e.Form() != schema.Map && e.Form() != schema.Object
}

func isString(e *expr.Expr) *expr.Expr {
	return expr.Or(expr.Lit(e.Form() == schema.String), expr.HasType(e, "string"))
}

// inSeconds writes a number as the duration that Kyverno takes it for.
func inSeconds(e *expr.Expr) *expr.Expr {
	if compare.IsNumeric(e) {
		return expr.Add(compare.Text(e), expr.Lit("s"))
	}
	return e
}

func (c comparer) equals(key, value *expr.Expr) *expr.Expr {
	written, isText := value.Literal.(string)
	switch {
	case compare.IsNumeric(key) && isText:
		return c.order(key, "==", value)
	case compare.IsNumeric(key) && (value.Form() == schema.String || value.Form() == schema.IntOrString):
		return compare.Numbers(key, "==", value)
	case compare.IsNumeric(key) && compare.IsNumeric(value):
		return counted(key, "==", value)
	case key.Form() == schema.Quantity && (value.Form() == schema.String || value.Form() == schema.Quantity):
		return compare.Quantities(key, "==", value)
	case !isScalar(key), compare.IsNumeric(key), key.Form() == schema.Boolean, value.Form() != schema.String:
		if isScalar(key) && value.Form() == schema.Any {
			c.noteWildcards(value)
			if compare.MeansWildcards(value) {
				return expr.If(expr.And(isString(key), isString(value)), compare.AnyWildcard(key, value), query.Equal(key, value))
			}
		}
		return query.Equal(key, value)
	case isText && compare.IsSize(written) && strings.Trim(written, "0123456789") != "":
		return compare.Sizes(key, "==", value)
	case isText && compare.IsSize(written) && key.Form() != schema.String:
		c.noteSizes(key, written)
		return expr.Eq(compare.Text(key), value)
	}
	if !isText || compare.IsSize(written) || glob.HasWildcard(written) {
		c.noteSizes(key, written)
	}
	c.noteWildcards(value)
	return compare.Wildcard(key, value)
}

// noteSizes notes that text is compared as text, even where it spells a size.
func (c comparer) noteSizes(key *expr.Expr, written string) {
	c.env.ValueQuirk("text-as-size", c.path, "text that spells a quantity or a duration is compared as text, where Kyverno compared sizes and matched no wildcard",
		key, func(text string) bool { return text != written && compare.IsSize(text) })
}

// noteWildcards notes that what value takes from the request is not a wildcard.
func (c comparer) noteWildcards(value *expr.Expr) {
	if compare.IsSetting(value) {
		return
	}
	c.env.ValueQuirk("wildcard-in-value", c.path, "a * or ? in the resource's own value stands for itself, where Kyverno took it for a wildcard", value, glob.HasWildcard)
}

func (c comparer) order(key *expr.Expr, operator string, value *expr.Expr) *expr.Expr {
	written, isText := value.Literal.(string)
	number, err := strconv.ParseFloat(written, 64)
	_, isDuration := measure.Duration(written)
	switch {
	case compare.Span(key) != nil && isText && err == nil && written != "0":
		// Beside a duration, only what is written as a number is so many seconds.
		return expr.Lit(false)
	case compare.Span(key) != nil:
		return compare.Durations(key, operator, inSeconds(value))
	case compare.IsNumeric(key) && isText && err == nil:
		return counted(key, operator, compare.Number(number))
	case compare.IsNumeric(key) && isText:
		return expr.And(expr.Lit(isDuration), compare.Durations(inSeconds(key), operator, value))
	case compare.IsNumeric(key) && compare.IsNumeric(value):
		return counted(key, operator, value)
	case compare.IsNumeric(key) || compare.IsNumeric(value):
		c.env.ValueQuirk("mixed-units", c.path, "a number is compared with amounts and not with durations, where Kyverno did the reverse",
			expr.List(key, value), func(text string) bool { return compare.IsSize(text) && strings.Trim(text, "0123456789.") != "" })
		if key.Form() == schema.Quantity || value.Form() == schema.Quantity {
			return compare.Quantities(key, operator, value)
		}
		return compare.Numbers(key, operator, value)
	}
	versions := expr.And(isVersion(key), isVersion(value), expr.Binary(
		expr.Call("semver", compare.Text(key)).Call("compareTo", expr.Call("semver", compare.Text(value))), operator, expr.Lit(0)))
	if _, isQuantity := measure.Quantity(written); isDuration && !isQuantity && key.Form() != schema.Quantity {
		// Beside a duration, a plain number is so many seconds.
		seconds := expr.Add(compare.Text(key), expr.Lit("s"))
		return expr.Or(compare.Durations(key, operator, value), expr.And(compare.Text(key).Call("matches", expr.Lit("^[+-]?[0-9]+$")),
			expr.Binary(expr.Call("duration", seconds), operator, expr.Call("duration", value))))
	}
	return expr.Or(compare.Sizes(key, operator, value), versions)
}

func isVersion(e *expr.Expr) *expr.Expr {
	if written, constant := e.Literal.(string); constant || e.Form() == schema.Quantity {
		_, err := semver.Parse(written)
		return expr.Lit(err == nil)
	}
	return expr.Call("isSemver", compare.Text(e))
}

// counted compares two numbers. Whether a list is empty is asked of its elements.
func counted(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	limit, constant := b.Literal.(int64)
	if !constant || !a.IsCall("size") || a.Args[0].Form() != schema.List {
		return compare.Numbers(a, operator, b)
	}
	switch some := query.Some(a.Args[0], func(*expr.Expr) *expr.Expr { return expr.Lit(true) }); operator + strconv.FormatInt(limit, 10) {
	case ">0", ">=1":
		return some
	case "==0", "<1", "<=0":
		return expr.Not(some)
	}
	return compare.Numbers(a, operator, b)
}
