// Package condition translates Kyverno's preconditions and deny conditions to CEL.
package condition

import (
	"slices"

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
	tests := make([]query.Value, len(written))
	for i, condition := range written {
		tests[i] = One(env, path.Index(i), condition)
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
	holds := env.Settle(test.Expr())
	if fails := test.Fails(); holds.Op == expr.OpLiteral && !fails.Is(false) {
		// The outcome is known, but a missing field must still be an error.
		holds = expr.If(fails, expr.None().Value(), holds)
		if present := expr.Not(fails).Conjuncts(); present[len(present)-1].Op == expr.OpPresent {
			holds = expr.Eq(expr.Ne(present[len(present)-1].Args[0].Value(), expr.Lit(nil)), test.Expr())
		}
	}
	return query.Of(holds).After(test)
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
	var conditions []form.Named
	for _, term := range Block(env, path, written).Expr().Conjuncts() {
		if !term.Is(true) {
			conditions = append(conditions, form.Named{Name: "precondition", Value: term})
		}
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
			joined = expr.Or(holds, rest.Expr())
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
