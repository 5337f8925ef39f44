package patches

import (
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/patch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// nameKey is the only key by which Kyverno can name the element that an anchor fits.
const nameKey = "name"

func (r *Reader) mergeKeys(p place) (keys []string, merged bool) {
	if len(r.Kinds) == 0 {
		r.Refuse("list-of-any-kind", p.at, "whether the list %s is merged or replaced depends on the kind, which the rule leaves open", p.path)
	}
	for i, kind := range r.Kinds {
		own, ownMerged := patch.MergeKeys(kind.GroupVersion().String(), kind.Kind, p.path)
		if i > 0 && (ownMerged != merged || !slices.Equal(own, keys)) {
			r.Refuse("list-of-any-kind", p.at, "the list %s is merged in one of the rule's kinds and replaced in another", p.path)
			break
		}
		keys, merged = own, ownMerged
	}
	return keys, merged
}

func (r *Reader) list(p place, tree []any) *change.Change {
	c := &change.Change{Current: p.current, When: expr.Lit(true)}
	var plain []any
	var positions []int
	var directive any
	for i, element := range tree {
		object, _ := element.(doc.Object)
		switch {
		case len(object) == 1 && object[directiveKey] != nil:
			directive = object[directiveKey]
		case !isAnchored(element):
			plain, positions = append(plain, element), append(positions, i)
		case !p.tested && !anchor.Within(element, anchor.Global):
			r.update(c, p, p.at.Index(i), object)
		}
	}
	if len(plain)+len(c.Updates) == 0 && len(tree) > 0 && directive == nil {
		return c
	}
	keys, merged := r.mergeKeys(p)
	if len(c.Updates) > 0 && (!slices.Equal(keys, []string{nameKey}) || directive != nil) {
		r.Refuse("anchor", p.at, "an anchor picks elements of %s, which Kyverno does not merge by name: it would lose their other fields", p.path)
	}
	switch {
	case directive == "delete":
		return replacement(p, expr.None())
	case len(c.Updates) == 0 && (!merged || directive == "replace"):
		return replacement(p, r.literal(p.at, plain))
	}
	c.Keys = keys
	// Kyverno moves no element that has several keys, such as a port.
	read := r.named
	if len(keys) > 1 && !slices.ContainsFunc(plain, func(element any) bool {
		return doc.Get[any](element, directiveKey) != nil || doc.Get[any](element, keys[0]) == nil
	}) {
		read = r.namedInPlace
		r.noteDuplicates(p.at, p.path, keys)
	}
	for i, element := range plain {
		read(c, p, p.at.Index(positions[i]), element)
	}
	if len(c.Front)+len(c.Missing) > 0 {
		if len(c.Front) > 0 && len(c.Updates) > 0 && len(r.Loops) > 0 {
			r.Refuse("mixed-list", p.at, "the loop both names elements of %s and changes others: put each in a rule of its own", p.path)
			c.Updates = nil
		}
		if binds(p.loops, c.Expressions()...) {
			r.Refuse("foreach-list", p.at, "each turn of the loop merges another element into %s", p.path)
			c.Front, c.Missing, c.Updates = nil, nil, nil
		}
		c.When = change.Some(p.loops, expr.Lit(true))
	}
	return c
}

// update reads an element with anchors, which changes the elements that it fits.
func (r *Reader) update(c *change.Change, p place, at doc.Path, element doc.Object) {
	if candidate := p.current.At(expr.Lit(0)); candidate.Form() == schema.Object && len(candidate.Field(nameKey).Schemas()) == 0 {
		// Kyverno passes over the elements that have no name.
		return
	}
	for _, written := range []string{nameKey, "(" + nameKey + ")"} {
		if r.ownElement(c, p, at, element, written, nameKey) {
			return
		}
	}
	loop := change.NewLoop(p.current, query.ElementName(p.current), len(r.Loops)+p.depth)
	body := r.object(place{at: at, path: p.path, current: loop.Element, depth: p.depth + 1}, without(element, nameKey))
	if body.Empty() {
		return
	}
	if binds(p.loops, body.Expressions()...) {
		r.Refuse("foreach-list", at, "each turn of the loop changes the same elements of %s in another way", p.path)
		return
	}
	loop.Only = change.Some(p.loops, r.decide(at, element, loop.Element).holds)
	r.addUpdate(c, p, at, change.Update{Loop: loop, Change: body}, element)
}

// ownElement reads an element that a loop over the same list names by its own key, as in
// name: "{{ element.name }}". It reports false if the element is no such one.
func (r *Reader) ownElement(c *change.Change, p place, at doc.Path, element doc.Object, written, key string) bool {
	name, isText := element[written].(string)
	if !isText || len(p.loops) == 0 || !same(r.Tree(at.Child(written), name).Optional(), p.loops[0].Element.Field(key)) {
		return false
	}
	loop, rest := unfiltered(p.loops[0]), without(element, written)
	whole := same(loop.Over, p.current)
	// A condition fits nothing in the turns for other lists, since containers of all sorts differ in name.
	if !whole && (written == key || !isAmongContainers(p.current, loop.Over)) {
		return false
	}
	body := r.object(place{at: at, path: p.path, current: loop.Element, loops: p.loops[1:], depth: p.depth}, rest)
	loop.Only = expr.And(loop.Only, r.decide(at, rest, loop.Element).holds)
	if !whole || loop.Over != p.loops[0].Over {
		if slices.ContainsFunc(append(body.Expressions(), loop.Only), func(e *expr.Expr) bool { return e.Reads(loop.Index) }) {
			return false
		}
		loop.Over = p.current.Or(expr.List())
	}
	// Each turn has an element to itself, so their order is of no account.
	loop.Descending = false
	if !body.Empty() {
		r.addUpdate(c, p, at, change.Update{Loop: loop, Change: body}, element)
	}
	return true
}

// unfiltered moves the filters of a loop's list into its condition, which changes what its index counts.
func unfiltered(loop change.Loop) change.Loop {
	for list := bare(loop.Over); list.IsLoop("filter"); list = bare(loop.Over) {
		loop.Over, loop.Only = list.Args[0], expr.And(expr.Replace(list.Args[2], list.Args[1], loop.Element), loop.Only)
	}
	return loop
}

func isAmongContainers(list, joined *expr.Expr) bool {
	var parts []*expr.Expr
	for joined = bare(joined); joined.Op == expr.OpBinary; joined = bare(joined.Args[0]) {
		parts = append(parts, joined.Args[1])
	}
	parts = append(parts, joined)
	return slices.ContainsFunc(parts, func(part *expr.Expr) bool { return same(part, list) }) &&
		!slices.ContainsFunc(parts, func(part *expr.Expr) bool { return !strings.HasSuffix(strings.ToLower(bare(part).Name), "containers") })
}

func (r *Reader) addUpdate(c *change.Change, p place, at doc.Path, update change.Update, element doc.Object) {
	c.Updates = append(c.Updates, update)
	if !update.Only.Is(true) || len(c.Updates) > 1 {
		r.noteOrder(at, p.path)
	}
	if anchor.Within(element, anchor.AddIfAbsent) {
		r.noteDecidedOnce(at, p.path, element)
	}
}

func without(object doc.Object, keys ...string) doc.Object {
	rest := maps.Clone(object)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

// named reads an element without anchors, which is merged with its namesake or added.
func (r *Reader) named(c *change.Change, p place, at doc.Path, tree any) {
	if len(c.Keys) == 0 {
		value := r.literal(at, tree).Value()
		c.Front = append(c.Front, change.Element{Names: []*expr.Expr{value}, Change: replacement(p, value)})
		return
	}
	object, _ := tree.(doc.Object)
	if object[c.Keys[0]] == nil || object[directiveKey] == "replace" {
		r.Refuse("list-element", at, "an element of %s that has no %s, or that asks to be replaced, is not merged as it reads", p.path, c.Keys[0])
		return
	}
	if object[directiveKey] == nil && len(c.Keys) == 1 && r.ownElement(c, p, at, object, c.Keys[0], c.Keys[0]) {
		return
	}
	element := r.identity(c.Keys, at, object)
	namesakes := expr.Filter(p.current.Or(expr.List()), query.ElementName(p.current), func(other *expr.Expr) *expr.Expr { return element.Is(c.Keys, other) })
	own := place{at: at, path: p.path, current: namesakes.At(expr.Lit(0)), depth: p.depth}
	switch {
	case object[directiveKey] == "delete":
		element.Change = replacement(own, expr.None())
	case r.isComplete(own, object):
		element.Change = replacement(own, r.literal(at, object))
	default:
		element.Change = r.object(own, without(object, c.Keys...))
	}
	c.Front = append(c.Front, element)
}

func (r *Reader) identity(keys []string, at doc.Path, object doc.Object) change.Element {
	element := change.Element{Names: make([]*expr.Expr, len(keys))}
	for i, key := range keys {
		if object[key] != nil {
			element.Names[i] = r.literal(at.Child(key), object[key]).Value()
		}
	}
	return element
}

// namedInPlace is [Reader.named] for an element whose namesake stays where it is.
func (r *Reader) namedInPlace(c *change.Change, p place, at doc.Path, tree any) {
	object, _ := tree.(doc.Object)
	loop := change.NewLoop(p.current, query.ElementName(p.current), len(r.Loops)+p.depth)
	loop.Only = r.identity(c.Keys, at, object).Is(c.Keys, loop.Element)
	if body := r.object(place{at: at, path: p.path, current: loop.Element, depth: p.depth + 1}, without(object, c.Keys...)); !body.Empty() {
		c.Updates = append(c.Updates, change.Update{Loop: loop, Change: body})
	}
	c.Missing = append(c.Missing, change.Insertion{When: expr.Not(loop.Some(expr.Lit(true))), Value: r.literal(at, object)})
}

// isComplete reports whether the element leaves nothing of a namesake to keep.
func (r *Reader) isComplete(p place, element doc.Object) bool {
	nodes := p.current.Schemas()
	if len(nodes) == 0 || nodes[0] == nil || nodes[0].Type == "" || slices.ContainsFunc(slices.Collect(maps.Values(element)), isStructure) {
		return false
	}
	if nodes[0].Type == "EnvVar" && element["value"] != nil && element["value"] != "" {
		r.noteValueFrom(p.at)
		return true
	}
	for name := range nodes[0].Fields {
		if element[name] == nil {
			return false
		}
	}
	return true
}
