package selection

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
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

// Labels tells whether a map of labels, which may be optional, is selected. Its matchLabels may hold wildcards.
func Labels(labels *expr.Expr, selector *metav1.LabelSelector) *expr.Expr {
	if _, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selector.MatchExpressions}); err != nil {
		return expr.Lit(false)
	}
	tests := []*expr.Expr{hasPairs(labels, selector.MatchLabels)}
	for _, requirement := range selector.MatchExpressions {
		label := labels.Field(requirement.Key)
		test := label.Present()
		if len(requirement.Values) > 0 {
			test = expr.And(test, expr.In(label.Value(), expr.Lit(requirement.Values)))
		}
		if requirement.Operator == metav1.LabelSelectorOpNotIn || requirement.Operator == metav1.LabelSelectorOpDoesNotExist {
			test = expr.Not(test)
		}
		tests = append(tests, test)
	}
	return expr.And(tests...)
}

func hasPairs(actual *expr.Expr, wanted map[string]string) *expr.Expr {
	var tests []*expr.Expr
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		hasValue := func(key *expr.Expr) *expr.Expr { return actual.At(key).Value().AsForm(schema.String) }
		value := expr.Lit(wanted[key])
		if !glob.HasWildcard(key) {
			tests = append(tests, expr.And(actual.Field(key).Present(), compare.Wildcard(hasValue(expr.Lit(key)), value)))
			continue
		}
		tests = append(tests, expr.Exists(actual.Or(expr.Map()), "key", func(found *expr.Expr) *expr.Expr {
			return expr.And(compare.Wildcard(found, expr.Lit(key)), compare.Wildcard(hasValue(found), value))
		}))
	}
	return expr.And(tests...)
}

func requirements(selector *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	all := slices.Clone(selector.MatchExpressions)
	for key, value := range selector.MatchLabels {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	return all
}

// withOpposite returns a selector, which may be nil, that also demands the opposite of requirement.
func withOpposite(selector *metav1.LabelSelector, requirement metav1.LabelSelectorRequirement) *metav1.LabelSelector {
	if selector = selector.DeepCopy(); selector == nil {
		selector = &metav1.LabelSelector{}
	}
	requirement.Operator = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
		metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
	}[requirement.Operator]
	selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	return selector
}
