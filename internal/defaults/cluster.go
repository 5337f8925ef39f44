package defaults

import (
	"encoding/base64"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func addClusterDefaults(t defaulterTable) {
	on[corev1.Namespace](t, nil, func(namespace doc.Object) {
		if name := kube.Name(namespace); name != "" {
			doc.Branch(namespace, "metadata", "labels")[corev1.LabelMetadataName] = name
		}
	})
	on[corev1.NamespaceStatus](t, doc.Object{"phase": "Active"})
	on[corev1.Secret](t, doc.Object{"type": "Opaque"}, encodeStringData)
	on[corev1.LimitRangeItem](t, nil, func(item doc.Object) {
		if item["type"] == "Container" {
			inherit(item, "default", item["max"])
			inherit(item, "defaultRequest", item["default"])
			inherit(item, "defaultRequest", item["min"])
		}
	})
	on[rbacv1.RoleRef](t, doc.Object{"apiGroup": rbacv1.GroupName})
	on[rbacv1.Subject](t, nil, func(subject doc.Object) {
		if kind := subject["kind"]; kind == rbacv1.UserKind || kind == rbacv1.GroupKind {
			fill(subject, "apiGroup", rbacv1.GroupName)
		}
	})
	on[schedulingv1.PriorityClass](t, doc.Object{"preemptionPolicy": "PreemptLowerPriority"})
	on[storagev1.StorageClass](t, doc.Object{"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"})

	webhook := doc.Object{
		"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": int64(10),
		"namespaceSelector": doc.Object{}, "objectSelector": doc.Object{},
	}
	on[admissionregistrationv1.ValidatingWebhook](t, webhook)
	on[admissionregistrationv1.MutatingWebhook](t, webhook, func(hook doc.Object) { fill(hook, "reinvocationPolicy", "Never") })
	on[admissionregistrationv1.Rule](t, doc.Object{"scope": "*"})
	on[admissionregistrationv1.ServiceReference](t, doc.Object{"port": int64(443)})
}

func encodeStringData(secret doc.Object) {
	for key, value := range doc.Get[doc.Object](secret, "stringData") {
		text, _ := value.(string)
		doc.Branch(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	delete(secret, "stringData")
}
