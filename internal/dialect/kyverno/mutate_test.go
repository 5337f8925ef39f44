package kyverno_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// patches checks the value at a path, whose keys are separated by spaces.
func patches(path, want string) func(*testing.T, policy.Result) {
	return func(t *testing.T, result policy.Result) {
		t.Helper()
		equalAt(t, result.Patched, path, want)
	}
}

func TestStrategicMerge(t *testing.T) {
	var scenarios []scenario
	for _, row := range []struct{ patch, spec, want string }{
		{`{a: 1, b: null, c: {}}`, `{b: 2}`, `{a: 1}`},
		{`{a: 1}`, `{a: 1}`, ``},
		{`{a: 1, b: "1"}`, `{a: "2", b: 2}`, `{a: "1", b: "1"}`},
		{`{+(a): 1, +(b): 1}`, `{a: 2}`, `{a: 2, b: 1}`},
		{`{(a): "x*", b: 1}`, `{a: z}`, ``},
		{`{(a): true, b: 1}`, `{a: true}`, `{a: true, b: 1}`},
		{`{tolerations: [{key: a}]}`, `{tolerations: [{key: b}]}`, `{tolerations: [{key: a}]}`},
		{`{containers: [{name: b, image: new}, {name: c}]}`, `{containers: [{name: a}, {name: b, tty: true}]}`, `{containers: [{name: b, image: new, tty: true}, {name: c}, {name: a}]}`},
		{`{containers: [{name: a, $patch: delete}]}`, `{containers: [{name: a}, {name: b}]}`, `{containers: [{name: b}]}`},
		{`{containers: [{(image): "*:latest", tty: true}]}`, `{containers: [{name: a, image: "a:1"}, {name: b, image: "b:latest"}]}`, `{containers: [{name: b, image: "b:latest", tty: true}, {name: a, image: "a:1"}]}`},
		{`{containers: [{(name): a, tty: true}, {(name): b, stdin: true}]}`, `{containers: [{name: a}, {name: b}]}`, `{containers: [{name: a, tty: true}, {name: b, stdin: true}]}`},
		{`{containers: [{<(image): "corp/*"}], a: 1}`, `{containers: [{name: a, image: other/a}]}`, ``},
		{`{containers: [{<(image): "corp/*"}], a: 1}`, `{containers: [{name: a, image: x}, {name: b, image: corp/b}]}`, `{a: 1, containers: [{name: a, image: x}, {name: b, image: corp/b}]}`},
		{`{a: "{{ @ }}-x", b: "{{ length(request.name) }}"}`, `{a: z}`, `{a: z-x, b: 3}`},
	} {
		s := scenario{name: row.patch + " on " + row.spec, rule: "mutate: {patchStrategicMerge: {spec: " + row.patch + "}}", object: "spec: " + row.spec, want: skip}
		if row.want != "" {
			s.want, s.message, s.inspect = allow, "mutated Pod/web in namespace shop", patches("spec", row.want)
		}
		scenarios = append(scenarios, s)
	}
	play(t, scenarios)
}

