package patch

import (
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
)

// schema says which lists of a value are merged and not replaced. Lists are transparent.
// Kyverno has this from kustomize, which knows the built-in types of Kubernetes 1.21 and no others.
type schema struct {
	merged bool
	// keys identify the elements of a merged list. A list of scalars has none.
	keys   []string
	fields map[string]*schema
}

type fields = map[string]*schema

func (s *schema) field(name string) *schema {
	if s == nil {
		return nil
	}
	return s.fields[name]
}

func keyedBy(keys ...string) *schema { return &schema{merged: true, keys: keys} }

func object(below fields) *schema { return &schema{fields: below} }

type catalogue struct {
	kinds       map[string]*schema
	anyKind     *schema
	apiVersions []string
}

var builtin = sync.OnceValue(func() *catalogue {
	metadata := object(fields{"finalizers": keyedBy(), "ownerReferences": keyedBy("uid")})
	resource := func(spec, status *schema) *schema {
		return object(fields{"metadata": metadata, "spec": spec, "status": status})
	}
	containers := func(ports *schema) *schema {
		return &schema{merged: true, keys: []string{"name"}, fields: fields{
			"env": keyedBy("name"), "ports": ports, "volumeDevices": keyedBy("devicePath"), "volumeMounts": keyedBy("mountPath"),
		}}
	}
	podSpec := object(fields{
		"containers": containers(keyedBy("containerPort", "protocol")), "initContainers": containers(keyedBy("containerPort", "protocol")),
		"ephemeralContainers": containers(nil), "hostAliases": keyedBy("ip"), "imagePullSecrets": keyedBy("name"),
		"topologySpreadConstraints": keyedBy("topologyKey", "whenUnsatisfiable"),
		"volumes":                   {merged: true, keys: []string{"name"}, fields: fields{"ephemeral": object(fields{"volumeClaimTemplate": resource(nil, nil)})}},
	})
	conditions := object(fields{"conditions": keyedBy("type")})
	template := resource(podSpec, nil)
	workloadSpec := object(fields{"template": template})
	workload := resource(workloadSpec, conditions)
	webhooks := object(fields{"metadata": metadata, "webhooks": keyedBy("name")})
	return &catalogue{
		anyKind: resource(nil, nil),
		kinds: fields{
			"Pod":       resource(podSpec, object(fields{"conditions": keyedBy("type"), "podIPs": keyedBy("ip")})),
			"DaemonSet": workload, "Deployment": workload, "Job": workload, "ReplicaSet": workload, "ReplicationController": workload, "StatefulSet": workload,
			"CronJob":                      resource(object(fields{"jobTemplate": resource(workloadSpec, nil)}), nil),
			"PodTemplate":                  object(fields{"metadata": metadata, "template": template}),
			"Service":                      resource(object(fields{"ports": keyedBy("port", "protocol")}), conditions),
			"ServiceAccount":               object(fields{"metadata": metadata, "secrets": keyedBy("name")}),
			"Node":                         resource(object(fields{"podCIDRs": keyedBy()}), object(fields{"conditions": keyedBy("type"), "addresses": keyedBy("type")})),
			"CSINode":                      resource(object(fields{"drivers": keyedBy("name")}), nil),
			"ComponentStatus":              object(fields{"metadata": metadata, "conditions": keyedBy("type")}),
			"MutatingWebhookConfiguration": webhooks, "ValidatingWebhookConfiguration": webhooks,
			"APIService": resource(nil, conditions), "Namespace": resource(nil, conditions),
			"PersistentVolumeClaim": resource(nil, conditions), "PodDisruptionBudget": resource(nil, conditions),
		},
		apiVersions: strings.Fields(`v1 apps/v1 autoscaling/v1 batch/v1 batch/v1beta1 policy/v1 policy/v1beta1
			admissionregistration.k8s.io/v1 apiextensions.k8s.io/v1 apiregistration.k8s.io/v1 authentication.k8s.io/v1
			authorization.k8s.io/v1 certificates.k8s.io/v1 coordination.k8s.io/v1 discovery.k8s.io/v1 events.k8s.io/v1
			networking.k8s.io/v1 node.k8s.io/v1 rbac.authorization.k8s.io/v1 scheduling.k8s.io/v1 storage.k8s.io/v1`),
	}
})

// schemaOf returns the schema of an object that names a built-in type, also if it is embedded in another.
func schemaOf(value doc.Object) *schema {
	kind, _ := value["kind"].(string)
	apiVersion, _ := value["apiVersion"].(string)
	if kind == "" || !slices.Contains(builtin().apiVersions, apiVersion) {
		return nil
	}
	if known, ok := builtin().kinds[kind]; ok {
		return known
	}
	return builtin().anyKind
}

// MergeKeys tells whether a strategic merge merges the list at path, which has no list
// indexes, or replaces it. The keys identify the elements; a list of scalars has none.
func MergeKeys(apiVersion, kind string, path doc.Path) (keys []string, merged bool) {
	s := schemaOf(doc.Object{"apiVersion": apiVersion, "kind": kind})
	for _, key := range path {
		s = s.field(key)
	}
	if s == nil {
		return nil, false
	}
	return s.keys, s.merged
}
