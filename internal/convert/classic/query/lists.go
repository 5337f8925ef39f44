package query

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// bodyFor returns what a loop's body is for element.
func bodyFor(loop, element *expr.Expr) *expr.Expr {
	return expr.Replace(loop.Args[2], loop.Args[1], element)
}

// Some tells whether test holds for an element. It loops over what a list was made from, not over the list.
func Some(list *expr.Expr, test expr.Body) *expr.Expr { return some(list, ElementName(list), test) }

// Every tells whether test holds for all elements. See [Some].
func Every(list *expr.Expr, test expr.Body) *expr.Expr {
	return expr.Not(Some(list, func(element *expr.Expr) *expr.Expr { return expr.Not(test(element)) }))
}

func some(list *expr.Expr, name string, test expr.Body) *expr.Expr {
	switch {
	case list.IsLoop("map"):
		return some(list.Args[0], list.Args[1].Name, func(element *expr.Expr) *expr.Expr { return test(bodyFor(list, element)) })
	case list.IsLoop("filter"):
		return some(list.Args[0], name, func(element *expr.Expr) *expr.Expr { return expr.And(bodyFor(list, element), test(element)) })
	case list.IsMethod("flatten"):
		return some(list.Args[0], "list", func(inner *expr.Expr) *expr.Expr { return some(AsList(inner), name, test) })
	case list.IsMethod("sort", "reverse"), list.IsLoop("sortBy"):
		return some(list.Args[0], name, test)
	case list.Op == expr.OpIf && (list.Args[1].Op == expr.OpList || list.Args[2].Op == expr.OpList):
		return either(list.Args[0], some(AsList(list.Args[1]), name, test), some(AsList(list.Args[2]), name, test))
	case list.Op == expr.OpList && len(list.Args) <= 1, list.Op == expr.OpList && slices.ContainsFunc(list.Args, func(e *expr.Expr) bool {
		return e.Op != expr.OpLiteral || IsNull(e) || compare.MeansWildcards(e)
	}):
		tests := make([]*expr.Expr, len(list.Args))
		for i, element := range list.Args {
			tests[i] = test(element)
		}
		return expr.Or(tests...)
	}
	found := expr.Exists(list, name, func(element *expr.Expr) *expr.Expr { return test(compare.ElementOf(list, element)) })
	if found.IsLoop("exists") && found.Args[2].IsBinary("==") {
		// Unlike a loop, "in" reads the other side even where the list is empty, as Kyverno does.
		if other := found.Args[2].Opposite(found.Args[1]); other != nil {
			return expr.In(other, list)
		}
	}
	return found
}

// AsList takes a value whose schema is not known for a list.
func AsList(e *expr.Expr) *expr.Expr { return assume(e, schema.List) }

func assume(e *expr.Expr, form schema.Form) *expr.Expr {
	if e.Form() == schema.Any {
		return e.AsForm(form)
	}
	return e
}

// Sample returns something that has the schema of list's elements.
func Sample(list *expr.Expr) *expr.Expr {
	if list.IsLoop("map") {
		return list.Args[2]
	}
	return expr.Local("element", list)
}

// ElementName returns a name for the elements of list: container for spec.containers.
func ElementName(list *expr.Expr) string {
	var plural string
	switch {
	case list.Op == expr.OpSelect, list.Op == expr.OpNamed:
		plural = list.Name
	case list.Op == expr.OpListAll:
		plural, _ = list.Args[1].Literal.(string)
	case list.IsLoop("map") && list.Args[2].Op == expr.OpLocal:
		return list.Args[2].Name
	case list.IsLoop("map"):
		return ElementName(list.Args[2])
	case list.Op == expr.OpIf && list.Args[2].Op == expr.OpList:
		return ElementName(list.Args[1])
	case list.Op == expr.OpIf:
		return ElementName(list.Args[2])
	case list.Op != expr.OpList && len(list.Args) > 0:
		return ElementName(list.Args[0])
	}
	switch {
	case strings.HasSuffix(plural, "Containers"):
		return "container"
	case plural == "add", plural == "drop":
		return "capability"
	case plural == "namespaces":
		return "ns"
	case plural == "env":
		return "envVar"
	case plural == "envFrom":
		return "source"
	case plural == "command":
		return "word"
	case plural == "resources":
		return "name"
	}
	return cmp.Or(expr.Singular(plural), "item")
}

