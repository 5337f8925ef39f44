package target

import (
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// CheckShadow refuses the policies that cannot run without acting. [Shadow] leaves them out.
func CheckShadow(in *form.Input, policies []*form.Policy) {
	for _, p := range policies {
		if !p.Validates() {
			in.Refuse("shadow", p.At, "%s changes the cluster, so it cannot run as a shadow", p.Name)
		}
	}
}

// Shadow returns documents that record what they find, and neither deny nor warn.
func Shadow(documents []doc.Object) []doc.Object {
	var shadows []doc.Object
	for _, document := range documents {
		set := func(value any, path ...string) { document = doc.Set(document, path, value) }
		kind := kube.KindOf(document)
		switch family, _ := api.Family(kind.Kind); {
		// A broken configuration denies whatever the actions are, unless failures are ignored.
		case kind.Kind == "ValidatingAdmissionPolicy":
			set(string(policy.Ignore), "spec", "failurePolicy")
		case kind.Kind == "ValidatingAdmissionPolicyBinding":
			set([]any{"Audit"}, "spec", "validationActions")
		// Under its own kind, the template would replace the one that enforces.
		case kind.Group == gatekeeper.TemplateGroup:
			shadowKind := doc.Get[string](document, "spec", "crd", "spec", "names", "kind") + "Shadow"
			set(doc.Object{"kind": shadowKind}, "spec", "crd", "spec", "names")
			set(strings.ToLower(shadowKind), "metadata", "name")
		case kind.Group == gatekeeper.ConstraintGroup:
			set(kind.Kind+"Shadow", "kind")
			set("dryrun", "spec", "enforcementAction")
			document = doc.Delete(document, doc.Path{"spec", "scopedEnforcementActions"})
		case family == api.ImageValidatingKind:
			// A shadow pins nothing, and so cannot ask for a digest that the source would have pinned.
			if _, unpinned := doc.Lookup(document, "spec", "validationConfigurations", "mutateDigest"); !unpinned {
				set(false, "spec", "validationConfigurations", "mutateDigest")
				set(false, "spec", "validationConfigurations", "verifyDigest")
			}
			fallthrough
		case family == api.ValidatingKind:
			set([]any{"Audit"}, "spec", "validationActions")
			set(string(policy.Ignore), "spec", "failurePolicy")
		case kind.Group == api.Group && kind.Kind != api.ExceptionKind:
			continue
		}
		shadows = append(shadows, document)
	}
	return shadows
}
