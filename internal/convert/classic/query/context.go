package query

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// WithContext returns env with the entries at path. As in Kyverno, one that nothing reads has no effect.
func (env *Env) WithContext(path doc.Path, entries []spec.ContextEntry) *Env {
	for i, entry := range entries {
		outer := env.at(path.Index(i))
		env = env.define(entry.Name, func(reader *Env) Value {
			definer := *outer
			definer.Requests, definer.In, definer.refused = reader.Requests, reader.In, reader.refused
			if strings.Contains(entry.Name, ".") {
				return definer.unsupported("context", "a context entry with a dot in its name")
			}
			return named(entry.Name, definer.entry(&entry))
		})
	}
	return env
}

// named makes a variable of a value, unless it is better written out.
func named(name string, v Value) Value {
	if c := v.choice; c != nil && c.then.isPlain() && c.otherwise.isPlain() && c.then.leaf.Form() == c.otherwise.leaf.Form() {
		v.leaf, v.choice = Choose(c.when, c.then, c.otherwise).Expr(), nil
	}
	if !v.isPlain() || v.leaf.Contains(func(e *expr.Expr) bool { return e.IsCall(imageMarker, imagesMarker) }) {
		return v
	}
	if _, constant := v.leaf.Constant(); !constant {
		v.leaf = expr.Named(name, v.leaf)
	}
	return v
}

func (env *Env) entry(entry *spec.ContextEntry) Value {
	switch {
	case entry.Variable != nil:
		return env.computed(entry.Variable)
	case entry.ConfigMap != nil:
		namespace := env.text(cmp.Or(entry.ConfigMap.Namespace, env.In.Namespace(), "default"))
		name := env.text(entry.ConfigMap.Name)
		target := collection{env, expr.Lit("v1"), expr.Lit("configmaps"), namespace.Expr(), "context.configMap"}
		found := lookedUp(expr.Named(entry.Name, target.get(name.Expr()).leaf))
		return Value{leaf: found.leaf, members: func(name string) Value { return Of(found.leaf.Field(name)).alwaysThere() }}.After(namespace, name, found)
	case entry.APICall != nil:
		return env.apiCall(entry.APICall)
	case entry.GlobalReference != nil:
		name, projection, _ := strings.Cut(entry.GlobalReference.Name, ".")
		if strings.Contains(name, "{{") {
			return env.unsupported("context", "a globalReference whose name is computed")
		}
		data := expr.Ident("globalContext").Call("Get", expr.Lit(name), expr.Lit(projection))
		return env.query(entry.GlobalReference.JMESPath, Of(expr.Needing(env.need("inventory", "context.globalReference"), data)).risky())
	}
	return env.imageData(entry.ImageRegistry)
}

// query applies a jmesPath field, which may be empty, to data.
func (env *Env) query(source string, data Value) Value {
	return (&translator{Env: env}).query(source, data, isAnError)
}

func (t *translator) query(source string, data Value, missing missingKey) Value {
	if source == "" {
		return data
	}
	return t.search(t.cut(source, isAnError), data.bare(), missing).After(data)
}

func (env *Env) computed(variable *spec.Variable) Value {
	t := &translator{Env: env}
	data := t.root(false)
	if variable.Value != nil {
		data = env.tree(variable.Value)
	} else if variable.JMESPath == "" {
		data = null()
	}
	if variable.Default == nil {
		return t.query(variable.JMESPath, data, isAnError).instead(failure())
	}
	value, fallback := t.query(variable.JMESPath, data.bare(), readsAsNull), env.tree(variable.Default)
	result := Choose(expr.Not(value.Fails()), value.bare().instead(fallback), fallback).After(data)
	result.unsure = result.unsure || value.unsure
	return result
}

func (env *Env) imageData(registry *spec.ImageRegistry) Value {
	if registry.ImageRegistryCredentials != nil {
		return env.unsupported("image-credentials", "imageRegistryCredentials")
	}
	reference := env.text(registry.Reference)
	data := expr.Needing(env.need("image-data", "context.imageRegistry"), expr.Ident("image").Call("GetMetadata", reference.Expr()))
	return env.query(registry.JMESPath, builtin("the whole of an image's data", func(name string) Value {
		if name == "configData" {
			name = "config"
		}
		return Of(data.Field(name))
	}).risky().After(reference))
}

// collection is the objects of one resource, in one namespace or in all.
type collection struct {
	env                             *Env
	apiVersion, resource, namespace *expr.Expr
	construct                       string
}

func (c collection) schema() *schema.Node {
	apiVersion, _ := c.apiVersion.Literal.(string)
	resource, _ := c.resource.Literal.(string)
	version, _ := runtimeschema.ParseGroupVersion(apiVersion)
	known, _ := c.env.In.Types.ForResource(version.WithResource(resource).GroupResource())
	return schema.Of(version.WithKind(known.Kind), c.env.In.Types)
}

