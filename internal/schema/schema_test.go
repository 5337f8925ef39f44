package schema

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func walk(node *Node, path doc.Path, visit func(*Node, doc.Path)) {
	if node == nil {
		return
	}
	visit(node, path)
	for key, field := range node.Fields {
		walk(field, path.Child(key), visit)
	}
	walk(node.Key, path.Child("key"), visit)
	walk(node.Element, path.Index(0), visit)
}

func TestTableNamesRealFieldsWithValidExamples(t *testing.T) {
	known := map[[2]string]bool{}
	for kind, root := range builtins() {
		if root().Unsupported {
			t.Errorf("%s is not described", kind)
		}
		walk(root(), doc.Path{kind.Kind}, func(node *Node, path doc.Path) {
			for key := range node.Fields {
				known[[2]string{node.Type, key}], known[[2]string{node.Type, ""}] = true, true
			}
			if node.Form >= String && len(node.Examples) == 0 {
				t.Errorf("%s has no example", path)
			}
			if node.UniqueBy != "" && node.Element.Fields[node.UniqueBy] == nil {
				t.Errorf("the elements of %s have no %s", path, node.UniqueBy)
			}
			for _, example := range node.Examples {
				if err := node.Check(example); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
		})
	}
	// A word that is shared between types need only fit one of them.
	fits := map[fieldEntry]map[string]bool{}
	for typeName, fields := range fieldTable() {
		if !known[[2]string{typeName, ""}] {
			t.Errorf("there is no type %s", typeName)
		}
		for name, entry := range fields {
			if fits[entry] == nil {
				fits[entry] = map[string]bool{}
			}
			fits[entry][name] = fits[entry][name] || known[[2]string{typeName, name}]
		}
	}
	for _, names := range fits {
		for name, ok := range names {
			if !ok {
				t.Errorf("there is no field %s", name)
			}
		}
	}
}

func decode(t *testing.T, text string) doc.Object {
	t.Helper()
	value, err := doc.Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	return doc.Get[doc.Object](value)
}

func TestOf(t *testing.T) {
	types := kube.NewTypes(decode(t, `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {
		"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [{"name": "v1", "schema": {"openAPIV3Schema": {
			"type": "object", "required": ["size", "mode"], "properties": {
				"size": {"type": "integer", "minimum": 5, "maximum": 9},
				"mode": {"type": "string", "default": "fast"},
				"port": {"x-kubernetes-int-or-string": true},
				"free": {"x-kubernetes-preserve-unknown-fields": true},
				"notes": {"type": "object", "additionalProperties": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}}}}}}]}}`))
	pod := Of(schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, types)
	container := pod.Fields["spec"].Fields["ephemeralContainers"].Element
	widget := Of(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, types)
	for name, c := range map[string]struct{ got, want any }{
		"an embedded struct's fields": {container.Required, []string{"name", "image"}},
		"an enumeration":              {container.Fields["imagePullPolicy"].Examples, []any{"IfNotPresent", "Always", "Never"}},
		"a map of quantities":         {container.Fields["resources"].Fields["limits"].Element.Form, Quantity},
		"a custom kind's metadata":    {widget.Fields["metadata"].Fields["labels"].Form, Map},
		"required unless defaulted":   {widget.Required, []string{"size"}},
		"a range":                     {widget.Fields["size"].Examples, []any{int64(5), int64(9)}},
		"a default":                   {widget.Fields["mode"].Examples[0], "fast"},
		"an integer or a string":      {widget.Fields["port"].Form, IntOrString},
		"no type":                     {widget.Fields["free"].Form, Any},
		"a map of lists":              {widget.Fields["notes"].Element.Element.Examples, []any{"a", "b"}},
		"an unknown version":          {Of(schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Widget"}, types) == nil, true},
	} {
		if diff := cmp.Diff(c.want, c.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
