package mutator

import (
	"fmt"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// condition is a path test: what must hold at one step of the location.
type condition string

const (
	mustExist    condition = "MustExist"
	mustNotExist condition = "MustNotExist"
)

// change computes the value at the end of a location from what is there.
// With keep false it leaves an absent field absent.
type change func(current any, exists bool) (value any, keep bool, err error)

// effect says how far a walk got. Missing parents are made once the end of the
// location is reached, even if nothing is then written there.
type effect uint8

const (
	heldBack effect = iota
	reached
	changed
)

// walk applies a change at a location. It copies only the nodes that change.
type walk struct {
	location location
	// tests has an entry, usually empty, for each step.
	tests  []condition
	change change
}

func (w walk) apply(object doc.Object) (doc.Object, effect, error) {
	result, done, err := w.enter(object, 0)
	edited, _ := result.(doc.Object)
	return edited, done, err
}

func (w walk) enter(node any, depth int) (any, effect, error) {
	if list, ok := node.([]any); ok && w.location[depth].inList {
		return w.enterList(list, depth)
	}
	if object, ok := node.(doc.Object); ok && !w.location[depth].inList {
		return w.enterField(object, depth)
	}
	wanted := "an object"
	if w.location[depth].inList {
		wanted = "a list"
	}
	return nil, heldBack, fmt.Errorf("the location expects %s with %q, but found %s", wanted, w.location[depth].field, doc.TypeName(node))
}

func (w walk) enterField(object doc.Object, depth int) (any, effect, error) {
	field := w.location[depth].field
	child, exists := object[field]
	child, done, err := w.visit(child, exists, depth)
	if done != changed || err != nil {
		return object, done, err
	}
	edited := make(doc.Object, len(object)+1)
	maps.Copy(edited, object)
	edited[field] = child
	return edited, changed, nil
}

func (w walk) enterList(list []any, depth int) (any, effect, error) {
	selector, atEnd := w.location[depth], depth == len(w.location)-1
	edited, overall, found := list, heldBack, false
	for i, element := range list {
		object, isObject := element.(doc.Object)
		if atEnd && !isObject {
			return nil, heldBack, fmt.Errorf("the location expects objects with %q, but found %s", selector.field, doc.TypeName(element))
		}
		if selector.value != nil && !doc.Equal(object[selector.field], selector.value) {
			continue
		}
		found = true
		element, done, err := w.visit(element, true, depth)
		if err != nil {
			return nil, heldBack, err
		}
		if done == changed {
			if overall != changed {
				edited = slices.Clone(list)
			}
			edited[i] = element
		}
		overall = max(overall, done)
		if atEnd {
			break
		}
	}
	if found || selector.value == nil {
		return edited, overall, nil
	}
	element, done, err := w.visit(nil, false, depth)
	if done != changed || err != nil {
		return list, done, err
	}
	return append(slices.Clip(list), element), changed, nil
}

// visit returns what should stand where the step at depth leads.
func (w walk) visit(current any, exists bool, depth int) (any, effect, error) {
	if test := w.tests[depth]; test == mustExist && !exists || test == mustNotExist && exists {
		return current, heldBack, nil
	}
	if depth == len(w.location)-1 {
		value, keep, err := w.change(current, exists)
		if !keep || exists && doc.Equal(current, value) {
			return current, reached, err
		}
		return value, changed, err
	}
	if exists {
		return w.enter(current, depth+1)
	}
	made, done, err := w.enter(w.blank(depth), depth+1)
	if done == reached {
		done = changed
	}
	return made, done, err
}

// blank returns the least value that lets the walk go on from the step at depth.
func (w walk) blank(depth int) any {
	switch here := w.location[depth]; {
	case here.inList:
		return doc.Object{here.field: here.value}
	case w.location[depth+1].inList:
		return []any{}
	default:
		return doc.Object{}
	}
}
