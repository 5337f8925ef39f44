package rego

import (
	"fmt"
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/convert/expr"
)

func (c *invocation) sprintf() value {
	format, isConstant := literal[string](c.args[0])
	arguments, isWritten := c.args[1].(*composite)
	if !isConstant || !isWritten || arguments.kind != arrayKind {
		// Whatever it prints, it is defined.
		c.checked(1, arrayKind)
		return &term{e: c.text(0), kinds: textKind, rough: true, formatted: true}
	}
	printed, rest, items := expr.Lit(""), format, arguments.items
	for _, verb := range regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]`).FindAllString(format, -1) {
		before, after, _ := strings.Cut(rest, verb)
		printed, rest = expr.Add(printed, expr.Lit(before)), after
		switch {
		case verb == "%%":
			printed = expr.Add(printed, expr.Lit("%"))
		case len(items) == 0:
			printed = expr.Add(printed, expr.Lit(fmt.Sprintf("%%!%s(MISSING)", verb[len(verb)-1:])))
		default:
			printed, items = expr.Add(printed, c.printed(verb, items[0])), items[1:]
		}
	}
	c.rough = c.rough || len(items) > 0
	result := text(expr.Add(printed, expr.Lit(rest)))
	result.formatted = true
	return result
}

// printed returns a value as a verb prints it, or nearly so if it marks the call as rough.
func (c *invocation) printed(verb string, v value) *expr.Expr {
	known, isTerm := v.(*term)
	switch kind := v.possible(); {
	case isTerm && kind == textKind:
		c.rough = c.rough || known.rough || verb != "%v" && verb != "%s"
		if verb == "%q" {
			return expr.Call("strings.quote", known.e)
		}
		return known.e
	case kind.within(booleanKind | numberKind | textKind):
		c.rough = c.rough || isTerm && known.rough || kind == fractionKind || verb != "%v" && (verb != "%d" || kind != integerKind)
		return expr.Call("string", c.term(c.path, v).e)
	case toAST(v) != nil:
		c.rough = c.rough || verb != "%v"
		return expr.Lit(toAST(v).String())
	case isTerm && kind&textKind != 0 && (verb == "%v" || verb == "%s"):
		// What has no schema is mostly a string.
		c.rough = c.rough || known.rough
		return described(known.e)
	}
	c.rough = true
	return c.roughly(func() *expr.Expr {
		if v.possible() != setKind {
			return described(c.term(c.path, v).e)
		}
		list := c.list(c.path, v, false)
		each := expr.Collect(list.e, "item", func(item *expr.Expr) *expr.Expr {
			if typed(item).kinds == textKind {
				return expr.Call("strings.quote", item)
			}
			return described(item)
		})
		return expr.Add(expr.Lit("{"), each.Call("join", expr.Lit(", ")), expr.Lit("}"))
	})
}

func described(e *expr.Expr) *expr.Expr { return expr.Lit("%s").Call("format", expr.List(e)) }

// roughly returns a part of a message, or an ellipsis if CEL cannot compute it.
func (t *translator) roughly(print func() *expr.Expr) *expr.Expr {
	printed := expr.Lit("...")
	if t.attempt(func() { printed = print() }) != nil {
		t.loss("message-detail", "a value in a message cannot be computed in CEL, and is printed as ...")
	}
	return printed
}
