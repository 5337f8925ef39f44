package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/policy"
)

// newConditions returns the function that registers an expression with probe, once. It is nil without a probe.
func newConditions(probe policy.Probe) plan.Probe {
	if probe == nil {
		return nil
	}
	registered := map[*ast.Location]func(bool){}
	return func(expr *ast.Expr) func(bool) {
		at := expr.Location
		if term, ok := expr.Terms.(*ast.Term); ok && ast.IsScalar(term.Value) || expr.Generated || at == nil || at.File == hookName {
			return nil
		}
		if registered[at] == nil {
			registered[at] = probe(string(at.Text))
		}
		return registered[at]
	}
}

// tracer reports to a probe what the interpreter decides.
type tracer map[*ast.Location]watched

type watched struct {
	negated bool
	decided func(held bool)
}

func newTracer(compiler *ast.Compiler, conditions plan.Probe) tracer {
	t := tracer{}
	for _, rule := range rulesOf(compiler) {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			if decided := conditions(expr); decided != nil {
				t[expr.Location] = watched{expr.Negated, decided}
			}
			return false
		})
	}
	return t
}

func (tracer) Enabled() bool               { return true }
func (tracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t tracer) TraceEvent(event topdown.Event) {
	expr, ok := event.Node.(*ast.Expr)
	if !ok || expr.Generated || event.Op != topdown.RedoOp && event.Op != topdown.FailOp {
		return
	}
	// OPA returns to an expression that held. Of a negation it traces the positive form.
	if condition, ok := t[expr.Location]; ok && !expr.Negated {
		condition.decided((event.Op == topdown.RedoOp) != condition.negated)
	}
}
