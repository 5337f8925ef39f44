package rego

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// exact is [translator.term] for a value on which the decision depends.
func (t *translator) exact(p path, v value) *term {
	written := t.term(p, v)
	t.requireExact(written)
	return written
}

func (t *translator) requireExact(v *term) {
	if v.rough {
		t.refuse("a decision that depends on how Rego prints a value, or on the order of a set or an object,")
	}
}

// term writes a value as one expression.
func (t *translator) term(p path, v value) *term {
	switch v := v.(type) {
	case *term:
		return v
	case *tally:
		if v.of.kind == objectKind {
			return integer(expr.Size(t.list(p, t.keys(v.of), true).e))
		}
		return integer(expr.Size(t.list(p, v.of, v.of.kind == setKind).e))
	case *composite:
		if v.kind == objectKind {
			return t.object(p, v)
		}
	}
	switch v.possible() {
	case arrayKind:
		return t.list(p, v, false)
	case setKind:
		t.refuse("this use of a set")
	default:
		t.refuse("this use of a whole object that is computed or part of the review")
	}
	return nil
}

func (t *translator) object(p path, written *composite) *term {
	items := t.terms(p, written.items)
	var entries []expr.Entry
	for i, item := range items {
		entries = append(entries, expr.Entry{Key: t.exact(p, written.keys[i]).e, Value: item.e})
	}
	nodes := transform(flatMap(items, (*term).nodes), func(node *schema.Node) *schema.Node { return &schema.Node{Form: schema.Map, Element: node} })
	return &term{e: expr.Map(entries...).As(nodes...), kinds: objectKind, rough: slices.ContainsFunc(items, isRough)}
}

func isRough(v *term) bool { return v.rough }

func (t *translator) terms(p path, values []value) []*term {
	return aligned(transform(values, func(v value) *term { return t.term(p, v) }))
}

// list writes the items of an array or a set as a list. Those of a set may repeat unless distinct is set.
func (t *translator) list(p path, collection value, distinct bool) *term {
	var e *expr.Expr
	var items []*term
	unordered := collection.possible() == setKind
	switch c := collection.(type) {
	case *term:
		return c
	case *composite:
		items = t.terms(p, c.items)
		e = expr.List(transform(items, func(item *term) *expr.Expr { return item.e })...)
		if toAST(c) != nil {
			distinct, unordered = false, false
		}
	case *stream:
		members := c.members(p, nil, c.kind == arrayKind)
		var parts []*expr.Expr
		for _, member := range members {
			item, steps := t.term(member.path, member.value), member.path[len(p):]
			items, parts = append(items, item), append(parts, gathered(steps, item, c.kind == arrayKind))
			unordered = unordered || slices.ContainsFunc(steps, func(s *step) bool { return s.unordered }) || len(members) > 1 && steps.firstLoop() >= 0
		}
		switch len(parts) {
		case 0:
			e = expr.List()
		case 1:
			e = named(c.name, parts[0])
		default:
			e = named(c.name, expr.Add(transform(parts, untyped)...))
		}
	}
	if distinct {
		if i := slices.IndexFunc(items, isRough); i >= 0 {
			t.requireExact(items[i])
		}
		e = withoutRepeats(e)
	}
	list := listOf(e, flatMap(items, (*term).nodes)...)
	list.shuffled = !slices.ContainsFunc(items, isRough)
	list.rough = unordered || !list.shuffled
	list.assumed = slices.ContainsFunc(items, func(item *term) bool { return item.assumed })
	return list
}

// gathered lists item once for each way along the steps. Unless exact, it may list it less often.
func gathered(steps path, item *term, exact bool) *expr.Expr {
	i := steps.firstLoop()
	if i < 0 {
		return expr.If(walkable(steps), expr.List(item.e), expr.List())
	}
	loop, rest := steps[i], steps[i+1:]
	var list *expr.Expr
	switch j := rest.firstLoop(); {
	case j < 0, !exact && !rest.binds(item.e):
		list = expr.BindCollect(loop.over, loop.variable, walkable(rest), item.e)
	// These cases spare the output flatten(), which a policy may use only from Kubernetes 1.35 on.
	case !exact && !gathered(rest[j:], item, exact).Reads(loop.variable):
		return expr.If(walkable(steps[:i+1+j]), gathered(rest[j:], item, exact), expr.List())
	default:
		list = expr.Bind("map", loop.over, loop.variable, gathered(rest, item, exact)).Call("flatten")
	}
	return expr.If(walkable(steps[:i]), list, expr.List())
}

// withoutRepeats does the work of distinct(), which a policy may use only from Kubernetes 1.35 on.
func withoutRepeats(list *expr.Expr) *expr.Expr {
	index, item, otherIndex, other := expr.Ident(entryKey), expr.Ident(entryValue), expr.Ident("j_"), expr.Ident("w_")
	repeated := list.Call("exists", otherIndex, other, expr.And(expr.Binary(otherIndex, "<", index), expr.Eq(other, item)))
	return list.Call("transformList", index, item, expr.Not(repeated), item)
}
