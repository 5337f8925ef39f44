package gatekeeper_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func expansion(name, from, to, more string) string {
	return document("expansion.gatekeeper.sh/v1beta1", "ExpansionTemplate", name, `templateSource: spec.template, `+
		`applyTo: [{groups: ["", apps], versions: [v1], kinds: [`+from+`]}], generatedGVK: {version: v1, kind: `+to+`}, `+more)
}

func TestExpansion(t *testing.T) {
	const implied = "[Implied by pods] "
	pods, onPods := expansion("pods", "Deployment", "Pod", ""), constraint("match: {kinds: [{kinds: [Pod]}]}")
	unshare := func(source string) string {
		return document("mutations.gatekeeper.sh/v1", "Assign", "m", `applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}], `+
			`match: {source: `+source+`}, location: spec.hostIPC, parameters: {assign: {value: false}}`)
	}
	of := func(policies string) scene { return scene{policies: policies, object: deployment} }
	sharing := regoShowing("input.review.object.spec.hostIPC") + onPods
	check(t, []example{
		{"the operation is kept, the user is not", of(pods + regoShowing("[input.review.operation, input.review.userInfo]") + onPods), denied + implied + `["CREATE", {}]`},
		{"in CEL too", of(pods + celShowing("request.operation") + onPods), denied + implied + "CREATE"},
		{"DELETE", scene{policies: pods + celShowing("variables.anyObject.kind") + onPods, object: deployment, operation: policy.Delete}, denied + implied + "Pod"},
		{"the action is overridden", of(expansion("pods", "Deployment", "Pod", "enforcementAction: warn") + sharing), "violation warn: " + implied + "true"},
		{"mutators come first", of(pods + unshare("Generated") + sharing), denied + implied + "false"},
		{"but not those for originals", of(pods + unshare("Original") + sharing), denied + implied + "true"},
		{"source Original", of(pods + regoTemplate(always) + constraint("match: {source: Original}")), hit},
		{"source Generated", of(pods + regoTemplate(always) + constraint("match: {source: Generated}")), denied + implied + "hit"},
		{
			"nested",
			scene{
				policies: expansion("sets", "Stack", "Deployment", "") + pods + regoShowing("input.review.name") + onPods,
				object:   `{apiVersion: v1, kind: Stack, metadata: {name: s}, spec: {template: {spec: {template: {}}}}}`,
			},
			denied + implied + "s-deployment-pod",
		},
		{"no source field", scene{policies: expansion("x", "Pod", "Job", "")}, `error : could not find source field "spec.template" in resource web`},
	})

	verdict := of(pods).run(t)
	want := corpustest.Object(t, `{apiVersion: v1, kind: Pod, spec: {hostIPC: true},
	  metadata: {name: web-pod, namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: Web, uid: ""}]}}`)
	if len(verdict.Implied) != 1 || !doc.Equal(verdict.Implied[0], want) {
		t.Errorf("implied %v, want %v", verdict.Implied, want)
	}
	if !doc.Equal(verdict.Object, corpustest.Object(t, deployment)) {
		t.Errorf("the workload was changed: %v", verdict.Object)
	}
}
