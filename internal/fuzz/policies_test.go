// Package fuzz holds the fuzz targets that need only exported names, so that one instrumented
// build serves them all. The others lie beside the fast paths that they compare with a reference.
package fuzz

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

const podSpec = `{"hostPID": false, "priority": 5, "volumes": [], "nodeSelector": {"a/b": "c"}, "containers": [
	{"name": "a", "image": "nginx:1.2", "args": ["x", "y"], "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": "500m"}}},
	{"name": "b", "image": "example.com/b", "securityContext": {"privileged": true}, "env": null}]}`

// volatile matches what may give another answer a moment later.
var volatile = regexp.MustCompile(`random|time|now|rand\.|uuid`)

// decide compiles policies and runs them on a Pod with spec. Whatever they are, nothing may panic,
// the Pod may not be changed in place, and the fields that the rules claim to read must be enough for their verdict.
func decide(t *testing.T, policies, spec string) (results int) {
	var batch manifest.Batch
	documents, _ := manifest.Parse("policy.yaml", []byte(policies))
	_ = new(manifest.Reader).Add(&batch, documents, false)
	set, err := load.Standard(load.Options{}).Load(batch.Sources)
	if err != nil && strings.Contains(err.Error(), "internal error") {
		t.Fatal(err)
	}
	value, _ := doc.Decode(spec)
	pod := doc.Object{"apiVersion": "v1", "kind": "Pod", "metadata": doc.Object{"name": "web", "namespace": "shop", "labels": doc.Object{"a": "b"}}, "spec": value}
	before, snapshot, world := doc.Hash(pod), engine.New(set.Rules), inventory.New(manifest.Batch{Sources: set.Inventory}.Objects()...).World()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	decisions := func(object doc.Object, stages ...policy.Stage) (lines []string) {
		for _, result := range snapshot.Run(ctx, policy.NewRequest(world, policy.Create, object), stages...).Results {
			if strings.HasPrefix(result.Message, "internal error") && result.Decision == policy.Error {
				t.Fatal(result.Message)
			}
			lines = append(lines, result.Rule.Name+" "+string(result.Decision))
		}
		return lines
	}
	results = len(decisions(pod))
	read, _ := snapshot.Fields(policy.NewRequest(world, policy.Create, pod), policy.Validate).Apply(pod).(doc.Object)
	if whole, part := decisions(pod, policy.Validate), decisions(read, policy.Validate); !slices.Equal(whole, part) && ctx.Err() == nil && !volatile.MatchString(policies) {
		t.Fatalf("%v on the whole object, but %v on %v", whole, part, read)
	}
	if doc.Hash(pod) != before {
		t.Fatal("the object was changed in place")
	}
	return results
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// fuzzForm fuzzes the text that form puts into policies. Each seed has to reach a rule.
func fuzzForm(f *testing.F, form func(text string) string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, podSpec)
	}
	f.Fuzz(func(t *testing.T, text, spec string) {
		if decide(t, form(text), spec) == 0 && spec == podSpec && slices.Contains(seeds, text) {
			t.Fatalf("no rule of this seed runs:\n%s", form(text))
		}
	})
}

// classic makes a policy of each rule, so that one which is refused leaves the others.
func classic(rules ...string) string {
	var text strings.Builder
	for i, rule := range rules {
		fmt.Fprintf(&text, "---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p%d, annotations: {pod-policies.kyverno.io/autogen-controllers: none}}, "+
			"spec: {background: false, rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, %s}]}}\n", i, rule)
	}
	return text.String()
}

func FuzzPatterns(f *testing.F) {
	fuzzForm(f, func(pattern string) string {
		return classic("validate: {pattern: {spec: "+pattern+"}}", "mutate: {patchStrategicMerge: {spec: "+pattern+"}}")
	},
		`{containers: [{(name): "a|b", image: "!*:latest & ?*", =(securityContext): {X(privileged): null}}]}`,
		`{^(containers): [{resources: {limits: {cpu: "<=1 | 2-3"}}}], priority: "1!-3", "<(hostPID)": false}`,
		`{containers: [{name: a, ports: [{containerPort: 81}], +(env): [], $patch: merge}], nodeSelector: {"a/*": "$(./../priority)"}}`,
	)
}

