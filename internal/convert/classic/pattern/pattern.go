// Package pattern translates Kyverno's overlay patterns to CEL.
package pattern

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Outcome tells what a pattern makes of a value.
type Outcome struct {
	// Allows is true unless the value breaks the pattern. Where it is, Skips tells whether an anchor did not hold.
	Allows, Skips *expr.Expr
	// holdsBack is the sort of skip that comes straight from an anchor, and holds back that anchor's siblings.
	holdsBack *expr.Expr
}

// Passes tells whether the pattern applies and is met.
func (o Outcome) Passes() *expr.Expr { return expr.And(o.Allows, expr.Not(o.Skips)) }

func demand(met *expr.Expr) Outcome { return Outcome{met, expr.Lit(false), expr.Lit(false)} }

func skipUnless(met *expr.Expr) Outcome { return Outcome{expr.Lit(true), expr.Not(met), expr.Not(met)} }

// onlyIf passes where condition does not hold.
func (o Outcome) onlyIf(condition *expr.Expr) Outcome {
	return Outcome{expr.Implies(condition, o.Allows), expr.And(condition, o.Skips), expr.And(condition, o.holdsBack)}
}

// then goes on to next only if o passes.
func (o Outcome) then(next Outcome) Outcome {
	return Outcome{
		expr.And(o.Allows, expr.Or(o.Skips, next.Allows)), expr.Or(o.Skips, next.Skips),
		expr.Or(o.holdsBack, expr.And(expr.Not(o.Skips), next.holdsBack)),
	}
}

// Translate applies the pattern at path to value, which may be optional.
func Translate(env *query.Env, path doc.Path, tree any, value *expr.Expr) Outcome {
	return translator{env: env}.node(path, env.Resolve(path, tree), fieldOf(query.Of(value)))
}

// Matches tells whether the pattern applies to value and is met, which is what an anchor asks.
func Matches(env *query.Env, path doc.Path, tree any, value *expr.Expr) *expr.Expr {
	return Translate(env, path, tree, value).Passes()
}

// Allows tells whether value does not break the pattern.
func Allows(env *query.Env, path doc.Path, tree any, value *expr.Expr) *expr.Expr {
	return translator{env: env, onlyAllows: true}.node(path, env.Resolve(path, tree), fieldOf(query.Of(value))).Allows
}

// field is a place in the object. Its value may be optional, and is sound only where it is present.
type field struct{ present, value *expr.Expr }

func fieldOf(v query.Value) field {
	present, value := v.UnlessNull()
	if optional := v.Optional(); optional.Optional() {
		value = optional
	}
	return field{present, value}
}

// known returns f where it is known to be present.
func (f field) known() field { return field{expr.Lit(true), f.value.Value()} }

type translator struct {
	env *query.Env
	// parent and key are the last two keys on the way here.
	parent, key string
	// onlyAllows says that nothing turns on whether the pattern passes or is skipped.
	onlyAllows bool
}

func (t translator) node(path doc.Path, tree any, f field) Outcome {
	switch tree := tree.(type) {
	case doc.Object:
		if form := f.value.Form(); form != schema.Any && form != schema.Object && form != schema.Map {
			return demand(expr.Lit(false))
		}
		outcome := t.object(path, tree, f.value.Value())
		outcome.Allows = expr.And(f.present, outcome.Allows)
		return outcome
	case []any:
		if len(tree) == 0 || query.AsList(f.value).Form() != schema.List {
			return demand(expr.Lit(false))
		}
		outcome := t.list(path, tree, query.AsList(f.value.Value()))
		outcome.Allows = expr.And(f.present, outcome.Allows)
		return outcome
	}
	return demand(t.leaf(path, tree, f))
}

func (t translator) list(path doc.Path, tree []any, list *expr.Expr) Outcome {
	t.parent, t.key = "", ""
	switch tree[0].(type) {
	case doc.Object:
	case []any:
		t.env.Refuse("pattern", path, "a pattern for a list of lists has no counterpart in CEL")
		return demand(expr.Lit(false))
	default:
		return demand(t.leaf(path.Index(0), tree[0], field{expr.Lit(true), list}))
	}
	element := expr.Local(query.ElementName(list), list)
	each := t.node(path.Index(0), tree[0], field{expr.Lit(true), element})
	outcome := demand(expr.Bind("all", list, element, each.Allows))
	if !each.Skips.Is(false) {
		outcome.Skips = expr.And(expr.Binary(expr.Size(list), ">", expr.Lit(0)), expr.Bind("all", list, element, each.Skips))
	}
	return outcome
}

