package classicchange_test

import (
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

// TestQuirksHideNoFault offers each quirk the difference that it names, and a wrong result that looks like it.
func TestQuirksHideNoFault(t *testing.T) {
	pod := corpustest.Object(t, `{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop},
		spec: {containers: [{name: a, image: a, ports: [{containerPort: 80}, {containerPort: 80}, {containerPort: 81}]}, {name: b, image: b}]}}`)
	patched := func(operations string) form.Side {
		side := form.Side{Decision: policy.Allow}
		for _, operation := range doc.Get[[]any](corpustest.Object(t, "{apiVersion: v1, kind: Patch, operations: ["+operations+"]}"), "operations") {
			side.Patch = append(side.Patch, doc.Get[doc.Object](operation))
		}
		return side
	}
	const (
		tty     = "{op: add, path: /spec/containers/1/tty, value: true}"
		missing = `failed to resolve a at path /mutate/patchStrategicMerge/spec/hostname: Unknown key "a" in path`
	)
	examples := readExamples(t, "testdata/merge.yaml")
	for _, c := range []struct {
		quirk, example    string
		old, named, wrong form.Side
	}{
		{"merge-order", "pull-policy", patched(tty + ", {op: move, from: /spec/containers/1, path: /spec/containers/0}"),
			patched(tty), patched("{op: add, path: /spec/containers/0/tty, value: true}")},
		{"duplicate-keys", "keyed-lists", patched("{op: remove, path: /spec/containers/0/ports/0}"),
			patched(""), patched("{op: remove, path: /spec/containers/0/ports/2}")},
		{"number-or-text", "copied-object", patched("{op: add, path: /spec/priority, value: '2'}"),
			patched("{op: add, path: /spec/priority, value: 2}"), patched("{op: add, path: /spec/priority, value: 3}")},
		{"needless-error", "from-config-map", form.Side{Decision: policy.Error, Message: missing},
			patched(""), patched("{op: add, path: /spec/hostname, value: ''}")},
	} {
		t.Run(c.quirk, func(t *testing.T) {
			findings := examples[slices.IndexFunc(examples, func(e example) bool { return e.Name == c.example })].convert(t).Findings
			i := slices.IndexFunc(findings, func(f convert.Finding) bool { return f.Name == c.quirk })
			if i < 0 {
				t.Fatalf("%s does not meet the quirk", c.example)
			}
			request := policy.NewRequest(inventory.New().World(), policy.Create, pod)
			if !findings[i].Explains(form.Witness{Request: request, Old: c.old, New: c.named}) {
				t.Error("it does not explain what it names")
			}
			if findings[i].Explains(form.Witness{Request: request, Old: c.old, New: c.wrong}) {
				t.Error("it explains a wrong result")
			}
			if findings[i].Explains(form.Witness{Request: request, Old: form.Side{Decision: policy.Violation}, New: patched("")}) {
				t.Error("it explains a violation that the output misses")
			}
		})
	}
}
