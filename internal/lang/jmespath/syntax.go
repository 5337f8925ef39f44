package jmespath

import (
	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
)

// Parse returns the syntax tree of an expression, for those who translate it.
func Parse(source string) (syntax.ASTNode, error) { return parse(source) }

// FieldPath returns the keys of a node that is only a.b.c.
func FieldPath(node syntax.ASTNode) (doc.Path, bool) { return fieldPath(node) }

// Operator spells the operator of a comparison.
func Operator(node syntax.ASTNode) string { return operatorText(node) }

// Literal returns the value of a literal as a document tree.
func Literal(node syntax.ASTNode) any { return wholeNumbers(node.Value) }
