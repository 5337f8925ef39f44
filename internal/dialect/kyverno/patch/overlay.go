// Package patch applies Kyverno's two kinds of patch to document trees, which it never changes in place.
package patch

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Patch is a compiled patch. It is safe for concurrent use.
type Patch interface {
	Apply(object doc.Object) (doc.Object, error)
}

// What a failed anchor holds back: the list element that it is in, or the whole patch.
var (
	errCondition = errors.New("condition failed")
	errGlobal    = errors.New("global condition failed")
)

// overlay is a part of a strategic merge patch. Only the parts with anchors have structure.
type overlay struct {
	written  any
	anchored bool
	// global says that there is a global anchor in or below it.
	global   bool
	fields   []field
	elements []*overlay
}

type field struct {
	key       string
	anchor    anchor.Kind
	value     *overlay
	condition *pattern.Pattern
}

// Strategic compiles a patchStrategicMerge. The probe may be nil.
func Strategic(tree any, probe policy.Probe) (Patch, error) {
	if _, isObject := tree.(doc.Object); !isObject {
		return nil, fmt.Errorf("wrong type: expected object, found %s", doc.TypeName(tree))
	}
	root := compileOverlay(tree, probe)
	if !root.anchored {
		plain, _ := root.settle(false)
		return plainMerge{plain}, nil
	}
	return root, nil
}

type plainMerge struct{ patch any }

func (p plainMerge) Apply(object doc.Object) (doc.Object, error) {
	if p.patch == nil {
		return object, nil
	}
	merged, err := merge(object, p.patch, nil)
	result, isObject := merged.(doc.Object)
	if err == nil && !isObject {
		err = errors.New("the patch deletes the whole object")
	}
	return result, err
}

func compileOverlay(tree any, probe policy.Probe) *overlay {
	o := &overlay{written: tree}
	absorb := func(child *overlay) *overlay {
		o.anchored, o.global = o.anchored || child.anchored, o.global || child.global
		return child
	}
	switch tree := tree.(type) {
	case doc.Object:
		for _, written := range slices.Sorted(maps.Keys(tree)) {
			compiled := field{value: absorb(compileOverlay(tree[written], probe))}
			if compiled.anchor, compiled.key = anchor.Parse(written); compiled.anchor.Conditional() {
				compiled.condition = pattern.Compile(asText(tree[written]), probe)
			} else if compiled.anchor != anchor.AddIfAbsent {
				compiled.anchor, compiled.key = anchor.None, written
			}
			o.anchored, o.global = o.anchored || compiled.anchor != anchor.None, o.global || compiled.anchor == anchor.Global
			o.fields = append(o.fields, compiled)
		}
	case []any:
		for _, element := range tree {
			o.elements = append(o.elements, absorb(compileOverlay(element, probe)))
		}
	}
	return o
}

// Apply decides the anchors against object, and merges what is left.
func (o *overlay) Apply(object doc.Object) (doc.Object, error) {
	own := o.clone()
	if err := own.decide(object); errors.Is(err, errCondition) || errors.Is(err, errGlobal) {
		return object, nil
	} else if err != nil {
		return nil, err
	}
	own.fields = slices.DeleteFunc(own.fields, func(f field) bool { return f.anchor.Conditional() })
	plain, _ := own.settle(false)
	return plainMerge{plain}.Apply(object)
}

// clone copies the parts that deciding changes.
func (o *overlay) clone() *overlay {
	if !o.anchored {
		return o
	}
	own := *o
	own.fields, own.elements = slices.Clone(o.fields), slices.Clone(o.elements)
	for i := range own.fields {
		own.fields[i].value = own.fields[i].value.clone()
	}
	for i := range own.elements {
		own.elements[i] = own.elements[i].clone()
	}
	return &own
}

