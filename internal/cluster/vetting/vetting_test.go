package vetting_test

import (
	"fmt"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/cluster/vetting"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	pods = "match: {any: [{resources: {kinds: [Pod]}}]}"
	deny = "validate: {deny: {}}"
)

func classic(kind, settings, rule string) string {
	return fmt.Sprintf("{apiVersion: kyverno.io/v1, kind: %s, metadata: {name: p}, spec: {rules: [{name: r, %s}], %s}}", kind, rule, settings)
}

func matching(filter string) string { return "match: {any: [" + filter + "]}, " + deny }

func kinds(list string) string { return matching("{resources: {kinds: [" + list + "]}}") }

func exception(settings, filter string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e},
  spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [%s]}, %s}}`, filter, settings)
}

func global(spec string) string {
	return "{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: g}, spec: {" + spec + "}}"
}

func TestRefusals(t *testing.T) {
	cluster := func(settings, rule string) string { return classic("ClusterPolicy", settings, rule) }
	const off, byUser = "background: false", "{resources: {kinds: [Pod]}, subjects: [{kind: User, name: ann}]}"
	// The second of each pair is the nearest that is accepted.
	for want, pair := range map[string][2]string{
		"between 1 and 30":      {cluster("webhookTimeoutSeconds: 31", kinds("Pod")), cluster("webhookTimeoutSeconds: 30", kinds("Pod"))},
		"timeoutSeconds: the":   {cluster("webhookConfiguration: {timeoutSeconds: 0}", kinds("Pod")), cluster("webhookConfiguration: {timeoutSeconds: 1}", kinds("Pod"))},
		"failurePolicy: remove": {cluster("failurePolicy: Fail, webhookConfiguration: {failurePolicy: Fail}", kinds("Pod")), cluster("failurePolicy: Fail, webhookConfiguration: {}", kinds("Pod"))},
		"Pod/exec is a sub":     {cluster("", kinds("Pod/exec")), cluster(off, kinds("Pod/exec"))},
		"Scale is a sub":        {cluster("", kinds("Scale")), cluster("", "match: {resources: {kinds: [Scale]}}, mutate: {patchStrategicMerge: {a: b}}")},
		`"*" cannot be scanned`: {cluster("", kinds("'*'")), cluster(off, kinds("'*'"))},
		"beside other kinds":    {cluster(off, kinds("'*', Pod")), cluster(off, kinds("Secret, Pod"))},
		"only metadata": {
			cluster(off, "match: {resources: {kinds: ['*']}}, validate: {anyPattern: [{metadata: {name: a}}, {spec: {a: b}}]}"),
			cluster(off, "match: {resources: {kinds: ['*']}}, validate: {anyPattern: [{metadata: {name: a}}]}"),
		},
		"any[0]: an existing object has no user": {cluster("", matching(byUser)), cluster(off, matching(byUser))},
		"variable request.userInfo needs": {
			cluster("", pods+", validate: {pattern: {a: '{{ request.name }}{{request.userInfo.username}}'}}"),
			cluster("", pods+", validate: {pattern: {a: '{{ request.object.spec.serviceAccountName }} request.userInfo'}}"),
		},
		"NAMESPACE:NAME":          {cluster(off, matching("{roles: [admin]}")), cluster(off, matching("{roles: ['shop:admin']}"))},
		"for a ServiceAccount":    {cluster(off, matching("{subjects: [{kind: ServiceAccount, name: a}]}")), cluster(off, matching("{subjects: [{kind: Group, name: a}]}"))},
		"has no requirement":      {cluster("", matching("{resources: {selector: {}}}")), cluster("", matching("{resources: {namespaceSelector: {}}}"))},
		"Node is in no namespace": {classic("Policy", "", kinds("Node")), cluster("", kinds("Node"))},
		"its own namespace":       {classic("Policy", "", matching("{resources: {namespaces: [a]}}")), cluster("", matching("{resources: {namespaces: [a]}}"))},
		"takes back all": {
			cluster("", deny+", match: {resources: {kinds: [Pod], namespaces: [a]}}, exclude: {resources: {namespaces: [a, b]}}"),
			cluster("", deny+", match: {resources: {kinds: [Pod]}}, exclude: {resources: {namespaces: [a, b]}}"),
		},
		"the other action for shop": {
			cluster("validationFailureActionOverrides: [{action: Audit, namespaces: ['s*']}, {action: Enforce, namespaces: [shop]}]", kinds("Pod")),
			cluster("validationFailureActionOverrides: [{action: Audit, namespaces: ['t*']}, {action: Enforce, namespaces: [shop]}]", kinds("Pod")),
		},
		"level baseline": {
			cluster("", pods+", validate: {podSecurity: {level: baseline, exclude: [{controlName: Volume Types}]}}"),
			cluster("", pods+", validate: {podSecurity: {level: restricted, exclude: [{controlName: Volume Types}]}}"),
		},
		"quote them": {
			cluster("", pods+", mutate: {patchStrategicMerge: {metadata: {labels: {a: true}}}}"),
			cluster("", pods+", mutate: {patchStrategicMerge: {metadata: {labels: {a: 'true'}}}}"),
		},
		"has a variable": {
			cluster("", pods+`, mutate: {patchesJson6902: '[{op: add, path: "/a/{{ request.name }}", value: 1}]'}`),
			cluster("", pods+`, mutate: {patchesJson6902: '[{op: add, path: /a, value: "{{ request.name }}"}]'}`),
		},
		"action is required": {cluster("validationFailureActionOverrides: [{namespaces: [a]}]", kinds("Pod")), cluster("validationFailureActionOverrides: [{action: Audit}]", kinds("Pod"))},
		"key and operator": {
			exception("", "{resources: {namespaceSelector: {matchExpressions: [{key: a}]}}}"), exception("", "{resources: {namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}}}"),
		},
		"needs a jmesPath":         {cluster("", "context: [{name: a, variable: {default: 1}}], "+kinds("Pod")), cluster("", "context: [{name: a, variable: {value: 1}}], "+kinds("Pod"))},
		"apiVersion and kind":      {cluster("", pods+", validate: {cel: {paramKind: {kind: A}}}"), cluster("", pods+", validate: {cel: {paramKind: {apiVersion: v1, kind: A}}}")},
		"only with method: POST":   {global("apiCall: {data: []}"), global("apiCall: {data: [], method: POST}")},
		"longer than 0s":           {global("apiCall: {refreshInterval: 0s}"), global("apiCall: {refreshInterval: 1s}")},
		"not the entry's":          {global("projections: [{name: g}]"), global("projections: [{name: h}]")},
		"a scan has no user":       {exception("", byUser), exception(off, byUser)},
		"images must be specified": {exception("podSecurity: [{controlName: Capabilities}]", "{}"), exception("podSecurity: [{controlName: Capabilities, images: [a]}]", "{}")},
	} {
		if _, err := vetting.Vet(corpustest.Object(t, pair[0]), kube.NewTypes()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", pair[0], err, want)
		}
		if _, err := vetting.Vet(corpustest.Object(t, pair[1]), kube.NewTypes()); err != nil {
			t.Errorf("%s\nis refused: %v", pair[1], err)
		}
	}
}

func TestWarnings(t *testing.T) {
	for text, want := range map[string]string{
		classic("ClusterPolicy", "", kinds("Pod")):                                 "",
		classic("ClusterPolicy", "", kinds("Widget")):                              "spec.rules[0].match.any[0].resources.kinds[0]: the cluster has no kind Widget yet",
		classic("ClusterPolicy", "validationFailureAction: enforce", kinds("Pod")): "spec.validationFailureAction: the lower-case actions are deprecated; write Audit or Enforce",
		classic("ClusterPolicy", "", "match: {resources: {kinds: [Deployment]}}, validate: {pattern: {spec: {replicas: '>1'}}}"): "spec.rules[0].validate: " +
			"replicas can also be changed through the subresource scale, which the rule does not match",
	} {
		if warnings, err := vetting.Vet(corpustest.Object(t, text), kube.NewTypes()); err != nil || strings.Join(warnings, "\n") != want {
			t.Errorf("%s\ngot %q and %v, want %q", text, warnings, err, want)
		}
	}
}

func TestAnExemptionOfKyvernosControllerGetsAWarning(t *testing.T) {
	text := classic("ClusterPolicy", "background: false", kinds("Secret")+", exclude: {any: [{subjects: [{kind: ServiceAccount, namespace: kyverno, name: kyverno-background-controller}]}]}")
	if warnings, err := vetting.Vet(corpustest.Object(t, text), kube.NewTypes()); err != nil || !strings.Contains(fmt.Sprint(warnings), "sanmon-generate") {
		t.Errorf("got %v, %v", warnings, err)
	}
}
