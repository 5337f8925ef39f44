package classicchange

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/patches"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

func (r rule) generation() *form.Policy {
	p, env := r.begin()
	written, at := r.Generate, r.at.Child("generate")
	p.Scope.Conditions = append(p.Scope.Conditions, r.preconditions(env)...)
	p.Generation = &form.Generation{
		Synchronize: written.Synchronize, Orphan: written.OrphanDownstreamOnPolicyDelete, ServerSideApply: r.policy.UseServerSideApply,
		Existing: *cmp.Or(written.GenerateExisting, r.policy.GenerateExistingOnPolicyUpdate, &r.policy.GenerateExisting),
	}
	if written.Synchronize {
		r.note(form.Loss, "adoption", at.Child("synchronize"),
			"an object that exists is no longer overwritten, unless a policy of the new name generated it for the same trigger", leftExisting)
	}
	if len(written.ForEach) == 0 {
		products := r.blueprint(env, at, &written.Blueprint)
		if len(products) == 1 && !products[0].spared.Is(false) {
			p.Scope.Conditions = append(p.Scope.Conditions, form.Named{Name: "needed", Value: expr.Not(products[0].spared)})
			products[0].spared = expr.Lit(false)
		}
		for _, made := range products {
			p.Generation.Expressions = append(p.Generation.Expressions, r.call(made))
		}
	}
	for i := range written.ForEach {
		at := at.Child("foreach").Index(i)
		loop, inner := enter(env, at, &written.ForEach[i].Loop, 0)
		for _, made := range r.blueprint(inner, at, &written.ForEach[i].Blueprint) {
			p.Generation.Expressions = append(p.Generation.Expressions, loop.Each(r.call(made)))
		}
	}
	return p
}

// product is a list of objects to make in a namespace, unless spared holds.
type product struct{ namespace, objects, spared *expr.Expr }

func (r rule) call(made product) *expr.Expr {
	args := []*expr.Expr{made.namespace, made.objects}
	if r.in.Namespace() != "" {
		args = args[1:]
	}
	return expr.Or(made.spared, expr.Ident("generator").Call("Apply", args...))
}

// leftExisting reports whether the sides differ only in objects that exist, and that the new one leaves alone.
func leftExisting(w form.Witness) bool {
	fresh := slices.DeleteFunc(slices.Clone(w.Old.Objects), func(object doc.Object) bool {
		existing, _ := w.Request.World.Cluster.Get(context.Background(), kube.KindOf(object), kube.Namespace(object), kube.Name(object))
		return existing != nil
	})
	return (w.Old.Decision == policy.Error) == (w.New.Decision == policy.Error) && doc.Equal(doc.List(fresh), doc.List(w.New.Objects))
}

// blueprint returns what a generate block makes, or one turn of its loop.
func (r rule) blueprint(env *query.Env, at doc.Path, written *spec.Blueprint) []product {
	namespace := env.Text(at.Child("namespace"), written.Namespace)
	switch {
	case len(written.CloneList.Kinds) > 0:
		return r.cloneList(env, at.Child("cloneList"), &written.CloneList, namespace)
	case written.Clone.Name != "":
		return r.clone(env, at, written, namespace)
	}
	data, isObject := written.Data.(doc.Object)
	if _, plain := data["metadata"].(doc.Object); !isObject && written.Data != nil || !plain && data["metadata"] != nil {
		r.refuse("computed-merge", at.Child("data"), "the data or its metadata is one variable, and CEL cannot add a name to an object that is computed")
		return nil
	}
	apiVersion, exists := written.APIVersion, expr.Lit(false)
	if apiVersion == "" || r.regenerates(env) {
		found, kind, _ := r.typeOf(at, apiVersion, written.Kind)
		apiVersion, exists = kind.GroupVersion().String(), r.kept(env, at, found, kind, namespace, env.Text(at.Child("name"), written.Name))
	}
	data = doc.Delete(doc.Set(data, doc.Path{"metadata", "name"}, written.Name), doc.Path{"metadata", "namespace"})
	data = maps.Clone(data)
	data["apiVersion"], data["kind"] = apiVersion, cmp.Or(doc.Get[string](data, "kind"), written.Kind)
	object := identityFirst(env.Tree(at.Child("data"), data).Expr())
	return []product{{namespace, expr.List(object), exists}}
}

// regenerates reports whether a GeneratingPolicy would overwrite what the classic rule leaves
// alone: it writes its objects again whenever their trigger is updated, even without synchronize.
func (r rule) regenerates(env *query.Env) bool {
	return !r.Generate.Synchronize && slices.Contains(env.Operations, admissionv1.Update)
}

