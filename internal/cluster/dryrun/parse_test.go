package dryrun

import (
	"fmt"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/policy"
)

func describe(voices ...Voice) (lines []string) {
	for _, v := range voices {
		lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%s", v, v.Decision, v.Action, v.Reason, v.Message))
	}
	return lines
}

func TestDenials(t *testing.T) {
	const native = `deployments.apps "web" is forbidden: ValidatingAdmissionPolicy 'owner' with binding 'prod' denied request: `
	for message, want := range map[string][]string{
		native + "owner-missing: say who":                                 {"vap owner/prod|violation|deny|owner-missing|owner-missing: say who"},
		native + "failed to configure binding: no params found for it":    {"vap owner/prod|error|deny|parameter-missing|failed to configure binding: no params found for it"},
		native + "expression 'a\n.b' resulted in error: no such key: b":   {"vap owner/prod|error|deny|expression-error|expression 'a\n.b' resulted in error: no such key: b"},
		native + `admission webhook "x.gatekeeper.sh" denied the request`: {`vap owner/prod|violation|deny||admission webhook "x.gatekeeper.sh" denied the request`},
		`pods is forbidden: ValidatingAdmissionPolicy 'owner' denied request: failed to configure policy: no kind`: {
			"vap owner|error|deny|dependency-unavailable|failed to configure policy: no kind",
		},
		"admission webhook \"validation.gatekeeper.sh\" denied the request: [a] first\nline\n[b] template:3: eval_conflict_error: two": {
			"constraint a|violation|deny||first\nline", "constraint b|error|deny|expression-error|template:3: eval_conflict_error: two",
		},
		`admission webhook "vpol.validate.kyverno.svc-fail" denied the request: Policy a failed: x; y; Policy b error: configmaps "p" not found`: {
			"kyverno-cel a|violation|deny||x; y", `kyverno-cel b|error|deny|parameter-missing|configmaps "p" not found`,
		},
		"admission webhook \"validate-fail.sanmon.dev\" denied the request: [a] no\n\n\nresource Pod/shop/web was blocked due to the following policies \n\n" +
			"b:\n  one: 'too-big: it is\n    long'\n  two: 'failed to check deny conditions: no key'\n": {
			"constraint a|violation|deny||no", "kyverno b/one|violation|deny|too-big|too-big: it is long",
			"kyverno b/two|error|deny|expression-error|failed to check deny conditions: no key",
		},
		`admission webhook "other.example.com" denied the request: [a] no`: {"webhook other.example.com|violation|deny||[a] no"},
		`Internal error occurred: failed calling webhook "validation.gatekeeper.sh": refused`: {
			"webhook validation.gatekeeper.sh|error|deny|evaluator-unavailable|refused",
		},
		`pods "web" is forbidden: exceeded quota`: nil,
	} {
		if got := describe(Denials(message)...); !slices.Equal(got, want) {
			t.Errorf("%s\n got %q\nwant %q", message, got, want)
		}
	}
}

func TestWarning(t *testing.T) {
	for text, want := range map[string]string{
		"Validation failed for ValidatingAdmissionPolicy 'a' with binding 'b': no": "vap a/b|violation|warn||no",
		"[a] no":                 "constraint a|violation|warn||no",
		"Policy a error: no key": "kyverno-cel a|error|warn|expression-error|no key",
		"policy a.b.check: no":   "kyverno a.b/check|violation|warn||no",
		"policy a.check: validation rule 'check' passed.": "",
		`unknown field "spec.x"; Policy a failed: no`:     "",
	} {
		if voice, ok := Warning(text); ok != (want != "") || ok && describe(voice)[0] != want {
			t.Errorf("%s: got %q, %v", text, describe(voice), ok)
		}
	}
}

func TestIsOf(t *testing.T) {
	rule := func(executor policy.Executor, kind, name string) *policy.Rule {
		return &policy.Rule{Executor: executor, Name: name, Policy: &policy.Policy{Kind: kind, Name: "owner"}}
	}
	rules := []*policy.Rule{rule(policy.VAP, "", "prod"), rule(policy.GatekeeperCEL, "K8sOwner", ""), rule(policy.Kyverno, "", "check"), rule(policy.KyvernoCEL, "", "")}
	for voice, want := range map[Voice]int{
		{Executor: policy.VAP, Policy: "owner", Rule: "prod"}:                                    0,
		{Executor: policy.VAP, Policy: "owner", Rule: "test"}:                                    -1,
		{Executor: policy.GatekeeperRego, Policy: "owner"}:                                       1,
		{Executor: policy.VAP, Policy: "gatekeeper-k8sowner", Rule: "gatekeeper-k8sowner-owner"}: 1,
		{Executor: policy.VAP, Policy: "gatekeeper-k8sowner", Rule: "gatekeeper-k8sowner-other"}: -1,
		{Executor: policy.Kyverno, Policy: "owner", Rule: "check"}:                               2,
		{Executor: policy.VAP, Policy: "vpol-owner", Rule: "vpol-owner-binding"}:                 3,
		{Webhook: "validation.gatekeeper.sh", Policy: "owner"}:                                   -1,
	} {
		for i, rule := range rules {
			if voice.IsOf(rule) != (i == want) {
				t.Errorf("%s and the rule of %s: got %v", voice, rule.Executor, voice.IsOf(rule))
			}
		}
	}
}
