package defaults

import (
	"reflect"
	"sync"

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
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// builtin is a kind whose schema and defaults are known.
type builtin struct {
	shape func() *shape
	// onCreate is what admission plug-ins and the registry do to a new object.
	onCreate []defaulter
}

type builtinTable map[schema.GroupVersionKind]builtin

func add[Kind any](table builtinTable, version schema.GroupVersion, onCreate ...defaulter) {
	goType := reflect.TypeFor[Kind]()
	table[version.WithKind(goType.Name())] = builtin{shape: sync.OnceValue(func() *shape { return newShape(goType) }), onCreate: onCreate}
}

var builtins = sync.OnceValue(func() builtinTable {
	t := builtinTable{}
	core := corev1.SchemeGroupVersion
	add[corev1.Pod](t, core, firstGeneration, createPod)
	add[corev1.PodTemplate](t, core, firstGeneration)
	add[corev1.ReplicationController](t, core, firstGeneration, status(doc.Object{"replicas": int64(0)}))
	add[corev1.Service](t, core, status(doc.Object{"loadBalancer": doc.Object{}}), createService)
	add[corev1.Namespace](t, core, status(doc.Object{"phase": "Active"}), createNamespace)
	add[corev1.PersistentVolumeClaim](t, core, status(doc.Object{}), finalizer("kubernetes.io/pvc-protection"), createClaim)
	add[corev1.PersistentVolume](t, core, status(doc.Object{"phase": "Pending"}), finalizer("kubernetes.io/pv-protection"))
	add[corev1.ResourceQuota](t, core, status(doc.Object{}))
	add[corev1.ConfigMap](t, core)
	add[corev1.Secret](t, core)
	add[corev1.ServiceAccount](t, core)
	add[corev1.Endpoints](t, core) //nolint:staticcheck // Deprecated, but still served.
	add[corev1.LimitRange](t, core)

	apps := appsv1.SchemeGroupVersion
	add[appsv1.Deployment](t, apps, firstGeneration, status(doc.Object{}))
	add[appsv1.ReplicaSet](t, apps, firstGeneration, status(doc.Object{"replicas": int64(0)}))
	add[appsv1.StatefulSet](t, apps, firstGeneration, status(zeros("replicas", "availableReplicas")))
	add[appsv1.DaemonSet](t, apps, firstGeneration, createDaemonSet,
		status(zeros("currentNumberScheduled", "numberMisscheduled", "desiredNumberScheduled", "numberReady")))
	add[batchv1.Job](t, batchv1.SchemeGroupVersion, firstGeneration, status(doc.Object{}), createJob)
	add[batchv1.CronJob](t, batchv1.SchemeGroupVersion, firstGeneration, status(doc.Object{}))

	networking := networkingv1.SchemeGroupVersion
	add[networkingv1.Ingress](t, networking, firstGeneration, status(doc.Object{"loadBalancer": doc.Object{}}))
	add[networkingv1.IngressClass](t, networking, firstGeneration)
	add[networkingv1.NetworkPolicy](t, networking, firstGeneration)
	add[discoveryv1.EndpointSlice](t, discoveryv1.SchemeGroupVersion, firstGeneration)

	rbac := rbacv1.SchemeGroupVersion
	add[rbacv1.Role](t, rbac)
	add[rbacv1.ClusterRole](t, rbac)
	add[rbacv1.RoleBinding](t, rbac)
	add[rbacv1.ClusterRoleBinding](t, rbac)

	add[autoscalingv1.HorizontalPodAutoscaler](t, autoscalingv1.SchemeGroupVersion, status(zeros("currentReplicas", "desiredReplicas")))
	add[autoscalingv2.HorizontalPodAutoscaler](t, autoscalingv2.SchemeGroupVersion, status(doc.Object{"desiredReplicas": int64(0), "currentMetrics": nil}))
	add[policyv1.PodDisruptionBudget](t, policyv1.SchemeGroupVersion, firstGeneration,
		status(zeros("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods")))
	add[schedulingv1.PriorityClass](t, schedulingv1.SchemeGroupVersion, firstGeneration)
	add[storagev1.StorageClass](t, storagev1.SchemeGroupVersion)
	add[nodev1.RuntimeClass](t, nodev1.SchemeGroupVersion)
	add[coordinationv1.Lease](t, coordinationv1.SchemeGroupVersion)
	add[admissionregistrationv1.ValidatingWebhookConfiguration](t, admissionregistrationv1.SchemeGroupVersion, firstGeneration)
	add[admissionregistrationv1.MutatingWebhookConfiguration](t, admissionregistrationv1.SchemeGroupVersion, firstGeneration)
	return t
})

func zeros(keys ...string) doc.Object {
	object := doc.Object{}
	for _, key := range keys {
		object[key] = int64(0)
	}
	return object
}
