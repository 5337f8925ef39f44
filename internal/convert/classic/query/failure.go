package query

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// failure is a value whose evaluation is an error. CEL has no way to raise one but to ask for what is not there.
func failure() Value {
	missing := &expr.Expr{Op: expr.OpIndex, Args: []*expr.Expr{expr.Map(), expr.Lit("a value that the rule needs")}}
	return Value{leaf: missing, fails: expr.Lit(true)}
}

func (v Value) isFailure() bool { return v.choice == nil && expr.Equal(v.leaf, failure().leaf) }

// Strict returns a boolean as an expression that is an error wherever Kyverno's evaluation is.
// [Value.Expr] alone may not be: && and || absorb errors, and an empty loop reads nothing.
func (v Value) Strict() *expr.Expr {
	return expr.If(overlooked(v.Fails(), v.Expr(), nil), failure().leaf, v.Expr())
}

// TrueOrFails is like [Value.Strict], but may be true in place of an error.
func (v Value) TrueOrFails() *expr.Expr {
	return expr.Or(overlooked(v.Fails(), v.Expr(), new(true)), v.Expr())
}

// overlooked returns the cases of fails in which e is not evidently an error, or the outcome that is as good.
func overlooked(fails, e *expr.Expr, asGood *bool) *expr.Expr {
	if fails.Op != expr.OpOr {
		return expr.And(expr.Lit(!isFelt(fails, e, asGood)), fails)
	}
	var cases []*expr.Expr
	for _, cause := range fails.Args {
		cases = append(cases, overlooked(cause, e, asGood))
	}
	return expr.Or(cases...)
}

// isFelt reports whether e is evidently an error, or asGood, wherever cause holds.
func isFelt(cause, e *expr.Expr, asGood *bool) bool {
	switch cause.Op {
	case expr.OpOr:
		return overlooked(cause, e, asGood).Is(false)
	case expr.OpIf:
		return isFelt(expr.And(cause.Args[0], cause.Args[1]), e, asGood) && isFelt(expr.And(expr.Not(cause.Args[0]), cause.Args[2]), e, asGood)
	}
	known := cause.Conjuncts()
	// The parts of an alternative are each taken with the rest of what is known.
	if i := slices.IndexFunc(known, func(term *expr.Expr) bool { return term.Op == expr.OpOr || term.Op == expr.OpIf }); i >= 0 && len(known) <= mostFacts {
		rest, ways := slices.Delete(slices.Clone(known), i, i+1), known[i].Args
		if known[i].Op == expr.OpIf {
			ways = []*expr.Expr{expr.And(ways[0], ways[1]), expr.And(expr.Not(ways[0]), ways[2])}
		}
		return facts(known).doom(e, asGood) || !slices.ContainsFunc(ways, func(way *expr.Expr) bool {
			return !isFelt(expr.And(expr.And(rest...), way), e, asGood)
		})
	}
	return cause.Is(false) || facts(known).doom(e, asGood)
}

// mostFacts bounds the search, which would otherwise grow with the power of their number.
const mostFacts = 6

// facts are booleans that all hold.
type facts []*expr.Expr

func (f facts) imply(test *expr.Expr) bool {
	switch {
	case test.Is(true), slices.ContainsFunc(f, func(fact *expr.Expr) bool { return expr.Equal(fact, test) }):
		return true
	case test.Op == expr.OpAnd:
		return !slices.ContainsFunc(test.Args, func(term *expr.Expr) bool { return !f.imply(term) })
	}
	return test.Op == expr.OpOr && slices.ContainsFunc(test.Args, f.imply)
}

// doom reports whether e is evidently an error, or asGood if that is not nil.
func (f facts) doom(e *expr.Expr, asGood *bool) bool {
	errs := func(e *expr.Expr) bool { return f.doom(e, nil) }
	alike := func(e *expr.Expr) bool { return f.doom(e, asGood) }
	if Of(e).isFailure() || asGood != nil && (*asGood && f.imply(e) || !*asGood && f.imply(expr.Not(e))) ||
		slices.ContainsFunc(f, func(fact *expr.Expr) bool { return trips(fact, e, asGood) }) {
		return true
	}
	switch e.Op {
	case expr.OpAnd, expr.OpOr:
		decisive := e.Op == expr.OpOr
		spared := func(term *expr.Expr) bool {
			return !alike(term) && !(decisive && f.imply(expr.Not(term))) && !(!decisive && f.imply(term)) //nolint:staticcheck // It reads as three cases.
		}
		return slices.ContainsFunc(e.Args, alike) && (asGood != nil && *asGood == decisive || !slices.ContainsFunc(e.Args, spared))
	case expr.OpNot:
		if asGood != nil {
			asGood = new(!*asGood)
		}
		return f.doom(e.Args[0], asGood)
	case expr.OpIf:
		return errs(e.Args[0]) || (f.imply(expr.Not(e.Args[0])) || alike(e.Args[1])) && (f.imply(e.Args[0]) || alike(e.Args[2]))
	case expr.OpLoop, expr.OpOrValue:
		return errs(e.Args[0])
	case expr.OpIndex:
		return errs(e.Args[0]) || !e.Args[0].Optional() && errs(e.Args[1])
	}
	return e.Op != expr.OpVerbatim && slices.ContainsFunc(e.Args, errs)
}

// trips reports whether fact makes the very node e an error, or asGood.
func trips(fact, e *expr.Expr, asGood *bool) bool {
	switch {
	case fact.Op == expr.OpNot && fact.Args[0].Op == expr.OpPresent:
		for field := e; field.IsAccess(); field = field.Args[0] {
			if !field.Optional() && expr.Equal(field, fact.Args[0].Args[0].Value()) {
				return true
			}
		}
	case fact.IsBinary("==") && IsNull(fact.Args[1]):
		return e.Op == expr.OpSelect && !e.Optional() && expr.Equal(unnamed(e.Args[0]), unnamed(fact.Args[0]))
	case fact.IsLoop("exists") && e.Op == expr.OpLoop && expr.Equal(e.Args[0], fact.Args[0]):
		cause := bodyFor(fact, e.Args[1])
		if e.Name == "map" || e.Name == "filter" {
			return isFelt(cause, e.Args[2], nil)
		}
		return asGood != nil && *asGood == (e.Name == "exists") && isFelt(cause, e.Args[2], asGood)
	}
	return false
}

func unnamed(e *expr.Expr) *expr.Expr {
	for e.Op == expr.OpNamed {
		e = e.Args[0]
	}
	return e
}
