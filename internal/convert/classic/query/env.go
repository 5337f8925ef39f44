// Package query translates Kyverno's variables to CEL: JMESPath, {{ }} and context entries.
package query

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

const deleteOperation = admissionv1.Delete

// Requests is what is known of the requests that a rule sees.
type Requests struct {
	// Operations is empty where there is an object but no request, as in a cleanup.
	Operations []admissionv1.OperationType
	// Kinds are the schemas of their objects, as [expr.Object] takes them.
	Kinds []*schema.Node
	// Namespaced says that all of them are in a namespace.
	Namespaced bool
}

// Env is the variables in one place of a rule. It is immutable, but for what it has refused.
type Env struct {
	Requests
	In *form.Input

	source *policy.Source
	// path is where the text that is being translated stands.
	path      doc.Path
	variables map[string]func(*Env) Value
	depth     int
	refused   *bool
}

// New returns the variables that every rule of source has.
func New(in *form.Input, source *policy.Source, requests Requests) *Env {
	return &Env{Requests: requests, In: in, source: source, refused: new(false)}
}

// Scratch returns a copy of env whose notes and refusals are thrown away.
func (env *Env) Scratch() *Env {
	scratch := *env
	scratch.In, scratch.refused = new(*env.In), new(false)
	scratch.In.Notes = nil
	return &scratch
}

func (env *Env) at(path doc.Path) *Env {
	moved := *env
	moved.path = path
	return &moved
}

// Location returns where path is in the source.
func (env *Env) Location(path doc.Path) policy.Location { return env.source.At(path) }

// Refuse notes a construct that cannot be kept.
func (env *Env) Refuse(name string, path doc.Path, format string, args ...any) {
	*env.refused = true
	env.In.Refuse(name, env.Location(path), format, args...)
}

// Refused reports whether anything was refused through env or one made from it.
func (env *Env) Refused() bool { return *env.refused }

func (env *Env) unsupported(name, what string) Value {
	env.Refuse(name, env.path, "%s has no counterpart in CEL", what)
	return untranslatable(what)
}

// checked refuses a value that holds a marker.
func (env *Env) checked(v Value) Value {
	if env.Refused() {
		return v
	}
	for e := range v.Expr().Nodes() {
		switch {
		case e.Need != nil && e.Need.At == policy.Location{}:
			e.Need.At = env.Location(env.path)
		case e.IsCall(imagesMarker, imageMarker):
			return env.unsupported("images", "a whole entry of the variable images")
		case e.IsCall(variableMarker):
			what, _ := e.Args[0].Literal.(string)
			return env.unsupported("jmespath", what)
		}
	}
	return v
}

func (env *Env) need(name, construct string) expr.Need {
	return expr.Need{Name: name, Construct: construct, At: env.Location(env.path)}
}

func (env *Env) define(name string, value func(*Env) Value) *Env {
	extended := *env
	extended.variables = map[string]func(*Env) Value{}
	maps.Copy(extended.variables, env.variables)
	extended.variables[name] = value
	return &extended
}

// With returns env with one more variable. The one called @ is the value of {{ @ }}.
func (env *Env) With(name string, value Value) *Env {
	return env.define(name, func(*Env) Value { return value })
}

// WithElement returns env inside a foreach. Index is nil if the loop does not count.
func (env *Env) WithElement(element, index *expr.Expr) *Env {
	position := untranslatable("elementIndex")
	if index != nil {
		position = Of(index)
	}
	depth := strconv.Itoa(env.depth)
	inner := env.With("element", Of(element)).With("element"+depth, Of(element)).With("elementIndex", position).With("elementIndex"+depth, position)
	inner.depth++
	return inner
}

// Object returns the request's object.
func (env *Env) Object() *expr.Expr { return expr.Object(env.Kinds...) }

// Subject returns a field of the object that the request is about, which on DELETE is the old one.
func (env *Env) Subject(name string) *expr.Expr {
	deleting, old := env.OperationIn(deleteOperation), expr.OldObject(env.Kinds...)
	switch {
	case deleting.Op == expr.OpLiteral:
		return expr.If(deleting, old, env.Object()).Field(name)
	// Autogen must see which part of a Pod is read.
	case (name == "spec" || name == "metadata") && env.isPod():
		return expr.Named(name, expr.If(deleting, old.Field(name), env.Object().Field(name)).As(old.Field(name).Schemas()...))
	}
	return env.WholeSubject().Field(name)
}

