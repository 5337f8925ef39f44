package kyvernocel_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

func mutating(spec string, mutations ...string) string {
	return document("MutatingPolicy", spec+"mutations: ["+strings.Join(mutations, ", ")+"]")
}

func applying(expression string) string {
	return `{patchType: ApplyConfiguration, applyConfiguration: {expression: "` + expression + `"}}`
}

func patching(path, value string) string {
	return `{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '` + path + `', value: ` + value + `}]"}}`
}

func TestMutation(t *testing.T) {
	pullAlways := applying("Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, imagePullPolicy: 'Always'})}}")
	command := applying("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'main', command: ['sh']}]}}")
	const pulling = `[{name: main, image: "till:4", imagePullPolicy: Always}]`
	for _, c := range []struct {
		decisionCase
		path, value string
	}{
		{decisionCase{name: "apply", policies: mutating(onPods, pullAlways), want: passed}, "spec.containers", pulling},
		{decisionCase{name: "autogen", policies: mutating(onPods, pullAlways), object: deployment, want: passed}, "spec.template.spec.containers", pulling},
		{decisionCase{name: "autogen for a CronJob", policies: mutating(onPods, pullAlways), object: cronJob, want: passed}, "spec.jobTemplate.spec.template.spec.containers", pulling},
		{decisionCase{name: "autogen leaves a patch as it is", policies: mutating(onPods, patching("/spec/x", "1")), object: deployment, want: passed}, "spec.x", "1"},
		{decisionCase{name: "each sees the last, but variables stay", want: passed, policies: mutating(onPods+`variables: [{name: count, expression: size(object.spec)}], `,
			patching("/spec/a", "variables.count"), patching("/spec/b", "[variables.count, size(object.spec)]"))}, "spec.b", "[1, 2]"},
		{decisionCase{name: "conditions see variables", want: skipped, policies: mutating(onPods+
			`variables: [{name: go, expression: "false"}], matchConditions: [{name: c, expression: variables.go}], `, patching("/spec/x", "1"))}, "spec.x", "null"},
		{decisionCase{name: "an error undoes all", want: "error: failed to evaluate policy: no such key: absent",
			policies: mutating(onPods, patching("/spec/x", "1"), patching("/spec/y", "object.absent"))}, "spec.x", "null"},
		{decisionCase{name: "no change", policies: mutating(onPods, patching("/kind", "'Pod'")), want: "skip: no change"}, "kind", "Pod"},
		{decisionCase{name: "no change in the CLI", policies: mutating(onPods, patching("/kind", "'Pod'")), change: fromCLI, want: passed}, "kind", "Pod"},
		{decisionCase{name: "nothing to change", policies: mutating(onPods, pullAlways), change: deletion, want: skipped}, "kind", "null"},
		{decisionCase{name: "atomic fields", policies: mutating(onPods+"evaluation: {useServerSideApply: true}, ", command), want: passed}, "spec.containers.0.command", "[sh]"},
		{decisionCase{name: "an exception", policies: mutating(onPods, pullAlways) + exceptionTo("MutatingPolicy", "name: a", ""),
			want: "skip: rule is skipped due to policy exception: a"}, "spec.containers.0.imagePullPolicy", "null"},
		{decisionCase{name: "the request's namespace is not patched in", policies: mutating(onPods, pullAlways), want: passed,
			change: func(r *policy.Request) { r.Object = doc.Delete(r.Object, doc.Path{"metadata", "namespace"}) }}, "metadata.namespace", "null"},
	} {
		t.Run(c.name, func(t *testing.T) { wantAt(t, c.decide(t).Object, c.path, c.value) })
	}
}

func TestMutationErrorsFollowTheFailurePolicy(t *testing.T) {
	for failurePolicy, want := range map[string]bool{"Fail": true, "Ignore": false} {
		verdict := run(t, mutating(onPods+"failurePolicy: "+failurePolicy+", ", patching("/absent/x", "1")), creation(t, pod))
		if verdict.Results[0].Decision != policy.Error || verdict.Denied() != want {
			t.Errorf("%s: %s, denied = %v", failurePolicy, summary(verdict), verdict.Denied())
		}
	}
}

func TestMutatingExistingObjects(t *testing.T) {
	const configMaps = `resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`
	targeting := func(constraints, more string) string {
		return mutating(onPods+more+"evaluation: {mutateExisting: {enabled: true}}, targetMatchConstraints: {"+constraints+"}, ",
			patching("/data/k", "string(object.metadata.name) + '-' + string(request.object.metadata.name)"))
	}
	namespaced := strings.NewReplacer("MutatingPolicy", "NamespacedMutatingPolicy", "{name: p}", "{name: p, namespace: shop}").Replace
	for _, c := range []struct {
		decisionCase
		targets string
	}{
		{decisionCase{name: "all", policies: targeting(configMaps, ""), want: passed}, "a b c"},
		{decisionCase{name: "by label", policies: targeting(configMaps+`, objectSelector: {matchLabels: {shared: "yes"}}`, ""), want: passed}, "a"},
		{decisionCase{name: "by namespace", policies: targeting(configMaps+`, namespaceSelector: {matchLabels: {tier: gold}}`, ""), want: passed}, "a b"},
		{decisionCase{name: "by condition", policies: targeting(configMaps, `targetMatchConditions: [{name: c, expression: "object.data.k == 'two'"}], `), want: passed}, "b"},
		{decisionCase{name: "by a list", policies: targeting(`expression: "resource.List('v1', 'configmaps', object.metadata.namespace)"`, ""), want: passed}, "a b"},
		{decisionCase{name: "by an object", policies: targeting(`expression: "resource.Get('v1', 'configmaps', 'vault', 'c')"`, ""), want: passed}, "c"},
		{decisionCase{name: "none", policies: targeting(`expression: "resource.Get('v1', 'configmaps', 'vault', 'gone')"`, ""), want: "skip: no target"}, ""},
		{decisionCase{name: "not triggered", policies: targeting(configMaps, "matchConditions: ["+never+"], "), want: skipped}, ""},
		{decisionCase{name: "a dry run", policies: targeting(configMaps, ""), change: dryRun, want: noResult}, ""},
		{decisionCase{name: "an exception is about the target", want: passed, policies: targeting(configMaps, "") +
			exceptionTo("MutatingPolicy", "name: e", `matchConditions: [{name: c, expression: "object.metadata.name == 'b'"}]`)}, "a c"},
		{decisionCase{name: "namespaced", policies: namespaced(targeting(configMaps, "")), want: passed}, "a b"},
		{decisionCase{name: "namespaced, naming an object elsewhere", policies: namespaced(targeting(`expression: "resource.Get('v1', 'configmaps', 'a').transformMap(k, v, k != 'metadata', v)"`, "")),
			want: `error: failed to fetch targets: a policy in namespace "shop" cannot mutate a ConfigMap outside it`}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			var names []string
			for _, result := range c.decide(t).Results {
				for _, target := range result.Targets {
					names = append(names, kube.Name(target.Before))
					wantAt(t, target.After, "data.k", kube.Name(target.Before)+"-till")
				}
			}
			if got := strings.Join(names, " "); got != c.targets {
				t.Errorf("targets %q, want %q", got, c.targets)
			}
		})
	}
}
