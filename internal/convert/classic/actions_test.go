package classic_test

import (
	"fmt"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

func TestOverridesBlockWhatTheirSourceBlocks(t *testing.T) {
	var namespaces, objects []doc.Object
	for _, name := range []string{"dev-a", "dev-b", "prod-a", "prod-b"} {
		namespaces = append(namespaces, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name, "labels": doc.Object{"tier": name[len(name)-1:]}}})
		objects = append(objects, doc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": doc.Object{"name": "s", "namespace": name}})
	}
	objects = append(append(objects, namespaces...), doc.Object{"apiVersion": "v1", "kind": "Node", "metadata": doc.Object{"name": "dev-a"}})
	world := inventory.New(namespaces...).World()
	const names, selector = `namespaces: ["dev-*"]`, `namespaceSelector: {matchLabels: {tier: a}}`
	for usual, other := range map[string]string{"Audit": "Enforce", "Enforce": "Audit"} {
		for _, where := range []string{names, selector, names + ", " + selector} {
			c := translate(t, form.KyvernoCEL, corpustest.Parse(t, policyHead+fmt.Sprintf(` - {name: r, match: {any: [{resources: {kinds: [Secret, Namespace, Node]}}]},
    validate: {failureAction: %s, failureActionOverrides: [{action: %s, %s}], allowExistingViolations: false, deny: {}}}`, usual, other, where))[0])
			seen := map[bool]bool{}
			for _, object := range objects {
				for _, operation := range []policy.Operation{policy.Create, policy.Update, policy.Delete} {
					blocks := func(rules *engine.Snapshot) bool {
						request := policy.NewRequest(world, operation, object)
						if operation == policy.Update {
							request.OldObject = object
						}
						return slices.ContainsFunc(rules.Run(t.Context(), request).Results, func(result policy.Result) bool { return result.Blocks() })
					}
					if seen[blocks(c.old)] = true; blocks(c.old) != blocks(c.new) {
						t.Errorf("%s where %s: %s of %s: the source blocks: %t\n%s", other, where, operation, encode(object), blocks(c.old), c.text)
					}
				}
			}
			if len(seen) < 2 {
				t.Errorf("%s where %s: the override changed nothing", other, where)
			}
		}
	}
}
