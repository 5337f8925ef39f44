package rego

import "github.com/open-policy-agent/opa/v1/ast"

// Analyze returns a template as OPA's compiler leaves it: references are resolved, operands
// hoisted and bodies ordered for evaluation. Its error is always [Errors].
func Analyze(source Source) (*ast.Compiler, error) { return check(source) }

// ViolationRef is where [Analyze] puts the violation rules.
func ViolationRef() ast.Ref { return dataRef("template", "violation") }

// Place returns the [Error.Lib] and [Error.Line] of a node from [Analyze].
func Place(location *ast.Location) (lib, line int) {
	fault := errorAt(location, "")
	return fault.Lib, fault.Line
}
