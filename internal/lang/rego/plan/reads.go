package plan

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// ReviewFields returns the part of input.review that can change the plan's result.
//
// It runs the plan on descriptions of values instead of values, following each call
// into its function. Looking into a place of the input selects only that place's
// presence, and any use that is not understood selects all below it.
func (p *Plan) ReviewFields() *doc.Selection {
	t := &tracer{input: &place{}, slots: make([]origin, p.Slots), documents: map[*Rule]origin{}, budget: traceBudget}
	t.expr(p.Root.Value).readWhole()
	review := t.input.field("review")
	// These two are objects, so to loop over one is to read all of it.
	if t.budget < 0 || t.input.whole || t.input.iterated || review.iterated {
		return nil
	}
	return review.selection()
}

const (
	// traceBudget bounds the expressions visited, as nested calls multiply.
	traceBudget = 200_000
	// maxConstants bounds the alternatives remembered for one value.
	maxConstants = 64
)

// place is a path in the input. The elements of a list share the list's place.
type place struct {
	fields          map[string]*place
	whole, iterated bool
}

func (p *place) field(name string) *place {
	if p.fields == nil {
		p.fields = map[string]*place{}
	}
	if p.fields[name] == nil {
		p.fields[name] = &place{}
	}
	return p.fields[name]
}

func (p *place) selection() *doc.Selection {
	if p.whole {
		return nil
	}
	fields := make(map[string]*doc.Selection, len(p.fields))
	for name, below := range p.fields {
		fields[name] = below.selection()
	}
	return doc.Shape(fields, p.iterated)
}

// spot is the value at a place, or an element of the list there, however deeply nested.
type spot struct {
	*place
	element bool
}

func originAt(p *place) origin { return origin{spots: []spot{{place: p}}} }

// origin describes what a value may be: any of its alternatives.
type origin struct {
	spots     []spot
	constants []any
	// members describes what is in a collection that the policy made; inSet, that it may be a set.
	members *origin
	inSet   bool
	// other stands for values that are made only of what is selected already.
	other bool
}

func (o origin) or(p origin) origin {
	o.spots = slices.Clip(o.spots)
	for _, spot := range p.spots {
		if !slices.Contains(o.spots, spot) {
			o.spots = append(o.spots, spot)
		}
	}
	o.constants = slices.Concat(o.constants, p.constants)
	o.inSet, o.other = o.inSet || p.inSet, o.other || p.other
	if len(o.constants) > maxConstants {
		o.constants, o.other = nil, true
	}
	if o.members == nil {
		o.members = p.members
	} else if p.members != nil {
		o.members = new(o.members.or(*p.members))
	}
	return o
}

func (o origin) readWhole() {
	for _, spot := range o.spots {
		spot.whole = true
	}
	if o.members != nil {
		o.members.readWhole()
	}
}

func (o origin) isConstant() bool { return !o.other && len(o.spots) == 0 && o.members == nil }

func (o origin) isScalarConstant() bool {
	return o.isConstant() && !slices.ContainsFunc(o.constants, func(v any) bool { return value.KindOf(v) >= value.ArrayKind })
}

// anyMember describes the members that a loop or an unknown key may find.
func (o origin) anyMember() origin {
	found := origin{other: o.other}
	for _, parent := range o.spots {
		// A selection can keep all keys of an object at a place, but not of one in a list.
		parent.iterated, parent.whole = true, parent.whole || parent.element
		found.spots = append(found.spots, spot{parent.place, true})
	}
	for _, collection := range o.constants {
		_, members := value.Entries(collection)
		found = found.or(origin{constants: members})
	}
	if o.members != nil {
		found = found.or(*o.members)
	}
	return found
}

// at describes o[key].
func (o origin) at(key origin) origin {
	key.readWhole()
	if o.inSet {
		o.members.readWhole()
	}
	if !key.isConstant() {
		return o.anyMember()
	}
	spots := o.spots
	o.spots = nil
	found := o.anyMember()
	for _, parent := range spots {
		for _, k := range key.constants {
			child := spot{parent.place, true}
			if name, ok := k.(string); ok {
				child = spot{place: parent.field(name)}
			}
			found = found.or(origin{spots: []spot{child}})
		}
	}
	return found
}

