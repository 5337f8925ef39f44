// Package condition translates Kyverno's preconditions and deny conditions to CEL.
package condition

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
)

// block has the translated conditions under any, which is nil if it is absent, and under all.
type block struct{ anyOf, allOf []query.Value }

// Parse reads conditions in either of their forms. The policy has loaded, so they are sound.
func Parse(written any) (lists spec.Conditions, isList bool) {
	if _, isList = written.([]any); isList {
		written = doc.Object{"all": written}
	}
	_ = doc.Into(written, &lists)
	return lists, isList
}

func read(env *query.Env, path doc.Path, written any) block {
	lists, isList := Parse(written)
	if isList {
		return block{allOf: translateAll(env, path, lists.All)}
	}
	return block{translateAll(env, path.Child("any"), lists.Any), translateAll(env, path.Child("all"), lists.All)}
}

func translateAll(env *query.Env, path doc.Path, written []spec.Condition) []query.Value {
	if written == nil {
		return nil
	}
	tests := []query.Value{}
	for i, condition := range written {
		test := One(env, path.Index(i), condition)
		// An operation that the rule leaves out is left out even if the other conditions would fail on it.
		if key, _ := condition.Key.(string); strings.Contains(key, "request.operation") && test.Expr().Op == expr.OpLiteral && !test.MayFail() {
			tests = slices.Insert(tests, 0, test)
		} else {
			tests = append(tests, test)
		}
	}
	return tests
}

// One tells whether the condition at path holds.
func One(env *query.Env, path doc.Path, written spec.Condition) query.Value {
	key, value := env.Tree(path.Child("key"), written.Key), env.Tree(path.Child("value"), written.Value)
	c := comparer{env, path}
	test := key.Map(func(key *expr.Expr) query.Value {
		return value.Map(func(value *expr.Expr) query.Value { return query.Of(c.decide(written.Operator, key, value)) })
	})
	return query.Of(env.Settle(test.Expr())).After(test)
}

// Block tells whether the conditions at path hold. No conditions do.
func Block(env *query.Env, path doc.Path, written any) query.Value {
	b := read(env, path, written)
	allOf := inTurn(b.allOf, false)
	if b.anyOf == nil {
		return allOf
	}
	// Kyverno evaluates all even where any does not hold.
	switch anyOf := inTurn(b.anyOf, true); {
	case !allOf.MayFail():
		return inTurn([]query.Value{anyOf, allOf}, false)
	case !anyOf.MayFail():
		return inTurn([]query.Value{allOf, anyOf}, false)
	default:
		return query.Of(expr.Not(expr.In(expr.Lit(false), expr.List(anyOf.Expr(), allOf.Expr())))).After(anyOf, allOf)
	}
}

// Standalone is [Block] for an exception or a cleanup policy, where all comes first and an empty any holds.
func Standalone(env *query.Env, path doc.Path, written any) query.Value {
	b := read(env, path, written)
	if len(b.anyOf) > 0 {
		b.allOf = append(b.allOf, inTurn(b.anyOf, true))
	}
	return inTurn(b.allOf, false)
}

// Named returns preconditions as match conditions.
func Named(env *query.Env, path doc.Path, written any) []form.Named {
	return Split(Block(env, path, written).Strict())
}

// Split makes a match condition of each part of translated preconditions.
func Split(holds *expr.Expr) []form.Named {
	var conditions []form.Named
	for _, term := range holds.Demands() {
		conditions = append(conditions, form.Named{Name: "precondition", Value: term})
	}
	return conditions
}

// inTurn evaluates tests until one is decisive. An error stops it too, which && and || would let pass.
func inTurn(tests []query.Value, decisive bool) query.Value {
	rest := query.Of(expr.Lit(!decisive))
	for _, test := range slices.Backward(tests) {
		holds, settled := test.Expr(), query.Of(expr.Lit(decisive))
		goesOn := expr.Eq(holds.AsForm(settled.Expr().Form()), expr.Lit(!decisive))
		joined := expr.And(holds, rest.Expr())
		if decisive {
			joined = mergeLoops(holds, rest.Expr())
		}
		if test.MayFail() && !rest.Expr().Is(!decisive) && !failsAlike(test, rest) {
			joined = expr.If(goesOn, rest.Expr(), settled.Expr())
		}
		rest = query.Of(joined).After(test, query.Choose(goesOn, rest, settled))
	}
	return rest
}

// failsAlike reports whether the rest is an error whenever test is, so that it cannot outweigh that error.
func failsAlike(test, rest query.Value) bool {
	return !test.Unsure() && expr.Equal(test.Fails(), rest.Fails())
}

// mergeLoops is a || b, in one loop if both search the same list.
func mergeLoops(a, b *expr.Expr) *expr.Expr {
	if a.Op == expr.OpAnd && b.Op == expr.OpAnd && len(a.Args) == 2 && len(b.Args) == 2 && a.Args[0].Op == expr.OpPresent && expr.Equal(a.Args[0], b.Args[0]) {
		return expr.And(a.Args[0], mergeLoops(a.Args[1], b.Args[1]))
	}
	if !a.IsLoop("exists") || !b.IsLoop("exists") || !expr.Equal(a.Args[0], b.Args[0]) {
		return expr.Or(a, b)
	}
	return expr.Bind("exists", a.Args[0], a.Args[1], mergeLoops(a.Args[2], expr.Replace(b.Args[2], b.Args[1], a.Args[1])))
}
