package rego

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// step is a test, or a loop of variable over a list or a map's keys.
type step struct {
	test           *expr.Expr
	over, variable *expr.Expr
	// shared is set if the loop has this one element, and only serves to name it.
	shared *expr.Expr
	// leaning marks a part of a larger test, which may rely on a later part to absorb its error.
	leaning bool
	// unordered is set if the loop may run in another order than it would in Rego.
	unordered bool
}

// path is what leads to a solution. Paths that part ways have the same steps up to there.
type path []*step

// solution is a value, its key if it is a member of a collection, and the way to it.
type solution struct {
	path       path
	key, value value
}

// and returns p with more tests. It reports false if they cannot hold on p.
func (p path) and(tests ...*expr.Expr) (path, bool) {
	for _, test := range tests {
		switch test = p.assume(test); {
		case test.Is(false):
			return nil, false
		case test.Op == expr.OpAnd:
			for _, part := range test.Args {
				p = p.then(&step{test: part, leaning: true})
			}
		case !test.Is(true):
			p = p.then(&step{test: test})
		}
	}
	return p, true
}

func (p path) then(steps ...*step) path { return append(slices.Clip(p), steps...) }

// yields returns v as the only solution if the tests can hold.
func (p path) yields(v value, tests ...*expr.Expr) []solution {
	if p, ok := p.and(tests...); ok {
		return []solution{{path: p, value: v}}
	}
	return nil
}

// follow continues p with steps that were found on their own.
func (p path) follow(steps path) (path, bool) {
	for _, s := range steps {
		switch {
		case s.test != nil && p.assume(s.test).Is(false):
			return nil, false
		case s.test == nil || !p.assume(s.test).Is(true):
			p = p.then(s)
		}
	}
	return p, true
}

func (p path) firstLoop() int {
	return slices.IndexFunc(p, func(s *step) bool { return s.test == nil })
}

// binds reports whether e reads the variable of one of p's loops.
func (p path) binds(e *expr.Expr) bool {
	return slices.ContainsFunc(p, func(s *step) bool { return s.test == nil && e.Reads(s.variable) })
}

// assume simplifies a condition by what the tests of p have established.
func (p path) assume(e *expr.Expr) *expr.Expr {
	if e.Op == expr.OpNot {
		return e.With(p.assume(e.Args[0]))
	}
	for _, s := range p {
		switch {
		case s.test == nil:
		case implies(s.test, e):
			return expr.Lit(true)
		case excludes(s.test, e):
			return expr.Lit(false)
		}
	}
	if !isConnective(e) {
		return e
	}
	return e.With(transform(e.Args, p.assume)...)
}

// implies knows the few cases in which a fact evidently settles a claim.
func implies(fact, claim *expr.Expr) bool {
	switch {
	case expr.Equal(fact, claim):
		return true
	case fact.Op == expr.OpPresent && claim.Op == expr.OpPresent:
		for field := fact.Args[0]; field.IsAccess(); field = field.Args[0] {
			if expr.Equal(field.Value(), claim.Args[0].Value()) {
				return true
			}
		}
	}
	return settled(claim, fact).Is(true)
}

// excludes is [implies] for the opposite of a claim.
func excludes(fact, claim *expr.Expr) bool {
	switch {
	case fact.Op == expr.OpNot:
		return implies(claim, fact.Args[0])
	case fact.Op == claim.Op && (fact.Op == expr.OpBinary || fact.Op == expr.OpLoop) && expr.Equal(fact.Args[0], claim.Args[0]):
		return settled(claim, fact).Is(false) || expr.Equal(fact, expr.Not(claim))
	case fact.Op == expr.OpOr && claim.Op == expr.OpAnd && len(fact.Args) == len(claim.Args):
		return expr.Equal(fact, expr.Not(claim))
	}
	return false
}

// settled puts the constant of an equation into a comparison of the same thing.
func settled(comparison, equation *expr.Expr) *expr.Expr {
	if !isEquation(equation) || comparison.Op != expr.OpBinary || !expr.Equal(comparison.Args[0], equation.Args[0]) {
		return comparison
	}
	return comparison.With(equation.Args[1], comparison.Args[1])
}

// reachable is the condition that one of the solutions is reached from the first depth steps.
func reachable(depth int, solutions []solution) *expr.Expr {
	paths := make([]path, len(solutions))
	for i, s := range solutions {
		paths[i] = s.path[depth:]
	}
	return walkable(paths...)
}

// walkable is the condition that one of the paths can be walked to its end.
func walkable(paths ...path) *expr.Expr {
	if slices.ContainsFunc(paths, func(p path) bool { return len(p) == 0 }) {
		return expr.Lit(true)
	}
	var ways []*expr.Expr
	for _, group := range groupBy(paths, func(a, b path) bool { return a[0].same(b[0]) }) {
		first, rests := group[0][0], make([]path, len(group))
		for i, p := range group {
			rests[i] = p[1:]
		}
		if first.test != nil {
			ways = append(ways, both(first.test, walkable(rests...)))
		} else {
			ways = append(ways, first.exists(walkable(rests...)))
		}
	}
	return either(ways...)
}

func (s *step) same(other *step) bool {
	return s == other || s.test != nil && other.test != nil && expr.Equal(s.test, other.test)
}

// groupBy sorts items into classes, in the order of their first members.
func groupBy[T any](items []T, alike func(a, b T) bool) (groups [][]T) {
	for _, item := range items {
		if i := slices.IndexFunc(groups, func(group []T) bool { return alike(group[0], item) }); i >= 0 {
			groups[i] = append(groups[i], item)
		} else {
			groups = append(groups, []T{item})
		}
	}
	return groups
}

// exists closes a loop around as little of body as it can.
func (s *step) exists(body *expr.Expr) *expr.Expr {
	var outside, inside []*expr.Expr
	for _, part := range body.Conjuncts() {
		if part.Reads(s.variable) {
			inside = append(inside, part)
		} else {
			outside = append(outside, part)
		}
	}
	switch wanted, at := s.wanted(inside); {
	case s.shared != nil && len(inside) == 0:
	case s.shared == nil && wanted != nil:
		outside = append(outside, expr.In(wanted, s.over), replaced(expr.And(slices.Delete(inside, at, at+1)...), s.variable, wanted))
	default:
		outside = append(outside, expr.Bind("exists", s.over, s.variable, expr.And(inside...)))
	}
	return expr.And(outside...)
}

// wanted returns the one value of the loop's variable that passes the tests, and the test that says so.
func (s *step) wanted(tests []*expr.Expr) (_ *expr.Expr, at int) {
	for at, test := range tests {
		if !test.IsBinary("==") {
			continue
		}
		if other := test.Opposite(s.variable); other != nil {
			return other, at
		}
	}
	return nil, 0
}

// weight is about the number of words in e as it is printed.
func weight(e *expr.Expr) int {
	total := 1
	if e.Op != expr.OpNamed {
		for _, arg := range e.Args {
			total += weight(arg)
		}
	}
	return total
}

// heavy is the weight from which an expression deserves a name.
const heavy = 9

// named makes a variable of what is heavy and reads no loop's variable.
func named(name string, e *expr.Expr) *expr.Expr {
	if name == "" || weight(e) < heavy {
		return e
	}
	return expr.Named(name, e)
}
