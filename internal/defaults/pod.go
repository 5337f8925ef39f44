package defaults

import (
	_ "crypto/sha256" // A reference's digest parses only if its hash is linked.
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/doc"
)

func addPodDefaults(t defaulterTable) {
	on[corev1.Pod](t, nil, defaultPod)
	on[corev1.PodSpec](t, doc.Object{
		"dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
		"securityContext": doc.Object{}, "terminationGracePeriodSeconds": int64(30),
	}, aliasServiceAccount)
	container := doc.Object{"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
	on[corev1.Container](t, container, pullPolicy("imagePullPolicy", "image"))
	on[corev1.EphemeralContainerCommon](t, container, pullPolicy("imagePullPolicy", "image"))
	on[corev1.ContainerPort](t, doc.Object{"protocol": "TCP"})
	on[corev1.Probe](t, doc.Object{"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1), "failureThreshold": int64(3)})
	on[corev1.HTTPGetAction](t, doc.Object{"path": "/", "scheme": "HTTP"})
	on[corev1.GRPCAction](t, doc.Object{"service": ""})
	on[corev1.ObjectFieldSelector](t, doc.Object{"apiVersion": "v1"})
	on[corev1.FileKeySelector](t, doc.Object{"optional": false})
}

func addVolumeDefaults(t defaulterTable) {
	on[corev1.Volume](t, nil, func(volume doc.Object) {
		if onlyName := len(volume) == 1; onlyName {
			volume["emptyDir"] = doc.Object{}
		}
	})
	files := doc.Object{"defaultMode": int64(0o644)}
	on[corev1.SecretVolumeSource](t, files)
	on[corev1.ConfigMapVolumeSource](t, files)
	on[corev1.DownwardAPIVolumeSource](t, files)
	on[corev1.ProjectedVolumeSource](t, files)
	on[corev1.ServiceAccountTokenProjection](t, doc.Object{"expirationSeconds": int64(3600)})
	on[corev1.HostPathVolumeSource](t, doc.Object{"type": ""})
	on[corev1.ImageVolumeSource](t, nil, pullPolicy("pullPolicy", "reference"))
	on[corev1.AzureDiskVolumeSource](t, doc.Object{"cachingMode": "ReadWrite", "kind": "Shared", "fsType": "ext4", "readOnly": false})
	iscsi := doc.Object{"iscsiInterface": "default"}
	on[corev1.ISCSIVolumeSource](t, iscsi)
	on[corev1.ISCSIPersistentVolumeSource](t, iscsi)
	rbd := doc.Object{"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"}
	on[corev1.RBDVolumeSource](t, rbd)
	on[corev1.RBDPersistentVolumeSource](t, rbd)
	scaleIO := doc.Object{"storageMode": "ThinProvisioned", "fsType": "xfs"}
	on[corev1.ScaleIOVolumeSource](t, scaleIO)
	on[corev1.ScaleIOPersistentVolumeSource](t, scaleIO)
	on[corev1.PersistentVolumeClaimSpec](t, doc.Object{"volumeMode": "Filesystem"})
	on[corev1.PersistentVolumeClaimStatus](t, doc.Object{"phase": "Pending"})
	on[corev1.PersistentVolumeSpec](t, doc.Object{"volumeMode": "Filesystem", "persistentVolumeReclaimPolicy": "Retain"})
	on[corev1.PersistentVolumeStatus](t, doc.Object{"phase": "Pending"})
}

func pullPolicy(policyKey, imageKey string) defaulter {
	return func(object doc.Object) {
		name, _, pinned := strings.Cut(doc.Get[string](object, imageKey), "@")
		_, tag, tagged := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
		// The server finds no tag in a reference that it cannot parse.
		if (tag == "latest" || !tagged && !pinned) && isReference(doc.Get[string](object, imageKey)) {
			fill(object, policyKey, "Always")
		} else {
			fill(object, policyKey, "IfNotPresent")
		}
	}
}

func isReference(image string) bool {
	_, err := reference.ParseNormalizedNamed(image)
	return err == nil
}

func aliasServiceAccount(spec doc.Object) {
	if name, ok := spec["serviceAccountName"]; ok {
		spec["serviceAccount"] = name
	} else if name, ok := spec["serviceAccount"]; ok {
		spec["serviceAccountName"] = name
	}
}

// defaultPod sets the defaults that a Pod gets and a Pod template does not.
func defaultPod(pod doc.Object) {
	spec := doc.Branch(pod, "spec")
	fill(spec, "enableServiceLinks", true)
	if doc.Get[int64](spec, "terminationGracePeriodSeconds") < 0 {
		spec["terminationGracePeriodSeconds"] = int64(1)
	}
	for container := range each(spec, "containers", "initContainers") {
		resources := doc.Branch(container, "resources")
		inherit(resources, "requests", resources["limits"])
		if spec["hostNetwork"] == true {
			for port := range each(container, "ports") {
				fill(port, "hostPort", port["containerPort"])
			}
		}
	}
	if resources := doc.Get[doc.Object](spec, "resources"); resources["limits"] != nil {
		for _, name := range computeResources() {
			if total, requested := totalRequest(spec, name); requested {
				fill(doc.Branch(resources, "requests"), name, total.String())
			}
		}
		inherit(resources, "requests", resources["limits"])
	}
}

func computeResources() [2]string { return [2]string{"cpu", "memory"} }

// totalRequest is the most of a resource that a Pod's containers ask for at one time.
func totalRequest(spec doc.Object, name string) (total resource.Quantity, requested bool) {
	var peak resource.Quantity
	for container := range each(spec, "initContainers") {
		request, ok := amount(container, "requests", name)
		requested = requested || ok
		request.Add(total)
		if container["restartPolicy"] == "Always" {
			total = request
		}
		if request.Cmp(peak) > 0 {
			peak = request
		}
	}
	for container := range each(spec, "containers") {
		request, ok := amount(container, "requests", name)
		requested = requested || ok
		total.Add(request)
	}
	if peak.Cmp(total) > 0 {
		return peak, requested
	}
	return total, requested
}

// amount reads a request or a limit of a container or of a Pod's spec.
func amount(owner doc.Object, list, name string) (resource.Quantity, bool) {
	text := doc.Get[string](owner, "resources", list, name)
	if text == "" {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}