func TestMutations(t *testing.T) {
	const containers = `list: request.object.spec.containers`
	play(t, []scenario{
		{name: "a JSON patch with variables", rule: `mutate: {patchesJson6902: "- {op: add, path: /spec/a/b/-, value: {{ request.name }} }\n- {op: remove, path: /x/y}"}`, want: allow, inspect: patches("spec", `{a: {b: [web]}}`)},
		{name: "a JSON patch that does not apply", rule: `mutate: {patchesJson6902: "- {op: replace, path: /x, value: 1}"}`, want: failure, message: "failed to patch resource"},
		{name: "the wrong structure", rule: `mutate: {patchStrategicMerge: {spec: {a: {b: 1}}}}`, object: `spec: {a: 1}`, want: failure},
		{name: "a loop keeps the order", rule: `mutate: {foreach: [{` + containers + `, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "{{ elementIndex }}"}]}}}]}`, object: threeContainers,
			want: allow, inspect: patches("spec containers", `[{name: a, image: "0"}, {name: b, image: "1"}, {name: c, image: "2"}]`)},
		{name: "a descending loop", object: threeContainers, want: allow, inspect: patches("spec containers", `[{name: b, image: "b:1"}]`),
			rule: `mutate: {foreach: [{` + containers + `, order: Descending, preconditions: {all: [{key: "{{ element.image }}", operator: Equals, value: "*:latest"}]}, patchesJson6902: "- {op: remove, path: '/spec/containers/{{ elementIndex }}'}"}]}`},
		{name: "a loop sees the one before", object: threeContainers, want: allow, inspect: patches("spec b", `c`),
			rule: `mutate: {foreach: [{` + containers + `, order: Ascending, patchStrategicMerge: {spec: {a: "{{ element.name }}"}}}, {list: request.object.spec.a, patchStrategicMerge: {spec: {b: "{{ element }}"}}}]}`},
		{name: "not on DELETE", rule: `mutate: {patchStrategicMerge: {a: 1}}`, prepare: deleting, want: noMatch},
		{name: "validation sees the result", want: allow, message: "passed",
			header: `spec: {rules: [{name: v, match: {resources: {kinds: [Pod]}}, validate: {pattern: {a: 1}}}, {name: m, match: {resources: {kinds: [Pod]}}, mutate: {patchStrategicMerge: {a: 1}}}]}`},
	})
}

func TestTargets(t *testing.T) {
	rule := func(target string) string {
		return `mutate: {targets: [{apiVersion: v1, kind: ConfigMap, ` + target + `}], patchStrategicMerge: {data: {colour: "{{ @ }} {{ request.name }} {{ target.metadata.name }}"}}}`
	}
	changed := func(t *testing.T, result policy.Result) {
		t.Helper()
		if len(result.Targets) != 1 || result.Patched != nil {
			t.Fatalf("got %d targets and the patched object %v", len(result.Targets), result.Patched)
		}
		equalAt(t, result.Targets[0].After, "data colour", "green web settings")
	}
	play(t, []scenario{
		{name: "by name", rule: rule(`namespace: lab, name: settings`), others: settingsMap, want: allow, inspect: changed},
		{name: "by wildcard and label", rule: rule(`name: "set*", selector: {matchLabels: {shared: "{{ to_string(request.name == 'web') }}"}}`), others: settingsMap, want: allow, inspect: changed},
		{name: "held back", rule: rule(`preconditions: {all: [{key: "{{ target.data.colour }}", operator: Equals, value: red}]}`), others: settingsMap, want: skip},
		{name: "missing", rule: rule(`namespace: lab, name: settings`), want: failure, message: "not found"},
		{name: "a Policy stays in its namespace", header: `{kind: Policy, metadata: {namespace: shop}}`, rule: rule(`name: "*"`), others: settingsMap, want: skip},
	})
}

func generates(names []string, path, want string) func(*testing.T, policy.Result) {
	return func(t *testing.T, result policy.Result) {
		t.Helper()
		if len(result.Generated) != len(names) {
			t.Fatalf("generated %s", encode(result.Generated))
		}
		for i, object := range result.Generated {
			if got := kube.Namespace(object) + "/" + kube.Name(object); got != names[i] {
				t.Errorf("generated %s, want %s", got, names[i])
			}
			equalAt(t, object, path, want)
			equalAt(t, object, "metadata labels generate.kyverno.io/rule-name", "r")
		}
	}
}