func (c collection) get(name *expr.Expr) Value {
	// The checker takes the fields of what Kyverno looks up for a type that no loop can range over.
	found := expr.Dyn(expr.Get(c.env.need("inventory", c.construct), c.apiVersion, c.resource, c.namespace, name))
	return lookedUp(found.AsObject(c.schema()))
}

// getNamed is get as a variable, so that the object is fetched once.
func (c collection) getNamed(name *expr.Expr) Value {
	return lookedUp(expr.Named(ElementName(c.list()), c.get(name).leaf))
}

// lookedUp is the result of resource.Get, which is null where a context entry was an error.
func lookedUp(object *expr.Expr) Value {
	return Value{leaf: object, fails: expr.Eq(object, expr.Lit(nil))}
}

func (c collection) list(labels ...*expr.Expr) *expr.Expr {
	element := expr.Object(c.schema()).Schemas()[0]
	if metadata := element.Fields["metadata"]; metadata != nil {
		// What is stored has a name.
		stored := *metadata
		stored.Required, element.Fields = slices.Concat(metadata.Required, []string{"name"}), maps.Clone(element.Fields)
		element.Fields["metadata"] = &stored
	}
	return expr.ListAll(c.env.need("inventory", c.construct), c.apiVersion, c.resource, c.namespace, labels...).As(&schema.Node{Form: schema.List, Element: element})
}

// Get looks up an object by its kind. One of a namespaced kind is in the request's namespace unless another is given.
func (env *Env) Get(path doc.Path, apiVersion, kind, namespace, name string) *expr.Expr {
	known := env.In.Types.ForKind(runtimeschema.FromAPIVersionAndKind(apiVersion, kind).GroupKind())
	target := collection{env.at(path), expr.Lit(apiVersion), expr.Lit(known.Resource), expr.Lit(namespace), path[len(path)-1]}
	if namespace == "" && known.Namespaced {
		target.namespace = env.Request().Field("namespace").Value()
	}
	return target.get(expr.Lit(name)).leaf
}

func (env *Env) apiCall(call *spec.APICall) Value {
	if call.Service != nil {
		return env.serviceCall(call)
	}
	t := &translator{Env: env}
	address, parameters, _ := strings.Cut(t.cut(call.URLPath, isAnError), "?")
	target, name, ok := t.locate(address)
	var data Value
	switch {
	case !ok:
		return env.unsupported("api-call", "an apiCall to anything but a resource or a list of them")
	case call.Method == http.MethodPost && (name != nil || call.Default != nil || !target.namespace.Is("")):
		return env.unsupported("api-call", "a POST with a namespace, a name or a default")
	case call.Method == http.MethodPost:
		body := env.body(call)
		post := expr.Ident("resource").Call("Post", target.apiVersion, target.resource, body.Expr())
		data = Of(expr.Needing(env.need("external-data", "a POST in context.apiCall"), expr.Dyn(post))).risky().After(body)
	case name != nil && call.Default != nil:
		found := target.getNamed(name)
		return Choose(found.Fails(), env.tree(call.Default), env.query(call.JMESPath, found.bare())).After(t.holes...)
	case name != nil:
		data = target.getNamed(name)
	default:
		items := t.selected(target, parameters)
		data = builtin("a whole list with its metadata", func(name string) Value {
			if name != "items" {
				return untranslatable("the " + name + " of a list")
			}
			return items
		})
	}
	return env.query(call.JMESPath, data.After(t.holes...))
}

// locate reads the path of a resource, or of one object.
func (t *translator) locate(address string) (target collection, name *expr.Expr, ok bool) {
	segments := strings.Split(strings.Trim(address, "/"), "/")
	length := map[string]int{"api": 2, "apis": 3}[segments[0]]
	if length == 0 || len(segments) <= length {
		return target, nil, false
	}
	text := func(segment string) *expr.Expr { return t.join(segment).Expr() }
	target = collection{t.Env, text(strings.Join(segments[1:length], "/")), nil, expr.Lit(""), "context.apiCall"}
	if segments = segments[length:]; segments[0] == "namespaces" && len(segments) > 2 {
		target.namespace, segments = text(segments[1]), segments[2:]
	}
	if target.resource = text(segments[0]); len(segments) == 2 {
		name = text(segments[1])
	}
	return target, name, len(segments) <= 2
}

