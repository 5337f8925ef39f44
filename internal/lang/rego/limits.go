package rego

import (
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

const limitedPrefix = "limited."

// limitCalls holds the interpreter's built-ins to the size limit. OPA lets no query replace one of its own,
// so the compiled calls get new names, and this returns what those stand for. A template that mocks one keeps it.
func limitCalls(compiler *ast.Compiler) map[string]*topdown.Builtin {
	mocked := map[string]bool{}
	var calls []*ast.Expr
	for _, rule := range rulesOf(compiler) {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			for _, with := range expr.With {
				mocked[with.Target.String()] = true
			}
			if expr.IsCall() {
				calls = append(calls, expr)
			}
			return false
		})
	}
	limited := map[string]*topdown.Builtin{}
	for _, call := range calls {
		// Several interpreters may be made of one compiler.
		name, renamed := strings.CutPrefix(call.Operator().String(), limitedPrefix)
		predict := builtin.FindPredictor(name)
		if predict == nil || mocked[name] {
			continue
		}
		if !renamed {
			call.SetOperator(ast.NewTerm(ast.MustParseRef(limitedPrefix + name)))
		}
		limited[limitedPrefix+name] = limitedBuiltin(name, predict)
	}
	return limited
}

func limitedBuiltin(name string, predict builtin.Predictor) *topdown.Builtin {
	declaration, implementation := builtin.Declaration(name), topdown.GetBuiltin(name)
	return &topdown.Builtin{Decl: declaration, Func: func(context topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		var values [3]any
		for i := range declaration.Decl.Arity() {
			values[i] = value.FromAST(operands[i])
		}
		if predict(values[0], values[1], values[2]) > policy.MaxValueBytes {
			return topdown.Halt{Err: policy.ErrValueTooLarge}
		}
		return implementation(context, operands, yield)
	}}
}
