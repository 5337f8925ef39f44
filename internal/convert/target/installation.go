package target

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// noteInstallation lists what changes with the engine's own settings, which no policy shows and so no comparison either.
func noteInstallation(in *form.Input, policies []*form.Policy) {
	group := kube.KindOf(in.Main.Object).Group
	lost := func(name, text string) {
		in.Note(form.Note{Kind: form.Loss, Name: name, At: in.Main.Location, Text: text})
	}
	if !slices.ContainsFunc(policies, (*form.Policy).Validates) {
		return
	}
	switch fromKyverno := strings.HasSuffix(group, "kyverno.io"); {
	case fromKyverno && in.Target != form.KyvernoCEL:
		lost("resource-filters", "what Kyverno's resourceFilters exempt (by default kube-system, Nodes and ReplicaSets, among others) is now checked too")
	case !fromKyverno && in.Target == form.KyvernoCEL:
		lost("resource-filters", "what Kyverno's resourceFilters exempt (by default kube-system, Nodes and ReplicaSets, among others) is no longer checked")
	}
	if in.Target == form.Gatekeeper && group != gatekeeper.TemplateGroup &&
		slices.ContainsFunc(policies, func(p *form.Policy) bool { return p.FailurePolicy != policy.Ignore }) {
		lost("fail-closed", "as its chart installs it, Gatekeeper admits what it cannot answer in time, and exempts its own namespace")
	}
}