type tracer struct {
	input     *place
	slots     []origin
	documents map[*Rule]origin
	budget    int
}

func (t *tracer) expr(e *Expr) origin {
	if t.budget--; t.budget < 0 {
		return origin{}
	}
	args := make([]origin, len(e.Args))
	for i, arg := range e.Args {
		args[i] = t.expr(arg)
	}
	switch e.Op {
	case Constant:
		return origin{constants: []any{e.Value}}
	case Variable:
		return t.slots[e.Slot]
	case Input:
		return originAt(t.input)
	case Review:
		return originAt(t.input.field("review"))
	case Index:
		return args[0].at(args[1])
	case Call:
		return traceCall(e.Name, args)
	case Apply:
		return t.apply(e.Rule, args)
	case Array, Set, Object, Single:
		return t.gather(e, args)
	default:
		return opaque(args)
	}
}

func (t *tracer) apply(rule *Rule, args []origin) origin {
	if known, ok := t.documents[rule]; ok {
		return known
	}
	for i, param := range rule.Params {
		t.slots[param.Slot] = args[i]
	}
	result := t.expr(rule.Value)
	if len(args) == 0 {
		t.documents[rule] = result
	}
	return result
}

func (t *tracer) gather(e *Expr, parts []origin) origin {
	for _, clause := range e.Clauses {
		t.body(clause.Body, e.Op == Array)
		for _, head := range clause.Heads {
			parts = append(parts, t.expr(head))
		}
	}
	var all origin
	for i, part := range parts {
		if e.Op == Object && i%2 == 0 {
			part.readWhole()
		} else {
			all = all.or(part)
		}
	}
	// Whether there is a conflict depends on all of the values.
	if e.Op == Single && e.mayDisagree() || e.Op == Object && (len(e.Clauses) > 0 || !hasConstantKeys(e)) {
		all.readWhole()
	}
	if e.Op == Single {
		return all
	}
	return origin{members: &all, inSet: e.Op == Set}
}

func hasConstantKeys(object *Expr) bool {
	for pair := range slices.Chunk(object.Args, 2) {
		if pair[0].Op != Constant {
			return false
		}
	}
	return true
}

// body traces steps. If ordered is set, the number and order of their solutions shows.
func (t *tracer) body(steps Body, ordered bool) {
	for _, step := range steps {
		switch step.Action {
		case Bind:
			t.set(step.Value, t.expr(step.Expr))
		case Test:
			t.expr(step.Expr)
		case Each:
			collection := t.expr(step.Expr)
			member, key := collection.anyMember(), origin{other: true}
			if collection.inSet {
				key = key.or(member)
				if ordered {
					member.readWhole()
				}
			}
			t.set(step.Key, key)
			t.set(step.Value, member)
		case Not, Watch:
			t.body(step.Body, ordered && step.Action == Watch)
		}
	}
}

func (t *tracer) set(variable *Expr, o origin) {
	if variable != nil {
		t.slots[variable.Slot] = o
	}
}

func traceCall(name string, args []origin) origin {
	_, checksKind := builtin.KindChecked(name)
	switch {
	case checksKind:
	case name == "count" && !args[0].inSet:
		args[0].anyMember()
	case (name == "equal" || name == "neq") && slices.ContainsFunc(args, origin.isScalarConstant):
	case name == "object.get" && args[1].isConstant():
		found := args[2]
		for _, key := range args[1].constants {
			path, isPath := key.([]any)
			if !isPath {
				path = []any{key}
			}
			current := args[0]
			for _, key := range path {
				current = current.at(origin{constants: []any{key}})
			}
			found = found.or(current)
		}
		return found
	default:
		return opaque(args)
	}
	return origin{other: true}
}

// opaque describes the result of an operation that may look at all of its arguments.
func opaque(args []origin) origin {
	for _, arg := range args {
		arg.readWhole()
	}
	return origin{other: true}
}
