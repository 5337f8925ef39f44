package lint

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/report"
)

// removed has, on each line, the Kubernetes release that stopped serving a group's version, and the kinds that it had.
const removed = `1.16 extensions v1beta1 Deployment DaemonSet ReplicaSet NetworkPolicy PodSecurityPolicy
1.16 apps v1beta1 Deployment StatefulSet ReplicaSet
1.16 apps v1beta2 Deployment DaemonSet StatefulSet ReplicaSet
1.22 extensions v1beta1 Ingress
1.22 networking.k8s.io v1beta1 Ingress IngressClass
1.22 rbac.authorization.k8s.io v1beta1 Role RoleBinding ClusterRole ClusterRoleBinding
1.22 admissionregistration.k8s.io v1beta1 MutatingWebhookConfiguration ValidatingWebhookConfiguration
1.22 apiextensions.k8s.io v1beta1 CustomResourceDefinition
1.22 apiregistration.k8s.io v1beta1 APIService
1.22 certificates.k8s.io v1beta1 CertificateSigningRequest
1.22 coordination.k8s.io v1beta1 Lease
1.22 scheduling.k8s.io v1beta1 PriorityClass
1.22 storage.k8s.io v1beta1 CSIDriver CSINode StorageClass VolumeAttachment
1.25 batch v1beta1 CronJob
1.25 discovery.k8s.io v1beta1 EndpointSlice
1.25 events.k8s.io v1beta1 Event
1.25 autoscaling v2beta1 HorizontalPodAutoscaler
1.25 policy v1beta1 PodDisruptionBudget PodSecurityPolicy
1.25 node.k8s.io v1beta1 RuntimeClass
1.26 autoscaling v2beta2 HorizontalPodAutoscaler
1.26 flowcontrol.apiserver.k8s.io v1beta1 FlowSchema PriorityLevelConfiguration
1.27 storage.k8s.io v1beta1 CSIStorageCapacity
1.29 flowcontrol.apiserver.k8s.io v1beta2 FlowSchema PriorityLevelConfiguration
1.32 flowcontrol.apiserver.k8s.io v1beta3 FlowSchema PriorityLevelConfiguration`

// removalOf says when the last version that entry names was removed, if it names any such.
func removalOf(entry selector) (when string) {
	kind := entry.name
	if entry.isResource {
		kind = kube.GuessKind(entry.name)
	}
	for line := range strings.Lines(removed) {
		fields := strings.Fields(line)
		if lists(entry.groups, fields[1]) && lists(entry.versions, fields[2]) && slices.ContainsFunc(fields[3:], func(had string) bool { return strings.EqualFold(had, kind) }) &&
			// A slip in the case is not this.
			(entry.isResource && strings.HasSuffix(entry.name, "s") && entry.name == strings.ToLower(entry.name) || slices.Contains(fields[3:], entry.name)) {
			when = "of " + fields[1] + "/" + fields[2] + " was removed in Kubernetes " + fields[0]
		}
	}
	return when
}

// huntsVersions reports whether the policy tests an object's apiVersion, as one does that is there to find the old ones.
func (d *document) huntsVersions() bool {
	return slices.ContainsFunc(append(d.templates(), d), func(code *document) bool { return code.says(spec(), "bject.apiVersion") })
}

// foldVersions keeps one finding for each deprecated apiVersion and kind, since one replacement mends them all.
func foldVersions(findings []Finding) (folded []Finding) {
	first, others := map[string]int{}, map[string]int{}
	for _, finding := range findings {
		if _, seen := first[finding.Message]; seen {
			others[finding.Message]++
			continue
		}
		if finding.Check == Deprecated && strings.HasSuffix(finding.Message, isDeprecated) {
			first[finding.Message] = len(folded)
		}
		folded = append(folded, finding)
	}
	for message, n := range others {
		folded[first[message]].Message += ", here and in " + report.Count(n, "more document")
	}
	return folded
}

const isDeprecated = " is deprecated"

// checkVersion finds the documents whose own apiVersion their engine has deprecated or removed.
func (d *document) checkVersion() {
	var present string
	switch version := kube.KindOf(d.Object).Version; {
	case d.group == "kyverno.io" && (d.kind == "ClusterPolicy" || d.kind == "Policy"):
	case d.group == "kyverno.io" && (version == "v2alpha1" || version == "v2beta1" && d.kind != "GlobalContextEntry"):
		present = "v2"
	case d.group == "policies.kyverno.io" && version == "v1alpha1",
		d.group == nativeGroup && strings.HasPrefix(d.kind, "Validating") && (version == "v1alpha1" || version == "v1beta1"):
		present = "v1"
	}
	if present != "" {
		path := doc.Path{"apiVersion"}
		d.report(Deprecated, path, d.text(path)+" "+d.kind+isDeprecated, "Write "+quote(d.group+"/"+present)+".")
	}
}
