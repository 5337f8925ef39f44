package rego

import (
	"maps"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

// checkNesting refuses literals that name one another so often that they spell out a value above the
// limit, as in a := [x, x]; b := [a, a]. OPA's type checker would walk all of it, with no deadline.
func checkNesting(module *ast.Module) (faults Errors) {
	documents := map[ast.Var]*ast.Term{}
	for _, rule := range module.Rules {
		if len(rule.Head.Args) == 0 {
			documents[rule.Head.Name] = rule.Head.Value
		}
	}
	for _, rule := range module.Rules {
		names := assigned{values: maps.Clone(documents), sizes: map[ast.Var]int{}}
		ast.WalkExprs(rule, names.note)
		ast.WalkTerms(rule, func(term *ast.Term) (skip bool) {
			if name, ok := term.Value.(ast.Var); ok && faults == nil && names.size(term) > policy.MaxValueBytes {
				faults = Errors{errorAt(term.Location, "the literals in %s make a value above the limit of %d MiB", name, policy.MaxValueBytes>>20)}
			}
			return false
		})
	}
	return faults
}

// assigned is what the names in a rule stand for, as far as its text tells.
type assigned struct {
	values map[ast.Var]*ast.Term
	sizes  map[ast.Var]int
}

func (a assigned) note(expr *ast.Expr) (skip bool) {
	if (expr.IsAssignment() || expr.IsEquality()) && len(expr.Operands()) == 2 {
		if name, ok := expr.Operand(0).Value.(ast.Var); ok {
			a.values[name] = expr.Operand(1)
		}
	}
	return false
}

func (a assigned) size(term *ast.Term) int {
	if name, ok := term.Value.(ast.Var); ok && a.values[name] != nil {
		if a.sizes[name] == 0 {
			a.sizes[name] = doc.ValueSize // It ends a cycle.
			a.sizes[name] = a.size(a.values[name])
		}
		return a.sizes[name]
	}
	size := doc.ValueSize
	for _, part := range partsOf(term) {
		size = min(size+a.size(part), policy.MaxValueBytes+1)
	}
	return size
}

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
		name := call.Operator().String()
		if predict := builtin.FindPredictor(name); predict != nil && !mocked[name] {
			call.SetOperator(ast.NewTerm(ast.MustParseRef(limitedPrefix + name)))
			limited[limitedPrefix+name] = limitedBuiltin(name, predict)
		}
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
