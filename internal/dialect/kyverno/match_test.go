package kyverno_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/policy"
)

func subresource(resource, name, kind string) func(*policy.Request) {
	return func(request *policy.Request) {
		request.Resource.Resource, request.SubResource, request.Kind.Kind = resource, name, kind
	}
}

func exception(fields string) string {
	return `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: ops},
  spec: {exceptions: [{policyName: p, ruleNames: ["r*"]}], match: {any: [{resources: {kinds: [Pod], operations: [DELETE]}}]}, ` + fields + `}}`
}

func TestMatching(t *testing.T) {
	const bindings = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a, namespace: shop}, roleRef: {kind: Role, name: cook}, subjects: [{kind: ServiceAccount, name: bot}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: lab}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: Group, name: staff}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: c}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: staff}]}`
	const namespace = `{kind: Namespace, metadata: {name: shop, namespace: null}}`
	exec := subresource("pods", "exec", "PodExecOptions")
	var scenarios []scenario
	for _, row := range []struct {
		blocks, object string
		prepare        func(*policy.Request)
		matches        bool
	}{
		{`match: {resources: {kinds: [v1/Pod]}}`, "", nil, true},
		{`match: {resources: {kinds: [apps/v1/Pod]}}`, "", nil, false},
		{`match: {resources: {kinds: [Pod]}}`, "", exec, false},
		{`match: {resources: {kinds: ["*"]}}`, "", exec, false},
		{`match: {resources: {kinds: [Pod/exec]}}`, "", exec, true},
		{`match: {resources: {kinds: [v1/Pod.exec]}}`, "", exec, true},
		{`match: {resources: {kinds: [Widget/scale]}}`, "", subresource("widgets", "scale", "Scale"), true},
		{`match: {resources: {kinds: [Gadget/scale]}}`, "", subresource("widgets", "scale", "Scale"), false},
		{`match: {resources: {kinds: ["*/*"]}}`, "", exec, true},
		{`match: {resources: {kinds: [Pod]}}`, "", subresource("pods", "ephemeralcontainers", "Pod"), true},
		{`match: {resources: {kinds: [Pod/exec]}}`, "", subresource("pods", "ephemeralcontainers", "Pod"), false},
		{`match: {resources: {kinds: [Pod/*]}}`, "", subresource("pods", "ephemeralcontainers", "Pod"), true},
		{`match: {resources: {kinds: [Pod/*]}}`, "", nil, false},
		{`match: {resources: {kinds: [Pod/*]}}`, "", fromCLI, true},
		{`match: {resources: {kinds: ["*/*"]}}`, "", nil, true},
		{`match: {any: [{resources: {kinds: [Pod/*]}}, {resources: {kinds: [Pod], names: [db]}}]}`, "", nil, true},
		{`match: {resources: {kinds: [Pod], operations: [CREATE]}}`, "", deleting, false},
		{`match: {resources: {kinds: [Pod], names: ["job-*"]}}`, `metadata: {name: "", generateName: job-}`, nil, true},
		{`match: {resources: {kinds: [Pod], selector: {matchLabels: {"x.io/*": "?*"}}}}`, `metadata: {labels: {x.io/a: b}}`, nil, true},
		{`match: {resources: {kinds: [Pod], annotations: {a: "b*"}}}`, `metadata: {annotations: {a: bc}}`, nil, true},
		{`match: {resources: {kinds: [Namespace], namespaces: [shop]}}`, namespace, nil, true},
		{`match: {resources: {kinds: [Namespace], namespaceSelector: {}}}`, namespace, nil, false},
		{`match: {resources: {kinds: [Pod], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}}`, "", nil, true},
		{`match: {all: [{resources: {kinds: [Pod]}}, {resources: {kinds: [Pod], names: [db]}}]}`, "", nil, false},
		{`exclude: {all: [{resources: {namespaces: [shop]}}, {resources: {names: [db]}}]}`, "", nil, true},
		{`exclude: {any: [{resources: {namespaces: [shop]}}, {resources: {names: [db]}}]}`, "", nil, false},
		{`exclude: {}`, "", nil, true},
		{`match: {resources: {kinds: [Pod]}, subjects: [{kind: User, name: ann}]}`, "", nil, true},
		{`match: {resources: {kinds: [Pod]}, subjects: [{kind: User, name: ann}]}`, "", sentBy("bob"), false},
		{`exclude: {subjects: [{kind: User, name: ann}]}`, "", nil, true},
		{`exclude: {subjects: [{kind: ServiceAccount, namespace: shop, name: "b*"}]}`, "", sentBy("system:serviceaccount:shop:bot"), false},
		{`exclude: {roles: ["shop:cook"]}`, "", sentBy("system:serviceaccount:shop:bot"), false},
		{`exclude: {clusterRoles: [view]}`, "", sentBy("ann", "staff"), false},
		{`exclude: {clusterRoles: [edit]}`, "", sentBy("ann", "staff"), true},
	} {
		s := scenario{name: row.blocks, rule: row.blocks + "\n" + says("x"), object: row.object, others: bindings, prepare: row.prepare, want: noMatch}
		if row.matches {
			s.want = violation
		}
		scenarios = append(scenarios, s)
	}
	play(t, append(scenarios,
		scenario{name: "a Policy in its namespace", header: `{kind: Policy, metadata: {namespace: shop}}`, rule: says("x"), want: violation},
		scenario{name: "a Policy elsewhere", header: `{kind: Policy, metadata: {namespace: lab}}`, rule: says("x"), want: noMatch},
		scenario{name: "roles as variables", rule: says("{{ request.clusterRoles }}."), others: bindings, prepare: sentBy("ann", "staff"), want: violation, message: `["view"].`},
	))
}

func TestExceptions(t *testing.T) {
	const named = `conditions: {any: [{key: "{{ request.object.spec.owner }}", operator: Equals, value: ops}]}`
	play(t, []scenario{
		{name: "it ignores operations", rule: says("x"), others: exception(""), want: skip, message: "ops/e"},
		{name: "its conditions hold", rule: says("x"), others: exception(named), object: `spec: {owner: ops}`, want: skip},
		{name: "its conditions are in error", rule: says("x"), others: exception(named), want: violation},
		{name: "it is for another policy", header: `metadata: {name: q}`, rule: says("x"), others: exception(""), want: violation},
		{name: "a Policy is named with its namespace", header: `{kind: Policy, metadata: {namespace: shop}}`, rule: says("x"), others: exception(""), want: violation},
		{name: "preconditions come first", rule: `{preconditions: [{key: "{{ request.x }}", operator: Equals, value: 1}], validate: {deny: {}}}`, others: exception(""), want: failure},
		{name: "it holds back a mutation", rule: `mutate: {patchStrategicMerge: {spec: {a: 1}}}`, others: exception(""), want: skip},
	})
}

func TestAutogen(t *testing.T) {
	const deployment, cronJob = `{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {a: 2}}}}`, `{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {a: 2}}}}}}`
	const wantsOne = `validate: {pattern: {spec: {a: 1}}}`
	only := func(kinds string) string {
		return `metadata: {annotations: {pod-policies.kyverno.io/autogen-controllers: "` + kinds + `"}}`
	}
	play(t, []scenario{
		{name: "a controller", rule: wantsOne, object: deployment, want: violation, message: "rule autogen-r failed at path /spec/template/spec/a/"},
		{name: "a CronJob", rule: wantsOne, object: cronJob, want: violation, message: "rule autogen-cronjob-r failed at path /spec/jobTemplate/spec/template/spec/a/"},
		{name: "text is rewritten", rule: says("request.object.spec.a is {{ request.object.spec.a }}"), object: deployment, want: violation, message: "request.object.spec.template.spec.a is 2"},
		{name: "so is CEL", rule: `validate: {cel: {expressions: [{expression: "object.spec.a == 1"}]}}`, object: cronJob, want: violation},
		{name: "a long name", rule: "name: " + strings.Repeat("n", 60) + "\n" + wantsOne, object: deployment, want: violation, message: " autogen-" + strings.Repeat("n", 55) + " "},
		{name: "names turn it off", rule: "match: {resources: {kinds: [Pod], names: [web]}}\n" + wantsOne, object: deployment, want: noMatch},
		{name: "other kinds turn it off", rule: "match: {resources: {kinds: [Pod, Service]}}\n" + wantsOne, object: deployment, want: noMatch},
		{name: "none", header: only("none"), rule: wantsOne, object: deployment, want: noMatch},
		{name: "some", header: only("Job,CronJob"), rule: wantsOne, object: cronJob, want: violation},
		{name: "others", header: only("Job,CronJob"), rule: wantsOne, object: deployment, want: noMatch},
		{name: "a mutation", rule: `mutate: {patchStrategicMerge: {spec: {b: 1}}}`, object: deployment, want: allow, inspect: patches("spec template spec", `{a: 2, b: 1}`)},
		{name: "a JSON patch", rule: `mutate: {patchesJson6902: "[{\"op\": \"add\", \"path\": \"/a\", \"value\": 1}]"}`, object: deployment, want: noMatch},
	})
}
