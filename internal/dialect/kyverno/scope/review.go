package scope

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const serviceAccountPrefix = "system:serviceaccount:"

// Review is a request as Kyverno sees it.
type Review struct {
	Request   *policy.Request
	Operation policy.Operation
	// Kind is that of the resource: for a subresource, its parent's.
	Kind        schema.GroupVersionKind
	Subresource string
	// ParentUnknown says that no definition tells the kind of a subresource's parent.
	ParentUnknown bool
	// BuiltIn says that the object is of one of kube-apiserver's own types.
	BuiltIn bool
	// Object and OldObject have the request's kind and namespace written into them.
	Object, OldObject doc.Object
	User              *authenticationv1.UserInfo

	inputs *Inputs
	roles  *Roles
}

// Roles are those that are bound to the user. A Role is written namespace:name.
type Roles struct {
	Namespaced, Cluster []string
}

func newReview(request *policy.Request, inputs *Inputs) Review {
	review := Review{
		Request: request, Operation: request.Operation, Kind: request.Kind, Subresource: request.SubResource,
		Object: stamp(request.Object, request), OldObject: stamp(request.OldObject, request), User: &request.User, inputs: inputs,
	}
	own := request.World.Cluster.Types().ForKind(request.Kind.GroupKind())
	review.BuiltIn = own.Definition == nil && len(own.Versions) > 0
	if request.SubResource != "" {
		parent, known := request.World.Cluster.Types().ForResource(request.Resource.GroupResource())
		review.Kind, review.ParentUnknown = request.Resource.GroupVersion().WithKind(cmp.Or(parent.Kind, request.Kind.Kind)), !known
	}
	if inputs != nil && (inputs.Roles != nil || inputs.ClusterRoles != nil) {
		review.roles = &Roles{inputs.Roles, inputs.ClusterRoles}
	} else if request.Origin == policy.KyvernoCLI {
		review.roles = &Roles{}
	}
	return review
}

// stamp copies nothing for the usual object, which already agrees with its request.
func stamp(object doc.Object, request *policy.Request) doc.Object {
	if object == nil || request.Origin == policy.KyvernoCLI {
		return object
	}
	if kube.KindOf(object) != request.Kind && request.Kind.Kind != "" {
		object = doc.Set(object, doc.Path{"apiVersion"}, request.Kind.GroupVersion().String())
		object["kind"] = request.Kind.Kind
	}
	switch namespace := kube.Namespace(object); {
	case request.Kind.Kind == "Namespace" && namespace != "":
		return doc.Delete(object, doc.Path{"metadata", "namespace"})
	case request.Kind.Kind != "Namespace" && request.Namespace != "" && namespace != request.Namespace:
		return doc.Set(object, doc.Path{"metadata", "namespace"}, request.Namespace)
	default:
		return object
	}
}

// Subject returns the object that the request is about: the old one on DELETE.
func (r *Review) Subject() doc.Object {
	if r.Object == nil {
		return r.OldObject
	}
	return r.Object
}

// CLI reports whether the deviations of Kyverno's CLI are wanted.
func (r *Review) CLI() bool { return r.Request.Origin == policy.KyvernoCLI }

// Anonymous reports whether nothing at all is known of the user.
func (r *Review) Anonymous() bool {
	return r.User.Username == "" && r.User.UID == "" && len(r.User.Groups)+len(r.User.Extra) == 0 &&
		(r.roles == nil || len(r.roles.Namespaced)+len(r.roles.Cluster) == 0)
}

// NamespaceLabels returns the labels of the object's Namespace. One that is
// not known still has the label that kube-apiserver gives every Namespace.
func (r *Review) NamespaceLabels() kube.StringMap {
	name := kube.Namespace(r.Subject())
	if name == "" {
		return nil
	}
	labels := kube.Labels(r.Request.World.Cluster.Namespace(name))
	if r.CLI() || labels.Has(corev1.LabelMetadataName) {
		return labels
	}
	return doc.Set(labels, doc.Path{corev1.LabelMetadataName}, name)
}

// BindingKinds are what [Review.Roles] looks up.
func BindingKinds() []schema.GroupKind {
	return []schema.GroupKind{{Group: rbacv1.GroupName, Kind: "RoleBinding"}, {Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}}
}

// Roles returns the user's roles, from the cluster's bindings unless they were supplied.
func (r *Review) Roles(ctx context.Context) (*Roles, error) {
	if r.roles != nil {
		return r.roles, nil
	}
	roles := &Roles{}
	for _, kind := range BindingKinds() {
		bindings, err := r.Request.World.Cluster.List(ctx, kind.WithVersion("v1"), "")
		if err != nil {
			return nil, fmt.Errorf("failed to list %ss: %w", kind.Kind, err)
		}
		for _, binding := range bindings {
			if !Binds(binding, r.User) {
				continue
			}
			namespace, name := kube.Namespace(binding), doc.Get[string](binding, "roleRef", "name")
			if doc.Get[string](binding, "roleRef", "kind") == "Role" {
				roles.Namespaced = append(roles.Namespaced, namespace+":"+name)
			} else if kind.Kind == "ClusterRoleBinding" || namespace == r.Request.Namespace {
				roles.Cluster = append(roles.Cluster, name)
			}
		}
	}
	slices.Sort(roles.Namespaced)
	slices.Sort(roles.Cluster)
	r.roles = &Roles{slices.Compact(roles.Namespaced), slices.Compact(roles.Cluster)}
	return r.roles, nil
}

// Binds reports whether user is among the subjects of a RoleBinding or ClusterRoleBinding.
func Binds(binding doc.Object, user *authenticationv1.UserInfo) bool {
	accountNamespace, accountName := serviceAccount(user.Username)
	return slices.ContainsFunc(doc.Get[[]any](binding, "subjects"), func(subject any) bool {
		switch name := doc.Get[string](subject, "name"); doc.Get[string](subject, "kind") {
		case rbacv1.UserKind:
			return name == user.Username
		case rbacv1.GroupKind:
			return slices.Contains(user.Groups, name)
		case rbacv1.ServiceAccountKind:
			return accountName != "" && name == accountName &&
				cmp.Or(doc.Get[string](subject, "namespace"), kube.Namespace(binding)) == accountNamespace
		default:
			return false
		}
	})
}

func serviceAccount(username string) (namespace, name string) {
	account, isAccount := strings.CutPrefix(username, serviceAccountPrefix)
	namespace, name, qualified := strings.Cut(account, ":")
	if !isAccount || !qualified {
		return "", ""
	}
	name, _, _ = strings.Cut(name, ":")
	return namespace, name
}
