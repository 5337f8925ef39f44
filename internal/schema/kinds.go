package schema

import (
	"reflect"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Of returns the schema of a built-in kind or of one that types has a definition for,
// or else nil.
func Of(kind schema.GroupVersionKind, types *kube.Types) *Node {
	if node, ok := builtins()[kind]; ok {
		return node()
	}
	definition := doc.Get[doc.Object](types.ForKind(kind.GroupKind()).Version(kind.Version), "schema", "openAPIV3Schema")
	if definition == nil {
		return nil
	}
	key := customKind{kind, types}
	node, ok := customKinds().Get(key)
	if !ok {
		node = FromOpenAPI(definition)
		if node.Form != Object {
			node = &Node{Form: Object, Fields: map[string]*Node{}}
		}
		node.Fields["apiVersion"], node.Fields["kind"], node.Fields["metadata"] = plain(String), plain(String), Metadata()
		customKinds().Add(key, node)
	}
	return node
}

// Metadata returns the schema of any object's metadata.
func Metadata() *Node { return metadata() }

var metadata = lazy[metav1.ObjectMeta]()

type customKind struct {
	kind  schema.GroupVersionKind
	types *kube.Types
}

// customKinds remembers converted definitions, which is sound because Types is immutable.
var customKinds = sync.OnceValue(func() *lru.Cache[customKind, *Node] {
	cache, _ := lru.New[customKind, *Node](64) // Only a size below one fails.
	return cache
})

type kindTable map[schema.GroupVersionKind]func() *Node

func lazy[T any]() func() *Node {
	return sync.OnceValue(func() *Node { return reflector{}.node(reflect.TypeFor[T]()) })
}

func add[Kind any](table kindTable, version schema.GroupVersion) {
	table[version.WithKind(reflect.TypeFor[Kind]().Name())] = lazy[Kind]()
}

var builtins = sync.OnceValue(func() kindTable {
	t := kindTable{}
	core, apps, networking, rbac := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, networkingv1.SchemeGroupVersion, rbacv1.SchemeGroupVersion
	add[corev1.ConfigMap](t, core)
	add[corev1.Endpoints](t, core) //nolint:staticcheck // Deprecated, but still served.
	add[corev1.LimitRange](t, core)
	add[corev1.Namespace](t, core)
	add[corev1.Node](t, core)
	add[corev1.PersistentVolume](t, core)
	add[corev1.PersistentVolumeClaim](t, core)
	add[corev1.Pod](t, core)
	add[corev1.PodAttachOptions](t, core)
	add[corev1.PodExecOptions](t, core)
	add[corev1.PodPortForwardOptions](t, core)
	add[corev1.PodTemplate](t, core)
	add[corev1.ReplicationController](t, core)
	add[corev1.ResourceQuota](t, core)
	add[corev1.Secret](t, core)
	add[corev1.Service](t, core)
	add[corev1.ServiceAccount](t, core)
	add[appsv1.DaemonSet](t, apps)
	add[appsv1.Deployment](t, apps)
	add[appsv1.ReplicaSet](t, apps)
	add[appsv1.StatefulSet](t, apps)
	add[batchv1.CronJob](t, batchv1.SchemeGroupVersion)
	add[batchv1.Job](t, batchv1.SchemeGroupVersion)
	add[networkingv1.Ingress](t, networking)
	add[networkingv1.IngressClass](t, networking)
	add[networkingv1.NetworkPolicy](t, networking)
	add[rbacv1.ClusterRole](t, rbac)
	add[rbacv1.ClusterRoleBinding](t, rbac)
	add[rbacv1.Role](t, rbac)
	add[rbacv1.RoleBinding](t, rbac)
	add[admissionregistrationv1.MutatingWebhookConfiguration](t, admissionregistrationv1.SchemeGroupVersion)
	add[admissionregistrationv1.ValidatingWebhookConfiguration](t, admissionregistrationv1.SchemeGroupVersion)
	add[autoscalingv1.HorizontalPodAutoscaler](t, autoscalingv1.SchemeGroupVersion)
	add[autoscalingv1.Scale](t, autoscalingv1.SchemeGroupVersion)
	add[autoscalingv2.HorizontalPodAutoscaler](t, autoscalingv2.SchemeGroupVersion)
	add[coordinationv1.Lease](t, coordinationv1.SchemeGroupVersion)
	add[discoveryv1.EndpointSlice](t, discoveryv1.SchemeGroupVersion)
	add[nodev1.RuntimeClass](t, nodev1.SchemeGroupVersion)
	add[policyv1.Eviction](t, policyv1.SchemeGroupVersion)
	add[policyv1.PodDisruptionBudget](t, policyv1.SchemeGroupVersion)
	add[schedulingv1.PriorityClass](t, schedulingv1.SchemeGroupVersion)
	add[storagev1.StorageClass](t, storagev1.SchemeGroupVersion)
	return t
})