func (o *overlay) decide(value any) error {
	switch {
	case !o.anchored:
		return nil
	case o.elements != nil:
		return o.decideList(value)
	}
	object, _ := value.(doc.Object)
	o.addAbsent(object)
	if !o.conditionsHold(anchor.Global, object) {
		return errGlobal
	}
	if !o.conditionsHold(anchor.Condition, object) {
		return errCondition
	}
	for _, f := range o.fields {
		if f.anchor != anchor.None {
			continue
		}
		if err := f.value.decide(object[f.key]); err != nil {
			return err
		}
	}
	return nil
}

// addAbsent turns each +(key) into a plain key or drops it, and reports whether there was one.
func (o *overlay) addAbsent(object doc.Object) (found bool) {
	if !o.anchored {
		return false
	}
	kept := o.fields[:0]
	for _, f := range o.fields {
		if f.anchor == anchor.AddIfAbsent {
			found, f.anchor = true, anchor.None
			if _, present := object[f.key]; present {
				continue
			}
		}
		kept = append(kept, f)
	}
	o.fields = kept
	return found
}

func (o *overlay) conditionsHold(kind anchor.Kind, object doc.Object) bool {
	for i := range o.fields {
		f := &o.fields[i]
		if f.anchor != kind {
			continue
		}
		value, present := object[f.key]
		if !present {
			return false
		}
		// Around +(key), a condition asks only for presence.
		if inner, _ := value.(doc.Object); f.value.addAbsent(inner) {
			f.condition = nil
		}
		if f.condition != nil && f.condition.Match(pattern.Input{Value: asText(value)}) != pattern.Pass {
			return false
		}
	}
	return true
}

// decideList adds, for each element of the list that an anchored element fits, a plain one that names it.
func (o *overlay) decideList(value any) error {
	list, isList := value.([]any)
	if _, ofObjects := o.elements[0].written.(doc.Object); !ofObjects {
		return nil
	} else if !isList && value != nil {
		return fmt.Errorf("wrong node kind: expected a list, found a %s", structure(value))
	}
	if value == nil {
		list = []any{nil}
	}
	for _, element := range o.elements {
		if !element.anchored {
			continue
		}
		// As in Kyverno, a +(key) is decided once, on the first element, for all of them.
		own := element.clone()
		anyFits, globalFailed := false, false
		for _, candidate := range list {
			switch err := own.decide(candidate); {
			case err == nil:
				anyFits = true
				o.appendNamed(own, candidate)
			case errors.Is(err, errGlobal):
				globalFailed = true
			case !errors.Is(err, errCondition):
				return err
			}
		}
		if globalFailed && !anyFits {
			return errGlobal
		}
	}
	return nil
}

func (o *overlay) appendNamed(decided *overlay, candidate any) {
	name := doc.Get[any](candidate, "name")
	if decided.global || name == nil {
		return
	}
	plain, _ := decided.settle(false)
	if element, isObject := plain.(doc.Object); isObject {
		element["name"] = name
		o.elements = append(o.elements, &overlay{written: settled(element)})
	}
}

// settled is an element that needs no more work.
type settled doc.Object

// settle returns the patch without its anchors, and whether anything is left of it.
// Kyverno also drops every object that is empty, or has become so.
func (o *overlay) settle(inCondition bool) (plain any, left bool) {
	switch written := o.written.(type) {
	case settled:
		return doc.Object(written), true
	case doc.Object:
		object := make(doc.Object, len(o.fields))
		for _, f := range o.fields {
			if value, left := f.value.settle(f.anchor.Conditional()); left && f.anchor != anchor.AddIfAbsent {
				object[f.key] = value
			}
		}
		if len(object) == 0 {
			return nil, false
		}
		return object, true
	case []any:
		list := make([]any, 0, len(o.elements))
		for _, element := range o.elements {
			if element.anchored {
				continue
			}
			if value, left := element.settle(false); left {
				list = append(list, value)
			}
		}
		return list, len(list) > 0 || len(written) == 0
	default:
		return written, !inCondition
	}
}
