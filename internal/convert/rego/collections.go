package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

func (c *invocation) collective() value {
	switch c.name {
	case ast.Count.Name:
		return c.count(c.checked(0, textKind|collectionKind))
	case ast.And.Name:
		return c.subset(c.checked(0, setKind), c.checked(1, setKind), true)
	case ast.Or.Name:
		return c.chain(setKind, c.checked(0, setKind), c.checked(1, setKind))
	case ast.Union.Name:
		return c.union()
	case ast.Intersection.Name:
		if sets, ok := c.args[0].(*composite); ok && sets.kind == setKind && len(sets.items) == 2 && sets.items[0].possible()&sets.items[1].possible() == setKind {
			return c.subset(sets.items[0], sets.items[1], true)
		}
	case ast.ArrayConcat.Name:
		return c.chain(arrayKind, c.checked(0, arrayKind), c.checked(1, arrayKind))
	case ast.ObjectKeys.Name:
		return c.keys(c.checked(0, objectKind))
	case ast.Any.Name:
		return boolean(c.contains(c.path, c.checked(0, arrayKind|setKind), constant(true)))
	case ast.All.Name:
		members := c.members(c.path, c.checked(0, arrayKind|setKind), iteration{})
		return boolean(expr.Not(reachable(len(c.path), flatMap(members, func(member solution) []solution {
			return member.path.yields(nil, expr.Not(c.equal(member.path, member.value, constant(true))))
		}))))
	case ast.Sum.Name, ast.Max.Name, ast.Min.Name:
		return c.aggregate()
	}
	return nil
}

func (t *translator) count(v value) value {
	switch v := v.(type) {
	case *stream:
		return &tally{v}
	case *composite:
		if v.kind == setKind && toAST(v) == nil {
			return &tally{t.chain(setKind, v)}
		}
		return constant(len(v.items))
	case *term:
		if !v.shuffled {
			t.requireExact(v)
		}
		if v.kinds == objectKind {
			return integer(expr.Size(asMap(v)))
		}
		return integer(expr.Size(v.e))
	}
	return constant(0)
}

// subset returns the members of a set that are in another, or those that are not.
func (t *translator) subset(whole, other value, shared bool) *stream {
	part := func(shared bool) *stream {
		return &stream{kind: setKind, members: func(p path, pattern value, _ bool) []solution {
			return flatMap(t.members(p, whole, iteration{pattern: pattern}), func(member solution) []solution {
				test := t.contains(member.path, other, member.value)
				if !shared {
					test = expr.Not(test)
				}
				var ok bool
				if member.path, ok = member.path.and(test); !ok {
					return nil
				}
				return []solution{member}
			})
		}}
	}
	kept := part(shared)
	kept.whole, kept.dropped = whole, part(!shared)
	return kept
}

// chain returns the members of several sets, or several arrays.
func (t *translator) chain(kind kinds, parts ...value) *stream {
	return &stream{kind: kind, members: func(p path, pattern value, exact bool) []solution {
		members := flatMap(parts, func(part value) []solution {
			return t.members(p, part, iteration{pattern: pattern, exact: exact && kind == arrayKind})
		})
		for i := range members {
			if kind == arrayKind {
				members[i].key = nil
			}
		}
		if exact {
			return members
		}
		return mergeLoops(len(p), members, "")
	}}
}

// union returns the members of the members of a set.
func (c *invocation) union() *stream {
	sets := c.checked(0, setKind)
	return &stream{kind: setKind, members: func(p path, pattern value, _ bool) []solution {
		return flatMap(c.members(p, sets, iteration{}), func(set solution) []solution {
			if set.value.possible() != setKind {
				c.refuse("the union of what are not sets")
			}
			return c.members(set.path, set.value, iteration{pattern: pattern})
		})
	}}
}

