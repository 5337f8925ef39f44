package pattern

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/schema"
)

// gap stands around the number of a computed part in the text of a leaf.
const gap = "\x00"

// leaf tells whether a field meets a scalar of the pattern.
func (t translator) leaf(path doc.Path, written any, f field) *expr.Expr {
	return t.env.Tree(path, written).Map(func(wanted *expr.Expr) query.Value {
		if wanted.Form() == schema.List || wanted.Form() == schema.Map || wanted.Form() == schema.Object {
			t.env.Refuse("pattern", path, "a variable that holds part of a pattern has no counterpart in CEL")
			return query.Of(expr.Lit(false))
		}
		l := leaf{t.env, path, wanted}
		return query.Choose(f.present, query.Of(l.matches(f.value.Value())), query.Of(l.matchesAbsent()))
	}).Expr()
}

type leaf struct {
	env    *query.Env
	path   doc.Path
	wanted *expr.Expr
}

// accepts decides a constant value against a constant leaf.
func (l leaf) accepts(value any) *expr.Expr {
	scalar := pattern.CompileScalar(l.wanted.Literal)
	return expr.Lit(scalar.Match(value))
}

// matchesAbsent tells whether a missing field will do. Beside a size it counts as 0.
func (l leaf) matchesAbsent() *expr.Expr {
	if l.wanted.Op == expr.OpLiteral {
		return l.accepts(nil)
	}
	return l.text(nil)
}

func (l leaf) matches(value *expr.Expr) *expr.Expr {
	constant := l.wanted.Op == expr.OpLiteral
	switch form := value.Form(); {
	case form == schema.List:
		return query.Every(value, l.matches)
	case form == schema.Object || form == schema.Map:
		return expr.Lit(false)
	case form == schema.Boolean && constant:
		return query.Choose(value, query.Of(l.accepts(true)), query.Of(l.accepts(false))).Expr()
	case query.IsNull(l.wanted):
		return expr.Or(query.Equal(value, expr.Lit("")), query.Equal(value, expr.Lit(0)), query.Equal(value, expr.Lit(false)))
	case l.wanted.Form() == schema.Boolean, compare.IsNumeric(l.wanted) && compare.IsNumeric(value):
		return query.Equal(value, l.wanted)
	case compare.IsNumeric(l.wanted):
		l.noteSizes(value, fmt.Sprint(l.wanted.Literal))
		return expr.Eq(compare.Text(value), compare.Text(l.wanted))
	}
	return l.text(value)
}

// text applies a leaf with operators to value, which is nil for a missing field.
func (l leaf) text(value *expr.Expr) *expr.Expr {
	parts := compare.Parts(compare.Text(l.wanted))
	if value != nil && len(parts) == 1 && compare.IsSetting(parts[0]) {
		return l.setting(value, parts[0])
	}
	var skeleton strings.Builder
	for i, part := range parts {
		written, constant := part.Literal.(string)
		if !constant {
			written = gap + strconv.Itoa(i) + gap
			l.env.ValueQuirk("pattern-in-value", l.path, "a value that a variable puts into a pattern stands for itself, where Kyverno read operators, wildcards and sizes in it",
				part, func(text string) bool {
					return strings.ContainsAny(text, "*?|&!<> ") || compare.IsSize(text) || pattern.IsRange(text)
				})
		}
		skeleton.WriteString(written)
	}
	var plain, others []*expr.Expr
	for _, terms := range pattern.Terms(skeleton.String()) {
		all := make([]*expr.Expr, len(terms))
		for i, term := range terms {
			var bounds []*expr.Expr
			for _, bound := range term.Bounds {
				bounds = append(bounds, l.bound(value, bound.Operator, filled(bound.Operand, parts)))
			}
			if all[i] = expr.And(bounds...); term.Either {
				all[i] = expr.Or(bounds...)
			}
		}
		if test := expr.And(all...); test.Op == expr.OpBinary {
			plain = append(plain, test)
		} else {
			others = append(others, test)
		}
	}
	if written, _ := l.wanted.Literal.(string); value != nil && strings.ContainsAny(written, "|&!<>") {
		l.env.ValueQuirk("pattern-as-value", l.path, "a value that is the very text of the pattern must meet it, where Kyverno let it pass",
			value, func(text string) bool { return text == written })
	}
	return expr.Or(slices.Concat(plain, others)...)
}

func filled(operand string, parts []*expr.Expr) *expr.Expr {
	text := expr.Lit("")
	for i, piece := range strings.Split(operand, gap) {
		next := expr.Lit(piece)
		if i%2 == 1 {
			number, _ := strconv.Atoi(piece)
			next = parts[number]
		}
		text = expr.Add(text, next)
	}
	return text
}

// setting applies a leaf that is kept in the cluster. It may have wildcards, |, & and !.
func (l leaf) setting(value, wanted *expr.Expr) *expr.Expr {
	if compare.IsNumeric(value) || value.Form() == schema.Quantity {
		l.env.Refuse("pattern", l.path, "a whole pattern for a size that is kept in the cluster cannot be converted; write its operator in the policy, as in <={{ limit }}")
	}
	parts := func(text *expr.Expr, separator string) *expr.Expr {
		return expr.Collect(text.Call("split", expr.Lit(separator)), "part", func(part *expr.Expr) *expr.Expr { return part.Call("trim") })
	}
	return expr.Exists(parts(wanted, "|"), "choice", func(choice *expr.Expr) *expr.Expr {
		return expr.All(parts(choice, "&"), "term", func(term *expr.Expr) *expr.Expr {
			text := compare.Text(value)
			return expr.If(term.Call("startsWith", expr.Lit("!")), expr.Not(compare.AnyWildcard(text, term.Call("substring", expr.Lit(1)).Call("trim"))), compare.AnyWildcard(text, term))
		})
	})
}

func (l leaf) bound(value *expr.Expr, operator string, operand *expr.Expr) *expr.Expr {
	isOrder := operator != "" && operator != "!"
	switch {
	case value == nil && isOrder:
		return compare.Sizes(expr.Lit(0), operator, operand)
	case value == nil:
		return expr.Lit(false)
	case isOrder:
		return compare.Sizes(value, operator, operand)
	}
	return expr.Eq(l.equals(value, operand).AsForm(schema.Boolean), expr.Lit(operator == ""))
}

func (l leaf) equals(value, operand *expr.Expr) *expr.Expr {
	written, constant := operand.Literal.(string)
	isSize, holdsSize := constant && compare.IsSize(written), compare.IsNumeric(value) || value.Form() == schema.Quantity
	switch {
	case holdsSize && (written == "?*" || written == "*?"):
		return expr.Lit(true)
	case holdsSize && constant && !glob.HasWildcard(written):
		return compare.Sizes(value, "==", operand)
	case value.Form() == schema.Quantity && !constant:
		return compare.Quantities(value, "==", operand)
	case isSize && strings.Trim(written, "0123456789") != "":
		return compare.Sizes(value, "==", operand)
	case isSize:
		l.noteSizes(value, written)
	}
	return compare.Wildcard(compare.Text(value), operand)
}

func (l leaf) noteSizes(value *expr.Expr, written string) {
	l.env.ValueQuirk("text-as-size", l.path, "text is compared with a whole number as text, where Kyverno took other spellings of that size too",
		value, func(text string) bool { return text != written && compare.IsSize(text) })
}
