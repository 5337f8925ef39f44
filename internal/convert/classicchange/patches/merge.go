package patches

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// place is where a part of a strategic merge patch applies.
type place struct {
	// at is the path in the policy, and path that in the object, without list indexes.
	at, path doc.Path
	current  *expr.Expr
	// loops are those that the parts above have not taken up.
	loops []change.Loop
	// tested is set below a conditional anchor, where no further anchor is decided.
	tested bool
	// depth counts the lists above, whose elements are being changed.
	depth int
}

// Strategic reads the patchStrategicMerge at a path of the policy.
func (r *Reader) Strategic(at doc.Path, tree any) *change.Change {
	r.root = at
	object, isObject := tree.(doc.Object)
	if !isObject {
		r.Refuse("computed-patch", at, "the whole patch is a variable, so what it changes is not known")
	}
	holds, loops := r.decide(at, object, r.Patched).holds, slices.Clone(r.Loops)
	if slices.ContainsFunc(loops, func(loop change.Loop) bool { return loop.Binds(holds) }) {
		innermost := &loops[len(loops)-1]
		innermost.Only, holds = expr.And(innermost.Only, holds), expr.Lit(true)
	}
	root := r.object(place{at: at, current: r.Patched, loops: loops}, object)
	root.When = holds
	return root
}

func (r *Reader) object(p place, tree doc.Object) *change.Change {
	c := &change.Change{Current: p.current, When: expr.Lit(true)}
	for _, m := range membersOf(tree, p.at) {
		// What a conditional anchor tests is merged as well, unless it is a scalar or stands at the top.
		if m.key == directiveKey || m.anchor.Conditional() && (len(p.path) == 0 || !isStructure(m.value)) {
			continue
		}
		if field := r.field(p, m); !field.Empty() {
			c.Fields = append(c.Fields, field)
		}
	}
	return c
}

func isStructure(tree any) bool {
	switch tree.(type) {
	case doc.Object, []any:
		return true
	}
	return false
}

func (r *Reader) field(parent place, m member) change.Field {
	field := change.Field{Key: r.Text(m.at, m.key)}
	p := place{m.at, parent.path.Child(m.key), parent.current.At(field.Key), parent.loops, parent.tested || m.anchor.Conditional(), parent.depth}
	if binds(p.loops, field.Key) {
		field.Loops, p.loops = slices.Clone(p.loops), nil
		if only := &field.Loops[0]; len(field.Loops) == 1 && only.Distinguishes(field.Key) {
			only.Descending = false
		}
	}
	if text, _ := m.value.(string); template.HasVariable(text) {
		if constant, isConstant := r.value(m.at, text).Optional().Constant(); isConstant && isStructure(constant) {
			m.value = constant
		}
	}
	object, isObject := m.value.(doc.Object)
	list, isList := m.value.([]any)
	switch directive := object[directiveKey]; {
	case m.anchor == anchor.AddIfAbsent:
		field.Change, _ = r.whole(p, m.value)
		field.When = expr.And(field.When, expr.Not(p.current.Present()))
		if field.Value != nil && p.current.Optional() {
			field.Given, field.Value = change.Absent(field.Given, p.current), change.Absent(field.Value, p.current)
			if !field.Given.Is(true) {
				r.noteEmptyParent(p.at)
			}
			field.When, field.Given = expr.And(field.When, field.Given), expr.Lit(true)
		}
	case m.value == nil, directive == "delete":
		field.Change = replacement(p, expr.None())
	case directive == "replace":
		field.Change = replacement(p, r.literal(p.at, object))
	case isObject:
		field.Change = r.object(p, object)
		return field
	case isList:
		if field.Change = r.list(p, list); field.Value == nil {
			return field
		}
	default:
		field.Change = r.leaf(p, m.value)
	}
	if binds(p.loops, field.Expressions()...) {
		field.Loops = p.loops
		if m.anchor == anchor.AddIfAbsent {
			// Each turn sees the place as absent, so the one that Kyverno takes first must come last.
			field.Loops = reversed(field.Loops)
		}
	} else {
		field.When = expr.And(change.Some(p.loops, expr.Lit(true)), field.When)
	}
	return field
}

func binds(loops []change.Loop, expressions ...*expr.Expr) bool {
	return slices.ContainsFunc(loops, func(loop change.Loop) bool { return loop.Binds(expressions...) })
}

func reversed(loops []change.Loop) []change.Loop {
	loops = slices.Clone(loops)
	for i := range loops {
		loops[i].Descending = !loops[i].Descending
	}
	return loops
}

// replacement does nothing if value is nil.
func replacement(p place, value *expr.Expr) *change.Change {
	return &change.Change{Current: p.current, When: expr.Lit(value != nil), Value: value, Given: expr.Lit(value == nil || value.Op != expr.OpNone)}
}

// whole gives a place the value of tree, and reports whether that is a string with variables.
func (r *Reader) whole(p place, tree any) (c *change.Change, computed bool) {
	text, _ := tree.(string)
	if !template.HasVariable(text) {
		return replacement(p, r.literal(p.at, tree)), false
	}
	given, value := r.value(p.at, text).UnlessNull()
	c = replacement(p, value)
	c.Given = given
	return c, true
}

// leaf reads a scalar of the patch. A variable may stand for null, or for a structure, which is then merged.
func (r *Reader) leaf(p place, scalar any) *change.Change {
	c, computed := r.whole(p, scalar)
	if form := c.Value.Form(); form > schema.String && form != p.current.Form() {
		r.noteSpelling(p.at)
	}
	switch value := c.Value; {
	case !computed || value.Form() >= schema.String || p.current.Form() >= schema.String:
		return c
	case p.current.Form() == schema.Map && p.current.Field("key").Form() >= schema.String:
		c.Value, c.Entries, c.When = nil, value, c.Given
		return c
	case p.current.Form() == schema.List || value.Form() == schema.List:
		if _, merged := r.mergeKeys(p); !merged {
			return c
		}
	}
	r.Refuse("computed-merge", p.at, "%s may be an object or a keyed list, and CEL cannot merge one that is computed: it can only replace %s",
		scalar, p.path)
	return c
}
