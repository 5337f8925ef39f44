package admissible

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Prerequisites returns the objects, other than its namespace and the default
// ServiceAccount, that must exist before kube-apiserver admits object.
func Prerequisites(object doc.Object) []doc.Object {
	if !isPod(object) {
		return nil
	}
	field := func(key string) string { return doc.Get[string](object, "spec", key) }
	var needed []doc.Object
	if name := cmp.Or(field("serviceAccountName"), field("serviceAccount"), "default"); name != "default" {
		metadata := doc.Object{"name": name}
		if namespace := kube.Namespace(object); namespace != "" {
			metadata["namespace"] = namespace
		}
		needed = append(needed, doc.Object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
	}
	if name := field("priorityClassName"); name != "" && !strings.HasPrefix(name, reservedClassPrefix) {
		needed = append(needed, doc.Object{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": doc.Object{"name": name}})
	}
	if name := field("runtimeClassName"); name != "" {
		needed = append(needed, doc.Object{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": doc.Object{"name": name}, "handler": exampleName})
	}
	return needed
}
