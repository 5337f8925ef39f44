package classicchange

import (
	"slices"
	"strings"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/classicchange/patches"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
)

// step is one patch, which sees what the steps before it have made.
type step struct {
	when *expr.Expr
	form.Patch
	replacesAtomic bool
	reads, writes  places
}

// guarded returns the patch, doing nothing unless the step's condition holds.
func (s step) guarded() form.Patch {
	if s.Apply != nil {
		return form.Patch{Apply: expr.If(s.when, s.Apply, expr.Struct("Object"))}
	}
	return form.Patch{JSON: expr.If(s.when, s.JSON, expr.List())}
}

func (s step) edited(edit func(*expr.Expr) *expr.Expr) step {
	if s.when = edit(s.when); s.Apply != nil {
		s.Apply = edit(s.Apply)
	} else {
		s.JSON = edit(s.JSON)
	}
	return s
}

// editor reads a mutate block, or the body of one of its loops.
type editor struct {
	rule   rule
	env    *query.Env
	object *expr.Expr
	kinds  []runtimeschema.GroupVersionKind
	loops  []change.Loop
}

func (e editor) steps(at doc.Path, written *spec.Edit) []step {
	var steps []step
	for i := range written.ForEach {
		entry, at := &written.ForEach[i], at.Child("foreach").Index(i)
		loop, env := enter(e.env, at, &entry.Loop, len(e.loops))
		loop.Descending = entry.Order == "Descending" || entry.Order == "" && entry.PatchStrategicMerge != nil
		inner := e
		inner.env, inner.loops = env, append(slices.Clip(e.loops), loop)
		steps = append(steps, inner.steps(at, &entry.Edit)...)
	}
	if len(written.ForEach) > 0 {
		return steps
	}
	if s := e.patch(at, written); !s.when.Is(false) {
		return []step{s}
	}
	return nil
}

// enter returns a foreach's loop and the variables of its body.
func enter(env *query.Env, at doc.Path, written *spec.Loop, depth int) (change.Loop, *query.Env) {
	list := env.List(at.Child("list"), written.List)
	env.Quirk("missing-list", at.Child("list"), "Kyverno fails if the list of a foreach is missing; now there is nothing to do", lacksList)
	loop := change.NewLoop(list, query.ElementName(list), depth)
	env = env.WithElement(loop.Element, loop.Index).WithContext(at.Child("context"), written.Context)
	loop.Only = condition.Block(env, at.Child("preconditions"), written.Preconditions).Expr()
	return loop, env
}

func (e editor) patch(at doc.Path, written *spec.Edit) step {
	reader := &patches.Reader{Env: e.env, Patched: e.object, Kinds: e.kinds, Loops: e.loops}
	if written.PatchStrategicMerge == nil {
		return stepOf(reader.JSON(at.Child("patchesJson6902"), written.PatchesJSON6902))
	}
	merge := reader.Strategic(at.Child("patchStrategicMerge"), written.PatchStrategicMerge)
	s := stepOf(merge.Operations())
	configuration, possible := merge.Configuration(e.kinds)
	// In the background, the setting that allows atomic fields would also change how the object is stored.
	if possible && !s.when.Is(false) && (!configuration.ReplacesAtomic || e.rule.Mutate.Targets == nil) {
		s.when, s.Patch, s.replacesAtomic = configuration.When, form.Patch{Apply: configuration.Object}, configuration.ReplacesAtomic
	}
	return s
}

func stepOf(operations change.Operations) step {
	when, rest := operations.Shared()
	s := step{when: when, Patch: form.Patch{JSON: rest.List()}}
	s.writes = writtenBy(s.JSON)
	s.reads = slices.Concat(readBy(when, nil), readBy(s.JSON, s.writes))
	return s
}

// conditionsOf makes a condition of each part of a test.
func conditionsOf(test *expr.Expr) []form.Named {
	var conditions []form.Named
	for _, term := range test.Demands() {
		conditions = append(conditions, named(term))
	}
	return conditions
}

// named gives a condition the name of the last field that it reads.
func named(test *expr.Expr) form.Named {
	subject := test
	for len(subject.Args) > 0 && !subject.IsAccess() && subject.Op != expr.OpNamed {
		subject = subject.Args[0]
	}
	name := subject.Name
	if subject.Op == expr.OpIndex {
		name, _ = subject.Args[1].Literal.(string)
		name = name[strings.LastIndex(name, "/")+1:]
	}
	switch {
	case test.Op == expr.OpPresent:
		name = "has " + name
	case test.Op == expr.OpNot && test.Args[0].Op == expr.OpPresent:
		name = "lacks " + name
	default:
		name += " fits"
	}
	return form.Named{Name: name, Value: test}
}
