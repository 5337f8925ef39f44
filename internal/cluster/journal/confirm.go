package journal

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// historyLimit is how long kube-apiserver may take to tell of a change that it has made.
const historyLimit = 3 * time.Second

// fate is what became of a request after admission.
type fate uint8

const (
	unseen fate = iota
	happened
	rejected
)

// trace looks in the cluster for what a request did.
type trace struct {
	client  dynamic.ResourceInterface
	request *policy.Request
	name    string
	sign    signer
}

func newTrace(host *background.Host, request *policy.Request) *trace {
	namespace, name := request.Namespace, request.Name
	if request.Resource.Group == "" && request.Resource.Resource == "namespaces" {
		namespace = ""
	}
	if name == "" {
		name = kube.Name(request.Subject())
	}
	return &trace{host.Clients.Dynamic.Resource(request.Resource).Namespace(namespace), request, name, host.Sign}
}

func (t *trace) get(ctx context.Context, subresource ...string) (doc.Object, error) {
	object, err := t.client.Get(ctx, t.name, metav1.GetOptions{}, subresource...)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot tell whether the request took effect: %w", err)
	}
	return object.Object, nil
}

func isOnPod(r *policy.Request, subresource string) bool {
	return r.Resource.Group == "" && r.Resource.Resource == "pods" && r.SubResource == subresource
}

// leavesTrace reports whether the cluster will show that a request has happened.
func leavesTrace(r *policy.Request) bool {
	if r.Operation == policy.Update {
		return !doc.Equal(content(r.OldObject), content(r.Object))
	}
	return isStored(r) || r.Operation == policy.Delete || isOnPod(r, "eviction") || isOnPod(r, "binding")
}

// fate returns, if the request has happened, its object as it was stored.
// A request that leaves no trace, such as a CONNECT, is taken to have happened.
func (t *trace) fate(ctx context.Context, changed *update) (fate, doc.Object, error) {
	r := t.request
	if changed == nil && !leavesTrace(r) {
		return happened, r.Object, nil
	}
	current, err := t.get(ctx)
	if err != nil {
		return unseen, nil, err
	}
	same := current != nil && kube.UID(current) == kube.UID(r.Subject())
	switch {
	case isOnPod(r, "eviction"):
		return seenIf(current == nil || kube.Terminating(current)), r.Object, nil
	case isOnPod(r, "binding"):
		return seenIf(doc.Get[string](current, "spec", "nodeName") == doc.Get[string](r.Object, "target", "name")), r.Object, nil
	case r.Operation == policy.Delete:
		return seenIf(!same || kube.Terminating(current) && !kube.Terminating(r.OldObject)), nil, nil
	case changed != nil:
		return t.fateOfUpdate(ctx, changed, current, same)
	case current != nil && !same:
		return rejected, nil, nil
	default:
		return seenIf(same), current, nil
	}
}

func seenIf(seen bool) fate {
	if seen {
		return happened
	}
	return unseen
}

// fateOfUpdate relies on this: an update is stored, if at all, as the very next version after the one that it replaces.
func (t *trace) fateOfUpdate(ctx context.Context, changed *update, current doc.Object, same bool) (fate, doc.Object, error) {
	if same && !changed.Empty && kube.ResourceVersion(current) == changed.From {
		return unseen, nil, nil
	}
	var err error
	switch {
	case same && kube.KindOf(current).Kind != t.request.Kind.Kind:
		// A Scale is a view of its parent, and has no history of its own.
		if current, err = t.get(ctx, t.request.SubResource); err != nil {
			return unseen, nil, err
		}
	case !changed.Empty:
		if next := t.versionAfter(ctx, changed.From); next != nil {
			current, same = next, writersOf(next) == changed.Writers
		}
	}
	if same && changed.showsIn(current, t.sign) {
		return happened, current, nil
	}
	return rejected, nil, nil
}

// versionAfter returns nil if kube-apiserver no longer knows, or will not tell.
func (t *trace) versionAfter(ctx context.Context, version string) doc.Object {
	ctx, cancel := context.WithTimeout(ctx, historyLimit)
	defer cancel()
	watcher, err := t.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, FieldSelector: fields.OneTermEqualSelector("metadata.name", t.name).String()})
	if err != nil {
		return nil
	}
	defer watcher.Stop()
	event := <-watcher.ResultChan()
	if object, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != apiwatch.Error {
		return object.Object
	}
	return nil
}
