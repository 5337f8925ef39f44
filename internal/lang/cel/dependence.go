package cel

import (
	"strings"

	"github.com/google/cel-go/common/ast"

	"sanmon.dev/sanmon/internal/lang/cel/fast"
)

// dependence is what an expression's value depends on, besides its variables.
type dependence struct {
	inputs inputs
	loops  bool
}

// inputs is a set of things that an expression depends on.
type inputs uint8

const (
	// onObjects is object, oldObject and request.operation.
	onObjects inputs = 1 << iota
	onParams
	onOthers
)

func dependenceOf(env *builtEnvironment, tree ast.Expr) (d dependence) {
	// A name that a comprehension hides counts all the same, which only errs towards onOthers.
	locals, explained := map[string]bool{}, map[int64]bool{}
	ast.PreOrderVisit(tree, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			loop := e.AsComprehension()
			d.loops, locals[loop.IterVar()], locals[loop.IterVar2()], locals[loop.AccuVar()] = true, true, true, true
		case ast.SelectKind:
			explained[e.AsSelect().Operand().ID()] = d.addField(env, e.AsSelect())
		case ast.IdentKind:
			if !explained[e.ID()] {
				d.addName(env, e.AsIdent(), locals[e.AsIdent()])
			}
		case ast.CallKind:
			if !isPure(e.AsCall().FunctionName()) {
				d.inputs |= onOthers
			}
		}
	}))
	return d
}

// addField reports whether a selection accounts for its operand.
func (d *dependence) addField(env *builtEnvironment, selection ast.SelectExpr) bool {
	name := selection.Operand().AsIdent()
	if _, custom := env.globals[name]; custom {
		return false
	}
	if name == requestName && selection.FieldName() == "operation" {
		d.inputs |= onObjects
		return true
	}
	return name == variablesName
}

func (d *dependence) addName(env *builtEnvironment, name string, maybeLocal bool) {
	switch _, custom := env.globals[name]; {
	case custom:
		d.inputs |= onOthers
	case name == objectName, name == oldObjectName:
		d.inputs |= onObjects
	case name == paramsName:
		d.inputs |= onParams
	case !maybeLocal, name == variablesName, env.reader(name) != nil:
		d.inputs |= onOthers
	}
}

// isPure reports whether a function is known to depend on its arguments alone.
func isPure(function string) bool {
	switch function {
	case "size", "string", "int", "double", "dyn", "startsWith", "endsWith", "contains", "matches", "replace", "split", "join",
		"lowerAscii", "upperAscii", "trim", "substring", "hasValue", "value", "or", "orValue", fast.LenientOrValue:
		return true
	}
	isOperator := !strings.ContainsFunc(function, func(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' })
	return isOperator || strings.HasPrefix(function, "@")
}
