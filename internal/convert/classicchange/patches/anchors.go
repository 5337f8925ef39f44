package patches

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/classic/pattern"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// verdict is what the anchors of part of a patch come to. The first that fails decides
// what is held back: a global one the whole patch, another the nearest list element.
type verdict struct{ holds, failsGlobally *expr.Expr }

func passed() verdict { return verdict{expr.Lit(true), expr.Lit(false)} }

func (v verdict) then(next verdict) verdict {
	return verdict{expr.And(v.holds, next.holds), expr.Or(v.failsGlobally, expr.And(v.holds, next.failsGlobally))}
}

func (r *Reader) decide(at doc.Path, tree any, current *expr.Expr) verdict {
	v := passed()
	if !anchor.Within(tree, anchor.Condition, anchor.Global) {
		return v
	}
	if list, isList := tree.([]any); isList {
		for i, element := range list {
			if anchor.Within(element, anchor.Global) {
				holds := r.someElementFits(at.Index(i), element, current)
				v = v.then(verdict{holds, expr.Not(holds)})
			}
		}
		return v
	}
	object, _ := tree.(doc.Object)
	members := membersOf(object, at)
	for _, kind := range []anchor.Kind{anchor.Global, anchor.Condition, anchor.None} {
		for _, m := range members {
			if m.anchor != kind {
				continue
			}
			value := current.At(r.Text(m.at, m.key))
			if kind == anchor.None {
				v = v.then(r.decide(m.at, m.value, value))
				continue
			}
			holds := r.condition(m, value)
			v = v.then(verdict{holds, expr.And(expr.Lit(kind == anchor.Global), expr.Not(holds))})
		}
	}
	return v
}

func (r *Reader) condition(m member, value *expr.Expr) *expr.Expr {
	inner, isObject := m.value.(doc.Object)
	// Around +(key), a condition asks only for presence.
	asksPresence := slices.ContainsFunc(membersOf(inner, nil), func(m member) bool { return m.anchor == anchor.AddIfAbsent })
	if value.Op == expr.OpNone || asksPresence || isObject && len(inner) == 0 && value.Form() == schema.Object {
		return value.Present()
	}
	return expr.And(value.Present(), pattern.Matches(r.Env, m.at, m.value, value.Value()))
}

// someElementFits is false if a global anchor fails on an element of the list and no other element passes.
func (r *Reader) someElementFits(at doc.Path, element any, list *expr.Expr) *expr.Expr {
	loop := change.NewLoop(list, query.ElementName(list), 0)
	v := r.decide(at, element, loop.Element)
	fits := loop.Some(v.holds)
	// kube-apiserver drops an empty list from a built-in type.
	if !anchor.Within(element, anchor.Condition) && list.Form() == schema.List {
		return fits
	}
	unless := expr.Not(r.decide(at, element, expr.None()).failsGlobally)
	return expr.Or(fits, expr.And(expr.Or(list.Present(), unless), expr.Not(loop.Some(v.failsGlobally))))
}
