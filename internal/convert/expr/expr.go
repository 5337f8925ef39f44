// Package expr builds CEL expressions that a person can read.
//
// The constructors simplify as they go: constants fold, negation moves inward, and
// guards that optional chaining makes needless disappear. So a front end writes the
// plain logical form and never a special case for readability:
//
//	containers := expr.Object(pod).Field("spec", "containers")
//	expr.All(containers, "container", func(c *expr.Expr) *expr.Expr {
//		privileged := c.Field("securityContext", "privileged")
//		return expr.Or(expr.Not(privileged.Present()), expr.Eq(privileged.Value(), expr.Lit(false)))
//	})
//
// prints as
//
//	object.spec.containers.all(container, !container.?securityContext.?privileged.orValue(false))
//
// An operand is never optional: close what [Expr.Field] returns with [Expr.Or],
// [Expr.Present] or [Expr.Value].
package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Op is the sort of a node.
type Op uint8

// The sorts of node, and what each keeps in Name and Args.
const (
	OpLiteral  Op = iota // Literal is a scalar or nil
	OpIdent              // Name is object, request, or another global
	OpLocal              // Name is a loop's variable
	OpNamed              // variables.Name, defined as Args[0]
	OpParams             // the policy's parameters
	OpSelect             // Args[0].Name
	OpIndex              // Args[0][Args[1]]
	OpNone               // a field that is known to be absent
	OpPresent            // whether the optional Args[0] has a value
	OpOrValue            // Args[0].orValue(Args[1])
	OpCall               // Name(Args...)
	OpMethod             // Args[0].Name(Args[1:]...)
	OpLoop               // Args[0].Name(Args[1], Args[2:]...)
	OpNot                // !Args[0]
	OpAnd                // Args joined by &&
	OpOr                 // Args joined by ||
	OpBinary             // Args[0] Name Args[1]
	OpIf                 // Args[0] ? Args[1] : Args[2]
	OpList               // [Args...]
	OpMap                // {Args[0]: Args[1], ...}
	OpStruct             // Name{Args[0]: Args[1], ...}, with literal keys
	OpGet                // see [Get]
	OpListAll            // see [ListAll]
	OpNeeding            // Args[0], which has Need
	OpVerbatim           // Name is CEL text, with a hole for each of Args
)

// Expr is a node of an expression. It is immutable and may be shared.
type Expr struct {
	Op      Op
	Name    string
	Args    []*Expr
	Literal any
	// MayLack marks a selection or an index that is written with "?".
	MayLack bool
	Need    *Need

	// schemas has the value's schema in each kind that the policy matches. Nil is unknown.
	schemas []*schema.Node
	// binder tells apart the variables of loops, whatever their names.
	binder *string
}

// Need is an ability that not every target has, and the clause of the source that asks for it.
type Need struct {
	// Name is what --accept-loss takes: "inventory", "external-data", "image-data"...
	Name      string
	Construct string
	At        policy.Location
}

// Lit returns a constant: an int, a []string, or any value of a document tree.
func Lit(value any) *Expr {
	switch value := value.(type) {
	case int:
		return Lit(int64(value))
	case []string:
		return Lit(doc.List(value))
	case []any:
		elements := make([]*Expr, len(value))
		for i, element := range value {
			elements[i] = Lit(element)
		}
		return List(elements...)
	case doc.Object:
		var entries []Entry
		for _, key := range sortedKeys(value) {
			entries = append(entries, Entry{Lit(key), Lit(value[key])})
		}
		return Map(entries...)
	}
	return &Expr{Op: OpLiteral, Literal: value}
}

// Constant returns the value of an expression that is made of literals alone.
func (e *Expr) Constant() (value any, ok bool) {
	switch e.Op {
	case OpLiteral:
		return e.Literal, true
	case OpList:
		list := make([]any, len(e.Args))
		for i, element := range e.Args {
			if list[i], ok = element.Constant(); !ok {
				return nil, false
			}
		}
		return list, true
	case OpMap:
		object := doc.Object{}
		for entry := range slices.Chunk(e.Args, 2) {
			key, isText := entry[0].Literal.(string)
			if object[key], ok = entry[1].Constant(); !ok || !isText {
				return nil, false
			}
		}
		return object, true
	}
	return nil, false
}

// Is reports whether e is the constant value.
func (e *Expr) Is(value any) bool {
	return (e.Op == OpLiteral || e.Op == OpList || e.Op == OpMap) && Equal(e, Lit(value))
}

// List returns a list literal. Elements of mixed types are printed inside dyn(), as Kubernetes demands.
func List(elements ...*Expr) *Expr { return &Expr{Op: OpList, Args: elements} }

// Entry is a key and its value.
type Entry struct{ Key, Value *Expr }

// Map returns a map literal. An entry whose value is optional is printed as ?key: value.
func Map(entries ...Entry) *Expr { return &Expr{Op: OpMap, Args: flatten(entries)} }

// Struct returns Object.spec{...} or JSONPatch{...}. The keys are string literals.
func Struct(typeName string, fields ...Entry) *Expr {
	return &Expr{Op: OpStruct, Name: typeName, Args: flatten(fields)}
}

func flatten(entries []Entry) []*Expr {
	var args []*Expr
	for _, entry := range entries {
		args = append(args, entry.Key, entry.Value)
	}
	return args
}

// Ident returns a global that has no constructor of its own, such as generator or authorizer.
func Ident(name string) *Expr { return &Expr{Op: OpIdent, Name: name} }

// Named returns variables.name. The target declares every variable that is in use, in a
// stable order, renames those that clash and inlines them where it has no variables.
// A definition that is optional, or that reads a loop's variable, is returned as it is.
func Named(name string, definition *Expr) *Expr {
	if definition.Optional() || len(freeLocals(definition)) > 0 {
		return definition
	}
	return &Expr{Op: OpNamed, Name: Identifier(name), Args: []*Expr{definition}, schemas: definition.schemas}
}

// Params is the parameters of the policy: an object, and empty if none were given.
// Each target spells it in its own way, or puts the known values in its place.
func Params(node *schema.Node) *Expr { return &Expr{Op: OpParams, schemas: []*schema.Node{node}} }

// Get looks up one object in the cluster. The namespace of a cluster-scoped one is "".
func Get(need Need, apiVersion, resource, namespace, name *Expr) *Expr {
	return &Expr{Op: OpGet, Args: []*Expr{apiVersion, resource, namespace, name}, Need: &need}
}

// ListAll is the list of a resource's objects (the items, without the wrapping) in a
// namespace, or in all if that is "". A map of labels to select by may follow.
func ListAll(need Need, apiVersion, resource, namespace *Expr, labels ...*Expr) *Expr {
	return &Expr{Op: OpListAll, Args: append([]*Expr{apiVersion, resource, namespace}, labels...), Need: &need}
}

// Needing marks a use of one of Kyverno's own libraries, which the other targets refuse.
func Needing(need Need, e *Expr) *Expr {
	return &Expr{Op: OpNeeding, Args: []*Expr{e}, Need: &need, schemas: e.schemas}
}

// Call returns function(args...), such as quantity(x) or string(x).
func Call(function string, args ...*Expr) *Expr {
	return fold(&Expr{Op: OpCall, Name: function, Args: args})
}

// Call returns e.method(args...).
func (e *Expr) Call(method string, args ...*Expr) *Expr {
	return fold(&Expr{Op: OpMethod, Name: method, Args: append([]*Expr{e}, args...)})
}

// Size returns size(e).
func Size(e *Expr) *Expr { return Call("size", e) }
