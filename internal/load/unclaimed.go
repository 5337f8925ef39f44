package load

import (
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// checkUnclaimed reports a policy whose kind or apiVersion is wrong. Taken for
// inventory, it would silently check nothing.
func checkUnclaimed(source *policy.Source, build *policy.Build) {
	kind, groups := kube.KindOf(source.Object), policyGroups()
	kinds, isPolicyGroup := groups[kind.Group]
	if slices.Contains(kinds, kind.Kind) {
		return
	}
	// An apiVersion without its version parses as a version of the core group.
	written := kind.Group
	if written == "" {
		written = kind.Version
	}
	ofEngine := isBelow(written, "kyverno.io") || isBelow(written, "gatekeeper.sh")
	if kind.Group == "json.kyverno.io" || kind.Group == "envoy.kyverno.io" || kind.Group == "authz.kyverno.io" {
		build.Errorf(source, doc.Path{"apiVersion"}, "%s is not supported: kyverno-json, and Envoy and HTTP authorization, are out of scope", kind.Group)
		return
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		// Other projects have kinds of these names too. Audit and kubeconfig files use Policy and Config.
		mistaken := isPolicyGroup || ofEngine || policy.Suggest(written, []string{group, "kyverno.io"}) != "" || isBelow(written, "k8s.io") && isBelow(group, "k8s.io") ||
			kind.Group == "" && kind.Kind != "Config" && kind.Kind != "Policy"
		if mistaken && slices.Contains(groups[group], kind.Kind) {
			build.Errorf(source, doc.Path{"apiVersion"}, "%q has no kind %s; did you mean %q?", kind.GroupVersion(), kind.Kind, group+"/"+usualVersion(group))
			return
		}
	}
	switch {
	case isPolicyGroup:
		build.Errorf(source, doc.Path{"kind"}, "%s has no kind %q%s", kind.Group, kind.Kind, policy.Suggest(kind.Kind, kinds))
	case written == "gatekeeper.sh", policy.Suggest(written, []string{gatekeeper.ConstraintGroup}) != "" && !slices.Contains(otherGatekeeperGroups(), written):
		build.Errorf(source, doc.Path{"apiVersion"}, "%q is not known; did you mean %q?", kind.GroupVersion(), gatekeeper.ConstraintGroup+"/v1beta1")
	}
}

func isBelow(group, domain string) bool {
	return group == domain || strings.HasSuffix(group, "."+domain)
}

func usualVersion(group string) string {
	switch group {
	case "config.gatekeeper.sh":
		return "v1alpha1"
	case "expansion.gatekeeper.sh", "externaldata.gatekeeper.sh":
		return "v1beta1"
	default:
		return "v1"
	}
}

// otherGatekeeperGroups hold no policies, although their names are close to that of constraints.
func otherGatekeeperGroups() []string {
	return []string{"status.gatekeeper.sh", "syncset.gatekeeper.sh", "connection.gatekeeper.sh", "test.gatekeeper.sh", "gvkmanifest.gatekeeper.sh"}
}

// policyGroups lists every kind of the API groups that hold policies.
func policyGroups() map[string][]string {
	return map[string][]string{
		"kyverno.io": strings.Fields(`ClusterPolicy Policy CleanupPolicy ClusterCleanupPolicy PolicyException
			GlobalContextEntry UpdateRequest`),
		"policies.kyverno.io": strings.Fields(`ValidatingPolicy MutatingPolicy GeneratingPolicy DeletingPolicy
			ImageValidatingPolicy PolicyException NamespacedValidatingPolicy NamespacedMutatingPolicy
			NamespacedGeneratingPolicy NamespacedDeletingPolicy NamespacedImageValidatingPolicy`),
		"templates.gatekeeper.sh":    {"ConstraintTemplate"},
		"mutations.gatekeeper.sh":    strings.Fields(`Assign AssignMetadata AssignImage ModifySet`),
		"expansion.gatekeeper.sh":    {"ExpansionTemplate"},
		"config.gatekeeper.sh":       {"Config"},
		"externaldata.gatekeeper.sh": {"Provider"},
		"admissionregistration.k8s.io": strings.Fields(`ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
			MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingWebhookConfiguration MutatingWebhookConfiguration`),
	}
}
