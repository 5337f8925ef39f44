package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
)

// mentions returns what the text of a template names. It takes the whole review as read.
func mentions(compiler *ast.Compiler) Reads {
	reads := Reads{Deterministic: true}
	inventory := dataRef("inventory")
	walkRefs(compiler, func(ref ast.Ref) {
		if ref.HasPrefix(inventory) {
			reads.Inventory = true
			if kind, ok := inventoryKind(ref[len(inventory):]); ok && !slices.Contains(reads.Kinds, kind) {
				reads.Kinds = append(reads.Kinds, kind)
			}
			return
		}
		name := ref.String()
		reads.ExternalData = reads.ExternalData || name == builtin.ExternalData
		reads.Deterministic = reads.Deterministic && !builtin.Volatile(name)
	})
	return reads
}

// inventoryKind reads cluster[version][kind] or namespace[name][version][kind].
func inventoryKind(path ast.Ref) (schema.GroupKind, bool) {
	text := func(i int) string {
		if i >= len(path) {
			return ""
		}
		key, _ := path[i].Value.(ast.String)
		return string(key)
	}
	version := 1
	if text(0) == "namespace" {
		version = 2
	} else if text(0) != "cluster" {
		return schema.GroupKind{}, false
	}
	kind := schema.FromAPIVersionAndKind(text(version), text(version+1)).GroupKind()
	return kind, kind.Kind != ""
}
