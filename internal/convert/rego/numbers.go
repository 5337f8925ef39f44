package rego

import (
	"regexp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// numberPattern matches the decimal texts that to_number takes.
const numberPattern = `^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$`

func asDouble(v *term) *expr.Expr {
	if whole, ok := literal[int64](v); ok {
		return expr.Lit(float64(whole))
	}
	if v.kinds == fractionKind {
		return v.e
	}
	return expr.Call("double", v.e)
}

func (c *invocation) numeric() value {
	switch c.name {
	case ast.Minus.Name:
		if c.args[0].possible() == setKind {
			return c.subset(c.args[0], c.checked(1, setKind), false)
		}
		return c.arithmetic("-")
	case ast.Plus.Name:
		return c.arithmetic("+")
	case ast.Multiply.Name:
		return c.arithmetic("*")
	case ast.Divide.Name:
		dividend, divisor := asDouble(c.operand(0, numberKind)), asDouble(c.operand(1, numberKind))
		c.guard(expr.Ne(divisor, expr.Lit(0.0)))
		c.noteRounding()
		return double(expr.Binary(dividend, "/", divisor))
	case ast.Rem.Name:
		dividend, divisor := c.whole(0), c.whole(1)
		c.guard(expr.Ne(divisor, expr.Lit(0)))
		return integer(expr.Binary(dividend, "%", divisor))
	case ast.Abs.Name:
		number := aligned([]*term{c.operand(0, numberKind), constant(0)})
		return number[0].with(expr.If(expr.Binary(number[0].e, "<", number[1].e), expr.Binary(number[1].e, "-", number[0].e), number[0].e))
	case ast.Floor.Name, ast.Ceil.Name, ast.Round.Name:
		return c.rounded()
	case ast.ToNumber.Name:
		return c.toNumber()
	}
	return nil
}

func (c *invocation) arithmetic(operator string) value {
	numbers := aligned([]*term{c.operand(0, numberKind), c.operand(1, numberKind)})
	result := expr.Binary(numbers[0].e, operator, numbers[1].e)
	if numbers[0].kinds == integerKind {
		return integer(result)
	}
	c.noteRounding()
	return double(result)
}

// rounded starts from int(), which cuts the fraction off.
func (c *invocation) rounded() value {
	number := c.operand(0, numberKind)
	if number.kinds == integerKind {
		return number
	}
	exact := asDouble(number)
	cut := expr.Call("int", exact)
	fraction := expr.Binary(exact, "-", expr.Call("double", cut))
	up, down := expr.Lit(false), expr.Lit(false)
	switch c.name {
	case ast.Ceil.Name:
		up = expr.Binary(fraction, ">", expr.Lit(0.0))
	case ast.Floor.Name:
		down = expr.Binary(fraction, "<", expr.Lit(0.0))
	default:
		up, down = expr.Binary(fraction, ">=", expr.Lit(0.5)), expr.Binary(fraction, "<=", expr.Lit(-0.5))
	}
	return integer(expr.Add(cut, expr.If(up, expr.Lit(1), expr.If(down, expr.Lit(-1), expr.Lit(0)))))
}

// whole returns an operand that must be a number without a fraction.
func (c *invocation) whole(i int) *expr.Expr {
	number := c.operand(i, numberKind)
	if number.kinds == integerKind {
		return number.e
	}
	truncated := expr.Call("int", number.e)
	c.guard(expr.Eq(expr.Call("double", truncated), asDouble(number)))
	return truncated
}

func (c *invocation) toNumber() value {
	v := c.operand(0, scalarKind)
	if v.kinds.within(numberKind) {
		return v
	}
	if v.kinds&textKind != 0 && !c.path.knowsDecimal(v.e) {
		c.guard(expr.Implies(is(v, textKind), v.e.Call("matches", expr.Named("numberPattern", expr.Lit(numberPattern)))))
	}
	if v.kinds.within(numberKind | textKind) {
		return double(expr.Call("double", v.e))
	}
	flag := expr.If(expr.Eq(v.e, expr.Lit(true)), expr.Lit(1.0), expr.Lit(0.0))
	return double(expr.If(is(v, numberKind|textKind), expr.Call("double", v.e), flag))
}

// knowsDecimal reports whether p has matched a text with one of the usual patterns for a number.
func (p path) knowsDecimal(text *expr.Expr) bool {
	const digits, point = `(\[0-9\]|\\d)\+`, `(\\\.|\[\.\])`
	usual := regexp.MustCompile(`^\^` + digits + `(` + point + digits + `|\((\?:)?` + point + digits + `\)\?)?\$$`)
	return slices.ContainsFunc(p, func(s *step) bool {
		if s.test == nil || !s.test.IsMethod("matches") || !expr.Equal(s.test.Args[0], text) {
			return false
		}
		pattern, _ := s.test.Args[1].Literal.(string)
		return usual.MatchString(pattern)
	})
}
