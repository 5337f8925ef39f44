package action_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/action"
)

const (
	constraint = "apiVersion: constraints.gatekeeper.sh/v1beta1\nkind: K8sOwner\n"
	classic    = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\n"
	inCEL      = "apiVersion: policies.kyverno.io/v1\nkind: NamespacedValidatingPolicy\n"
	binding    = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\n"
)

func TestObserveAndRestore(t *testing.T) {
	for _, c := range []struct{ name, kind, denying, observing string }{
		{"a constraint denies by default", constraint, `{match: {}}`, `{match: {}, enforcementAction: dryrun}`},
		{
			"the audit keeps its scoped action", constraint,
			`{enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}, {action: deny, enforcementPoints: [{name: vap.k8s.io}]}]}`,
			`{enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: audit.gatekeeper.sh}]}, {action: dryrun, enforcementPoints: [{name: vap.k8s.io}]}]}`,
		},
		{
			"an inherited action in lower case", classic,
			`{validationFailureAction: enforce, emitWarning: true, rules: [{name: a, validate: {deny: {}}}]}`,
			`{validationFailureAction: Audit, emitWarning: false, failurePolicy: Ignore, rules: [{name: a, validate: {deny: {}}}]}`,
		},
		{
			"only overrides deny", classic,
			`{webhookConfiguration: {failurePolicy: Fail}, validationFailureActionOverrides: [{action: Enforce}], rules: [{name: a, validate: {failureAction: Audit, failureActionOverrides: [{action: Enforce}]}}]}`,
			`{webhookConfiguration: {failurePolicy: Ignore}, validationFailureActionOverrides: [{action: Audit}], rules: [{name: a, validate: {failureAction: Audit, failureActionOverrides: [{action: Audit}]}}]}`,
		},
		{
			"a mutation keeps failing closed", classic,
			`{rules: [{name: a, validate: {failureAction: Enforce}}, {name: b, mutate: {patchesJson6902: x}}]}`,
			`{rules: [{name: a, validate: {failureAction: Audit}}, {name: b, mutate: {patchesJson6902: x}}]}`,
		},
		{
			"images", classic,
			`{rules: [{name: a, verifyImages: [{failureAction: Enforce}]}]}`,
			`{failurePolicy: Ignore, rules: [{name: a, verifyImages: [{failureAction: Audit, mutateDigest: false}]}]}`,
		},
		{"CEL denies by default", inCEL, `{validations: []}`, `{validations: [], validationActions: [Audit], failurePolicy: Ignore}`},
		{
			"a missing parameter cannot deny", binding,
			`{validationActions: [Deny, Audit], paramRef: {parameterNotFoundAction: Deny}}`,
			`{validationActions: [Audit], paramRef: {parameterNotFoundAction: Allow}}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			parse := func(spec string) doc.Object { return corpustest.Object(t, c.kind+"metadata: {name: p}\nspec: "+spec) }
			denying, observing := parse(c.denying), parse(c.observing)
			if !action.Denies(denying) || action.Denies(observing) || action.Denies(action.Warn(denying)) || !action.Denies(action.Deny(observing)) {
				t.Error("Denies is wrong of one of the four forms")
			}
			if diff := cmp.Diff(observing, action.Observe(denying)); diff != "" {
				t.Errorf("Observe (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(denying, action.Restore(observing, denying)); diff != "" {
				t.Errorf("Restore (-want +got):\n%s", diff)
			}
		})
	}
}

func TestRestoreFindsRulesByName(t *testing.T) {
	parse := func(rules string) doc.Object {
		return corpustest.Object(t, classic+"metadata: {name: p}\nspec: {rules: "+rules+"}")
	}
	before := parse(`[{name: a, validate: {failureAction: Enforce}}, {name: b, validate: {failureAction: Audit}}]`)
	edited := parse(`[{name: b, validate: {failureAction: Audit}}, {name: a, validate: {failureAction: Audit, message: new}}]`)
	want := parse(`[{name: b, validate: {failureAction: Audit}}, {name: a, validate: {failureAction: Enforce, message: new}}]`)
	if diff := cmp.Diff(want, action.Restore(edited, before)); diff != "" {
		t.Error(diff)
	}
}