// kept is true if an object has to be spared from that.
func (r rule) kept(env *query.Env, at doc.Path, found kube.Type, kind runtimeschema.GroupVersionKind, namespace, name *expr.Expr) *expr.Expr {
	if !r.regenerates(env) || name.Contains(func(e *expr.Expr) bool { return e.IsCall("random") }) {
		return expr.Lit(false)
	}
	if !found.Namespaced {
		namespace = expr.Lit("")
	}
	existing := expr.Get(r.lookUp(at), expr.Lit(kind.GroupVersion().String()), expr.Lit(found.Resource), namespace, name)
	updating := env.Settle(expr.Eq(expr.Request().Field("operation"), expr.Lit(string(admissionv1.Update))))
	return expr.And(updating, expr.Ne(expr.Dyn(existing), expr.Lit(nil)))
}

// identityFirst orders the keys of map literals as people write them.
func identityFirst(e *expr.Expr) *expr.Expr {
	if e.Op != expr.OpMap && e.Op != expr.OpList {
		return e
	}
	args := make([]*expr.Expr, len(e.Args))
	for i, arg := range e.Args {
		args[i] = identityFirst(arg)
	}
	if e.Op == expr.OpMap {
		rank := func(entry []*expr.Expr) int { key, _ := entry[0].Literal.(string); return patches.Rank(key) }
		args = slices.Concat(slices.SortedStableFunc(slices.Chunk(args, 2), func(a, b []*expr.Expr) int { return rank(a) - rank(b) })...)
	}
	return e.With(args...)
}

func (r rule) lookUp(at doc.Path) expr.Need {
	return expr.Need{Name: "inventory", Construct: "generate", At: r.in.Main.At(at)}
}

func (r rule) clone(env *query.Env, at doc.Path, written *spec.Blueprint, namespace *expr.Expr) []product {
	found, kind, known := r.typeOf(at, written.APIVersion, written.Kind)
	if !known {
		return nil
	}
	from := at.Child("clone")
	name := env.Text(at.Child("name"), written.Name)
	sourceNamespace, sourceName := env.Text(from.Child("namespace"), written.Clone.Namespace), env.Text(from.Child("name"), written.Clone.Name)
	copied := expr.Named("source", expr.Get(r.lookUp(from), expr.Lit(kind.GroupVersion().String()), expr.Lit(found.Resource), sourceNamespace, sourceName))
	same := expr.Eq(namespace, sourceNamespace)
	if !expr.Equal(name, sourceName) {
		copied, same = r.renamed(from, copied, schema.Of(kind, r.in.Types), name, written.Name), expr.And(same, expr.Eq(name, sourceName))
	}
	if !same.Is(false) {
		r.note(form.Quirk, "clone-onto-itself", from, "Kyverno asks for the source even where the copy would be the source itself; now that trigger is passed over",
			func(w form.Witness) bool { return patches.FailedWith("source resource")(w) && len(w.New.Objects) == 0 })
	}
	return []product{{namespace, expr.List(copied), expr.Or(same, r.kept(env, at, found, kind, namespace, name))}}
}

// renamed copies an object field by field, since CEL cannot change one key of a map.
func (r rule) renamed(at doc.Path, source *expr.Expr, node *schema.Node, name *expr.Expr, writtenName string) *expr.Expr {
	if node == nil || r.Generate.Synchronize {
		r.refuse("renamed-clone", at, "a copy under the new name %s is built field by field, which needs the kind's schema and is not synchronized with its source", writtenName)
	}
	source = source.AsObject(node)
	entry := func(parent *expr.Expr, key string) expr.Entry {
		return expr.Entry{Key: expr.Lit(key), Value: parent.Field(key)}
	}
	metadata := source.Field("metadata")
	entries := []expr.Entry{entry(source, "apiVersion"), entry(source, "kind"), {Key: expr.Lit("metadata"), Value: expr.Map(
		expr.Entry{Key: expr.Lit("name"), Value: name}, entry(metadata, "labels"), entry(metadata, "annotations"), entry(metadata, "finalizers"),
	)}}
	for _, key := range slices.Sorted(maps.Keys(source.Schemas()[0].Fields)) {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			entries = append(entries, entry(source, key))
		}
	}
	return expr.Map(entries...)
}

func (r rule) cloneList(env *query.Env, at doc.Path, written *spec.CloneList, namespace *expr.Expr) []product {
	var products []product
	sourceNamespace := env.Text(at.Child("namespace"), written.Namespace)
	for i, qualified := range written.Kinds {
		slash := strings.LastIndex(qualified, "/")
		found, kind, known := r.typeOf(at.Child("kinds").Index(i), qualified[:max(slash, 0)], qualified[slash+1:])
		if !known {
			continue
		}
		all := expr.ListAll(r.lookUp(at), expr.Lit(kind.GroupVersion().String()), expr.Lit(found.Resource), sourceNamespace)
		sources := expr.Filter(all, "source", func(source *expr.Expr) *expr.Expr {
			source = source.AsObject()
			kept := r.kept(env, at, found, kind, namespace, source.Field("metadata", "name").Value())
			return expr.And(selected(env, at.Child("selector"), source, written.Selector), expr.Not(kept))
		})
		products = append(products, product{namespace, expr.Named(found.Resource, sources), expr.Eq(namespace, sourceNamespace)})
	}
	return products
}