// entry is one key of an object in a pattern.
type entry struct {
	path   doc.Path
	anchor anchor.Kind
	key    string
	value  any
	// others are the lists of containers that have the same pattern as this one.
	others []entry
}

func (e entry) isGuard() bool { return e.anchor != anchor.None && e.anchor != anchor.Global }

// entries returns the keys of tree in the order in which Kyverno looks at them.
func entries(path doc.Path, tree doc.Object) []entry {
	var guards, leading, rest []entry
	for _, written := range slices.Sorted(maps.Keys(tree)) {
		e := entry{path: path.Child(written), value: tree[written]}
		if e.anchor, e.key = anchor.Parse(written); e.anchor == anchor.AddIfAbsent {
			e.anchor, e.key = anchor.None, written
		}
		switch {
		case e.isGuard():
			guards = append(guards, e)
		case e.anchor == anchor.Global || anchor.Within(e.value):
			leading = slices.Insert(leading, 0, e)
		default:
			rest = append(rest, e)
		}
	}
	return slices.Concat(guards, leading, rest)
}

// mergeContainers makes one entry of those that ask the same of several lists of containers.
func (t translator) mergeContainers(all []entry) []entry {
	var merged []entry
	for _, e := range slices.Backward(all) {
		i := slices.IndexFunc(merged, func(other entry) bool {
			return e.isContainers() && other.isContainers() && doc.Equal(e.value, other.value) && (t.onlyAllows || !anchor.Within(e.value, anchor.Condition, anchor.Global))
		})
		if i >= 0 {
			merged[i].others = append(merged[i].others, e)
			// A guard that always passes keeps its siblings from all being skipped.
			e = entry{anchor: e.anchor}
		}
		merged = append(merged, e)
	}
	slices.Reverse(merged)
	return merged
}

func (e entry) isContainers() bool {
	_, isList := e.value.([]any)
	return isList && slices.Contains(query.Containers(), e.key) && (e.anchor == anchor.None || e.anchor == anchor.Equality)
}

func (t translator) object(path doc.Path, tree doc.Object, object *expr.Expr) Outcome {
	all := entries(path, tree)
	if object.Field("containers").Form() == schema.List {
		all = t.mergeContainers(all)
	}
	guards, fields := demand(expr.Lit(true)), demand(expr.Lit(true))
	held, allSkip := expr.Lit(false), expr.Lit(len(all) > 0 && all[0].isGuard())
	var guarded []*expr.Expr
	for _, e := range all {
		if e.isGuard() {
			outcome := t.entry(e, object)
			guarded = append(guarded, outcome.Allows)
			if !outcome.holdsBack.Is(false) {
				guards.Allows, guarded = expr.And(guards.Allows, expr.Or(held, expr.And(guarded...))), nil
			}
			held, allSkip = expr.Or(held, outcome.holdsBack), expr.And(allSkip, outcome.Skips)
		}
	}
	for _, e := range slices.Backward(all) {
		if !e.isGuard() {
			fields = t.entry(e, object).then(fields)
		}
	}
	if isImplied(allSkip, held) {
		// Only what is held back is skipped, so the other guards and the fields share one condition.
		fields.Allows, guarded, allSkip = expr.And(append(guarded, fields.Allows)...), nil, expr.Lit(false)
	}
	guards.Allows, guards.Skips = expr.And(guards.Allows, expr.Or(held, expr.And(guarded...))), expr.Or(held, allSkip)
	return guards.then(fields)
}

// isImplied reports whether b evidently holds wherever a does.
func isImplied(a, b *expr.Expr) bool {
	return a.Is(false) || expr.Equal(expr.And(a, b), a) || slices.ContainsFunc(a.Conjuncts(), func(term *expr.Expr) bool { return expr.Equal(expr.Or(b, term), b) })
}

