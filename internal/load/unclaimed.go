package load

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// checkUnclaimed reports a policy whose kind or apiVersion is misspelt. Taken for
// inventory, it would silently check nothing.
func checkUnclaimed(source *policy.Source, build *policy.Build) {
	kind := kube.KindOf(source.Object)
	groups := policyGroups()
	kinds, isPolicyGroup := groups[kind.Group]
	if isPolicyGroup {
		if !slices.Contains(kinds, kind.Kind) {
			build.Errorf(source, doc.Path{"kind"}, "%s has no kind %q%s", kind.Group, kind.Kind, policy.Suggest(kind.Kind, kinds))
		}
		return
	}
	// An apiVersion without its version parses as a version of the core group.
	written := kind.Group
	if written == "" {
		written = kind.Version
	}
	for group, kinds := range groups {
		if slices.Contains(kinds, kind.Kind) && policy.Suggest(written, []string{group}) != "" {
			build.Errorf(source, doc.Path{"apiVersion"}, "%q has no kind %s; did you mean %q?", kind.GroupVersion(), kind.Kind, group+"/v1")
			return
		}
	}
	if policy.Suggest(written, []string{"constraints.gatekeeper.sh"}) != "" {
		build.Errorf(source, doc.Path{"apiVersion"}, `%q is not known; did you mean "constraints.gatekeeper.sh/v1beta1"?`, kind.GroupVersion())
	}
}

// policyGroups lists every kind of the API groups that hold policies.
func policyGroups() map[string][]string {
	return map[string][]string{
		"kyverno.io": strings.Fields(`ClusterPolicy Policy CleanupPolicy ClusterCleanupPolicy PolicyException
			GlobalContextEntry UpdateRequest`),
		"policies.kyverno.io": strings.Fields(`ValidatingPolicy MutatingPolicy GeneratingPolicy DeletingPolicy
			ImageValidatingPolicy PolicyException NamespacedValidatingPolicy NamespacedMutatingPolicy
			NamespacedGeneratingPolicy NamespacedDeletingPolicy NamespacedImageValidatingPolicy`),
		"templates.gatekeeper.sh": {"ConstraintTemplate"},
		"mutations.gatekeeper.sh": strings.Fields(`Assign AssignMetadata AssignImage ModifySet`),
		"expansion.gatekeeper.sh": {"ExpansionTemplate"},
		"admissionregistration.k8s.io": strings.Fields(`ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
			MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingWebhookConfiguration MutatingWebhookConfiguration`),
	}
}
