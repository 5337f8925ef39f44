package selection

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

func schemaOf(in *form.Input, group, version, kind string) *schema.Node {
	return schema.Of(runtimeschema.GroupVersionKind{Group: group, Version: version, Kind: kind}, in.Types)
}

// filter returns a test for each part of f.
func (t *translator) filter(path doc.Path, f *spec.Filter) []form.Named {
	var tests []form.Named
	add := func(name string, written bool, test func() *expr.Expr) {
		if written {
			tests = append(tests, form.Named{Name: name, Value: test()})
		}
	}
	r, nothing := &f.Resources, expr.Lit("")
	name := t.metadata().Field("name").Or(t.metadata().Field("generateName").Or(nothing))
	add("kinds", len(r.Kinds) > 0, func() *expr.Expr { return t.isKind(resolve(t.env.In.Types, r.Kinds)) })
	add("operations", len(r.Operations) > 0 && t.use == rule, func() *expr.Expr {
		return t.env.Settle(expr.In(t.env.Request().Field("operation"), expr.Lit(r.Operations)))
	})
	add("name", r.Name != "", func() *expr.Expr { return compare.Wildcard(name, expr.Lit(r.Name)) })
	add("names", len(r.Names) > 0, func() *expr.Expr { return compare.Wildcards(name, r.Names) })
	add("namespaces", len(r.Namespaces) > 0, func() *expr.Expr { return compare.Wildcards(t.namespace(), r.Namespaces) })
	add("annotations", len(r.Annotations) > 0, func() *expr.Expr { return hasPairs(t.metadata().Field("annotations"), r.Annotations) })
	add("labels", r.Selector != nil, func() *expr.Expr { return Labels(t.metadata().Field("labels"), r.Selector) })
	add("namespace labels", r.NamespaceSelector != nil, func() *expr.Expr {
		return query.Choose(t.isNamespace(), query.Of(expr.Lit(t.use != rule)), query.Of(InSelectedNamespace(t.env, r.NamespaceSelector))).Expr()
	})
	if t.use == cleanup && f.NamesUsers() {
		t.env.Refuse("subjects", path, "a cleanup has no user to match")
		return tests
	}
	add("subjects", len(f.Subjects) > 0, func() *expr.Expr { return t.isSubject(f.Subjects) })
	add("roles", len(f.Roles) > 0, func() *expr.Expr { return overlaps(t.env.Roles(path, false), f.Roles) })
	add("cluster roles", len(f.ClusterRoles) > 0, func() *expr.Expr { return overlaps(t.env.Roles(path, true), f.ClusterRoles) })
	return tests
}

func (t *translator) metadata() *expr.Expr {
	// The options of a connection have none.
	if !t.all(func(r resource) bool { return !r.takes("CONNECT") }) {
		return t.env.WholeSubject().As().Field("metadata").As(schema.Metadata())
	}
	return t.env.Subject("metadata")
}

func (t *translator) isNamespace() *expr.Expr {
	return t.isKind(resolve(t.env.In.Types, []string{"Namespace"}))
}

// namespace is that of the object, or the name of a Namespace.
func (t *translator) namespace() *expr.Expr {
	own := t.env.Request().Field("namespace")
	if t.use == cleanup {
		own = t.metadata().Field("namespace")
	}
	return expr.If(t.isNamespace(), t.metadata().Field("name").Or(expr.Lit("")), own.Or(expr.Lit(""))).AsForm(schema.String)
}

// InSelectedNamespace tells whether the labels of the request's Namespace are selected. Outside one there are none.
func InSelectedNamespace(env *query.Env, selector *metav1.LabelSelector) *expr.Expr {
	inside := expr.Or(expr.Lit(env.Namespaced), expr.Ne(expr.NamespaceObject(), expr.Lit(nil)))
	return query.Choose(inside, query.Of(Labels(expr.NamespaceObject().Field("metadata", "labels"), selector)), query.Of(Labels(expr.None(), selector))).Expr()
}

func (t *translator) isSubject(subjects []rbacv1.Subject) *expr.Expr {
	var usernames, groups []string
	for _, subject := range subjects {
		switch subject.Kind {
		case rbacv1.UserKind:
			usernames = append(usernames, subject.Name)
		case rbacv1.ServiceAccountKind:
			usernames = append(usernames, "system:serviceaccount:"+subject.Namespace+":"+subject.Name)
		default:
			groups = append(groups, subject.Name)
		}
	}
	user := t.env.Request().Field("userInfo")
	return expr.Or(compare.Wildcards(user.Field("username").Or(expr.Lit("")), usernames),
		query.Some(user.Field("groups").Or(expr.List()), func(group *expr.Expr) *expr.Expr { return compare.Wildcards(group, groups) }))
}

func overlaps(held *expr.Expr, wanted []string) *expr.Expr {
	return expr.Exists(held, "role", func(role *expr.Expr) *expr.Expr { return expr.In(role, expr.Lit(wanted)) })
}
