package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

func (c *invocation) textual() value {
	switch c.name {
	case ast.StartsWith.Name:
		return boolean(c.text(0).Call("startsWith", c.text(1)))
	case ast.EndsWith.Name:
		return boolean(c.text(0).Call("endsWith", c.text(1)))
	case ast.Contains.Name:
		return boolean(c.text(0).Call("contains", c.text(1)))
	case ast.AnyPrefixMatch.Name:
		return c.anyMatch("startsWith")
	case ast.AnySuffixMatch.Name:
		return c.anyMatch("endsWith")
	case ast.Lower.Name, ast.Upper.Name:
		c.loss("unicode-case", "CEL changes the case of ASCII letters only, where Rego's lower and upper change that of any")
		return text(c.text(0).Call(c.name + "Ascii"))
	case ast.Replace.Name:
		return text(c.text(0).Call("replace", c.text(1), c.text(2)))
	case ast.Split.Name:
		return listOf(c.text(0).Call("split", c.text(1)), &schema.Node{Form: schema.String})
	case ast.IndexOf.Name:
		whole, part := c.text(0), c.text(1)
		c.guard(expr.Ne(part, expr.Lit("")))
		return integer(expr.If(whole.Call("contains", part), whole.Call("indexOf", part), expr.Lit(-1)))
	case ast.Substring.Name:
		return c.substring()
	case ast.TrimSpace.Name:
		return text(c.text(0).Call("trim"))
	case ast.TrimPrefix.Name:
		whole, part := c.text(0), c.text(1)
		return text(expr.If(c.path.assume(whole.Call("startsWith", part)), whole.Call("substring", expr.Size(part)), whole))
	case ast.TrimSuffix.Name:
		whole, part := c.text(0), c.text(1)
		kept := expr.Binary(expr.Size(whole), "-", expr.Size(part))
		return text(expr.If(c.path.assume(whole.Call("endsWith", part)), whole.Call("substring", expr.Lit(0), kept), whole))
	case ast.Trim.Name:
		return c.trim(expr.Trim)
	case ast.TrimLeft.Name:
		return c.trim(expr.TrimLeft)
	case ast.TrimRight.Name:
		return c.trim(expr.TrimRight)
	case ast.StringCount.Name:
		if part := c.constantText(1); part != "" {
			return integer(expr.Binary(expr.Size(c.text(0).Call("split", expr.Lit(part))), "-", expr.Lit(1)))
		}
	case ast.JSONMarshal.Name, ast.YAMLMarshal.Name:
		printed := c.printed("%v", c.args[0])
		c.rough = true
		return text(printed)
	case ast.Concat.Name:
		return c.concat()
	case ast.Sprintf.Name:
		return c.sprintf()
	case ast.FormatInt.Name:
		if base, _ := literal[int64](c.args[1]); base == 10 && c.args[0].possible() == integerKind {
			return text(expr.Call("string", c.whole(0)))
		}
	}
	return nil
}

// texts returns an operand that is an array or a set of strings.
func (c *invocation) texts(i int) value {
	all := c.checked(i, arrayKind|setKind)
	c.guard(expr.Not(reachable(len(c.path), flatMap(c.members(c.path, all, iteration{}), func(member solution) []solution {
		return member.path.yields(nil, expr.Not(is(member.value, textKind)))
	}))))
	return all
}

// textOrTexts returns a function that yields each string of an operand which is one, or a collection of them.
func (c *invocation) textOrTexts(i int) func(path) []solution {
	v := c.args[i]
	inner := &invocation{translator: c.translator, path: c.path, args: c.args}
	many := inner.texts(i)
	c.guard(either(is(v, textKind), expr.And(inner.guards...)))
	return func(p path) []solution {
		members := flatMap(p.yields(nil, is(v, arrayKind|setKind)), func(s solution) []solution { return c.members(s.path, many, iteration{}) })
		return flatMap(append(p.yields(v, is(v, textKind)), members...), func(s solution) []solution { return s.path.yields(s.value, is(s.value, textKind)) })
	}
}

func (c *invocation) anyMatch(method string) value {
	wholes, parts := c.textOrTexts(0), c.textOrTexts(1)
	return boolean(reachable(len(c.path), flatMap(wholes(c.path), func(whole solution) []solution {
		return flatMap(parts(whole.path), func(part solution) []solution {
			return part.path.yields(nil, c.exact(part.path, whole.value).e.Call(method, c.exact(part.path, part.value).e))
		})
	})))
}

func (c *invocation) substring() value {
	whole, start, length := c.text(0), c.whole(1), c.whole(2)
	size := expr.Size(whole)
	c.guard(ordered(start, ">=", expr.Lit(0)))
	rest := whole.Call("substring", start)
	switch back, isConstant := lessConstant(start, size); {
	case start.Is(0):
		rest = whole
	case !isConstant || back < 0:
		rest = expr.If(expr.Binary(start, "<", size), rest, expr.Lit(""))
	}
	isShort := expr.Or(expr.Binary(length, "<", expr.Lit(0)), expr.Binary(expr.Add(start, length), ">=", size))
	return text(expr.If(isShort, rest, whole.Call("substring", start, expr.Add(start, length))))
}

// lessConstant returns n if e is minuend - n.
func lessConstant(e, minuend *expr.Expr) (n int64, ok bool) {
	if e.IsBinary("-") && expr.Equal(e.Args[0], minuend) {
		n, ok = e.Args[1].Literal.(int64)
	}
	return n, ok
}

func (c *invocation) trim(trimmed func(*expr.Expr, string) *expr.Expr) value {
	cutset := c.constantText(1)
	if cutset == "" {
		return text(c.text(0))
	}
	return text(trimmed(c.text(0), cutset))
}

func (c *invocation) concat() value {
	separator, all := c.text(0), c.texts(1)
	if all.possible()&(arrayKind|setKind) == 0 || expr.And(c.guards...).Is(false) {
		return c.undefined()
	}
	if written, ok := all.(*composite); ok && written.kind == arrayKind {
		joined := expr.Lit("")
		for i, item := range c.terms(c.path, written.items) {
			if c.rough = c.rough || item.rough; i > 0 {
				joined = expr.Add(joined, separator)
			}
			joined = expr.Add(joined, narrow(item, textKind).e)
		}
		return text(joined)
	}
	if known, ok := all.(*term); ok {
		c.rough = c.rough || known.rough
		return text(known.e.Call("join", separator))
	}
	if keys, ok := all.(*stream); ok && keys.kind == arrayKind {
		// The list may be beyond CEL, and the text only wanted for a message.
		var list *term
		if c.attempt(func() { list = c.list(c.path, all, false) }) == nil && !list.rough {
			return text(list.e.Call("join", separator))
		}
	}
	c.rough = true
	return text(c.roughly(func() *expr.Expr { return c.list(c.path, all, false).e.Call("join", separator) }))
}
