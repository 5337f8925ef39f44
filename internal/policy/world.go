package policy

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// World is all that a rule can read besides its request. Every field but Registries is set.
// What cannot be reached answers with an error that wraps [ErrUnavailable].
type World struct {
	Cluster    Cluster
	Network    Network
	Globals    Globals
	Authorizer authorizer.UnconditionalAuthorizer
	Now        func() time.Time
	// Registries is nil where none may be contacted.
	Registries Registries
}

// Cluster is the objects that already exist. It is safe for concurrent use.
type Cluster interface {
	Types() *kube.Types
	// Namespace returns a Namespace, or nil if it is not known.
	Namespace(name string) doc.Object
	// Get returns an object, or nil and no error if there is none.
	Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error)
	// List returns a kind's objects by namespace and name. Namespace "" means all.
	List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error)
	// Call answers a request for an API path, query included, as kube-apiserver
	// would. Its refusals are the errors of k8s.io/apimachinery/pkg/api/errors.
	Call(ctx context.Context, method, path string, body any) (any, error)
	// Inventory returns all objects in the layout of Gatekeeper's data.inventory, without copying.
	Inventory() doc.Object
	// Digest changes whenever any answer above may have changed.
	Digest() doc.Digest
}

// Network makes a policy's calls to services outside the cluster's API.
type Network interface {
	Do(ctx context.Context, call HTTPCall) (HTTPReply, error)
	// LookupHost returns the addresses of a host name.
	LookupHost(ctx context.Context, host string) ([]netip.Addr, error)
}

// HTTPCall is an outgoing request. Its time limit is the context's.
type HTTPCall struct {
	Method, URL string
	Header      http.Header
	Body        []byte
	// CABundle, in PEM, replaces the system's roots.
	CABundle string
}

// HTTPReply is the answer to an [HTTPCall], whatever its status.
type HTTPReply struct {
	Status int
	Body   []byte
}

// Globals holds the data of Kyverno's GlobalContextEntries.
type Globals interface {
	// Get returns an entry's data, or the named projection of it.
	Get(ctx context.Context, name, projection string) (any, error)
}
