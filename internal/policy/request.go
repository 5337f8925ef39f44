package policy

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Operation is an admission operation. It is empty where the original tool has
// none: in Gatekeeper's audit and in gator.
type Operation string

// The operations of admission.k8s.io/v1.
const (
	Create  Operation = "CREATE"
	Update  Operation = "UPDATE"
	Delete  Operation = "DELETE"
	Connect Operation = "CONNECT"
)

// Origin says whose behaviour is wanted where the original programs disagree.
type Origin uint8

const (
	// Admission is the live webhook or kube-apiserver. It is the reference, and what check uses.
	Admission Origin = iota
	// KyvernoCLI is kyverno apply and kyverno test.
	KyvernoCLI
	// Gator is gator test, verify and expand.
	Gator
	// Scan is the examination of an object that is already stored.
	Scan
)

// Request is one admission request, decoded once and shared by all rules.
// One goroutine uses it at a time, and rules do not change its fields.
type Request struct {
	UID         string
	Operation   Operation
	Kind        schema.GroupVersionKind
	Resource    schema.GroupVersionResource
	SubResource string
	// The Request fields are what the client asked for, before any conversion.
	RequestKind        schema.GroupVersionKind
	RequestResource    schema.GroupVersionResource
	RequestSubResource string
	// Namespace is also set, to its name, for a Namespace, as kube-apiserver does.
	Name, Namespace string
	User            authenticationv1.UserInfo
	DryRun          bool
	Options         doc.Object
	// Object is nil on DELETE, OldObject on CREATE.
	Object, OldObject doc.Object

	Origin Origin
	// Implied marks an object that an [Expand] rule made up.
	Implied bool
	// Exhaustive asks for every failure in [Outcome.Findings], also where the
	// original engine stops at the first. It never changes decision or message.
	Exhaustive bool
	Duty       Duty
	World      *World

	memos []memo
}

type memo struct{ key, value any }

// NewRequest returns a request about an object as it stands. On DELETE that is the old object.
func NewRequest(world *World, operation Operation, object doc.Object) *Request {
	kind := kube.KindOf(object)
	resource := kind.GroupVersion().WithResource(world.Cluster.Types().ForKind(kind.GroupKind()).Resource)
	request := &Request{
		Operation: operation, Kind: kind, RequestKind: kind, Resource: resource, RequestResource: resource,
		Name: kube.Name(object), Namespace: kube.Namespace(object), Object: object, World: world,
	}
	if kube.IsNamespace(kind) {
		request.Namespace = request.Name
	}
	if operation == Delete {
		request.Object, request.OldObject = nil, object
	}
	return request
}

// Subject returns the object that the request is about: the old one on DELETE.
func (r *Request) Subject() doc.Object {
	if r.Object == nil {
		return r.OldObject
	}
	return r.Object
}

// WithObject returns a copy of r about another object, with nothing memoised.
// The caller may change the copy's fields before a rule sees it.
func (r *Request) WithObject(object doc.Object) *Request {
	derived := *r
	derived.Object, derived.memos = object, nil
	return &derived
}

// Memo computes a value once for each request, so that the rules of one language
// share their view of it. As with a context key, Key is a private empty struct.
func Memo[Key comparable, Value any](r *Request, key Key, compute func(*Request) Value) Value {
	for _, known := range r.memos {
		if knownKey, ok := known.key.(Key); ok && knownKey == key {
			value, _ := known.value.(Value)
			return value
		}
	}
	value := compute(r)
	if r.memos == nil {
		r.memos = make([]memo, 0, 4)
	}
	r.memos = append(r.memos, memo{key, value})
	return value
}

type documentKey struct{}

// Document returns the request as kube-apiserver would encode its AdmissionRequest.
// It is built on first use and shares Object and OldObject.
func (r *Request) Document() doc.Object { return Memo(r, documentKey{}, newDocument) }

func newDocument(r *Request) doc.Object {
	document := doc.Object{
		"uid":             r.UID,
		"kind":            kindDocument(r.Kind),
		"resource":        resourceDocument(r.Resource),
		"requestKind":     kindDocument(r.RequestKind),
		"requestResource": resourceDocument(r.RequestResource),
		"operation":       string(r.Operation),
		"userInfo":        r.UserDocument(),
		"object":          doc.OrNull(r.Object),
		"oldObject":       doc.OrNull(r.OldObject),
		"dryRun":          r.DryRun,
		"options":         doc.OrNull(r.Options),
	}
	setText(document, "subResource", r.SubResource)
	setText(document, "requestSubResource", r.RequestSubResource)
	setText(document, "name", r.Name)
	setText(document, "namespace", r.Namespace)
	return document
}

// UserDocument returns the userInfo field of [Request.Document].
func (r *Request) UserDocument() doc.Object {
	user := doc.Object{}
	setText(user, "username", r.User.Username)
	setText(user, "uid", r.User.UID)
	if len(r.User.Groups) > 0 {
		user["groups"] = doc.List(r.User.Groups)
	}
	if len(r.User.Extra) > 0 {
		extra := make(doc.Object, len(r.User.Extra))
		for key, values := range r.User.Extra {
			extra[key] = doc.List(values)
		}
		user["extra"] = extra
	}
	return user
}

func kindDocument(kind schema.GroupVersionKind) doc.Object {
	return doc.Object{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
}

func resourceDocument(resource schema.GroupVersionResource) doc.Object {
	return doc.Object{"group": resource.Group, "version": resource.Version, "resource": resource.Resource}
}

func setText(object doc.Object, key, text string) {
	if text != "" {
		object[key] = text
	}
}