func (t translator) entry(e entry, object *expr.Expr) Outcome {
	inLabels := t.parent == "metadata" && (t.key == "labels" || t.key == "annotations")
	if _, isText := e.value.(string); e.path == nil || inLabels && !isText {
		return demand(expr.Lit(true))
	}
	t.parent, t.key = t.key, e.key
	t.onlyAllows = t.onlyAllows && (e.anchor == anchor.None || e.anchor == anchor.Equality)
	switch {
	case e.others != nil:
		return t.containers(e, object)
	case inLabels && glob.HasWildcard(e.key):
		return t.wildcardEntry(e, object)
	}
	key := expr.Lit(template.Unescape(e.key))
	if template.HasVariable(e.key) {
		key = t.env.Text(e.path, e.key)
	}
	f := fieldOf(query.Member(object, key))
	switch e.anchor {
	case anchor.Equality:
		return t.node(e.path, e.value, f.known()).onlyIf(f.present)
	case anchor.Existence:
		return demand(expr.Implies(f.present, t.existence(e, f.value.Value())))
	case anchor.Negation:
		return demand(expr.Not(object.At(key).Present()))
	case anchor.Condition:
		return skipUnless(expr.And(f.present, t.node(e.path, e.value, f.known()).Passes()))
	case anchor.Global:
		return skipUnless(expr.Implies(f.present, t.node(e.path, e.value, f.known()).Passes()))
	}
	if e.value == "*" {
		return demand(f.present)
	}
	return t.node(e.path, e.value, f)
}

func (t translator) containers(e entry, podSpec *expr.Expr) Outcome {
	var lists, required []*expr.Expr
	members := append(e.others, e) //nolint:gocritic // The entry is not used again.
	for _, key := range query.Containers() {
		if i := slices.IndexFunc(members, func(member entry) bool { return member.key == key }); i >= 0 {
			lists = append(lists, podSpec.Field(key).Or(expr.List()))
			required = append(required, expr.Or(expr.Lit(members[i].anchor != anchor.None), podSpec.Field(key).Present()))
		}
	}
	outcome := t.node(e.path, e.value, field{expr.And(required...), query.Concat(lists...)})
	if !outcome.Skips.Is(false) {
		t.env.Quirk("anchor-skips-other-lists", e.path, "every list of containers is checked, where Kyverno stopped at one in which no container met the anchor",
			func(w form.Witness) bool {
				object := fmt.Sprint(w.Request.Object)
				return w.Old.Decision == policy.Skip && w.New.Decision == policy.Violation &&
					(strings.Contains(object, "initContainers:") || strings.Contains(object, "ephemeralContainers:"))
			})
	}
	return outcome
}

// wildcardEntry is a label or an annotation whose key is a wildcard. Kyverno checks any one that matches; this checks all.
func (t translator) wildcardEntry(e entry, labels *expr.Expr) Outcome {
	pattern := t.env.Text(e.path, e.key)
	some := func(test expr.Body) *expr.Expr {
		return expr.Exists(labels, "key", func(key *expr.Expr) *expr.Expr {
			return expr.And(compare.Wildcard(key, pattern), test(labels.At(key).Value().AsForm(schema.String)))
		})
	}
	meets := func(value *expr.Expr) *expr.Expr { return t.leaf(e.path, e.value, field{expr.Lit(true), value}) }
	found := some(func(*expr.Expr) *expr.Expr { return expr.Lit(true) })
	allMeet := expr.Not(some(func(value *expr.Expr) *expr.Expr { return expr.Not(meets(value)) }))
	switch e.anchor {
	case anchor.Equality:
		return demand(allMeet)
	case anchor.Negation, anchor.Existence:
		return demand(expr.Not(found))
	case anchor.Condition:
		return skipUnless(some(meets))
	case anchor.Global:
		return skipUnless(expr.Implies(found, some(meets)))
	}
	ifAbsent := expr.And(expr.Lit(e.value != "*"), t.leaf(e.path, e.value, field{expr.Lit(false), expr.Lit("")}))
	return demand(expr.And(expr.Or(found, ifAbsent), allMeet))
}

func (t translator) existence(e entry, list *expr.Expr) *expr.Expr {
	wanted, isList := e.value.([]any)
	list = query.AsList(list)
	tests := []*expr.Expr{expr.Lit(isList && list.Form() == schema.List)}
	for i, tree := range wanted {
		_, isObject := tree.(doc.Object)
		tests = append(tests, expr.Lit(isObject), query.Some(list, func(element *expr.Expr) *expr.Expr {
			return t.node(e.path.Index(i), tree, field{expr.Lit(true), element}).Passes()
		}))
	}
	return expr.And(tests...)
}
