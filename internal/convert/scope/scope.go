// Package scope says in CEL what resource rules match, for the places that cannot hold such rules.
//
// The tests go by kind where they can, and take a request without an operation for a
// CREATE, because scans and offline tools make up requests that have little else.
package scope

import (
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/kube"
)

// Rules are resource rules, taken apart by resource.
type Rules struct{ entries []*entry }

type entry struct {
	group, resource string
	// kind is empty where the requests for the resource cannot be told by their kind.
	kind string
	limits
}

// limits are what a rule asks of a request beside its resource.
type limits struct {
	operations                    []admissionv1.OperationType
	subresources, names, versions []string
	scope                         admissionv1.ScopeType
}

// Read takes rules apart. Unless exact, a rule matches its resources in any version.
func Read(types *kube.Types, rules []admissionv1.NamedRuleWithOperations, exact bool) Rules {
	var read Rules
	for _, rule := range rules {
		first := len(read.entries)
		for _, group := range rule.APIGroups {
			for _, name := range rule.Resources {
				resource, subresource, _ := strings.Cut(name, "/")
				next := &entry{group: group, resource: resource, limits: limits{operations: rule.Operations, names: rule.ResourceNames}}
				if found, known := types.ForResource(schema.GroupResource{Group: group, Resource: resource}); known && len(found.Versions) > 0 && keepsKind(subresource) {
					next.kind = found.Kind
				}
				if rule.Scope != nil && *rule.Scope != admissionv1.AllScopes {
					next.scope = *rule.Scope
				}
				if exact && !slices.Contains(rule.APIVersions, "*") {
					next.versions = rule.APIVersions
				}
				i := slices.IndexFunc(read.entries[first:], func(e *entry) bool { return e.group == group && e.resource == resource && e.kind == next.kind })
				if i >= 0 {
					next = read.entries[first+i]
				} else {
					read.entries = append(read.entries, next)
				}
				next.subresources = append(next.subresources, subresource)
			}
		}
	}
	return read
}

// keepsKind reports whether a subresource's requests carry the whole object.
func keepsKind(subresource string) bool {
	return slices.Contains([]string{"", "status", "ephemeralcontainers", "resize", "finalize", "approval"}, subresource)
}

// Kinds returns the kinds that the rules can match. One without a name stands for all of its group.
func (r Rules) Kinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, e := range r.entries {
		kind := schema.GroupKind{Group: e.group, Kind: e.kind}
		if slices.ContainsFunc(e.subresources, func(subresource string) bool { return !keepsKind(subresource) }) {
			kind.Group = "*"
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// Matches holds for the requests that one of the rules matches.
func (r Rules) Matches() *expr.Expr {
	var choices []*expr.Expr
	for _, alike := range r.byLimits() {
		choices = append(choices, expr.And(resourceTest(alike), alike[0].test()))
	}
	return expr.Or(choices...)
}

// Residue is [Rules.Matches] for a request that is known to be of one of [Rules.Kinds].
func (r Rules) Residue() *expr.Expr {
	if len(r.entries) == 0 || slices.ContainsFunc(r.entries, func(e *entry) bool { return e.kind == "" }) {
		return r.Matches()
	}
	// Only Pods have these, so the other kinds may as well share their test.
	withoutPodParts := func(l limits) limits {
		l.subresources = slices.DeleteFunc(slices.Clone(l.subresources), func(s string) bool { return s == "ephemeralcontainers" || s == "resize" })
		return l
	}
	widest := r.entries[max(0, slices.IndexFunc(r.entries, func(e *entry) bool { return e.resource == "pods" }))]
	for _, e := range r.entries {
		if !reflect.DeepEqual(e.limits, widest.limits) && (e.resource == "pods" || !reflect.DeepEqual(e.limits, withoutPodParts(widest.limits))) {
			return r.Matches()
		}
	}
	return widest.test()
}

func (r Rules) byLimits() [][]*entry {
	var sets [][]*entry
	for _, e := range r.entries {
		if i := slices.IndexFunc(sets, func(set []*entry) bool { return reflect.DeepEqual(set[0].limits, e.limits) && set[0].group == e.group }); i >= 0 {
			sets[i] = append(sets[i], e)
		} else {
			sets = append(sets, []*entry{e})
		}
	}
	return sets
}

// resourceTest is for entries of one group.
func resourceTest(entries []*entry) *expr.Expr {
	var kinds, resources []string
	for _, e := range entries {
		kinds, resources = append(kinds, e.kind), append(resources, e.resource)
	}
	root, field, names := "kind", "kind", kinds
	if slices.Contains(kinds, "") {
		root, field, names = "resource", "resource", resources
	}
	return expr.And(among(expr.Request().Field(root, "group"), entries[0].group), among(expr.Request().Field(root, field), names...))
}

func (l limits) test() *expr.Expr {
	request := expr.Request()
	text := func(field string) *expr.Expr { return request.Field(field).Or(expr.Lit("")) }
	tests := []*expr.Expr{operationTest(l.operations), among(text("subResource"), l.subresources...)}
	if len(l.names) > 0 {
		tests = append(tests, expr.In(text("name"), expr.Lit(l.names)))
	}
	if len(l.versions) > 0 {
		tests = append(tests, among(request.Field("kind", "version"), l.versions...))
	}
	namespaced := expr.And(expr.Ne(text("namespace"), expr.Lit("")), expr.Ne(request.Field("kind", "kind"), expr.Lit("Namespace")))
	switch l.scope {
	case admissionv1.NamespacedScope:
		tests = append(tests, namespaced)
	case admissionv1.ClusterScope:
		tests = append(tests, expr.Not(namespaced))
	}
	return expr.And(tests...)
}

func operationTest(operations []admissionv1.OperationType) *expr.Expr {
	var listed, others []string
	for _, operation := range []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect} {
		if form.HasOperation(operations, operation) {
			listed = append(listed, string(operation))
		} else {
			others = append(others, string(operation))
		}
	}
	operation := expr.Request().Field("operation")
	if form.HasOperation(operations, admissionv1.Create) {
		return expr.Not(among(operation, others...))
	}
	return among(operation, listed...)
}

func among(value *expr.Expr, names ...string) *expr.Expr {
	if slices.Contains(names, "*") {
		return expr.Lit(true)
	}
	return expr.In(value, expr.Lit(names))
}
