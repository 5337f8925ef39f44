package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
		if name == externalData {
			reads.ExternalData, reads.Deterministic = true, false
		} else if builtin, ok := ast.BuiltinMap[name]; ok && usesClockOrChance(builtin) {
			reads.Deterministic = false
		}
	})
	return reads
}

// usesClockOrChance adds to OPA's own list the built-ins that check an expiry date.
func usesClockOrChance(builtin *ast.Builtin) bool {
	return builtin.Nondeterministic || builtin == ast.JWTDecodeVerify ||
		builtin == ast.CryptoX509ParseAndVerifyCertificates || builtin == ast.CryptoX509ParseAndVerifyCertificatesWithOptions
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
