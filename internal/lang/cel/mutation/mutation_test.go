package mutation

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// mutate applies expression, which is a JSON Patch if it is a list.
func mutate(t *testing.T, expression string, object doc.Object, options Options) (doc.Object, error) {
	t.Helper()
	spec := admissionv1.Mutation{PatchType: admissionv1.PatchTypeApplyConfiguration, ApplyConfiguration: &admissionv1.ApplyConfiguration{Expression: expression}}
	if strings.HasPrefix(expression, "[") {
		spec = admissionv1.Mutation{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: expression}}
	}
	var build policy.Build
	compiled := Compile(validation.NewCompiler(&build, &policy.Source{}, cel.Kubernetes(cel.Declarations{Patches: true})), nil, []admissionv1.Mutation{spec})
	if build.Failed() {
		t.Fatal(build.Err())
	}
	activation := cel.Start(t.Context(), cel.Input{Object: object}, cel.EvaluationBudget)
	defer activation.Release()
	return compiled[0].Apply(activation, object, options)
}

func TestApply(t *testing.T) {
	const (
		pod    = "apiVersion: v1\nkind: Pod\n"
		odd    = "apiVersion: example.com/v1\nkind: Odd\n"
		web    = "spec: {containers: [{name: web, args: [a]}]}"
		add    = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy'}]}}"
		setArg = "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'web', args: ['b']}]}}"
	)
	known := Options{Types: kube.NewTypes()}
	for name, test := range map[string]struct {
		object, expression string
		options            Options
		want, fault        string
	}{
		"keyed list":     {object: pod + web, expression: add, options: known, want: pod + "spec: {containers: [{name: web, args: [a]}, {name: proxy}]}"},
		"no schemas":     {object: pod + web, expression: add, want: pod + "spec: {containers: [{name: proxy}]}"},
		"atomic list":    {object: pod + web, expression: setArg, options: known, fault: "may not mutate atomic arrays, maps or structs: .spec.containers[0].args"},
		"atomic allowed": {object: pod + web, expression: setArg, options: Options{Types: known.Types, ReplaceAtomic: true}, want: pod + "spec: {containers: [{name: web, args: [b]}]}"},
		"wrong type":     {object: pod + web, expression: "Object{spec: Object.spec{hostPID: 'yes'}}", options: known, fault: ".spec.hostPID: expected boolean"},
		"dotted group": {
			object: "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role", expression: "Object{rule: 1}", options: known, fault: "field not declared",
		},
		"unknown kind has typed metadata": {
			object: odd + "metadata: {finalizers: [a]}\nspec: {list: [1], kept: 1}", options: known,
			expression: "Object{metadata: Object.metadata{finalizers: ['b']}, spec: Object.spec{list: [2]}}",
			want:       odd + "metadata: {finalizers: [a, b]}\nspec: {list: [2], kept: 1}",
		},
		"values of every sort": {
			object:     odd + web,
			expression: "Object{a: [], c: {'k': 1.5}, d: object.spec.containers.map(c, c), e: 1u, f: object.spec.containers[0].args + ['b']}",
			want:       odd + web + "\na: []\nc: {k: 1.5}\nd: [{name: web, args: [a]}]\ne: 1\nf: [a, b]",
		},
		"nested literal":     {object: odd, expression: "Object{a: [{'k': 1}]}", fault: "cannot hold another"},
		"nested patch value": {object: odd, expression: "[JSONPatch{op: 'add', path: '/a', value: [{'k': [1]}]}]", want: odd + "a: [{k: [1]}]"},
		"patch values": {
			object: odd, expression: "[JSONPatch{op: 'add', path: '/a~1b', value: Object.a{b: null, c: 9007199254740993}}, JSONPatch{op: 'add', path: '/d', value: null}]",
			want: odd + "a/b: {b: null, c: 9007199254740993}\nd: null",
		},
		"move":           {object: odd + "a: 1", expression: "[JSONPatch{op: 'move', from: '/a', path: '/b'}]", want: odd + "b: 1"},
		"failed test":    {object: odd + "a: 1", expression: "[JSONPatch{op: 'remove', path: '/kind'}, JSONPatch{op: 'test', path: '/a', value: 2}]", want: odd + "a: 1"},
		"no parent":      {object: odd, expression: "[JSONPatch{op: 'add', path: '/a/b', value: 1}]", fault: "JSON Patch: add operation does not apply"},
		"unknown op":     {object: odd, expression: "[JSONPatch{op: 'put', path: '/a', value: 1}]", fault: "JSON Patch: Unexpected kind: put"},
		"key is no text": {object: odd, expression: "[JSONPatch{op: 'add', path: '/a', value: {1: 2}}]", fault: "could not marshal to JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			object := corpustest.Object(t, test.object)
			got, err := mutate(t, test.expression, object, test.options)
			if test.fault != "" {
				if err == nil || !strings.Contains(err.Error(), test.fault) {
					t.Errorf("got %v, want the error %q", err, test.fault)
				}
			} else if err != nil || !doc.Equal(got, corpustest.Object(t, test.want)) {
				t.Errorf("got %v, %v\nwant %s", got, err, test.want)
			}
			if !doc.Equal(object, corpustest.Object(t, test.object)) {
				t.Errorf("the input became %v", object)
			}
		})
	}
}

func TestTreePatchesAgreeWithLibrary(t *testing.T) {
	object := corpustest.Object(t, `{a: {b: [1, {a: x}, null], "0": x, "": null}, b: [], a/b: x}`)
	keys := []string{"a", "a", "a", "b", "b", "0", "1", "2", "3", "-", "-1", "01", "", "a~1b"}
	values := []*any{nil, new(any), new(any("x")), new(any(int64(1))), new(any([]any{"x"})), new(any(doc.Object{"a": "x"}))}
	random := rand.New(rand.NewPCG(1, 2))
	plain := 0
	for range 20000 {
		operations := make([]operation, 1+random.IntN(2))
		for i := range operations {
			operations[i] = operation{Op: []string{"add", "replace", "remove", "test"}[random.IntN(4)], Value: values[random.IntN(len(values))]}
			for range 1 + random.IntN(3) {
				operations[i].Path += "/" + keys[random.IntN(len(keys))]
			}
		}
		if _, ok := operations[0].applyPlain(object); !ok {
			continue
		}
		plain++
		got, gotErr := applyPatch(object, operations)
		want, wantErr := applyEncoded(object, operations)
		if !doc.Equal(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			patch, _ := doc.From(operations)
			t.Fatalf("%v\ngot  %v, %v\nwant %v, %v", patch, got, gotErr, want, wantErr)
		}
	}
	if plain < 1000 {
		t.Errorf("only %d patches began on the tree", plain)
	}
}
