// Package admissible turns a sparse object into one that kube-apiserver 1.34 accepts, and
// tells whether it would. When in doubt it refuses.
//
// It judges an object on its own: the namespace, ServiceAccount, PriorityClass and
// RuntimeClass that one names are taken to exist, and its own name and ports to be free.
package admissible

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

const exampleName = "example"

// Complete returns a copy of object with the least added that kube-apiserver requires.
// It never changes or removes a value, so the result can still fail [Check].
func Complete(object doc.Object, types *kube.Types) doc.Object {
	completed := clone(object)
	node := schema.Of(kube.KindOf(object), types)
	if node == nil || node.Fields["metadata"] != nil {
		fill(child(completed, "metadata"), "name", exampleName)
	}
	if node != nil {
		complete(completed, node)
	}
	return completed
}

// complete works in place, from the top down.
func complete(value any, node *schema.Node) {
	switch value := value.(type) {
	case []any:
		if node.Form != schema.List {
			return
		}
		if node.UniqueBy != "" && slices.Contains(node.Element.Required, node.UniqueBy) {
			distinguish(objectsIn(value), node.UniqueBy, node.Element)
		}
		for _, element := range value {
			complete(element, node.Element)
		}
	case doc.Object:
		switch node.Form {
		case schema.Object:
			completeObject(value, node)
		case schema.Map:
			for _, element := range value {
				complete(element, node.Element)
			}
		}
	}
}

func completeObject(object doc.Object, node *schema.Node) {
	special, implied := specials()[node.Type], rules()[node.Type]
	if special.prepare != nil {
		special.prepare(object, node)
	}
	// Rules come first because they may pick a required field's value, which in turn may set off a rule.
	satisfy(implied, object, node)
	added := false
	for _, key := range node.Required {
		added = supply(object, key, node.Fields[key]) || added
	}
	if added {
		satisfy(implied, object, node)
	}
	if special.complete != nil {
		special.complete(object, node)
	}
	for key, value := range object {
		if field := node.Fields[key]; field != nil && key != "status" {
			complete(value, field)
		}
	}
	if special.finish != nil {
		special.finish(object, node)
	}
}

// supply adds a field that is absent, or an element to one that is empty.
func supply(object doc.Object, key string, field *schema.Node) (added bool) {
	value, present := object[key]
	list, isList := value.([]any)
	entries, isObject := value.(doc.Object)
	if present && (!isList || len(list) > 0 || field.Form != schema.List || field.MayBeEmpty) && (!isObject || len(entries) > 0 || field.Form != schema.Map) {
		return false
	}
	object[key] = minimal(field)
	return true
}

func minimal(node *schema.Node) any {
	switch {
	case node.Form == schema.List && node.MayBeEmpty:
		return []any{}
	case node.Form == schema.List:
		return []any{minimal(node.Element)}
	case node.Form == schema.Map && !node.MayBeEmpty:
		return doc.Object{fmt.Sprint(minimal(node.Key)): minimal(node.Element)}
	case len(node.Examples) > 0:
		return node.Examples[0]
	default:
		return doc.Object{}
	}
}

func satisfy(implied []rule, object doc.Object, node *schema.Node) {
	for i := range implied {
		r := &implied[i]
		if r.conclusion.relation != set {
			continue
		}
		r.scope.each(object, func(scoped doc.Object) {
			if r.brokenBy(scoped) {
				r.conclusion.establish(scoped, r.scope.node(node))
			}
		})
	}
}

// node returns the schema of what the route's first alternatives lead to.
func (r route) node(from *schema.Node) *schema.Node {
	for _, step := range r {
		if from.Form == schema.Map {
			from = from.Element
		} else if from = from.Fields[step[0]]; from.Form == schema.List && from.Element.Form == schema.Object {
			from = from.Element
		}
	}
	return from
}

// establish makes a term of the relation set true, if there is room for it.
func (t *term) establish(object doc.Object, node *schema.Node) {
	last := len(t.route) - 1
	for _, step := range t.route[:last] {
		object = child(object, step[0])
	}
	key, owner := t.route[last][0], t.route[:last].node(node)
	switch {
	case object == nil:
	case t.values != nil:
		fill(object, key, t.values[0])
	case owner.Form == schema.Map:
		supply(object, key, owner.Element)
	default:
		supply(object, key, owner.Fields[key])
	}
}

// distinguish gives each element that lacks a key a value that no other has.
func distinguish(elements []doc.Object, key string, element *schema.Node) {
	for _, lacking := range elements {
		for attempt := 0; attempt < 2*len(elements)+2; attempt++ {
			if _, present := lacking[key]; present {
				break
			}
			if value := variant(element.Fields[key], attempt); find(elements, key, value) == nil {
				lacking[key] = value
			}
		}
	}
}

// variant returns a scalar's nth plain value: example, example-2, and so on.
func variant(node *schema.Node, n int) any {
	value := minimal(node)
	if n == 0 || len(node.Examples) == 0 {
		return value
	}
	if number, ok := value.(int64); ok {
		value = number + int64(n)
	} else {
		value = fmt.Sprintf("%v-%d", value, n+1)
	}
	if node.Check(value) != nil {
		return node.Examples[n%len(node.Examples)]
	}
	return value
}
