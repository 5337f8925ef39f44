package rego

import (
	"cmp"
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// conclude makes as few solutions as it can of the values that a function has on p, since
// all that follows is repeated for each.
func (t *translator) conclude(p path, name names, found []solution) []solution {
	var looping, plain []solution
	for _, s := range found {
		if dependsOn(s.value, s.path[len(p):]) {
			looping = append(looping, s)
		} else {
			plain = append(plain, s)
		}
	}
	cases := transform(groupBy(plain, func(a, b solution) bool { return identical(a.value, b.value) }), func(group []solution) choice {
		return choice{reachable(len(p), group), group[0].value}
	})
	concluded := flatMap(groupBy(cases, func(a, b choice) bool { return mergeable(a.value, b.value) }), func(group []choice) []solution {
		some := p.assume(either(transform(group, func(c choice) *expr.Expr { return c.when })...))
		if certain(some) {
			some = expr.Lit(true)
		}
		if len(group) == 1 {
			return p.yields(group[0].value, named(name.test, some))
		}
		// Messages for different faults read best as checks of their own.
		if !some.Is(true) && !slices.ContainsFunc(group, func(c choice) bool { return !isFormatted(c.value) }) {
			return flatMap(group, func(c choice) []solution { return p.yields(c.value, c.when) })
		}
		return p.yields(t.chosen(p, name.value, group), named(name.test, some))
	})
	return append(concluded, looping...)
}

// names are what a function's value is called, and the condition that it has one.
type names struct{ value, test string }

// chosen is [translator.choose] for values that may be objects, whose fields are chosen one by one.
func (t *translator) chosen(p path, name string, cases []choice) value {
	first, isRecord := cases[0].value.(*composite)
	if !isRecord || first.kind != objectKind {
		merged := t.choose(p, cases)
		if !merged.formatted {
			merged.e = named(name, merged.e)
		}
		return merged
	}
	record := &composite{kind: objectKind, keys: first.keys}
	for i, key := range first.keys {
		field, _ := literal[string](key)
		record.items = append(record.items, t.chosen(p, name+"_"+field, transform(cases, func(c choice) choice {
			return choice{c.when, c.value.(*composite).items[i]} //nolint:forcetypeassert // All cases have the first one's shape.
		})))
	}
	return record
}

type choice struct {
	when  *expr.Expr
	value value
}

func isFormatted(v value) bool {
	known, ok := v.(*term)
	return ok && known.formatted
}

func isEmpty(v value) bool {
	written, ok := v.(*composite)
	return ok && len(written.items) == 0
}

// mergeable reports whether two values can be the branches of one conditional.
func mergeable(a, b value) bool {
	_, aIsTerm := a.(*term)
	_, bIsTerm := b.(*term)
	left, aIsWritten := a.(*composite)
	right, bIsWritten := b.(*composite)
	switch kind := a.possible().widened(); {
	case kind != b.possible().widened():
		return false
	case kind == objectKind:
		return aIsWritten && bIsWritten && slices.EqualFunc(left.keys, right.keys, identical) && slices.EqualFunc(left.items, right.items, mergeable)
	case kind == arrayKind:
		return (aIsTerm || isEmpty(a)) && (bIsTerm || isEmpty(b))
	default:
		return aIsTerm && bIsTerm && slices.Contains([]kinds{booleanKind, numberKind, textKind, numberKind | textKind}, kind)
	}
}

// choose returns the value of the first case that holds. One of them must.
func (t *translator) choose(p path, cases []choice) *term {
	values := aligned(transform(cases, func(c choice) *term { return t.term(p, c.value) }))
	chosen, nodes := &term{formatted: true}, []*schema.Node(nil)
	var conditions []*expr.Expr
	for i, v := range values {
		chosen.kinds |= v.kinds
		chosen.assumed, chosen.rough, chosen.formatted = chosen.assumed || v.assumed, chosen.rough || v.rough, chosen.formatted && v.formatted
		if !isEmpty(cases[i].value) {
			nodes = append(nodes, v.nodes()...)
		}
		conditions = append(conditions, p.assume(cases[i].when))
		p = p.then(given(expr.Not(conditions[i]))...)
	}
	chosen.e = values[len(values)-1].e
	for i := len(values) - 2; i >= 0; i-- {
		chosen.e = expr.If(conditions[i], values[i].e, chosen.e)
	}
	chosen.e = chosen.e.As(nodes...)
	return chosen
}

// aligned gives numbers one static type.
func aligned(values []*term) []*term {
	if slices.ContainsFunc(values, func(v *term) bool { return !v.kinds.within(numberKind) }) ||
		!slices.ContainsFunc(values, func(v *term) bool { return v.kinds != integerKind }) {
		return values
	}
	return transform(values, func(v *term) *term { return double(asDouble(v)) })
}

// mergeLoops makes one loop of those that do the same to different lists, after the first
// depth steps. The joined list is called name, or after its elements.
func mergeLoops(depth int, solutions []solution, name string) []solution {
	alike := func(a, b solution) bool {
		i := depth + a.path[depth:].firstLoop()
		if i < depth || len(b.path) <= i || b.path[i].test != nil || a.path[i] == b.path[i] {
			return false
		}
		mine, theirs := a.path[i], b.path[i]
		if mine.over.Form() != schema.List || theirs.over.Form() != schema.List || typed(mine.variable).kinds != typed(theirs.variable).kinds {
			return false
		}
		return slices.EqualFunc(a.path[:i], b.path[:i], (*step).same) && sameRest(a, b, i)
	}
	return transform(groupBy(solutions, alike), func(group []solution) solution {
		merged := group[0]
		if len(group) == 1 {
			return merged
		}
		i := depth + merged.path[depth:].firstLoop()
		old := merged.path[i].variable
		lists := transform(group, func(s solution) *expr.Expr { return s.path[i].over })
		over := expr.Named(cmp.Or(name, old.Name+"s"), concatenated(lists))
		variable := old.As(flatMap(group, func(s solution) []*schema.Node { return s.path[i].variable.Schemas() })...)
		if len(variable.Name) == 1 {
			variable.Name = expr.Local(cmp.Or(expr.Singular(lastName(lists[0])), old.Name), over).Name
		}
		merged.key, merged.value = substituted(merged.key, old, variable), substituted(merged.value, old, variable)
		rest := merged.path[i+1:].substituted(old, variable)
		merged.path = merged.path[:i].then(&step{over: over, variable: variable}).then(rest...)
		return merged
	})
}

// concatenated joins lists whose elements may have different static types.
func concatenated(lists []*expr.Expr) *expr.Expr {
	if typed(expr.Local("item", lists[0])).kinds.within(scalarKind) {
		return expr.Add(lists...)
	}
	return expr.Add(transform(lists, untyped)...).AsForm(schema.List)
}

// untyped hides e's type from the checker, which knows none of what is read from the object.
func untyped(e *expr.Expr) *expr.Expr {
	root := e
	for root.IsAccess() || root.Op == expr.OpOrValue {
		root = root.Args[0]
	}
	if root.IsIdent("object", "oldObject") {
		return e
	}
	return expr.Dyn(e)
}

// sameRest reports whether two solutions differ, from the loop at step i on, only in the names of variables.
func sameRest(a, b solution, i int) bool {
	if len(a.path) != len(b.path) {
		return false
	}
	rest := slices.Clone(b.path)
	for j := i; j < len(rest); j++ {
		mine, theirs := a.path[j], rest[j]
		if mine.test != nil || theirs.test != nil {
			if !mine.same(theirs) {
				return false
			}
			continue
		}
		if j > i && !expr.Equal(mine.over, theirs.over) {
			return false
		}
		copy(rest[j+1:], rest[j+1:].substituted(theirs.variable, mine.variable))
		b.key, b.value = substituted(b.key, theirs.variable, mine.variable), substituted(b.value, theirs.variable, mine.variable)
	}
	return isWritten(a.key) && isWritten(a.value) && identical(a.key, b.key) && identical(a.value, b.value)
}

// isWritten reports whether all of v is in sight, so that [substituted] reaches it.
func isWritten(v value) bool {
	switch v := v.(type) {
	case nil, *term:
		return true
	case *composite:
		return !slices.ContainsFunc(slices.Concat(v.keys, v.items), func(part value) bool { return !isWritten(part) })
	}
	return false
}

func substituted(v value, old, replacement *expr.Expr) value {
	inner := func(part value) value { return substituted(part, old, replacement) }
	switch v := v.(type) {
	case *term:
		return v.with(replaced(v.e, old, replacement))
	case *composite:
		return &composite{v.kind, transform(v.keys, inner), transform(v.items, inner)}
	}
	return v
}

func (p path) substituted(old, replacement *expr.Expr) path {
	return transform(p, func(s *step) *step {
		changed := *s
		changed.test, changed.over, changed.shared = replaced(s.test, old, replacement), replaced(s.over, old, replacement), replaced(s.shared, old, replacement)
		return &changed
	})
}

func replaced(e, old, replacement *expr.Expr) *expr.Expr {
	switch {
	case e == nil || !e.Reads(old):
		return e
	case e.Op == expr.OpLocal:
		return replacement
	}
	return expr.Replace(e, old, replacement).As(e.Schemas()...)
}
