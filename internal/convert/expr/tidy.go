package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/schema"
)

// tidy shortens the terms of a junction without changing what they decide.
func tidy(op Op, terms []*Expr) []*Expr {
	for i, term := range terms {
		if tested := presenceTest(op, term); tested != nil && slices.ContainsFunc(terms, Not(term).equals) {
			return []*Expr{Lit(op == OpOr)}
		}
		for j, other := range terms {
			if i == j {
				continue
			}
			merged := absorbGuard(op, term, other)
			if merged == nil && j == i+1 {
				merged = mergeChoices(op, term, other)
			}
			if merged != nil {
				rest := slices.Clone(terms)
				rest[j] = merged
				return junction(op, slices.Delete(rest, i, i+1)).terms(op)
			}
		}
	}
	return terms
}

// presenceTest returns x if term decides the junction whenever x is absent and only then.
func presenceTest(op Op, term *Expr) *Expr {
	if op == OpOr {
		if term.Op != OpNot {
			return nil
		}
		term = term.Args[0]
	}
	if term.Op != OpPresent {
		return nil
	}
	return term.Args[0]
}

// absorbGuard returns a form of term that needs no guard beside it, or nil: with the
// field absent it must come out as the guard would have.
func absorbGuard(op Op, guard, term *Expr) *Expr {
	field := presenceTest(op, guard)
	if field == nil {
		return nil
	}
	value := field.Value()
	isField := func(e *Expr) bool { return e.IsAccess() && Equal(e.Value(), value) }
	if !term.Contains(isField) || term.Contains(func(e *Expr) bool { return e.Op == OpNamed && e.Contains(isField) }) {
		return nil
	}
	// The guard also decides where the list of a loop around the field fails.
	if term.Contains(func(e *Expr) bool {
		return e.Op == OpLoop && !e.Args[0].Contains(isField) && e.Contains(isField) && e.Args[0].Contains((*Expr).mayFail)
	}) {
		return nil
	}
	// with gives the field one spelling below optional chains, and another elsewhere.
	bareUses := 0
	with := func(chained, bare *Expr) *Expr {
		bareUses = 0
		var change func(*Expr) *Expr
		var chain func(*Expr) *Expr
		chain = func(e *Expr) *Expr {
			switch {
			case isField(e):
				return chained
			case !e.IsAccess():
				return Rewrite(e, change)
			}
			return e.With(slices.Concat([]*Expr{chain(e.Args[0])}, each(e.Args[1:], func(key *Expr) *Expr { return Rewrite(key, change) }))...)
		}
		change = func(e *Expr) *Expr {
			switch {
			case e.Op == OpPresent:
				return chain(e.Args[0]).Present()
			case e.Op == OpOrValue:
				return chain(e.Args[0]).Or(Rewrite(e.Args[1], change))
			case e.IsAccess() && !e.Optional() && Equal(e, value):
				bareUses++
				return bare
			case e.IsAccess() && e.Args[0].Contains(isField):
				bareUses += 2
				return e
			}
			return nil
		}
		return Rewrite(term, change)
	}
	// A loop folds away with its body, though it would fail on the absent list.
	if with(None(), value).Is(op == OpOr) && (bareUses == 0 || !term.Contains(func(e *Expr) bool { return e.Op == OpLoop })) {
		return with(field, value)
	}
	if bareUses != 1 {
		return nil
	}
	for _, fallback := range fallbacks(field, term) {
		if with(None(), fallback).Is(op == OpOr) {
			return with(field, field.Or(fallback))
		}
	}
	return nil
}

// fallbacks lists the values that might stand in for an absent field: the empty ones
// of its form, then the constants with which term compares it.
func fallbacks(field, term *Expr) []*Expr {
	form := field.Form()
	candidates := []*Expr{Lit(false), Lit(true), Lit(""), Lit(0), List(), Map()}
	for node := range term.Nodes() {
		if node.Op == OpLiteral && node.Literal != nil {
			candidates = append(candidates, node)
		}
	}
	if form == schema.Any {
		// Only what the term suggests: a list for a loop, or a value of a constant's form.
		return slices.DeleteFunc(candidates, func(candidate *Expr) bool {
			return !term.Contains(func(e *Expr) bool {
				return e.Op == OpLoop && candidate.Op == OpList || e.Op == OpLiteral && e.Form() == candidate.Form()
			})
		})
	}
	return slices.DeleteFunc(candidates, func(candidate *Expr) bool { return candidate.Form() != form })
}

// mergeChoices writes x == 'a' || x == 'b' as x in ['a', 'b'], and likewise its negation.
func mergeChoices(op Op, a, b *Expr) *Expr {
	if op == OpAnd {
		if a.Op != OpBinary && a.Op != OpNot || b.Op != OpBinary && b.Op != OpNot {
			return nil
		}
		if merged := mergeChoices(OpOr, Not(a), Not(b)); merged != nil {
			return Not(merged)
		}
		return nil
	}
	left, right := choices(a), choices(b)
	if left == nil || right == nil || !Equal(a.Args[0], b.Args[0]) {
		return nil
	}
	return In(a.Args[0], List(slices.Concat(left, right)...))
}

// choices returns the strings with which e compares its left side.
func choices(e *Expr) []*Expr {
	var list []*Expr
	switch {
	case e.IsBinary("=="):
		list = e.Args[1:]
	case e.IsBinary("in") && e.Args[1].Op == OpList:
		list = e.Args[1].Args
	}
	if slices.ContainsFunc(list, func(e *Expr) bool { return e.Op != OpLiteral || e.Form() != schema.String }) {
		return nil
	}
	return list
}