// IsPlural guesses from its name that a field without a schema is a list. If it is not, the CEL fails.
func IsPlural(e *expr.Expr) bool {
	return e.Op == expr.OpSelect && strings.HasSuffix(e.Name, "s") && !regexp.MustCompile(`(?i)(us|ss|as|is|os|dns|tls|https|seconds|bytes)$`).MatchString(e.Name)
}

// IsSingular guesses from its name that a field without a schema is a scalar. If it is not, the CEL fails.
func IsSingular(e *expr.Expr) bool {
	return e.Op == expr.OpSelect && regexp.MustCompile(`(?i)(name|namespace|kind|type|mode|version|class|url|action|project)$`).MatchString(e.Name)
}

// Concat joins lists. A Pod's lists of containers become one variable.
func Concat(lists ...*expr.Expr) *expr.Expr {
	joined := expr.Add(slices.Concat([]*expr.Expr{expr.List()}, lists)...)
	if len(lists) < 2 || slices.ContainsFunc(lists, func(list *expr.Expr) bool { return ElementName(list) != "container" }) {
		return joined
	}
	if len(lists) == 2 {
		return expr.Named("containers", joined)
	}
	return expr.Named("allContainers", joined)
}

// size is the length of a list, whatever its elements are turned into.
func size(e *expr.Expr) *expr.Expr {
	if e.IsLoop("map") || e.IsMethod("sort") {
		return size(e.Args[0])
	}
	return expr.Size(e)
}

// project maps each element by step, and drops those for which it is null or not kept.
func project(list *expr.Expr, name string, step func(*expr.Expr) (kept *expr.Expr, value Value)) Value {
	if list.IsLoop("map") {
		return project(list.Args[0], list.Args[1].Name, func(element *expr.Expr) (*expr.Expr, Value) { return step(bodyFor(list, element)) })
	}
	if list.IsMethod("sort") && list.Args[0].IsLoop("map") && list.Args[0].Args[0].Form() != schema.List {
		name = "key"
	}
	element, alone := expr.Local(name, list), list.Op == expr.OpList && len(list.Args) == 1
	if alone {
		element = list.Args[0]
	}
	kept, value := step(element)
	present, result := value.UnlessNull()
	if alone {
		return Choose(expr.And(kept, present), Of(listOf(result)), Of(expr.List())).After(value)
	}
	projected := expr.BindCollect(list, element, expr.And(kept, present), result)
	if projected.IsLoop("map") && len(result.Schemas()) == 0 {
		projected = projected.As(listOf(result).Schemas()...)
	}
	return Value{leaf: projected, fails: expr.Bind("exists", list, element, expr.And(kept, value.Fails())), unsure: value.unsure}
}

func listOf(element *expr.Expr) *expr.Expr {
	node := &schema.Node{Form: element.Form()}
	if known := element.Schemas(); len(known) == 1 {
		node = known[0]
	}
	return expr.List(element).As(&schema.Node{Form: schema.List, Element: node})
}

// UnlessNull tells when v is not null, and what it then is.
func (v Value) UnlessNull() (present, value *expr.Expr) {
	c := v.choice
	if c == nil {
		return expr.And(expr.Lit(!IsNull(v.leaf)), v.leaf.Present()), v.leaf.Value()
	}
	ifThen, then := c.then.UnlessNull()
	ifOtherwise, otherwise := c.otherwise.UnlessNull()
	switch present = either(c.when, ifThen, ifOtherwise); {
	case ifThen.Is(false):
		return present, otherwise
	case ifOtherwise.Is(false):
		return present, then
	}
	return present, Choose(c.when, Of(then), Of(otherwise)).Expr()
}