// ordering has the built-ins that rearrange a list.
func (c *invocation) ordering() value {
	if c.name != ast.Sort.Name && c.name != ast.ArraySlice.Name && c.name != ast.ArrayReverse.Name {
		return nil
	}
	wanted := arrayKind
	if c.name == ast.Sort.Name {
		wanted |= setKind
	}
	all := c.checked(0, wanted)
	if all.possible()&wanted == 0 {
		return c.undefined()
	}
	list := c.list(c.path, all, all.possible() == setKind)
	if c.name == ast.Sort.Name {
		// The items are right, which is all that a count, a search or a message needs.
		unsorted := list.with(list.e)
		unsorted.rough, unsorted.shuffled = true, list.shuffled || !list.rough
		return unsorted
	}
	c.requireExact(list)
	index, item := expr.Ident(entryKey), expr.Ident(entryValue)
	if c.name == ast.ArrayReverse.Name {
		mirrored := expr.Binary(expr.Binary(expr.Size(list.e), "-", index), "-", expr.Lit(1))
		return listOf(list.e.Call("transformList", index, item, list.e.At(mirrored).Value()), elementsOf(list)...)
	}
	within := expr.And(expr.Binary(index, ">=", c.whole(1)), expr.Binary(index, "<", c.whole(2)))
	return listOf(list.e.Call("transformList", index, item, within, item), elementsOf(list)...)
}

func (t *translator) keys(object value) *stream {
	return &stream{kind: setKind, members: func(p path, pattern value, _ bool) []solution {
		return transform(t.members(p, object, iteration{keyed: true, pattern: pattern}), func(member solution) solution {
			return solution{member.path, member.key, member.key}
		})
	}}
}

// aggregate returns the sum, the greatest or the least of some numbers.
func (c *invocation) aggregate() value {
	all := c.checked(0, arrayKind|setKind)
	if all.possible()&(arrayKind|setKind) == 0 {
		return c.undefined()
	}
	list := c.list(c.path, all, all.possible() == setKind && c.name == ast.Sum.Name)
	element := typed(expr.Local("item", list.e))
	if !element.kinds.within(numberKind) {
		c.refuse("%s of what may not be numbers", c.name)
	}
	if c.name != ast.Sum.Name {
		c.guard(expr.Binary(expr.Size(list.e), ">", expr.Lit(0)))
	}
	// The conversion tells the checker which overload is meant.
	conversion, result := "double", double
	if element.kinds == integerKind {
		conversion, result = "int", integer
	}
	return result(expr.Collect(list.e, "number", func(number *expr.Expr) *expr.Expr { return expr.Call(conversion, number) }).Call(c.name))
}

// objectGet returns a field, or one further down, or else the default.
func (c *invocation) objectGet() []solution {
	object, fallback := c.checked(0, objectKind), c.args[2]
	p, ok := c.path.and(c.guards...)
	if !ok {
		return nil
	}
	keys := c.args[1:2]
	if written, isWritten := c.args[1].(*composite); isWritten && written.kind == arrayKind {
		keys = written.items
	} else if c.args[1].possible() == arrayKind {
		c.refuse("%s with a computed path", c.name)
	}
	found := p.yields(object)
	for _, key := range keys {
		found = flatMap(found, func(s solution) []solution { return c.descend(s.path, s.value, key) })
	}
	if len(found) == 1 && len(found[0].path) == len(p) {
		if field, isTerm := found[0].value.(*term); isTerm && standsIn(fallback, field) {
			other := c.term(p, fallback)
			result := field.with(field.e.Or(other.e).As(field.nodes()...))
			result.rough = field.rough || other.rough
			return p.yields(result)
		}
	}
	found = flatMap(found, func(s solution) []solution { return defined(s.path, s.value) })
	return slices.Concat(found, p.yields(fallback, expr.Not(reachable(len(p), found))))
}

// standsIn reports whether a default fits the schema of a field.
func standsIn(fallback value, field *term) bool {
	if _, isTerm := fallback.(*term); isTerm && fallback.possible().within(scalarKind) {
		return fallback.possible().within(field.kinds)
	}
	return isEmpty(fallback) && fallback.possible().within(field.kinds) && (field.kinds != objectKind || field.e.Form() == schema.Map)
}