func FuzzVariables(f *testing.F) {
	fuzzForm(f, func(text string) string {
		return classic(
			`validate: {message: `+quoted(text)+`, deny: {conditions: {all: [{key: `+quoted(text)+`, operator: Equals, value: a}]}}}`,
			`validate: {foreach: [{list: "request.object.spec.containers", context: [{name: v, variable: {value: `+quoted(text)+`}}], pattern: {name: "{{ v }}"}}]}`,
			`mutate: {patchStrategicMerge: {metadata: {labels: {`+quoted(text)+`: `+quoted(text)+`}}}}`)
	},
		`{{ request.object.spec.containers[0].name }}`, `a {{ request.object.metadata.labels.{{ request.object.spec.containers[0].name }} || 'x' }} \{{ b }}`,
		`{{- element.image }} {{ elementIndex }} {{ @ }}`, `{{ images.containers.*.[registry, tag] | to_string(@) }} $(./../key)`,
	)
}

func FuzzConditions(f *testing.F) {
	fuzzForm(f, func(condition string) string {
		return classic(`validate: {deny: {conditions: {any: [{` + condition + `}]}}}`)
	},
		`key: "{{ request.object.spec.containers[].name }}", operator: AnyNotIn, value: ["a*", 1]`, `key: 1Gi, operator: GreaterThan, value: 1e3`,
		`key: 1h, operator: DurationLessThan, value: 60`, `key: 5, operator: AllIn, value: "1-10"`, `key: {a: 1}, operator: NotEquals, value: '["a"]'`,
		`key: 1.2.3, operator: LessThanOrEquals, value: 1.3.0`,
	)
}

func FuzzJSONPatches(f *testing.F) {
	fuzzForm(f, func(patch string) string { return classic(`mutate: {patchesJson6902: ` + quoted(patch) + `}`) },
		"- {op: add, path: /spec/containers/-/a~1b/3, value: 1}\n- {op: remove, path: /spec/containers/-1}",
		`[{"op": "copy", "from": "/spec", "path": "/spec/volumes/0"}, {"op": "test", "path": "/spec/a"}, {"op": "move", "from": "/spec/priority", "path": "/a"}]`,
	)
}

func FuzzMutatorPaths(f *testing.F) {
	fuzzForm(f, func(location string) string {
		// Mutators that disagree on a path are refused together, so the path's length picks one.
		kinds := [][3]string{
			{"v1", "Assign", "assign: {value: a}, pathTests: [{subPath: " + quoted(location) + ", condition: MustNotExist}]"},
			{"v1", "ModifySet", "values: {fromList: [x, z]}"},
			{"v1alpha1", "AssignImage", "assignTag: ':1'"},
		}
		kind := kinds[len(location)%len(kinds)]
		return fmt.Sprintf(`{apiVersion: mutations.gatekeeper.sh/%s, kind: %s, metadata: {name: m},
			spec: {applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}], location: %s, parameters: {%s}}}`, kind[0], kind[1], quoted(location), kind[2])
	}, `spec.containers[name:*].args`, `spec.containers[name: *].image`, `spec.containers[name:*].image`, `spec.containers[name:"a"].env[name: b].'x\'y'`, `spec.nodeSelector."a/b"`)
}

func FuzzPolicies(f *testing.F) {
	files, _ := filepath.Glob(filepath.Join(corpustest.Root(), "examples", "policies", "*.yaml"))
	for _, file := range files {
		f.Add(string(must(os.ReadFile(file))))
	}
	const match = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`
	f.Add(`{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: p}, spec: {` + match + `, mutations: [
		{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/a', value: [1]}]"}},
		{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{hostPID: true}}"}}]}}`)
	f.Add(`{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: p}, spec: {` + match + `, generate: [
		{template: {interpolate: cel, value: "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'a-(( object.metadata.name ))'}}"}}]}}`)
	f.Add(classic(`validate: {podSecurity: {level: restricted, version: v1.30, exclude: [{controlName: Seccomp, images: ["*"]}]}}`,
		`generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: "{{ request.namespace }}", data: {data: {a: b}}}`,
		`context: [{name: c, apiCall: {urlPath: "/api/v1/namespaces/shop/pods?labelSelector=a"}}], validate: {assert: {object: {(length(spec)): 1}}}`,
		`verifyImages: [{imageReferences: ["*"], attestors: [{count: 1, entries: [{keyless: {subject: a, issuer: b}}]}]}]`))
	f.Fuzz(func(t *testing.T, text string) { decide(t, text, podSpec) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
