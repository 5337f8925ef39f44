package rego

import (
	"context"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
)

// invocation is one call of a built-in. An operand of the wrong type makes it undefined,
// so each reading of an operand adds a guard.
type invocation struct {
	*translator
	path   path
	name   string
	args   []value
	guards []*expr.Expr
	// rough is set once a rough operand was read.
	rough bool
}

func (t *translator) builtin(p path, name string, args []value) []solution {
	if name == builtin.ExternalData {
		t.refuseAs("external-data", "a call of %s", name)
	}
	if found, ok := evaluated(p, name, args); ok {
		return found
	}
	c := &invocation{translator: t, path: p, name: name, args: slices.Clone(args)}
	if name == ast.ObjectGet.Name {
		return c.objectGet()
	}
	for _, family := range []func() value{c.logical, c.numeric, c.textual, c.patterned, c.collective, c.ordering, c.measured} {
		if result := family(); result != nil {
			if known, ok := result.(*term); ok && c.rough {
				known = known.with(known.e)
				known.rough, known.shuffled = true, false
				if result = known; known.kinds != textKind {
					t.requireExact(known)
				}
			}
			return p.yields(result, c.guards...)
		}
	}
	t.refuse("the built-in %s", name)
	return nil
}

// evaluated leaves a call with constant operands to OPA.
func evaluated(p path, name string, args []value) (found []solution, ok bool) {
	declaration, function, constants := builtin.Declaration(name), topdown.GetBuiltin(name), transform(args, toAST)
	if declaration == nil || function == nil || declaration.Relation || declaration.Decl.Result() == nil || builtin.Volatile(name) ||
		name == ast.Trace.Name || slices.Contains(constants, nil) {
		return nil, false
	}
	// An error of a built-in only makes it undefined.
	_ = function(topdown.BuiltinContext{Context: context.Background(), Cache: map[any]any{}, Cancel: topdown.NewCancel()}, constants, func(result *ast.Term) error {
		found = p.yields(fromAST(result))
		return nil
	})
	return found, true
}

func (c *invocation) guard(test *expr.Expr) { c.guards = append(c.guards, test) }

// undefined returns a result for a call that has none.
func (c *invocation) undefined() value {
	c.guard(expr.Lit(false))
	return constant(nil)
}

// checked returns an operand that must have one of some kinds.
func (c *invocation) checked(i int, wanted kinds) value {
	if known, ok := c.args[i].(*term); ok {
		c.args[i] = known.expected(wanted)
	}
	c.guard(is(c.args[i], wanted))
	if known, ok := c.args[i].(*term); ok && known.kinds&wanted != 0 {
		return narrow(known, wanted)
	}
	return c.args[i]
}

// operand is [invocation.checked] for a scalar.
func (c *invocation) operand(i int, wanted kinds) *term {
	v := c.checked(i, wanted)
	if v.possible()&wanted == 0 {
		return &term{e: expr.Ident("undefined"), kinds: wanted}
	}
	known := c.term(c.path, v)
	c.rough = c.rough || known.rough
	return known
}

func (c *invocation) text(i int) *expr.Expr { return c.operand(i, textKind).e }

func (c *invocation) constantText(i int) string {
	known, ok := literal[string](c.args[i])
	if !ok {
		c.refuse("%s with a computed operand %d", c.name, i+1)
	}
	return known
}

func (c *invocation) logical() value {
	if operator, ok := comparisons()[c.name]; ok {
		return boolean(c.order(c.path, c.args[0], operator, c.args[1]))
	}
	tested := map[string]kinds{
		"null": nullKind, "boolean": booleanKind, "number": numberKind, "string": textKind, "array": arrayKind, "object": objectKind, "set": setKind,
	}
	if name, ok := strings.CutPrefix(c.name, "is_"); ok && tested[name] != 0 {
		return boolean(is(doubted(c.args[0]), tested[name]))
	}
	switch c.name {
	case ast.Equal.Name:
		return boolean(c.equal(c.path, c.args[0], c.args[1]))
	case ast.NotEqual.Name:
		return boolean(expr.Not(c.equal(c.path, c.args[0], c.args[1])))
	case ast.Member.Name:
		return boolean(c.contains(c.path, c.args[1], c.args[0]))
	case ast.MemberWithKey.Name:
		return boolean(reachable(len(c.path), flatMap(c.lookup(c.path, c.args[2], c.args[0]), func(found solution) []solution {
			return found.path.yields(nil, c.equal(found.path, found.value, c.args[1]))
		})))
	case ast.TypeNameBuiltin.Name:
		var cases []choice
		for _, name := range []string{"null", "boolean", "string", "array", "object", "set", "number"} {
			if v := doubted(c.args[0]); v.possible()&tested[name] != 0 {
				cases = append(cases, choice{is(v, tested[name]), constant(name)})
			}
		}
		return c.choose(c.path, cases)
	case ast.Trace.Name, ast.InternalPrint.Name:
		return constant(true)
	}
	return nil
}
