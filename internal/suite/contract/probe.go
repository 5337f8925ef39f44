package contract

import (
	"cmp"
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// target is a resource or subresource, with an object to send to it.
type target struct {
	kube.Type
	version, subResource string
	model                *scenario
}

func (t target) name() string {
	return strings.TrimSuffix(schema.GroupResource{Group: t.Group, Resource: t.Resource}.String()+"/"+t.subResource, "/")
}

// probe is a request that differs from a target's model in its operation and labels.
type probe struct {
	target
	operation policy.Operation
	// The labels of namespace include its name.
	labels, namespace labels.Set
}

func (s *survey) newProbe(t target) probe {
	var object doc.Object
	if t.model != nil {
		object = t.model.subject()
	}
	name := cmp.Or(kube.Namespace(object), "default")
	namespace := labels.Merge(labelsOf(s.world.Cluster.Namespace(name)), labels.Set{corev1.LabelMetadataName: name})
	return probe{target: t, labels: s.objects.satisfy(labelsOf(object)), namespace: s.namespaces.satisfy(namespace)}
}

// send reports whether any rule matched p, and whether one then did more than skip it.
func (s *survey) send(ctx context.Context, p probe) (seen, decided bool) {
	for _, result := range s.snapshot.Run(ctx, p.request(s.world)).Results {
		if result.Rule.Stage != policy.Expand && s.impl.isSent(result.Rule, p.operation) {
			seen, decided = true, decided || result.Decision != policy.Skip
		}
	}
	return seen, decided
}

func (p probe) request(world *policy.World) *policy.Request {
	namespace := namespaceWith(p.namespace)
	metadata, object := doc.Object{"name": "probe"}, doc.Object{}
	if p.model != nil && p.isOwnKind() {
		maps.Copy(object, p.model.subject())
		maps.Copy(metadata, doc.Get[doc.Object](object, "metadata"))
	}
	metadata["labels"] = labelTree(p.labels)
	kind := p.kind()
	if p.Namespaced {
		metadata["namespace"] = kube.Name(namespace)
	} else if kube.IsNamespace(kind) {
		metadata["name"], metadata["labels"] = kube.Name(namespace), labelTree(labels.Merge(p.labels, p.namespace))
	}
	object["apiVersion"], object["kind"], object["metadata"] = kind.GroupVersion().String(), kind.Kind, metadata

	placed := *world
	placed.Cluster = withNamespace{world.Cluster, namespace}
	request := policy.NewRequest(&placed, p.operation, object)
	request.Resource = schema.GroupVersionResource{Group: p.Group, Version: p.version, Resource: p.Resource}
	request.RequestResource, request.SubResource, request.RequestSubResource = request.Resource, p.subResource, p.subResource
	if p.operation == policy.Update {
		request.OldObject = object
	}
	if p.model != nil {
		request.User = p.model.User
	}
	return request
}

// subResourceShape returns the operation of a subresource's requests, and their kind unless it is the parent's.
func (t target) subResourceShape() (policy.Operation, schema.GroupVersionKind) {
	switch t.subResource {
	case "exec", "attach", "portforward", "proxy":
		options := map[string]string{"exec": "Exec", "attach": "Attach", "portforward": "PortForward", "proxy": "Proxy"}[t.subResource]
		return policy.Connect, schema.GroupVersionKind{Version: "v1", Kind: t.Kind + options + "Options"}
	case "scale":
		return policy.Update, schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
	case "binding":
		return policy.Create, schema.GroupVersionKind{Version: "v1", Kind: "Binding"}
	case "eviction":
		return policy.Create, schema.GroupVersionKind{Group: "policy", Version: "v1", Kind: "Eviction"}
	case "token":
		return policy.Create, schema.GroupVersionKind{Group: "authentication.k8s.io", Version: "v1", Kind: "TokenRequest"}
	default:
		return policy.Update, schema.GroupVersionKind{}
	}
}

func (t target) operations() []policy.Operation {
	if operation, _ := t.subResourceShape(); t.subResource != "" {
		return []policy.Operation{operation}
	}
	return []policy.Operation{policy.Create, policy.Update, policy.Delete}
}

func (t target) kind() schema.GroupVersionKind {
	_, kind := t.subResourceShape()
	return cmp.Or(kind, schema.GroupVersionKind{Group: t.Group, Version: t.version, Kind: t.Kind})
}

func (t target) isOwnKind() bool { return t.kind().Kind == t.Kind }

// withNamespace is a cluster in which one Namespace is another.
type withNamespace struct {
	policy.Cluster
	namespace doc.Object
}

func (c withNamespace) Namespace(name string) doc.Object {
	if name == kube.Name(c.namespace) {
		return c.namespace
	}
	return c.Cluster.Namespace(name)
}

func namespaceWith(set labels.Set) doc.Object {
	return doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": set[corev1.LabelMetadataName], "labels": labelTree(set)}}
}
