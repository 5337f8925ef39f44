package admissible

import (
	"maps"
	"math/rand/v2"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

// coveredKinds repeats Pod, which policies read most.
var coveredKinds = map[string][]string{
	"v1": {"Pod", "Pod", "Pod", "Pod", "Pod", "Pod", "Pod", "Pod", "PodTemplate", "ReplicationController", "Service", "Service", "ConfigMap", "Secret",
		"Namespace", "ServiceAccount", "PersistentVolumeClaim", "PersistentVolume", "ResourceQuota", "LimitRange", "Node", "Endpoints"},
	"apps/v1":                         {"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"},
	"batch/v1":                        {"Job", "CronJob"},
	"networking.k8s.io/v1":            {"Ingress", "IngressClass", "NetworkPolicy"},
	"rbac.authorization.k8s.io/v1":    {"Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"},
	"autoscaling/v1":                  {"HorizontalPodAutoscaler"},
	"autoscaling/v2":                  {"HorizontalPodAutoscaler"},
	"admissionregistration.k8s.io/v1": {"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"},
	"policy/v1":                       {"PodDisruptionBudget"},
	"scheduling.k8s.io/v1":            {"PriorityClass"},
	"storage.k8s.io/v1":               {"StorageClass"},
	"node.k8s.io/v1":                  {"RuntimeClass"},
	"discovery.k8s.io/v1":             {"EndpointSlice"},
	"coordination.k8s.io/v1":          {"Lease"},
}

var (
	awkwardStrings = []any{"", "*", "a:b", "/x", "25%", "1Gi", "UPPER", "a.b", "a/b", "..", " ", "0", "127.0.0.1", "runtime/default", "localhost/x"}
	awkwardNumbers = []any{int64(-1), int64(0), int64(1), int64(31000), int64(65536)}
	awkwardKeys    = []any{"", "*", "UPPER", "a.b/c", "storage", "pods", "hugepages-2Mi", appArmorPrefix + "example", appArmorPrefix + "x",
		"seccomp.security.alpha.kubernetes.io/pod", "container.seccomp.security.alpha.kubernetes.io/example", "pod-security.kubernetes.io/enforce"}
)

// drawer makes sparse objects as a counter-example search would.
type drawer struct {
	*rand.Rand
	types *kube.Types
}

func newDrawer(seed uint64) drawer { return drawer{rand.New(rand.NewPCG(seed, 0)), kube.NewTypes()} }

func pick[T any](d drawer, from []T) T { return from[d.IntN(len(from))] }

func bareObjects() []doc.Object {
	var all []doc.Object
	for _, version := range slices.Sorted(maps.Keys(coveredKinds)) {
		for _, kind := range coveredKinds[version] {
			all = append(all, doc.Object{"apiVersion": version, "kind": kind})
		}
	}
	return all
}

func (d drawer) bare() doc.Object { return pick(d, bareObjects()) }

func (d drawer) sparse() doc.Object {
	object := d.bare()
	for range 1 + d.IntN(4) {
		object = d.vary(object)
	}
	return object
}

// grown returns an object with many fields, kept as long as Check lets them meet.
func (d drawer) grown() doc.Object {
	object := d.bare()
	for range 25 {
		if varied := d.vary(object); Check(Complete(varied, d.types), d.types) == nil {
			object = varied
		}
	}
	return object
}

// vary returns object with one more field, or one changed.
func (d drawer) vary(object doc.Object) doc.Object {
	varied := clone(object)
	d.value(varied, schema.Of(kube.KindOf(object), d.types), true)
	return varied
}

func (d drawer) value(old any, node *schema.Node, root bool) any {
	object, _ := old.(doc.Object)
	if object == nil {
		object = doc.Object{}
	}
	list, _ := old.([]any)
	switch {
	case !root && old == nil && d.IntN(40) == 0:
		return map[schema.Form]any{schema.Object: object, schema.Map: object, schema.List: []any{}}[node.Form]
	case node.Form == schema.Object:
		if key := d.field(object, node, root); key != "" {
			object[key] = d.value(object[key], node.Fields[key], false)
		}
		return object
	case node.Form == schema.Map:
		key, _ := d.scalar(node.Key, awkwardKeys).(string)
		object[key] = d.value(object[key], node.Element, false)
		return object
	case node.Form == schema.List:
		if len(list) == 0 || d.IntN(3) == 0 {
			list = append(list, nil)
		}
		list[len(list)-1] = d.value(list[len(list)-1], node.Element, false)
		return list
	case node.Form == schema.Integer, node.Form == schema.IntOrString && d.IntN(2) == 0:
		return d.scalar(node, awkwardNumbers)
	case node.Form == schema.Boolean:
		return pick(d, node.Examples)
	default:
		return d.scalar(node, awkwardStrings)
	}
}

// field favours what is there already, so that fields meet their neighbours, and the ways to a container.
func (d drawer) field(object doc.Object, node *schema.Node, root bool) string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(node.Fields)) {
		weight := 1
		switch {
		case key == "status", node.Fields[key].Unsupported, oneOf(key, "namespace", "resourceVersion", "managedFields") && node.Type == "ObjectMeta", root && (key == "kind" || key == "apiVersion"):
			weight = 0
		case object[key] != nil && node.Fields[key].Examples == nil:
			weight = len(node.Fields)
		case oneOf(key, "spec", "template", "containers", "initContainers", "volumes", "securityContext", "annotations"):
			weight = 4
		}
		keys = append(keys, slices.Repeat([]string{key}, weight)...)
	}
	if len(keys) == 0 {
		return ""
	}
	return pick(d, keys)
}

func (d drawer) scalar(node *schema.Node, awkward []any) any {
	if len(node.Examples) == 0 || d.IntN(3) == 0 {
		return pick(d, awkward)
	}
	return pick(d, node.Examples)
}

func (d drawer) ephemeralContainers() any {
	pod := schema.Of(kube.KindOf(doc.Object{"apiVersion": "v1", "kind": "Pod"}), d.types)
	return d.value(nil, pod.Fields["spec"].Fields["ephemeralContainers"], true)
}
