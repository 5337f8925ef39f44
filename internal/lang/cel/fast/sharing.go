package fast

import (
	"crypto/sha256"
	"fmt"

	"github.com/google/cel-go/common/ast"
)

// Policies repeat each other, in whole expressions and in parts. A library hands out one closure
// for each such part, so that many policies still fit in the CPU's cache.
//
// That is sound because closures have no state, and because the key holds all that compiling a part
// looks at: its syntax with the checker's types and overloads, the slots of the locals, and
// [Names.Layout]. The part is compiled all the same, so its other effects take place.

// keptParts is how many closures a library offers to the expressions that it compiles later.
const keptParts = 8192

type digest = [sha256.Size]byte

// share returns what was compiled earlier from a part like e, or else the new one.
func share[Compiled Node | condition | *Program](c *compiler, e ast.Expr, compiled Compiled) Compiled {
	// A probe belongs to one policy.
	if c.unsupported || c.probe != nil {
		return compiled
	}
	text := fmt.Appendf(nil, "%T %s %q", compiled, c.digest(e), c.names.Layout())
	for _, local := range c.locals {
		if local.initial != nil {
			// Reading it runs code from outside e.
			return compiled
		}
		text = append(append(text, ' '), local.name...)
	}
	key := sha256.Sum256(text)
	known, _ := c.parts.Get(key)
	if earlier, ok := known.(Compiled); ok {
		return earlier
	}
	c.parts.Add(key, compiled)
	return compiled
}

// digest is equal only for parts with the same syntax, types and overloads.
func (c *compiler) digest(e ast.Expr) digest {
	if known, ok := c.digests[e]; ok {
		return known
	}
	text := fmt.Appendf(nil, "%d %q %q ", e.Kind(), c.checked.GetType(e.ID()), c.checked.GetOverloadIDs(e.ID()))
	var children []ast.Expr
	switch e.Kind() {
	case ast.LiteralKind:
		text = fmt.Appendf(text, "%T %#[1]v", e.AsLiteral())
	case ast.IdentKind:
		text = append(text, e.AsIdent()...)
	case ast.SelectKind:
		selection := e.AsSelect()
		text, children = fmt.Appendf(text, "%q %t", selection.FieldName(), selection.IsTestOnly()), []ast.Expr{selection.Operand()}
	case ast.CallKind:
		call := e.AsCall()
		text, children = fmt.Appendf(text, "%q %t", call.FunctionName(), call.IsMemberFunction()), arguments(call)
	case ast.ListKind:
		text, children = fmt.Append(text, e.AsList().OptionalIndices()), e.AsList().Elements()
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			pair := entry.AsMapEntry()
			text, children = fmt.Append(text, pair.IsOptional()), append(children, pair.Key(), pair.Value())
		}
	case ast.StructKind:
		text = fmt.Appendf(text, "%q", e.AsStruct().TypeName())
		for _, entry := range e.AsStruct().Fields() {
			field := entry.AsStructField()
			text, children = fmt.Appendf(text, "%q %t", field.Name(), field.IsOptional()), append(children, field.Value())
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		text = fmt.Appendf(text, "%q %q %q", loop.IterVar(), loop.IterVar2(), loop.AccuVar())
		children = []ast.Expr{loop.IterRange(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	}
	for _, child := range children {
		below := c.digest(child)
		text = append(text, below[:]...)
	}
	c.digests[e] = sha256.Sum256(text)
	return c.digests[e]
}
