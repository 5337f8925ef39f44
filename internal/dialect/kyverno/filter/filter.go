// Package filter compiles the match and exclude blocks of Kyverno's policies and exceptions.
package filter

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Use is what a block is for. Kyverno reads the same fields a little differently in each.
type Use uint8

const (
	// Match is a rule's match. If nothing is known of the user, it does not ask about the user.
	Match Use = iota
	// Exclude is a rule's exclude.
	Exclude
	// Standalone is a block of an exception or a cleanup policy. It ignores
	// operations, and a namespaceSelector does not keep it from matching a Namespace.
	Standalone
)

// Block is a compiled match or exclude. The nil Block matches nothing.
type Block struct {
	filters []filter
	all     bool
	use     Use
	origins []origin
}

type filter struct {
	kinds                       []kind
	operations                  []policy.Operation
	name, names, namespaces     glob.Set
	annotations                 []pair
	selector, namespaceSelector *Selector
	roles, clusterRoles         []string
	usernames, groups           glob.Set
	// namesResources, namesSubjects and namesUsers say which parts were written.
	namesResources, namesSubjects, namesUsers bool
}

type kind struct {
	group, version, kind, subresource glob.Pattern
	// parentResource is a guess, by which to know a subresource's parent that has no definition.
	parentResource string
	// onlySubresources is set for every selector with a subresource but */*.
	onlySubresources bool
}

// Matches decides a request. It fails only if the user's roles cannot be looked up.
func (b *Block) Matches(ctx context.Context, review *scope.Review) (bool, error) {
	if b == nil {
		return false, nil
	}
	for i := range b.filters {
		if matches, err := b.filters[i].matches(ctx, review, b.use); err != nil || matches != b.all {
			return matches, err
		}
	}
	return b.all, nil
}

func (f *filter) matches(ctx context.Context, review *scope.Review, use Use) (bool, error) {
	if use != Standalone && len(f.operations) > 0 && !slices.Contains(f.operations, review.Operation) ||
		len(f.kinds) > 0 && !f.matchesKind(review) || !f.matchesObject(review, use) {
		return false, nil
	}
	if !f.namesUsers || use == Match && review.Anonymous() {
		return f.namesResources, nil
	}
	return f.matchesUser(ctx, review)
}

func (f *filter) matchesKind(review *scope.Review) bool {
	for i := range f.kinds {
		if k := &f.kinds[i]; k.matchesParent(review) && (addsContainer(review) || k.subresource.Match(review.Subresource)) {
			return true
		}
	}
	return false
}

// addsContainer reports whether a container is added to a running Pod, which must meet the rules about Pods.
func addsContainer(review *scope.Review) bool {
	return review.Subresource == "ephemeralcontainers" && review.Kind == schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
}

func (k *kind) matchesParent(review *scope.Review) bool {
	isKind := k.kind.Match(review.Kind.Kind) || review.ParentUnknown && k.parentResource == review.Request.Resource.Resource
	return isKind && k.group.Match(review.Kind.Group) && k.version.Match(review.Kind.Version)
}

// NamesUsers reports whether b asks about the user, by subjects or by roles.
func (b *Block) NamesUsers() bool {
	return b != nil && slices.ContainsFunc(b.filters, func(f filter) bool { return f.namesUsers })
}

// NamesSubresource reports whether b can match a request for which it is not [Block.Registered].
func (b *Block) NamesSubresource() bool {
	return slices.ContainsFunc(b.filters, func(f filter) bool {
		return slices.ContainsFunc(f.kinds, func(k kind) bool { return k.onlySubresources })
	})
}

// Registered reports whether b's kinds make Kyverno's webhook run the policy on a request.
// That is narrower than matching: Pod/* leaves out the Pod, and Pod/exec its ephemeral containers.
func (b *Block) Registered(review *scope.Review) bool {
	for i := range b.filters {
		for j := range b.filters[i].kinds {
			switch k := &b.filters[i].kinds[j]; {
			case !k.matchesParent(review):
			case k.onlySubresources && review.Subresource == "":
			case k.subresource.Match(review.Subresource), !k.onlySubresources && addsContainer(review):
				return true
			}
		}
	}
	return false
}

func (f *filter) matchesObject(review *scope.Review, use Use) bool {
	object := review.Subject()
	if len(f.name)+len(f.names) > 0 {
		name := cmp.Or(kube.Name(object), doc.Get[string](object, "metadata", "generateName"))
		if len(f.name) > 0 && !f.name.Match(name) || len(f.names) > 0 && !f.names.Match(name) {
			return false
		}
	}
	if len(f.namespaces) > 0 && !f.namespaces.Match(namespaceOf(object)) {
		return false
	}
	if len(f.annotations) > 0 && !hasPairs(kube.Annotations(object), f.annotations) || f.selector != nil && !f.selector.Matches(kube.Labels(object)) {
		return false
	}
	switch {
	case f.namespaceSelector == nil:
		return true
	case isNamespace(object):
		return use == Standalone
	default:
		return f.namespaceSelector.Matches(review.NamespaceLabels())
	}
}

func isNamespace(object doc.Object) bool { return object["kind"] == "Namespace" }

func namespaceOf(object doc.Object) string {
	if isNamespace(object) {
		return kube.Name(object)
	}
	return kube.Namespace(object)
}

func (f *filter) matchesUser(ctx context.Context, review *scope.Review) (bool, error) {
	if f.namesSubjects && !f.usernames.Match(review.User.Username) && !slices.ContainsFunc(review.User.Groups, f.groups.Match) {
		return false, nil
	}
	if len(f.roles)+len(f.clusterRoles) == 0 {
		return true, nil
	}
	roles, err := review.Roles(ctx)
	return err == nil && overlaps(f.roles, roles.Namespaced) && overlaps(f.clusterRoles, roles.Cluster), err
}

func overlaps(wanted, held []string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(held, func(role string) bool { return slices.Contains(wanted, role) })
}

func (f *filter) addSubject(subject rbacv1.Subject) {
	f.namesSubjects = true
	switch subject.Kind {
	case rbacv1.UserKind:
		f.usernames = append(f.usernames, glob.Compile(subject.Name))
	case rbacv1.ServiceAccountKind:
		f.usernames = append(f.usernames, glob.Compile("system:serviceaccount:"+subject.Namespace+":"+subject.Name))
	case rbacv1.GroupKind:
		f.groups = append(f.groups, glob.Compile(subject.Name))
	}
}