// onList applies change where v is a list. Anything else becomes null.
func (v Value) onList(change func(*expr.Expr) Value) Value {
	return v.Map(func(e *expr.Expr) Value {
		if IsNull(e) || AsList(e).Form() != schema.List {
			return null()
		}
		return change(AsList(e))
	})
}

// flatten is v[].
func (v Value) flatten() Value {
	return v.each(func(v Value) Value {
		if v.items == nil {
			return v.onList(func(list *expr.Expr) Value { return Of(flatten(list)) })
		}
		var lists []*expr.Expr
		for _, item := range v.items {
			if item.choice == nil && item.leaf.IsCall(imagesMarker) {
				return mergedImages(v.items)
			}
			lists = append(lists, item.Map(func(e *expr.Expr) Value {
				if IsNull(e) {
					return Of(expr.List())
				} else if AsList(e).Form() != schema.List {
					return Of(listOf(e))
				}
				return Of(AsList(e))
			}).Expr())
		}
		return Of(Concat(lists...))
	})
}

func flatten(list *expr.Expr) *expr.Expr {
	inner := Sample(list)
	switch {
	case list.Op == expr.OpList && len(list.Args) == 1 && list.Args[0].Form() == schema.List:
		return list.Args[0]
	case inner.Form() == schema.Any && !list.IsLoop("map") && nesting(list) > 1:
		// Only some of the elements are lists. The projection that follows drops those that are null.
		return expr.Filter(list.Call("flatten", expr.Lit(1)).AsForm(schema.List), "item", func(item *expr.Expr) *expr.Expr { return expr.Ne(dyn(item), expr.Lit(nil)) })
	// Without a schema, a.b[] is taken for a flat list and a[].b[] for a list of lists.
	case inner.Form() != schema.List && (inner.Form() != schema.Any || !list.IsLoop("map") || list.Args[0].IsMethod("sort")):
		return list
	}
	if list.IsLoop("map") && list.Args[0].IsLoop("filter") {
		// The elements that lack the inner list need not be left out first.
		filter, element := list.Args[0], list.Args[1]
		whole := Choose(bodyFor(filter, element), Of(AsList(inner)), Of(expr.List())).Expr()
		if whole.Op != expr.OpIf {
			list = expr.Bind("map", filter.Args[0], element, whole)
		}
	}
	return list.Call("flatten").As(AsList(inner).Schemas()...)
}

// nesting counts the lists within lists that e is seen to build.
func nesting(e *expr.Expr) int {
	deepest := func(parts []*expr.Expr) (depth int) {
		for _, part := range parts {
			depth = max(depth, nesting(part))
		}
		return depth
	}
	switch {
	case e.Op == expr.OpList:
		return 1 + deepest(e.Args)
	case e.Op == expr.OpIf:
		return deepest(e.Args[1:])
	case e.IsBinary("+"):
		return deepest(e.Args)
	case e.IsLoop("map"):
		return 1 + nesting(e.Args[2])
	case e.IsLoop("filter"):
		return max(1, nesting(e.Args[0]))
	case e.IsMethod("flatten"):
		return max(1, nesting(e.Args[0])-1)
	case e.IsCall("dyn"):
		return nesting(e.Args[0])
	}
	return 0
}

func keys(mapping *expr.Expr) *expr.Expr {
	if constant, ok := mapping.Constant(); ok && mapping.Op == expr.OpMap {
		return expr.Lit(sortedKeys(constant))
	}
	list := expr.Collect(assume(mapping, schema.Map), "key", func(key *expr.Expr) *expr.Expr { return key })
	return list.Call("sort").As(list.Schemas()...)
}

