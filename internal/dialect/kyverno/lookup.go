package kyverno

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// get returns an object that must exist.
func get(s *scope.Scope, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	object, err := s.Request.World.Cluster.Get(s.Context(), kind, namespace, name)
	if err == nil && object == nil {
		err = fmt.Errorf("%s %q not found", kind.Kind, keyOf(namespace, name))
	}
	return object, err
}

// list returns the objects that selector, which may be nil, selects.
func list(s *scope.Scope, kind schema.GroupVersionKind, namespace string, selector *filter.Selector) ([]doc.Object, error) {
	objects, err := s.Request.World.Cluster.List(s.Context(), kind, namespace)
	if err != nil || selector == nil {
		return objects, err
	}
	return slices.DeleteFunc(slices.Clone(objects), func(object doc.Object) bool { return !selector.Matches(kube.Labels(object)) }), nil
}

// kindsMatching resolves a selector against the cluster's types.
func kindsMatching(types *kube.Types, selector spec.KindSelector) []schema.GroupVersionKind {
	var kinds []schema.GroupVersionKind
	for known := range types.All() {
		if !glob.Match(selector.Kind, known.Kind) || !glob.Match(selector.Group, known.Group) {
			continue
		}
		kind := schema.GroupVersionKind{Group: known.Group, Version: selector.Version, Kind: known.Kind}
		if i := slices.IndexFunc(known.Versions, glob.Compile(selector.Version).Match); i >= 0 {
			kind.Version = known.Versions[i]
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) == 0 && !glob.HasWildcard(selector.Group+selector.Kind) {
		return []schema.GroupVersionKind{{Group: selector.Group, Version: selector.Version, Kind: selector.Kind}}
	}
	return kinds
}

// reference is a [spec.Reference] whose fields may hold variables.
type reference struct {
	apiVersion, kind, namespace, name *template.Template
}

func (c *ruleCompiler) reference(path doc.Path, written spec.Reference) reference {
	text := func(key, written string) *template.Template {
		return c.TreeBelow(path.Child(key), doc.Path{key}, written)
	}
	return reference{text("apiVersion", written.APIVersion), text("kind", written.Kind), text("namespace", written.Namespace), text("name", written.Name)}
}

func (r *reference) render(s *scope.Scope) (rendered spec.Reference, err error) {
	text := func(t *template.Template) string {
		value, failure := t.RenderText(s)
		err = cmp.Or(err, failure)
		return value
	}
	rendered = spec.Reference{APIVersion: text(r.apiVersion), Kind: text(r.kind), Namespace: text(r.namespace), Name: text(r.name)}
	return rendered, err
}

// looksUp notes a kind, unless a variable or wildcard hides it.
func (c *ruleCompiler) looksUp(apiVersion, kind string) {
	if template.HasVariable(apiVersion+kind) || glob.HasWildcard(apiVersion+kind) || kind == "" {
		c.LooksUp()
		return
	}
	c.LooksUp(schema.FromAPIVersionAndKind(apiVersion, spec.ParseKind(kind).Kind).GroupKind())
}

// labelSelector is a selector that may hold variables. The zero value selects everything.
type labelSelector struct {
	constant *filter.Selector
	template *template.Template
}

func (c *ruleCompiler) labelSelector(path doc.Path, written *metav1.LabelSelector) labelSelector {
	if written == nil {
		return labelSelector{}
	}
	tree, err := doc.From(written)
	compiled := labelSelector{template: c.Tree(path, tree)}
	if _, isConstant := compiled.template.Constant(); isConstant && err == nil {
		compiled = labelSelector{}
		compiled.constant, err = filter.CompileSelector(written)
	}
	if err != nil {
		c.Errorf(path, "%v", err)
	}
	return compiled
}

func (l labelSelector) render(s *scope.Scope) (*filter.Selector, error) {
	if l.template == nil {
		return l.constant, nil
	}
	tree, err := l.template.Render(s)
	if err != nil {
		return nil, err
	}
	var written metav1.LabelSelector
	if err := doc.Into(tree, &written); err != nil {
		return nil, err
	}
	return filter.CompileSelector(&written)
}

// confine reports a namespaced policy that names another namespace than its own.
func (c *ruleCompiler) confine(path doc.Path, namespace string) {
	if c.Namespace != "" && namespace != "" && namespace != c.Namespace && !template.HasVariable(namespace) {
		c.Errorf(path.Child("namespace"), "a Policy cannot reach beyond its namespace %q", c.Namespace)
	}
}

// checkConfinement is [ruleCompiler.confine] for a namespace that variables have given.
func checkConfinement(owner *policy.Policy, namespace string) error {
	if owner.Namespace != "" && namespace != owner.Namespace {
		return fmt.Errorf("a Policy in namespace %q cannot reach namespace %q", owner.Namespace, namespace)
	}
	return nil
}
