package live

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Confine returns request in a world that ends at the edge of namespace. The languages
// have such checks of their own; this one holds whatever way a rule finds to ask.
func Confine(request *policy.Request, namespace string) *policy.Request {
	f := &fence{outer: request.World, namespace: namespace, user: &request.User}
	confined := request.WithObject(request.Object)
	confined.World = &policy.World{Cluster: f, Network: f, Globals: noGlobals{f}, Authorizer: f, Now: request.World.Now}
	if registries := request.World.Registries; registries != nil {
		confined.World.Registries = registries.Within(namespace)
	}
	return confined
}

type fence struct {
	outer     *policy.World
	namespace string
	user      *authenticationv1.UserInfo
}

func (f *fence) refusal(what string) error {
	return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf("a policy in the namespace %s cannot reach %s", f.namespace, what))
}

func (f *fence) Types() *kube.Types    { return f.outer.Cluster.Types() }
func (f *fence) Digest() doc.Digest    { return f.outer.Cluster.Digest() }
func (f *fence) Inventory() doc.Object { return nil }

func (f *fence) Namespace(name string) doc.Object {
	if name != f.namespace {
		return nil
	}
	return f.outer.Cluster.Namespace(name)
}

func (f *fence) holds(kind schema.GroupVersionKind, namespace string) bool {
	known := f.Types().ForKind(kind.GroupKind())
	return namespace == f.namespace && known.Namespaced && slices.Contains(known.Versions, kind.Version)
}

func (f *fence) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	if !f.holds(kind, namespace) {
		return nil, f.refusal(kind.Kind + " objects outside it")
	}
	return f.outer.Cluster.Get(ctx, kind, namespace, name)
}

func (f *fence) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	if namespace == "" && slices.Contains(scope.BindingKinds(), kind.GroupKind()) {
		return f.ownRoles(ctx, kind)
	}
	if !f.holds(kind, namespace) {
		return nil, f.refusal(kind.Kind + " objects outside it")
	}
	return f.outer.Cluster.List(ctx, kind, namespace)
}

// ownRoles shows of the cluster's bindings only which roles the requesting user has.
func (f *fence) ownRoles(ctx context.Context, kind schema.GroupVersionKind) (own []doc.Object, err error) {
	bindings, err := f.outer.Cluster.List(ctx, kind, "")
	for _, binding := range bindings {
		if scope.Binds(binding, f.user) {
			own = append(own, doc.Object{
				"metadata": doc.Object{"namespace": kube.Namespace(binding)}, "roleRef": binding["roleRef"],
				"subjects": []any{doc.Object{"kind": "User", "name": f.user.Username}},
			})
		}
	}
	return own, err
}

// Call reads inside the namespace, but not through a proxy, and posts only access reviews.
func (f *fence) Call(ctx context.Context, method, path string, body any) (any, error) {
	target, err := inspect.ParseCall(method, path)
	if err != nil {
		return nil, err
	}
	// A Namespace is in itself, but an object of another group's resource of that name is not.
	inside := target.Namespace == f.namespace && (target.Resource != "namespaces" || target.APIGroup == "")
	asks := target.Verb == "create" && target.Subresource == "" &&
		target.GroupResource() == schema.GroupResource{Group: "authorization.k8s.io", Resource: "localsubjectaccessreviews"}
	if !inside || !target.Reads() && !asks {
		return nil, f.refusal(method + " " + target.Path)
	}
	return f.outer.Cluster.Call(ctx, method, target.URI(), body)
}

func (f *fence) Do(context.Context, policy.HTTPCall) (policy.HTTPReply, error) {
	return policy.HTTPReply{}, f.refusal("the network")
}

func (f *fence) LookupHost(context.Context, string) ([]netip.Addr, error) {
	return nil, f.refusal("the network")
}

func (f *fence) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	if !asked.IsResourceRequest() || asked.GetNamespace() != f.namespace {
		return authorizer.DecisionNoOpinion, "", f.refusal("permissions outside it")
	}
	return f.outer.Authorizer.Authorize(ctx, asked)
}

type noGlobals struct{ *fence }

func (g noGlobals) Get(_ context.Context, name, _ string) (any, error) {
	return nil, g.refusal("the GlobalContextEntry " + name)
}
