package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/schema"
)

// Object is the request's object, given its schema in each kind that the policy
// matches. With none, or a nil one, only apiVersion, kind and metadata are known.
// Engines differ on what it is on DELETE, so test the operation and never object == null.
func Object(kinds ...*schema.Node) *Expr { return Ident("object").AsObject(kinds...) }

// OldObject is like [Object]. It is there on UPDATE and DELETE.
func OldObject(kinds ...*schema.Node) *Expr { return Ident("oldObject").AsObject(kinds...) }

// NamespaceObject is the request's Namespace, and null for a cluster-scoped object.
func NamespaceObject() *Expr { return Ident("namespaceObject").AsObject() }

// Request is the admission request, without its objects.
func Request() *Expr {
	text := &schema.Node{Form: schema.String}
	texts := &schema.Node{Form: schema.List, Element: text}
	record := func(names ...string) *schema.Node {
		node := &schema.Node{Form: schema.Object, Fields: map[string]*schema.Node{}, Required: names}
		for _, name := range names {
			node.Fields[name] = text
		}
		return node
	}
	kind, resource, user := record("group", "version", "kind"), record("group", "version", "resource"), record()
	user.Fields["username"], user.Fields["uid"], user.Fields["groups"] = text, text, texts
	user.Fields["extra"] = &schema.Node{Form: schema.Map, Element: texts}
	return Ident("request").As(&schema.Node{
		Form: schema.Object, Required: []string{"operation", "kind", "resource", "userInfo"},
		Fields: map[string]*schema.Node{
			"operation": text, "name": text, "namespace": text, "subResource": text, "userInfo": user,
			"kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
			"dryRun": {Form: schema.Boolean},
		},
	})
}

// As returns e, known to have one of these schemas.
func (e *Expr) As(nodes ...*schema.Node) *Expr {
	typed := *e
	typed.schemas = nodes
	return &typed
}

// AsForm returns e, known to hold a string, a list or another form of value.
func (e *Expr) AsForm(form schema.Form) *Expr { return e.As(&schema.Node{Form: form}) }

// AsObject returns e, known to be a Kubernetes object of one of these kinds.
func (e *Expr) AsObject(kinds ...*schema.Node) *Expr {
	if len(kinds) == 0 {
		kinds = []*schema.Node{nil}
	}
	whole := make([]*schema.Node, len(kinds))
	for i, kind := range kinds {
		if kind == nil {
			text := &schema.Node{Form: schema.String}
			kind = &schema.Node{Form: schema.Object, Fields: map[string]*schema.Node{"apiVersion": text, "kind": text, "metadata": schema.Metadata()}}
		}
		whole[i] = new(*kind)
		whole[i].Required = slices.Concat(kind.Required, []string{"apiVersion", "kind", "metadata"})
	}
	return e.As(whole...)
}

// Schemas returns what is known of e's value, or of the value that an optional e may have.
func (e *Expr) Schemas() []*schema.Node { return e.schemas }

// Form returns the sort of value that e has, or would have if it is optional. It is
// [schema.Any] where that is not known, or not the same in every kind.
func (e *Expr) Form() schema.Form {
	if len(e.schemas) == 0 {
		return e.evidentForm()
	}
	if slices.ContainsFunc(e.schemas, func(node *schema.Node) bool { return node == nil || node.Form != e.schemas[0].Form }) {
		return schema.Any
	}
	return e.schemas[0].Form
}

// Field goes down through fields or map keys. The result is optional from the first
// step on that the schema does not require.
func (e *Expr) Field(path ...string) *Expr {
	for _, key := range path {
		required := e.Requires(key)
		var children []*schema.Node
		for _, node := range e.schemas {
			switch {
			case node != nil && node.Form == schema.Map:
				children = append(children, node.Element)
			case node == nil || node.Form != schema.Object:
				children = append(children, nil)
			// A built-in type cannot have a field that its schema lacks.
			case node.Fields[key] != nil || node.Type == "":
				children = append(children, node.Fields[key])
			}
		}
		if isIdentifier(key) && e.Form() != schema.Map {
			e = access(&Expr{Op: OpSelect, Name: key, Args: []*Expr{e}, MayLack: !required, schemas: children})
		} else {
			e = access(&Expr{Op: OpIndex, Args: []*Expr{e, Lit(key)}, MayLack: !required, schemas: children})
		}
	}
	return e
}

