package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// equal tests that two values are the same.
func (t *translator) equal(p path, a, b value) *expr.Expr {
	if x, y := toAST(a), toAST(b); x != nil && y != nil {
		return expr.Lit(x.Equal(y))
	}
	if a.possible().widened()&b.possible().widened() == 0 {
		if a, b = doubted(a), doubted(b); a.possible().widened()&b.possible().widened() == 0 {
			return expr.Lit(false)
		}
	}
	if test := t.compareTally(p, a, "==", b); test != nil {
		return test
	}
	if isEmpty(a) {
		a, b = b, a
	}
	left, leftIsWritten := a.(*composite)
	right, rightIsWritten := b.(*composite)
	switch {
	case isEmpty(b):
		return both(is(a, b.possible()), expr.Not(t.inhabited(p, a)))
	case a.possible() == setKind:
		return expr.And(expr.Not(t.inhabited(p, t.subset(a, b, false))), expr.Not(t.inhabited(p, t.subset(b, a, false))))
	case leftIsWritten && rightIsWritten && toAST(newArray(slices.Concat(left.keys, right.keys)...)) != nil:
		if !slices.EqualFunc(left.keys, right.keys, identical) {
			return expr.Lit(false)
		}
		tests := make([]*expr.Expr, len(left.items))
		for i := range tests {
			tests[i] = t.equal(p, left.items[i], right.items[i])
		}
		return expr.And(tests...)
	}
	x, y := t.exact(p, a), t.exact(p, b)
	switch {
	case identical(x, y):
		return expr.Lit(true)
	case x.kinds.within(numberKind) && y.kinds.within(numberKind):
		numbers := aligned([]*term{x, y})
		x, y = numbers[0], numbers[1]
	case x.kinds.within(collectionKind) && y.kinds.within(collectionKind):
		// The checker compares only collections of one type.
		x = x.with(expr.Dyn(x.e))
	}
	return expr.Eq(x.e, y.e)
}

// order tests a < b, a <= b, a > b or a >= b. Rego orders values of different types by their types.
func (t *translator) order(p path, a value, operator string, b value) *expr.Expr {
	if test := t.compareTally(p, a, operator, b); test != nil {
		return test
	}
	if a.possible()&b.possible()&collectionKind != 0 && (a.possible().within(collectionKind) || b.possible().within(collectionKind)) {
		t.refuse("the order of two collections")
	}
	x, y := t.exact(p, a), t.exact(p, b)
	x, y = x.expected(y.kinds.widened()), y.expected(x.kinds.widened())
	var ways []*expr.Expr
	for _, kind := range []kinds{nullKind, booleanKind, numberKind, textKind, arrayKind, objectKind} {
		if y.kinds&kind == 0 {
			continue
		}
		decisive := kind&-kind - 1
		if operator[0] == '>' {
			decisive = ^(decisive | kind)
		}
		within := expr.Lit(len(operator) == 2)
		if kind != nullKind && x.kinds&kind != 0 {
			within = ordered(x.e, operator, y.e)
		}
		ways = append(ways, both(is(y, kind), either(is(x, decisive), both(is(x, kind), within))))
	}
	return either(ways...)
}

// ordered writes size(x) - 1 >= 0 as size(x) > 0, which is how an author has often tested it already.
func ordered(a *expr.Expr, operator string, b *expr.Expr) *expr.Expr {
	if a.IsBinary("-") && operator == ">=" && b.Is(0) {
		if less, ok := a.Args[1].Literal.(int64); ok {
			return expr.Binary(a.Args[0], ">", expr.Lit(less-1))
		}
	}
	return expr.Binary(a, operator, b)
}

// compareTally returns a comparison of a count that needs no counting, or nil.
func (t *translator) compareTally(p path, a value, operator string, b value) *expr.Expr {
	mirrored := map[string]string{"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}[operator]
	if test := t.tallyAgainst(p, a, operator, b); test != nil {
		return test
	}
	return t.tallyAgainst(p, b, mirrored, a)
}

func (t *translator) tallyAgainst(p path, a value, operator string, b value) *expr.Expr {
	counted, ok := a.(*tally)
	if !ok {
		return nil
	}
	if whole, ok := b.(*tally); ok && counted.of.whole == value(whole.of) {
		smaller := t.inhabited(p, counted.of.dropped)
		return map[string]*expr.Expr{"==": expr.Not(smaller), ">=": expr.Not(smaller), "<": smaller, "<=": expr.Lit(true), ">": expr.Lit(false)}[operator]
	}
	if bound := toAST(b); bound != nil {
		switch operator + bound.String() {
		case ">0", ">=1":
			return t.inhabited(p, counted.of)
		case "==0", "<=0", "<1":
			return expr.Not(t.inhabited(p, counted.of))
		}
	}
	return nil
}

// inhabited tests that a collection has a member.
func (t *translator) inhabited(p path, collection value) *expr.Expr {
	if whole, ok := collection.(*term); ok {
		return expr.Binary(expr.Size(whole.e), ">", expr.Lit(0))
	}
	return reachable(len(p), t.members(p, collection, iteration{}))
}

// contains tests that a collection has an item, whatever its key.
func (t *translator) contains(p path, collection, item value) *expr.Expr {
	var how iteration
	if collection.possible() == setKind {
		how.pattern = item
	}
	return reachable(len(p), flatMap(t.members(p, collection, how), func(member solution) []solution {
		return member.path.yields(nil, t.equal(member.path, member.value, item))
	}))
}

func comparisons() map[string]string {
	return map[string]string{ast.LessThan.Name: "<", ast.LessThanEq.Name: "<=", ast.GreaterThan.Name: ">", ast.GreaterThanEq.Name: ">="}
}
