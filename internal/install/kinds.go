package install

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const definitionKind = "CustomResourceDefinition"

// chartKinds lists what the chart can hold, each after what it depends on.
func chartKinds() []schema.GroupVersionKind {
	const rbac, monitoring = "rbac.authorization.k8s.io/v1", "monitoring.coreos.com/v1"
	kind := schema.FromAPIVersionAndKind
	return []schema.GroupVersionKind{
		kind("apiextensions.k8s.io/v1", definitionKind), kind("v1", "ServiceAccount"),
		kind(rbac, "ClusterRole"), kind(rbac, "Role"), kind(rbac, "ClusterRoleBinding"), kind(rbac, "RoleBinding"),
		kind("v1", "ResourceQuota"), kind("v1", "ConfigMap"), kind("policy/v1", "PodDisruptionBudget"),
		kind("v1", "Service"), kind("apps/v1", "Deployment"), kind(monitoring, "PodMonitor"), kind(monitoring, "PrometheusRule"),
	}
}

func rank(object doc.Object) int { return slices.Index(chartKinds(), kube.KindOf(object)) }

// reference names an object.
type reference struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func referenceTo(object doc.Object) reference {
	return reference{kube.KindOf(object), kube.Namespace(object), kube.Name(object)}
}

func (r reference) String() string {
	if r.namespace == "" {
		return r.kind.Kind + " " + r.name
	}
	return r.kind.Kind + " " + r.namespace + "/" + r.name
}
