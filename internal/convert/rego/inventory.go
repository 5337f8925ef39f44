package rego

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

// inventory follows keys below data.inventory as far as the objects of a kind, and returns the rest.
func (t *translator) inventory(s state, keys ast.Ref, name string) ([]outcome, ast.Ref) {
	var namespace *ast.Term
	switch {
	case len(keys) >= 3 && keys[0].Equal(ast.StringTerm("cluster")):
		keys = keys[1:]
	case len(keys) >= 4 && keys[0].Equal(ast.StringTerm("namespace")):
		namespace, keys = keys[1], keys[2:]
	default:
		t.refuseAs("inventory", "a reading of data.inventory that stops short of a kind")
	}
	if namespace != nil && s.isPattern(namespace) && len(keys) == 2 {
		t.refuseAs("inventory", "a loop over the namespaces of data.inventory that stops short of an object")
	}
	kind, ok := literal[string](s.known(keys[1]))
	if !ok {
		t.refuseAs("inventory", "a reading of data.inventory whose kind is not a constant")
	}
	if t.in.Target == form.KyvernoCEL {
		t.loss("synced-inventory", "the output asks the cluster for all objects of a kind, where Gatekeeper saw those that it was told to sync; Kyverno needs the right to list them")
	}
	found := flatMap(t.versionsOf(kind, s.known(keys[0]), namespace != nil), func(known kube.Type) []outcome {
		apiVersion := runtimeschema.GroupVersion{Group: known.Group, Version: known.Versions[0]}.String()
		return flatMap(t.match(s, keys[0], constant(apiVersion)), func(s state) []outcome {
			return t.listed(s, known, apiVersion, namespace, cmp.Or(name, "other"))
		})
	})
	if len(keys) == 2 {
		// A kind without objects is not in the inventory.
		found = flatMap(found, func(o outcome) []outcome { return o.continued(o.path.yields(o.value, t.inhabited(o.path, o.value))) })
	}
	return found, keys[2:]
}

// versionsOf returns the types that a kind may mean, each with one version.
func (t *translator) versionsOf(kind string, apiVersion value, namespaced bool) (found []kube.Type) {
	if written, ok := literal[string](apiVersion); ok {
		named := runtimeschema.FromAPIVersionAndKind(written, kind)
		known := t.in.Types.ForKind(named.GroupKind())
		if len(known.Versions) > 0 && known.Namespaced != namespaced {
			return nil
		}
		known.Versions = []string{named.Version}
		return []kube.Type{known}
	}
	for known := range t.in.Types.All() {
		if known.Kind == kind && known.Namespaced == namespaced && len(known.Versions) > 0 {
			found = append(found, known)
		}
	}
	if len(found) == 0 {
		t.refuseAs("inventory", "a reading of data.inventory for %s, whose API group is not known,", kind)
	}
	slices.SortFunc(found, func(a, b kube.Type) int { return cmp.Compare(a.Group, b.Group) })
	return found
}

// listed returns the objects of a type by their names. Namespace is nil for a cluster-scoped one.
func (t *translator) listed(s state, known kube.Type, apiVersion string, namespace *ast.Term, name string) []outcome {
	need := expr.Need{Name: "inventory", Construct: "data.inventory", At: t.location()}
	all := func(namespace *expr.Expr) *expr.Expr {
		return expr.Named(known.Resource, expr.Dyn(expr.ListAll(need, expr.Lit(apiVersion), expr.Lit(known.Resource), namespace)))
	}
	enter := func(p path, list *expr.Expr) (path, *term) {
		variable := expr.Local(name, list)
		return p.then(&step{over: list, variable: variable, unordered: true}), t.resource(variable, []*schema.Node{t.schemaOf(apiVersion, known.Kind)})
	}
	member := func(p path, object *term) []solution {
		return []solution{{p, text(object.e.Field("metadata", "name")), object}}
	}
	if namespace != nil && s.isPattern(namespace) {
		// The loop over the namespaces is that over the objects, so each is seen without its neighbours.
		p, object := enter(s.path, all(expr.Lit("")))
		only := &stream{kind: objectKind, members: func(p path, _ value, _ bool) []solution { return member(p, object) }}
		return transform(t.match(s.on(p), namespace, text(object.e.Field("metadata", "namespace").Value())), func(s state) outcome { return outcome{s, only} })
	}
	places := []outcome{{s, constant("")}}
	if namespace != nil {
		places = flatMap(t.eval(s, namespace, ""), func(o outcome) []outcome {
			return o.continued(o.path.yields(o.value, is(o.value, textKind), expr.Not(t.equal(o.path, o.value, constant("")))))
		})
	}
	return transform(places, func(place outcome) outcome {
		list := all(t.exact(place.path, place.value).e)
		return outcome{place.state, &stream{kind: objectKind, members: func(p path, _ value, _ bool) []solution { return member(enter(p, list)) }}}
	})
}