func (env *Env) isPod() bool {
	return env.Object().AllSchemas(func(node *schema.Node) bool { return node.Type == "Pod" })
}

// WholeSubject returns the object that the request is about. Autogen does not move what is read from it.
func (env *Env) WholeSubject() *expr.Expr {
	subject := expr.If(env.OperationIn(deleteOperation), expr.OldObject(), env.Object()).AsObject(env.Kinds...)
	if subject.Op != expr.OpIf {
		return subject
	}
	return expr.Named("subject", subject)
}

// Request returns the request, without its objects.
func (env *Env) Request() *expr.Expr {
	request := *expr.Request().Schemas()[0]
	if env.Namespaced {
		request.Required = slices.Concat(request.Required, []string{"namespace"})
	}
	return expr.Request().As(&request)
}

// OperationIn tells whether the request has one of these operations.
func (env *Env) OperationIn(operations ...admissionv1.OperationType) *expr.Expr {
	var possible []string
	for _, operation := range env.Operations {
		if slices.Contains(operations, operation) {
			possible = append(possible, string(operation))
		}
	}
	if len(possible) > 0 && len(possible) == len(env.Operations) {
		return expr.Lit(true)
	}
	return expr.In(operation(), expr.Lit(possible))
}

func operation() *expr.Expr {
	return expr.Request().Field("operation").As(&schema.Node{Form: schema.String, ZeroIsUnset: true})
}

// Settle returns a constant in place of a test that comes out the same for each possible operation.
func (env *Env) Settle(test *expr.Expr) *expr.Expr {
	for _, outcome := range []bool{true, false} {
		if len(env.Operations) > 0 && !slices.ContainsFunc(env.Operations, func(possible admissionv1.OperationType) bool {
			return !expr.Replace(test, operation(), expr.Lit(string(possible))).Is(outcome)
		}) {
			return expr.Lit(outcome)
		}
	}
	return test
}

// root is all variables. In {{ }}, request.object stands for the old object on DELETE.
func (t *translator) root(objectIsSubject bool) Value {
	return builtin("the set of all variables", func(name string) Value {
		if name == "request" {
			return builtin("the whole of request", func(name string) Value { return t.requestField(name, objectIsSubject) })
		}
		value := t.variable(name)
		t.loaded = append(t.loaded, value)
		return value.bare()
	})
}

func (env *Env) variable(name string) Value {
	if value, defined := env.variables[name]; defined {
		return value(env)
	}
	const prefix = "system:serviceaccount:"
	username := env.Request().Field("userInfo", "username").Or(expr.Lit(""))
	switch name {
	case "images":
		return env.images()
	case "serviceAccountName", "serviceAccountNamespace":
		position := strings.Count(prefix, ":")
		if name == "serviceAccountName" {
			position++
		}
		part := split(username, expr.Lit(":")).At(expr.Lit(position)).Value()
		return Of(expr.Named(name, expr.If(username.Call("matches", expr.Lit("^"+prefix+".*:")), part, expr.Lit(""))))
	case "", "null", "true", "false":
		// Many policies write these for constants, and get null.
		return null()
	case "@":
		return untranslatable("{{ @ }} in this place")
	}
	return untranslatable("the variable " + name + ", which is not defined here,")
}

func (env *Env) requestField(name string, objectIsSubject bool) Value {
	switch {
	case len(env.Operations) == 0:
		return untranslatable("request, where there is none,")
	case name == "object" && objectIsSubject:
		if subject := env.WholeSubject(); subject.Op != expr.OpNamed || !env.isPod() {
			return Of(subject)
		}
		return Value{leaf: env.WholeSubject(), members: func(name string) Value { return Of(env.Subject(name)) }}
	case name == "object":
		return Choose(expr.Not(env.OperationIn(deleteOperation)), Of(env.Object()), null()).alwaysThere()
	case name == "oldObject":
		return Choose(env.OperationIn(admissionv1.Update, deleteOperation), Of(expr.OldObject(env.Kinds...)), null()).alwaysThere()
	case name == "operation" && len(env.Operations) == 1:
		return Of(expr.Lit(string(env.Operations[0])))
	case name == "operation":
		return Of(operation())
	case name == "roles", name == "clusterRoles":
		roles := env.Roles(env.path, name == "clusterRoles")
		return Choose(truth(roles), Of(roles), null())
	case env.Request().Schemas()[0].Fields[name] == nil && name != "options":
		return untranslatable("request." + name)
	}
	return Of(env.Request().Field(name))
}
