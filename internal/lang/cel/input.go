package cel

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Input is what expressions see. It is cheap to make and to copy: all that must
// be looked up or converted is done on first use.
type Input struct {
	// Request is the source of request, namespaceObject and authorizer.
	Request *policy.Request
	// Object, OldObject and Params are document values; nil is null. Use doc.OrNull for an object that may be nil.
	Object, OldObject, Params any
	// Namespace finds the Namespace behind namespaceObject. If it is nil or returns nil, that is null.
	Namespace func(*policy.Request) doc.Object
	// WholeNamespace keeps the fields that kube-apiserver hides from namespaceObject.
	WholeNamespace bool
	// WholeRequest makes request the AdmissionRequest that a webhook gets. Inside
	// kube-apiserver it has no uid and no objects.
	WholeRequest bool
	// NoAuthorizer leaves authorizer without a value.
	NoAuthorizer bool
	// Extra is for the dialect's own [Global]s.
	Extra any
}

// NewInput returns a request as kube-apiserver shows it to a policy without parameters.
func NewInput(request *policy.Request) Input {
	return Input{Request: request, Object: doc.OrNull(request.Object), OldObject: doc.OrNull(request.OldObject), Namespace: NamespaceOf}
}

// NamespaceOf returns the Namespace that a request is in. It is nil if that is
// unknown, and for a cluster-scoped object or a Namespace.
func NamespaceOf(request *policy.Request) doc.Object {
	if request.Namespace == "" || kube.IsNamespace(request.Kind) {
		return nil
	}
	return request.World.Cluster.Namespace(request.Namespace)
}

func (in *Input) namespaceObject(last *trimmedNamespace) any {
	if in.Namespace == nil {
		return nil
	}
	namespace := in.Namespace(in.Request)
	if namespace == nil || in.WholeNamespace {
		return doc.OrNull(namespace)
	}
	if source, _ := identify(namespace); source != last.source {
		*last = trimmedNamespace{source, trimNamespace(namespace)}
	}
	return last.object
}

// trimmedNamespace remembers a result of trimNamespace.
type trimmedNamespace struct {
	source identity
	object doc.Object
}

func trimNamespace(namespace doc.Object) doc.Object {
	metadata := maps.Clone(doc.Get[doc.Object](namespace, "metadata"))
	delete(metadata, "managedFields")
	delete(metadata, "ownerReferences")
	delete(metadata, "selfLink")
	// A nil Object reads as {}, as an unset struct of the typed Namespace does.
	return doc.Object{"metadata": metadata, "spec": doc.Get[doc.Object](namespace, "spec"), "status": doc.Get[doc.Object](namespace, "status")}
}

type bareRequestKey struct{}

func (in *Input) request() doc.Object {
	if in.WholeRequest {
		return in.Request.Document()
	}
	return policy.Memo(in.Request, bareRequestKey{}, func(request *policy.Request) doc.Object {
		bare := maps.Clone(request.Document())
		bare["uid"], bare["object"], bare["oldObject"] = "", nil, nil
		return bare
	})
}

func (in *Input) user() user.Info {
	info := in.Request.User
	extra := make(map[string][]string, len(info.Extra))
	for key, values := range info.Extra {
		extra[key] = values
	}
	return &user.DefaultInfo{Name: info.Username, UID: info.UID, Groups: info.Groups, Extra: extra}
}

// requestResource is the resource behind authorizer.requestResource.
type requestResource struct{ request *policy.Request }

func (r requestResource) GetName() string      { return r.request.Name }
func (r requestResource) GetNamespace() string { return r.request.Namespace }
func (r requestResource) GetSubresource() string {
	return r.request.SubResource
}

func (r requestResource) GetResource() schema.GroupVersionResource {
	if r.request.RequestResource.Empty() {
		return r.request.Resource
	}
	return r.request.RequestResource
}
