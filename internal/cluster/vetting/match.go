package vetting

import (
	"cmp"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

// filters yields every filter of a block, which may be nil, with its path.
func filters(path doc.Path, block *spec.Match) iter.Seq2[doc.Path, *spec.Filter] {
	return func(yield func(doc.Path, *spec.Filter) bool) {
		if block == nil || !yield(path, &block.Filter) {
			return
		}
		for i := range block.Any {
			if !yield(path.Child("any").Index(i), &block.Any[i]) {
				return
			}
		}
		for i := range block.All {
			if !yield(path.Child("all").Index(i), &block.All[i]) {
				return
			}
		}
	}
}

// filtersOf yields those of a rule's match and of its exclude.
func filtersOf(path doc.Path, rule *spec.Rule) iter.Seq2[doc.Path, *spec.Filter] {
	return func(yield func(doc.Path, *spec.Filter) bool) {
		for at, filter := range filters(path.Child("match"), &rule.Match) {
			if !yield(at, filter) {
				return
			}
		}
		filters(path.Child("exclude"), rule.Exclude)(yield)
	}
}

func (v *vetter) filter(path doc.Path, filter *spec.Filter) {
	resources, at := &filter.Resources, path.Child("resources")
	if resources.Name != "" && len(resources.Names) > 0 {
		v.refuse(at, "name and names cannot be used together")
	}
	if selector := resources.Selector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		v.refuse(at.Child("selector"), "has no requirement; remove it to match every object")
	}
	v.selector(at.Child("selector"), resources.Selector)
	v.selector(at.Child("namespaceSelector"), resources.NamespaceSelector)
	if v.namespaced && len(resources.Namespaces) > 0 {
		v.refuse(at.Child("namespaces"), "a Policy holds only in its own namespace; use a ClusterPolicy")
	}
	for i, role := range filter.Roles {
		if strings.Count(role, ":") != 1 {
			v.refuse(path.Child("roles").Index(i), "%q is not NAMESPACE:NAME", role)
		}
	}
	for i, subject := range filter.Subjects {
		switch at := path.Child("subjects").Index(i); {
		case subject.Kind == "" || subject.Name == "":
			v.refuse(at, "kind and name are required")
		case subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace == "":
			v.refuse(at, "namespace is required for a ServiceAccount")
		}
	}
}

func (v *vetter) selector(path doc.Path, selector *metav1.LabelSelector) {
	for i, requirement := range cmp.Or(selector, &metav1.LabelSelector{}).MatchExpressions {
		if requirement.Key == "" || requirement.Operator == "" {
			v.refuse(path.Child("matchExpressions").Index(i), "key and operator are required")
		}
	}
}

// kinds checks a list of kinds against what the cluster serves. Scanned says that existing objects are validated.
func (v *vetter) kinds(path doc.Path, written []string, scanned bool) {
	for i, entry := range written {
		selector := spec.ParseKind(entry)
		var named []kube.Type
		for known := range v.types.All() {
			if glob.Match(selector.Group, known.Group) && glob.Match(selector.Kind, known.Kind) {
				named = append(named, known)
			}
		}
		switch subresource := len(named) > 0 && selector.Subresource != "" || len(named) == 0 && isSubresourceKind(selector.Kind); {
		case subresource && scanned:
			v.refuse(path.Index(i), "%s is a subresource, which cannot be scanned; set spec.background: false", entry)
		case subresource, glob.HasWildcard(selector.Kind):
		case len(named) == 0:
			v.warn(path.Index(i), "the cluster has no kind %s yet", entry)
		case v.namespaced && !slices.ContainsFunc(named, func(known kube.Type) bool { return known.Namespaced }):
			v.refuse(path.Index(i), "%s is in no namespace; use a ClusterPolicy", entry)
		}
	}
}

// isSubresourceKind reports whether objects of kind occur only in requests for a subresource.
func isSubresourceKind(kind string) bool {
	return slices.Contains(strings.Fields(`Scale Eviction TokenRequest PodExecOptions PodAttachOptions PodPortForwardOptions
		PodProxyOptions ServiceProxyOptions NodeProxyOptions`), kind)
}

// excludesAll reports whether a rule's exclude plainly takes back what its match says.
func excludesAll(rule *spec.Rule) bool {
	match, exclude := &rule.Match, rule.Exclude
	switch {
	case exclude == nil || len(match.All)+len(exclude.All) > 0:
		return false
	case len(match.Any)+len(exclude.Any) == 0:
		return (!exclude.Resources.Empty() || exclude.NamesUsers()) && includes(&exclude.Filter, &match.Filter)
	default:
		return slices.ContainsFunc(match.Any, func(matched spec.Filter) bool {
			return slices.ContainsFunc(exclude.Any, func(excluded spec.Filter) bool { return reflect.DeepEqual(matched, excluded) })
		})
	}
}

// includes reports whether all that matches inner matches outer.
func includes(outer, inner *spec.Filter) bool {
	o, i := &outer.Resources, &inner.Resources
	sameSelector := func(a, b *metav1.LabelSelector) bool { return reflect.DeepEqual(a, b) }
	namesWithin := len(o.Names) == 0 || len(i.Names) > 0 && !slices.ContainsFunc(i.Names, func(name string) bool { return !glob.CompileSet(o.Names).Match(name) })
	return within(outer.Roles, inner.Roles) && within(outer.ClusterRoles, inner.ClusterRoles) && within(outer.Subjects, inner.Subjects) &&
		within(o.Kinds, i.Kinds) && within(o.Namespaces, i.Namespaces) && within(o.Operations, i.Operations) &&
		(o.Name == "" || glob.Match(o.Name, i.Name)) && namesWithin && maps.Equal(o.Annotations, i.Annotations) &&
		sameSelector(o.Selector, i.Selector) && sameSelector(o.NamespaceSelector, i.NamespaceSelector)
}

// within compares lists of which an empty one means all.
func within[T comparable](outer, inner []T) bool {
	return len(outer) == 0 || len(inner) > 0 && !slices.ContainsFunc(inner, func(entry T) bool { return !slices.Contains(outer, entry) })
}
