package defaults

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// create does to a decoded object what happens between decoding and validating admission.
func create(object doc.Object, types *kube.Types) {
	kind := kube.KindOf(object)
	if known, ok := builtins()[kind]; ok {
		for _, step := range known.onCreate {
			step(object)
		}
	} else if version := types.ForKind(kind.GroupKind()).Version(kind.Version); version != nil {
		firstGeneration(object)
		if _, separate := doc.Lookup(version, "subresources", "status"); separate {
			delete(object, "status")
		}
	}
}

func firstGeneration(object doc.Object) { doc.Branch(object, "metadata")["generation"] = int64(1) }

func status(initial doc.Object) defaulter {
	return func(object doc.Object) { object["status"] = initial }
}

func finalizer(name string) defaulter {
	return func(object doc.Object) { appendOnce(doc.Branch(object, "metadata"), "finalizers", name) }
}

func appendOnce(object doc.Object, key, entry string) {
	if list := doc.Get[[]any](object, key); !slices.Contains(list, any(entry)) {
		object[key] = append(list, entry)
	}
}

func createNamespace(namespace doc.Object) {
	appendOnce(doc.Branch(namespace, "spec"), "finalizers", string(corev1.FinalizerKubernetes))
}

func createDaemonSet(daemonSet doc.Object) {
	fill(doc.Branch(daemonSet, "metadata", "annotations"), appsv1.DeprecatedTemplateGeneration, "1")
}

func createJob(job doc.Object) {
	name := kube.Name(job)
	if name == "" || doc.Get[bool](job, "spec", "manualSelector") {
		return
	}
	labels := doc.Branch(job, "spec", "template", "metadata", "labels")
	// A Job without labels of its own shares its template's, and so gets the generated ones too.
	shared := len(labels) > 0 && maps.Equal(labels, doc.Object(kube.Labels(job)))
	fill(labels, "job-name", name)
	fill(labels, batchv1.JobNameLabel, name)
	if shared {
		doc.Branch(job, "metadata")["labels"] = labels
	}
}

func createService(service doc.Object) {
	spec := doc.Branch(service, "spec")
	if spec["type"] == "ExternalName" {
		return
	}
	if address, ok := spec["clusterIP"]; ok {
		fill(spec, "clusterIPs", []any{address})
	}
	if spec["clusterIP"] == corev1.ClusterIPNone && spec["selector"] == nil {
		fill(spec, "ipFamilyPolicy", "RequireDualStack")
	}
	fill(spec, "ipFamilyPolicy", "SingleStack")
}

func createClaim(claim doc.Object) {
	spec := doc.Branch(claim, "spec")
	if source, ok := spec["dataSource"]; ok {
		fill(spec, "dataSourceRef", source)
	} else if source, ok := spec["dataSourceRef"].(doc.Object); ok && source["namespace"] == nil {
		spec["dataSource"] = source
	}
}

func createPod(pod doc.Object) {
	spec := doc.Branch(pod, "spec")
	if !kube.Annotations(pod).Has(corev1.MirrorPodAnnotationKey) {
		fill(spec, "serviceAccountName", "default")
		aliasServiceAccount(spec)
	}
	if spec["priorityClassName"] == nil {
		fill(spec, "priority", int64(0))
		fill(spec, "preemptionPolicy", "PreemptLowerPriority")
	}
	adoptAppArmorAnnotations(spec, kube.Annotations(pod))
	tolerate(spec, corev1.TaintNodeNotReady)
	tolerate(spec, corev1.TaintNodeUnreachable)
	pod["status"] = doc.Object{"phase": "Pending", "qosClass": string(qosClass(spec))}
}

// adoptAppArmorAnnotations writes the profiles that the older annotations name into the containers' fields.
func adoptAppArmorAnnotations(spec doc.Object, annotations kube.StringMap) {
	if len(annotations) == 0 || doc.Get[string](spec, "os", "name") == string(corev1.Windows) {
		return
	}
	for container := range each(spec, "containers", "initContainers") {
		var profile doc.Object
		text := annotations.Get(corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + doc.Get[string](container, "name"))
		switch name, local := strings.CutPrefix(text, "localhost/"); {
		case local:
			profile = doc.Object{"type": "Localhost", "localhostProfile": name}
		case text == "runtime/default":
			profile = doc.Object{"type": "RuntimeDefault"}
		case text == "unconfined":
			profile = doc.Object{"type": "Unconfined"}
		}
		if profile != nil && !doc.Equal(profile, doc.Get[doc.Object](spec, "securityContext", "appArmorProfile")) {
			fill(doc.Branch(container, "securityContext"), "appArmorProfile", profile)
		}
	}
}

// tolerate lets a Pod stay for five minutes on a node with taint, unless it says otherwise.
func tolerate(spec doc.Object, taint string) {
	for toleration := range each(spec, "tolerations") {
		if key, effect := toleration["key"], toleration["effect"]; (key == nil || key == taint) && (effect == nil || effect == "NoExecute") {
			return
		}
	}
	spec["tolerations"] = append(doc.Get[[]any](spec, "tolerations"),
		doc.Object{"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": int64(300)})
}

func qosClass(spec doc.Object) corev1.PodQOSClass {
	owners := slices.Values([]doc.Object{spec})
	if len(doc.Get[doc.Object](spec, "resources")) == 0 {
		owners = each(spec, "containers", "initContainers")
	}
	bestEffort, guaranteed := true, true
	for owner := range owners {
		for _, name := range computeResources() {
			request, _ := amount(owner, "requests", name)
			limit, _ := amount(owner, "limits", name)
			bestEffort = bestEffort && request.IsZero() && limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && limit.Equal(request)
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}