func values(mapping *expr.Expr) *expr.Expr {
	return expr.Collect(keys(mapping), "key", func(key *expr.Expr) *expr.Expr { return mapping.At(key).Value() })
}

// index is list[position], which counts from the end if it is negative.
func index(list *expr.Expr, position int) Value {
	if list.Op == expr.OpList {
		if position < 0 {
			position += len(list.Args)
		}
		if position < 0 || position >= len(list.Args) {
			return null()
		}
		return cases(list.Args[position])
	}
	if position >= 0 && (position > 0 || !list.IsMethod("split")) {
		return Of(list.At(expr.Lit(position)))
	}
	if position >= 0 {
		return Of(list.At(expr.Lit(position)).Value())
	}
	return Of(list.At(expr.Binary(size(list), "-", expr.Lit(-position))))
}

func slice(list *expr.Expr, from, to *int) *expr.Expr {
	bound := func(written *int, absent *expr.Expr) *expr.Expr {
		switch length := size(list); {
		case written == nil:
			return absent
		case *written == 0:
			return expr.Lit(0)
		case *written < 0:
			return expr.List(expr.Binary(length, "-", expr.Lit(-*written)), expr.Lit(0)).Call("max")
		default:
			return expr.List(expr.Lit(*written), length).Call("min")
		}
	}
	start, end := bound(from, expr.Lit(0)), bound(to, size(list))
	if from != nil && to != nil && *from != 0 {
		end = expr.List(start, end).Call("max")
	}
	return list.Call("slice", start, end).As(list.Schemas()...)
}

// mergeMaps lets later maps win. Only Kyverno's library can build a map whose keys are computed.
func mergeMaps(args []*expr.Expr) Value {
	pairs := []*expr.Expr{expr.List()}
	pair := func(key, value *expr.Expr) *expr.Expr {
		return expr.List(expr.Dyn(key), expr.Dyn(value))
	}
	for _, mapping := range args {
		if mapping.Op != expr.OpMap {
			pairs = append(pairs, expr.Collect(mapping, "key", func(key *expr.Expr) *expr.Expr { return pair(key, mapping.At(key).Value()) }))
			continue
		}
		for entry := range slices.Chunk(mapping.Args, 2) {
			pairs = append(pairs, expr.List(pair(entry[0], entry[1])))
		}
	}
	// Kyverno's function fails on a sum of lists of objects, so the objects are made last.
	all := expr.Named("entries", expr.Collect(expr.Add(pairs...), "pair", func(pair *expr.Expr) *expr.Expr {
		return expr.Map(expr.Entry{Key: expr.Lit("key"), Value: pair.At(expr.Lit(0)).Value()}, expr.Entry{Key: expr.Lit("value"), Value: pair.At(expr.Lit(1)).Value()})
	}))
	return Of(expr.Dyn(expr.Call("listObjToMap", all, all, expr.Lit("key"), expr.Lit("value"))).AsForm(schema.Map))
}

// cases undoes [Value.Expr] for a member of a list, which may be null.
func cases(e *expr.Expr) Value {
	switch {
	case e.Op == expr.OpOrValue && IsNull(e.Args[1]):
		return Of(e.Args[0])
	case e.IsCall("dyn"):
		return cases(e.Args[0].As(slices.Concat(e.Args[0].Schemas(), e.Schemas())...))
	case e.Op == expr.OpIf && e.Form() == schema.Any:
		return Choose(e.Args[0], cases(e.Args[1]), cases(e.Args[2]))
	}
	return Of(e)
}

// OnMember applies a test to a member of a computed list. It is given null, or an expression that is not.
func OnMember(member *expr.Expr, test expr.Body) *expr.Expr {
	return cases(member).Map(func(e *expr.Expr) Value { return Of(test(e)) }).Expr()
}

func listSchemas(list *expr.Expr) []*schema.Node { return listOf(Sample(list)).Schemas() }