func TestGeneration(t *testing.T) {
	const configMap = `apiVersion: v1, kind: ConfigMap, namespace: "{{ request.namespace }}", `
	const overwrite = `apiVersion: v1, kind: ConfigMap, namespace: lab, name: settings, data: {data: {a: b}}`
	play(t, []scenario{
		{name: "data", rule: `generate: {` + configMap + `name: a, data: {data: {for: "{{ request.name }}"}}}`, want: allow, inspect: generates([]string{"shop/a"}, "data", `{for: web}`)},
		{name: "clone", rule: `generate: {` + configMap + `name: a, clone: {namespace: lab, name: settings}}`, others: settingsMap, want: allow, inspect: generates([]string{"shop/a"}, "data colour", `green`)},
		{name: "no source", rule: `generate: {` + configMap + `name: a, clone: {namespace: lab, name: settings}}`, want: failure, message: "not found"},
		{name: "cloneList", rule: `generate: {namespace: shop, cloneList: {namespace: lab, kinds: [v1/ConfigMap], selector: {matchLabels: {shared: "true"}}}}`, others: settingsMap, want: allow, inspect: generates([]string{"shop/settings"}, "kind", `ConfigMap`)},
		{name: "foreach", rule: `generate: {foreach: [{list: request.object.spec.containers, ` + configMap + `name: "{{ element.name }}", data: {}}]}`, object: threeContainers, want: allow, inspect: generates([]string{"shop/a", "shop/b", "shop/c"}, "apiVersion", `v1`)},
		{name: "an existing target", rule: `generate: {` + overwrite + `}`, others: settingsMap, want: skip},
		{name: "with synchronize", rule: `generate: {synchronize: true, ` + overwrite + `}`, others: settingsMap, want: allow},
		{name: "a dry run", rule: `generate: {` + overwrite + `}`, prepare: func(r *policy.Request) { r.DryRun = true }, want: skip},
		{name: "a DELETE that was not asked for", rule: `generate: {` + overwrite + `}`, prepare: deleting, want: noMatch},
		{name: "a DELETE that was", rule: "match: {resources: {kinds: [Pod], operations: [DELETE]}}\ngenerate: {" + overwrite + `}`, prepare: deleting, want: allow},
		{name: "a loop over what was deleted", object: threeContainers, prepare: deleting, want: allow, inspect: generates([]string{"shop/a"}, "kind", `ConfigMap`),
			rule: "match: {resources: {kinds: [Pod], operations: [DELETE]}}\n" + `generate: {foreach: [{list: "request.object.spec.containers[0]", ` + configMap + `name: "{{ element.name }}", data: {}}]}`},
		{name: "a Policy stays in its namespace", header: `{kind: Policy, metadata: {namespace: shop}}`, rule: `generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: "{{ request.name }}", data: {}}`, want: failure, message: "cannot reach"},
	})
}

func TestAnOuterLoopsEntryReadsTheInnerElement(t *testing.T) {
	play(t, []scenario{{
		name: "ports", object: `spec: {containers: [{name: a, ports: [{hostPort: 80}]}]}`, want: violation,
		rule: `validate: {foreach: [{list: request.object.spec.containers, context: [{name: port, variable: {jmesPath: element.hostPort, default: 0}}],
  foreach: [{list: element.ports, deny: {conditions: {any: [{key: "{{ port }}", operator: NotEquals, value: 0}]}}}]}]}`,
	}})
}

func TestCleanup(t *testing.T) {
	const header = `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, spec: {schedule: "0 * * * *", match: {any: [{resources: {kinds: [Pod]}}]},
  exclude: {any: [{resources: {names: [keep]}}]}, conditions: {all: [{key: "{{ target.status.phase }}", operator: Equals, value: Failed}]}}}`
	play(t, []scenario{
		{name: "due", header: header, object: `status: {phase: Failed}`, want: violation, inspect: acts(policy.ActionObserve, false)},
		{name: "not due", header: header, object: `status: {phase: Running}`, want: allow},
		{name: "excluded", header: header, object: `metadata: {name: keep}`, want: noMatch},
		{name: "unknown", header: header, want: failure},
	})
}

func BenchmarkMutations(b *testing.B) {
	_, pods := benchmarkSet(b)
	for name, mutate := range map[string]string{
		"anchors":    `{patchStrategicMerge: {metadata: {labels: {+(team): none}}, spec: {containers: [{(name): "*", imagePullPolicy: Always}]}}}`,
		"foreach":    `{foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", resources: {limits: {+(cpu): 1}}}]}}}]}`,
		"JSON patch": `{patchesJson6902: "- {op: add, path: /spec/tolerations/-, value: {key: a}}"}`,
	} {
		rule := parse(b, `{name: r, match: {resources: {kinds: [Pod]}}, mutate: `+mutate+`}`)
		snapshot := engine.New(compile(b, []*policy.Source{{Object: clusterPolicy("p", rule)}}))
		b.Run(name, func(b *testing.B) { benchmark(b, snapshot, policy.Mutate, pods) })
	}
}
