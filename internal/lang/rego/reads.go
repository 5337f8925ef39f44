package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
)

// mentions returns what the text of a template names.
func mentions(compiler *ast.Compiler) Reads {
	reads := Reads{Review: namedFields(compiler), Deterministic: true}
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

// namedFields selects all that lies below the constant start of each reference into the review.
// Rego has no other way to its input, so this holds of any template. A plan can tell more.
func namedFields(compiler *ast.Compiler) *doc.Selection {
	fields := doc.Select()
	var visitor *ast.GenericVisitor
	visitor = ast.NewGenericVisitor(func(node any) (skip bool) {
		switch node := node.(type) {
		case *ast.With:
			if node.Target.Equal(ast.NewTerm(ast.InputRootRef)) {
				visitor.Walk(node.Value)
				return true
			}
		case ast.Var:
			if node.Equal(ast.InputRootDocument.Value) {
				fields = nil
			}
		case ast.Ref:
			if !node.HasPrefix(ast.InputRootRef) {
				return false
			}
			if path := constantKeys(node[1:]); len(path) == 0 {
				fields = nil
			} else if path[0] == "review" {
				fields = fields.Union(doc.Select(path[1:]))
			}
			visitor.Walk(ast.Args(node[1:]))
			return true
		}
		return false
	})
	for _, rule := range rulesOf(compiler) {
		visitor.Walk(rule)
	}
	return fields
}

// constantKeys returns the strings with which keys begin.
func constantKeys(keys []*ast.Term) (path doc.Path) {
	for _, key := range keys {
		name, ok := key.Value.(ast.String)
		if !ok {
			break
		}
		path = append(path, string(name))
	}
	return path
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
