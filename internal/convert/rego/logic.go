package rego

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// given returns the path on which nothing is known but the condition.
func given(condition *expr.Expr) path {
	return transform(condition.Conjuncts(), func(part *expr.Expr) *step { return &step{test: part} })
}

// both is a conjunction in which neither side repeats what the other settles.
func both(a, b *expr.Expr) *expr.Expr {
	b = given(a).assume(b)
	return expr.And(slices.DeleteFunc(given(b), func(s *step) bool { return !isEquation(s.test) }).assume(a), b)
}

func isPresenceTest(e *expr.Expr) bool { return e.Op == expr.OpPresent }

// isEquation reports whether e equates something with a constant.
func isEquation(e *expr.Expr) bool {
	return e.IsBinary("==") && e.Args[1].Op == expr.OpLiteral
}

// either is a disjunction that says once what its ways share.
func either(ways ...*expr.Expr) *expr.Expr {
	ways = flatMap(ways, func(way *expr.Expr) []*expr.Expr {
		if way.Op == expr.OpOr {
			return way.Args
		}
		return []*expr.Expr{way}
	})
	if slices.ContainsFunc(ways, func(way *expr.Expr) bool { return way.Is(true) }) {
		return expr.Lit(true)
	}
	ways = sharingLoops(factored(factored(ways, true), false))
	for i := range ways {
		for j, other := range ways {
			// A later test for a field may fail where an earlier one decides.
			if j < i && other.Op != expr.OpLiteral || j > i && other.Op != expr.OpLiteral && !other.Contains(isPresenceTest) {
				ways[i] = given(expr.Not(other)).assume(ways[i])
			}
		}
	}
	if len(ways) == 2 && ways[0].Op == expr.OpAnd && ways[1].Op == expr.OpAnd {
		// A conditional absorbs no error of its condition, so that must read no field.
		if test := ways[1].Args[0]; expr.Equal(ways[0].Args[0], expr.Not(test)) && readsOnlyLocals(test) {
			return expr.If(test, expr.And(ways[1].Args[1:]...), expr.And(ways[0].Args[1:]...))
		}
	}
	return expr.Or(ways...)
}

func readsOnlyLocals(test *expr.Expr) bool {
	return !test.Contains(func(e *expr.Expr) bool {
		return e.IsAccess() || e.Op == expr.OpNamed || e.Op == expr.OpIf
	})
}

// factored joins the ways that begin with the same test, or those that end with it.
func factored(ways []*expr.Expr, leading bool) []*expr.Expr {
	split := func(way *expr.Expr) (shared *expr.Expr, rest []*expr.Expr) {
		parts := way.Conjuncts()
		if leading {
			return parts[0], parts[1:]
		}
		return parts[len(parts)-1], parts[:len(parts)-1]
	}
	groups := groupBy(ways, func(a, b *expr.Expr) bool {
		mine, _ := split(a)
		theirs, _ := split(b)
		return expr.Equal(mine, theirs)
	})
	return transform(groups, func(group []*expr.Expr) *expr.Expr {
		if len(group) == 1 {
			return group[0]
		}
		shared, _ := split(group[0])
		rests := either(transform(group, func(way *expr.Expr) *expr.Expr {
			_, rest := split(way)
			return expr.And(rest...)
		})...)
		if leading {
			return expr.And(shared, rests)
		}
		return expr.And(rests, shared)
	})
}

// sharingLoops joins the ways that search the same list.
func sharingLoops(ways []*expr.Expr) []*expr.Expr {
	groups := groupBy(ways, func(a, b *expr.Expr) bool {
		return a.IsLoop("exists") && b.IsLoop("exists") && expr.Equal(a.Args[0], b.Args[0])
	})
	return transform(groups, func(group []*expr.Expr) *expr.Expr {
		first := group[0]
		if len(group) == 1 {
			return first
		}
		bodies := transform(group, func(way *expr.Expr) *expr.Expr { return replaced(way.Args[2], way.Args[1], first.Args[1]) })
		return expr.Bind("exists", first.Args[0], first.Args[1], either(bodies...))
	})
}

// certain reports whether a condition holds whatever its tests come to. It may miss that it does.
func certain(condition *expr.Expr) bool {
	const maxTests = 10
	return holdsAlways(condition, maxTests)
}

func holdsAlways(condition *expr.Expr, tests int) bool {
	if condition.Op == expr.OpLiteral || tests == 0 {
		return condition.Is(true)
	}
	test := condition
	for isConnective(test) {
		test = test.Args[0]
	}
	cases := []*expr.Expr{given(test).assume(condition), given(expr.Not(test)).assume(condition)}
	if size := smallSize(test); size != nil {
		cases = nil
		// The last stands for all greater ones.
		for n := range maxSmallSize + 2 {
			cases = append(cases, withSize(condition, size, n))
		}
	}
	return !slices.ContainsFunc(cases, func(rest *expr.Expr) bool { return !holdsAlways(rest, tests-1) })
}

func isConnective(e *expr.Expr) bool {
	return e.Op == expr.OpAnd || e.Op == expr.OpOr || e.Op == expr.OpNot
}

const maxSmallSize = 3

// smallSize returns size(x) if test compares that with a small constant.
func smallSize(test *expr.Expr) *expr.Expr {
	if test.Op != expr.OpBinary || !test.Args[0].IsCall("size") {
		return nil
	}
	if bound, ok := test.Args[1].Literal.(int64); !ok || bound > maxSmallSize {
		return nil
	}
	return test.Args[0]
}

func withSize(condition, size *expr.Expr, n int) *expr.Expr {
	if isConnective(condition) {
		return condition.With(transform(condition.Args, func(part *expr.Expr) *expr.Expr { return withSize(part, size, n) })...)
	}
	if compared := smallSize(condition); compared != nil && expr.Equal(compared, size) {
		return condition.With(expr.Lit(n), condition.Args[1])
	}
	return condition
}