// At returns the optional element of a list or map at a computed index or key.
func (e *Expr) At(key *Expr) *Expr {
	if name, ok := key.Literal.(string); ok {
		return e.Field(name)
	}
	return access(&Expr{Op: OpIndex, Args: []*Expr{e, key}, MayLack: true, schemas: e.elements()})
}

func (e *Expr) elements() []*schema.Node {
	elements := make([]*schema.Node, len(e.schemas))
	for i, node := range e.schemas {
		if node != nil {
			elements[i] = node.Element
		}
	}
	return elements
}

// key returns what a selection or an index asks for.
func (e *Expr) key() *Expr {
	if e.Op == OpSelect {
		return Lit(e.Name)
	}
	return e.Args[1]
}

// access folds a step into a constant.
func access(step *Expr) *Expr {
	base := step.Args[0]
	if base.Op == OpNone {
		return base
	}
	if _, constant := base.Constant(); !constant || step.key().Op != OpLiteral {
		return step
	}
	if base.Op == OpMap {
		for entry := range slices.Chunk(base.Args, 2) {
			if Equal(entry[0], step.key()) {
				return entry[1]
			}
		}
	}
	if i, ok := step.key().Literal.(int64); ok && base.Op == OpList && i >= 0 && int(i) < len(base.Args) {
		return base.Args[i]
	}
	return None()
}

// None is a field that is known to be absent.
func None() *Expr { return &Expr{Op: OpNone} }

// Optional reports whether e may have no value.
func (e *Expr) Optional() bool {
	return e.Op == OpNone || e.IsAccess() && (e.MayLack || e.Args[0].Optional())
}

// Or returns e's value, or fallback if it has none.
func (e *Expr) Or(fallback *Expr) *Expr {
	switch {
	case e.Op == OpNone:
		return fallback
	case !e.Optional():
		return e
	}
	result := &Expr{Op: OpOrValue, Args: []*Expr{e, fallback}}
	if fallback.Contains((*Expr).mayFail) {
		// Kyverno evaluates the argument of orValue even where it is not needed.
		result = &Expr{Op: OpIf, Args: []*Expr{e.Present(), e.Value(), fallback}}
	}
	switch form := e.Form(); {
	case form == schema.Object && fallback.Op == OpMap:
		// The fallback need not have the fields that the schema requires.
		for _, node := range e.schemas {
			loose := *node
			loose.Required = nil
			result.schemas = append(result.schemas, &loose)
		}
	case form == fallback.Form(), form == schema.Quantity, form == schema.IntOrString:
		result.schemas = e.schemas
	}
	return result
}

// mayFail reports whether e insists on a field that its schema lets be absent.
func (e *Expr) mayFail() bool { return e.IsAccess() && !e.Optional() && !e.Args[0].Requires(e.Name) }

// Present tells whether e has a value. A null is a value.
func (e *Expr) Present() *Expr {
	if !e.Optional() || e.Op == OpNone {
		return Lit(e.Op != OpNone)
	}
	if !e.MayLack {
		return e.Args[0].Present()
	}
	return &Expr{Op: OpPresent, Args: []*Expr{e}}
}

// Value returns e without optional chaining: an error where it has no value. Since
// && and || absorb errors, it is safe beside a test of [Expr.Present].
func (e *Expr) Value() *Expr {
	if e.Op == OpNone {
		return e.Call("value")
	}
	if !e.Optional() {
		return e
	}
	strict := *e
	strict.MayLack, strict.Args = false, slices.Concat([]*Expr{e.Args[0].Value()}, e.Args[1:])
	return &strict
}
