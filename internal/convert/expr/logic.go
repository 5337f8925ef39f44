package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/schema"
)

// Not negates e, as far inside it as possible.
func Not(e *Expr) *Expr {
	opposite := map[string]string{"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">", "all": "exists", "exists": "all"}[e.Name]
	switch held, constant := e.Literal.(bool); {
	case constant:
		return Lit(!held)
	case e.Op == OpNot:
		return e.Args[0]
	case e.Op == OpAnd:
		return Or(each(e.Args, Not)...)
	case e.Op == OpOr:
		return And(each(e.Args, Not)...)
	case e.Op == OpIf:
		return If(e.Args[0], Not(e.Args[1]), Not(e.Args[2]))
	case e.Op == OpBinary && opposite != "":
		return Binary(e.Args[0], opposite, e.Args[1])
	case e.Op == OpLoop && opposite != "":
		return loop(opposite, e.Args[0], e.Args[1], Not(e.Args[2]))
	}
	return &Expr{Op: OpNot, Args: []*Expr{e}}
}

// And is true if all terms are. As in CEL, one false term outweighs errors in the others.
func And(terms ...*Expr) *Expr { return junction(OpAnd, terms) }

// Or is true if some term is. As in CEL, one true term outweighs errors in the others.
func Or(terms ...*Expr) *Expr { return junction(OpOr, terms) }

// Implies is true unless condition holds and consequence does not.
func Implies(condition, consequence *Expr) *Expr { return Or(Not(condition), consequence) }

func junction(op Op, terms []*Expr) *Expr {
	decisive := op == OpOr
	var kept []*Expr
	for _, term := range terms {
		for _, part := range term.terms(op) {
			if part.Is(decisive) {
				return part
			}
			if !part.Is(!decisive) && !slices.ContainsFunc(kept, part.equals) {
				kept = append(kept, part)
			}
		}
	}
	switch kept = tidy(op, kept); len(kept) {
	case 0:
		return Lit(!decisive)
	case 1:
		return kept[0]
	}
	return &Expr{Op: op, Args: kept}
}

// Conjuncts returns the operands of e if it is a conjunction, or else e alone.
func (e *Expr) Conjuncts() []*Expr { return e.terms(OpAnd) }

// Demands is [Expr.Conjuncts], but has none for true.
func (e *Expr) Demands() []*Expr {
	if e.Is(true) {
		return nil
	}
	return e.Conjuncts()
}

// terms returns the operands of e if it is that junction, or else e alone.
func (e *Expr) terms(op Op) []*Expr {
	if e.Op == op {
		return e.Args
	}
	return []*Expr{e}
}

// If returns condition ? then : otherwise. Where the branches may have different
// static types, wrap them in [Dyn].
func If(condition, then, otherwise *Expr) *Expr {
	switch {
	case condition.Is(true), Equal(then, otherwise):
		return then
	case condition.Is(false):
		return otherwise
	case condition.Op == OpNot:
		return If(condition.Args[0], otherwise, then)
	case then.Is(true) && otherwise.Is(false):
		return condition
	case then.Is(false) && otherwise.Is(true):
		return Not(condition)
	// Kyverno evaluates a fallback that it does not need, so it must not be able to fail.
	case condition.Op == OpPresent && Equal(condition.Args[0].Value(), then) && !otherwise.Contains((*Expr).IsAccess):
		return condition.Args[0].Or(otherwise)
	}
	return &Expr{Op: OpIf, Args: []*Expr{condition, then, otherwise}}
}

// Eq returns a == b.
func Eq(a, b *Expr) *Expr { return Binary(a, "==", b) }

// Ne returns a != b.
func Ne(a, b *Expr) *Expr { return Binary(a, "!=", b) }

// In returns element in collection.
func In(element, collection *Expr) *Expr { return Binary(element, "in", collection) }

// Add joins strings or lists, or adds numbers. It needs at least one term.
func Add(terms ...*Expr) *Expr {
	sum := terms[0]
	for _, term := range terms[1:] {
		sum = Binary(sum, "+", term)
	}
	return sum
}

// Binary returns a operator b, for == != < <= > >= in + - * / %.
func Binary(a *Expr, operator string, b *Expr) *Expr {
	e := &Expr{Op: OpBinary, Name: operator, Args: []*Expr{a, b}}
	switch held, isBool := b.Literal.(bool); operator {
	case "==", "!=":
		if a.Op == OpLiteral && b.Op != OpLiteral {
			return Binary(b, operator, a)
		}
		if isBool && a.Form() == schema.Boolean {
			if held == (operator == "==") {
				return a
			}
			return Not(a)
		}
	case "in":
		if b.Op == OpList && len(b.Args) == 1 {
			return Eq(a, b.Args[0])
		}
		if b.isEmpty() {
			return Lit(false)
		}
	case "+":
		return sum(e)
	}
	return fold(e)
}

func sum(e *Expr) *Expr {
	a, b := e.Args[0], e.Args[1]
	switch {
	case a.isUntypedEmptyList() && b.isUntyped():
		return b
	case b.isUntypedEmptyList() && (a.isUntyped() || a.isSum() && a.Args[1].isUntyped()):
		return a
	case a.Op == OpList && a.isEmpty(), a.Is("") && b.Form() == schema.String:
		return b
	case b.Op == OpList && b.isEmpty(), b.Is("") && a.Form() == schema.String:
		return a
	case a.Op == OpList && b.Op == OpList:
		return List(slices.Concat(a.Args, b.Args)...)
	case a.isSum() && a.Args[1].Op == OpLiteral && b.Op == OpLiteral:
		if joined := Add(a.Args[1], b); joined.Op == OpLiteral {
			return Add(a.Args[0], joined)
		}
	case b.isSum() && (b.Form() == schema.String || b.Form() == schema.List):
		return Add(a, b.Args[0], b.Args[1])
	case a.Form() == schema.List && b.Form() == schema.List && len(a.schemas) > 0 && len(b.schemas) > 0:
		e.schemas = slices.Concat(a.schemas, b.schemas)
	}
	return fold(e)
}

func (e *Expr) isSum() bool   { return e.IsBinary("+") }
func (e *Expr) isEmpty() bool { return (e.Op == OpList || e.Op == OpMap) && len(e.Args) == 0 }

func (e *Expr) isUntyped() bool { return e.IsCall("dyn") }

func (e *Expr) isUntypedEmptyList() bool { return e.isUntyped() && e.Args[0].Is([]any{}) }

func each(list []*Expr, change func(*Expr) *Expr) []*Expr {
	changed := make([]*Expr, len(list))
	for i, e := range list {
		changed[i] = change(e)
	}
	return changed
}
