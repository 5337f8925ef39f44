package kyverno_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/policy"
)

func TestRefusals(t *testing.T) {
	for _, s := range []scenario{
		{rule: `verifyImages: [{}]`, message: "imageReferences is required"},
		{rule: `validate: {manifests: {repository: a}}`, message: "manifests: repository is not supported"},
		{rule: `validate: {assert: {}}`, message: "assert: assertion trees are not supported"},
		{rule: "imageExtractors: {}\n" + says("x"), message: "only with verifyImages"},
		{rule: `{}`, message: "exactly one of validate, mutate, generate and verifyImages"},
		{rule: `validate: {message: x}`, message: "exactly one of pattern, anyPattern"},
		{rule: `validate: {pattern: {}, deny: {}}`, message: "exactly one of pattern, anyPattern"},
		{rule: `validate: {patern: {}}`, message: `did you mean "pattern"?`},
		{rule: `validate: {failureAction: Enforced, deny: {}}`, message: `did you mean "Enforce"?`},
		{rule: `validate: {anyPattern: {a: 1}}`, message: "expected list"},
		{rule: `validate: {pattern: {+(a): 1}}`, message: "only in a mutation"},
		{rule: `validate: {pattern: {^(a): 1}}`, message: "needs a list"},
		{rule: `validate: {foreach: [{deny: {}}]}`, message: "list: is required"},
		{rule: denyIf("a", "Equls", "a"), message: `did you mean "Equals"?`},
		{rule: `validate: {deny: {conditions: [{key: a, operator: Equals}]}}`, message: "key and value are required"},
		{rule: denyIf(`"{{ request.operation }}"`, "Equals", "Create"), message: `did you mean "CREATE"?`},
		{rule: denyIf(`"{{ requst.name }}"`, "Equals", "a"), message: `variable requst is not defined; did you mean "request"?`},
		{rule: denyIf(`"{{ element.name }}"`, "Equals", "a"), message: "only in a foreach"},
		{rule: denyIf(`"{{ request.[ }}"`, "Equals", "a"), message: "incorrect query"},
		{rule: "context: [{name: request, variable: {value: 1}}]\n" + says("x"), message: "built-in variable"},
		{rule: "context: [{name: a}]\n" + says("x"), message: "exactly one of variable"},
		{rule: "match: {any: [{resources: {names: [a]}}]}\n" + says("x"), message: "kinds is required"},
		{rule: "match: {resources: {kinds: [Pod], names: ['{{ a }}']}}\n" + says("x"), message: "variables cannot be used here"},
		{rule: "match: {resources: {kinds: [Pod], selector: {matchExpressions: [{key: a, operator: Is}]}}}\n" + says("x"), message: "selector"},
		{rule: "exclude: {subjects: [{kind: user, name: a}]}\n" + says("x"), message: `did you mean "User"?`},
		{rule: `mutate: {mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {a: 1}}`, message: "needs targets"},
		{rule: `{context: [{name: a, variable: {value: "{{ target.a }}"}}], mutate: {targets: [{kind: Pod}], patchStrategicMerge: {a: 1}}}`, message: "only below mutate"},
		{rule: `mutate: {targets: [{kind: Pod, namespace: "{{ target.metadata.name }}"}], patchStrategicMerge: {a: 1}}`, message: "before the target is found"},
		{header: `{kind: Policy}`, rule: `generate: {kind: Namespace, name: a}`, message: "must name its own namespace"},
		{rule: `mutate: {patchesJson6902: "- {op: add, path: a, value: 1}"}`, message: "forward slash"},
		{header: `{kind: Policy, metadata: {namespace: shop}}`, rule: `generate: {kind: Secret, name: a, namespace: lab}`, message: "cannot reach beyond its namespace"},
		{header: `{apiVersion: kyverno.io/v2, kind: CleanupPolicy, spec: {schedule: often, match: {any: []}}}`, message: "not a cron schedule"},
		{header: `{apiVersion: kyverno.io/v9}`, rule: says("x"), message: "apiVersion"},
	} {
		t.Run(s.message, func(t *testing.T) {
			var result policy.Build
			build(s.sources(t), &result)
			if err := result.Err(); err == nil || !strings.Contains(err.Error(), s.message) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFaultsHaveLines(t *testing.T) {
	var result policy.Build
	build(corpustest.Parse(t, `apiVersion: kyverno.io/v2beta1
kind: ClusterPolicy
metadata: {name: p}
spec:
  rules:
    - name: r
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        pattern:
          spec:
            a: "{{ request.( }}"
`), &result)
	if len(result.Diagnostics) != 1 || !strings.HasPrefix(result.Diagnostics[0].Error(), "test.yaml:11: spec.rules[0].validate.pattern.spec.a: ") {
		t.Errorf("got %v", result.Diagnostics)
	}
}

func TestWarnings(t *testing.T) {
	for _, s := range []scenario{
		{rule: `validate: {pattern: {metadata: {=(labels): {a: true}}}}`, message: "is never checked"},
		{rule: "match: {resources: {kinds: [Widget, apps/v1/deployments]}}\n" + says("x"), message: `did you mean "Deployment"?`},
		{rule: `validate: {pattern: {a: $(HOME)}}`, message: "refers to no text"},
		{header: `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, spec: {schedule: "0 * * * *", match: {any: [{resources: {kinds: [Namespace], namespaceSelector: {matchLabels: {a: b}}}}]}}}`,
			message: "keeps no Namespace from being deleted"},
		{header: `metadata: {name: q}`, rule: says("x"), others: exception(""), message: "none of these policies is loaded"},
	} {
		t.Run(s.message, func(t *testing.T) {
			var result policy.Build
			build(s.sources(t), &result)
			if len(result.Diagnostics) != 1 || result.Failed() || !strings.Contains(result.Diagnostics[0].Message, s.message) {
				t.Errorf("got %v", result.Diagnostics)
			}
		})
	}
}
