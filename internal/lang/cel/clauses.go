package cel

import (
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/parser"

	"sanmon.dev/sanmon/internal/policy"
)

// clauses are the conditions of a traced expression.
type clauses struct {
	whole   *policy.Clause
	checked *ast.AST
	parts   map[int64]*policy.Clause
	// plans evaluate subexpressions. They are made on first use, which a trace allows to one rule at a time.
	plans map[int64]celgo.Program
}

// Trace makes each evaluation of p a step of trace, with its conditions as parts. The
// clause says what p is to its policy; it is a condition if it has branches.
func (p *Program) Trace(trace *policy.Trace, clause policy.Clause) {
	if p.fault != nil {
		return
	}
	checked, _ := p.check() // It has been checked before.
	c := &clauses{checked: checked, parts: map[int64]*policy.Clause{}, plans: map[int64]celgo.Program{}}
	if isConstant(checked.Expr()) && clause.Branches != 0 {
		// A validation such as "false" is there to be reached, whichever way it goes.
		clause.Branches = policy.WhenFalse
		if strings.TrimSpace(p.source) == "true" {
			clause.Branches = policy.WhenTrue
		}
	}
	c.whole = trace.Declare(clause)
	// What has effects is not run a second time, so only its result is known.
	if !p.effects {
		c.declareBelow(checked.Expr(), clause.Branches != 0, func(e ast.Expr, text string) {
			part := clause
			part.Role, part.Text, part.Part, part.Branches = "", text, len(c.parts)+1, policy.BothWays
			if isConnective(e) {
				part.Branches = 0
			}
			c.parts[e.ID()] = trace.Declare(part)
		})
	}
	p.clauses, p.inputs = c, p.inputs|onOthers
}

// TraceVariable is [Program.Trace] for the variable that was declared last.
func (c *Compiler) TraceVariable(trace *policy.Trace, clause policy.Clause) {
	v := c.scope[len(c.scope)-1]
	v.ofParams = false
	v.program.Trace(trace, clause)
}

// declareBelow finds the conditions inside e, which may itself be one.
func (c *clauses) declareBelow(e ast.Expr, isCondition bool, declare func(ast.Expr, string)) {
	visit := func(e ast.Expr, isCondition bool) {
		if text, written := c.text(e); isCondition && written && !isConstant(e) {
			declare(e, text)
		}
		c.declareBelow(e, isCondition, declare)
	}
	switch predicate, _ := quantified(e); {
	case isCall(e, operators.LogicalAnd), isCall(e, operators.LogicalOr):
		for _, term := range terms(e) {
			visit(term, true)
		}
	case isCall(e, operators.LogicalNot):
		visit(operands(e)[0], isConnective(e))
	case isCall(e, operators.Conditional):
		for i, operand := range operands(e) {
			visit(operand, i == 0 || isCondition)
		}
	case predicate != nil:
		visit(e.AsComprehension().IterRange(), false)
		visit(predicate, true)
	case isBinding(e):
		visit(e.AsComprehension().AccuInit(), false)
		visit(e.AsComprehension().Result(), isCondition)
	default:
		for _, operand := range operands(e) {
			visit(operand, false)
		}
	}
}

// text is false of what a macro added.
func (c *clauses) text(e ast.Expr) (string, bool) {
	text, err := parser.Unparse(e, c.checked.SourceInfo(), parser.WrapOnOperators())
	return text, err == nil && !strings.Contains(text, parser.HiddenAccumulatorName)
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}

// isConnective reports whether e only combines other conditions.
func isConnective(e ast.Expr) bool {
	if isCall(e, operators.LogicalNot) {
		negated := operands(e)[0]
		return isConnective(negated) || negated.Kind() == ast.ComprehensionKind
	}
	return isCall(e, operators.LogicalAnd) || isCall(e, operators.LogicalOr) || isCall(e, operators.Conditional) || isBinding(e)
}

// isBinding reports whether e is cel.bind, which is a loop over nothing.
func isBinding(e ast.Expr) bool {
	return e.Kind() == ast.ComprehensionKind && e.AsComprehension().IterVar() == "#unused"
}

// quantified returns the predicate of all or exists, and the truth that ends the loop.
func quantified(e ast.Expr) (predicate ast.Expr, decisive policy.Truth) {
	if e.Kind() != ast.ComprehensionKind {
		return nil, ""
	}
	step := e.AsComprehension().LoopStep()
	if isCall(step, operators.LogicalAnd) || isCall(step, operators.LogicalOr) {
		return operands(step)[1], policy.TruthOf(isCall(step, operators.LogicalOr), nil)
	}
	return nil, ""
}

// terms flattens a chain of && or of ||.
func terms(e ast.Expr) (flat []ast.Expr) {
	for _, operand := range operands(e) {
		if isCall(operand, e.AsCall().FunctionName()) {
			flat = append(flat, terms(operand)...)
		} else {
			flat = append(flat, operand)
		}
	}
	return flat
}

func operands(e ast.Expr) (below []ast.Expr) {
	switch e.Kind() {
	case ast.CallKind:
		if e.AsCall().IsMemberFunction() {
			below = append(below, e.AsCall().Target())
		}
		return append(below, e.AsCall().Args()...)
	case ast.SelectKind:
		return []ast.Expr{e.AsSelect().Operand()}
	case ast.ListKind:
		return e.AsList().Elements()
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			below = append(below, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			below = append(below, entry.AsStructField().Value())
		}
	case ast.ComprehensionKind:
		return []ast.Expr{e.AsComprehension().IterRange(), e.AsComprehension().LoopStep()}
	}
	return below
}

func isConstant(e ast.Expr) bool {
	constant := true
	ast.PreOrderVisit(e, ast.NewExprVisitor(func(e ast.Expr) { constant = constant && e.Kind() != ast.IdentKind }))
	return constant
}