// selected lists the objects that the parameters of an address pick.
func (t *translator) selected(target collection, parameters string) Value {
	parsed, err := url.ParseQuery(parameters)
	if err != nil || slices.ContainsFunc(strings.Split(parameters, "&"), func(parameter string) bool {
		return parameter != "" && !strings.HasPrefix(parameter, "labelSelector=") && !strings.HasPrefix(parameter, "fieldSelector=")
	}) {
		return t.unsupported("api-call", "a parameter other than labelSelector and fieldSelector")
	}
	var labels []expr.Entry
	var tests []expr.Body
	for _, parameter := range []string{"labelSelector", "fieldSelector"} {
		for requirement := range strings.FieldsFuncSeq(parsed.Get(parameter), func(r rune) bool { return r == ',' }) {
			if strings.ContainsAny(requirement, " ()<>") || !strings.Contains(requirement, "=") && hasHoles(requirement) {
				return t.unsupported("api-call", "a selector with sets, or one that is computed,")
			}
			key, value, compares := strings.Cut(strings.Replace(requirement, "==", "=", 1), "=")
			negated, key, wanted := strings.Contains(key, "!"), strings.Trim(key, "!"), t.join(value).Expr()
			if parameter == "labelSelector" && compares && !negated {
				labels = append(labels, expr.Entry{Key: t.join(key).Expr(), Value: wanted})
				continue
			}
			tests = append(tests, func(object *expr.Expr) *expr.Expr {
				holds := expr.Eq(written(object.Field(strings.Split(key, ".")...).Or(expr.Lit(""))), wanted)
				if label := object.Field("metadata", "labels").At(t.join(key).Expr()); parameter == "labelSelector" {
					holds = expr.And(label.Present(), expr.Or(expr.Lit(!compares), expr.Eq(label.Value(), wanted)))
				}
				return expr.Eq(holds, expr.Lit(!negated))
			})
		}
	}
	list := target.list()
	if labels != nil {
		list = target.list(expr.Map(labels...))
	}
	for _, test := range tests {
		list = expr.Filter(list, ElementName(list), test)
	}
	return Of(list)
}

func (env *Env) body(call *spec.APICall) Value {
	body := doc.Object{}
	for _, field := range call.Data {
		body[field.Key] = field.Value
	}
	return env.tree(body)
}

func (env *Env) serviceCall(call *spec.APICall) Value {
	if call.Default != nil {
		return env.unsupported("api-call", "a default for a service that does not answer")
	}
	client, verb, args := expr.Ident("http"), "Get", []Value{env.text(call.Service.URL)}
	if call.Service.CABundle != "" {
		client = client.Call("Client", env.text(call.Service.CABundle).Expr())
	}
	if call.Method == http.MethodPost {
		verb, args = "Post", append(args, env.body(call))
	}
	if len(call.Service.Headers) > 0 {
		headers := doc.Object{}
		for _, header := range call.Service.Headers {
			headers[header.Key] = header.Value
		}
		args = append(args, env.tree(headers))
	}
	written := make([]*expr.Expr, len(args))
	for i, arg := range args {
		written[i] = arg.Expr()
	}
	reply := expr.Needing(env.need("external-data", "context.apiCall.service"), expr.Dyn(client.Call(verb, written...)))
	return env.query(call.JMESPath, Of(reply).risky().After(args...))
}

// Roles returns the names of the ClusterRoles that are bound to the user, or of the Roles as namespace:name.
func (env *Env) Roles(path doc.Path, clusterRoles bool) *expr.Expr {
	env = env.at(path)
	ofKind := expr.Eq
	if clusterRoles {
		ofKind = expr.Ne
	}
	bound := func(resource string, test expr.Body) *expr.Expr {
		bindings := collection{env, expr.Lit(rbacv1.SchemeGroupVersion.String()), expr.Lit(resource), expr.Lit(""), "the user's roles"}.list()
		return project(bindings, "binding", func(binding *expr.Expr) (*expr.Expr, Value) {
			name := binding.Field("roleRef", "name").Value()
			if !clusterRoles {
				name = expr.Add(binding.Field("metadata", "namespace").Value(), expr.Lit(":"), name)
			}
			return expr.And(ofKind(binding.Field("roleRef", "kind").Value(), expr.Lit("Role")), test(binding), env.bindsUser(binding)), Of(name)
		}).leaf
	}
	anywhere := func(*expr.Expr) *expr.Expr { return expr.Lit(true) }
	if !clusterRoles {
		return expr.Named("roles", bound("rolebindings", anywhere))
	}
	return expr.Named("clusterRoles", expr.Add(bound("clusterrolebindings", anywhere), bound("rolebindings", func(binding *expr.Expr) *expr.Expr {
		return expr.Eq(binding.Field("metadata", "namespace").Value(), env.Request().Field("namespace").Or(expr.Lit("")))
	})))
}

func (env *Env) bindsUser(binding *expr.Expr) *expr.Expr {
	user, nothing := env.Request().Field("userInfo"), expr.Lit("")
	return expr.Exists(binding.Field("subjects").Or(expr.List()), "subject", func(subject *expr.Expr) *expr.Expr {
		kind, name := subject.Field("kind").Value(), subject.Field("name").Value()
		namespace := subject.Field("namespace").Or(binding.Field("metadata", "namespace").Or(nothing))
		username := expr.If(expr.Eq(kind, expr.Lit(rbacv1.UserKind)), name, expr.Add(expr.Lit("system:serviceaccount:"), namespace, expr.Lit(":"), name))
		return expr.If(expr.Eq(kind, expr.Lit(rbacv1.GroupKind)), expr.In(name, user.Field("groups").Or(expr.List())), expr.Eq(user.Field("username").Or(nothing), username))
	})
}
