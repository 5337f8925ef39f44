package rego

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

// OPA has no hook for the collections that it builds, so the compiled rules get calls of these built-ins.
const (
	measureLiteral = limitedPrefix + "literal"
	measureMember  = limitedPrefix + "member"
)

// literalLimit takes the variables of a literal.
func literalLimit() *topdown.Builtin {
	return limit(func(_ topdown.BuiltinContext, parts []*ast.Term) bool { return value.Outgrows(parts) })
}

// memberLimit takes the head of a comprehension or partial rule, for each solution. It serves one evaluation.
func memberLimit() *topdown.Builtin {
	type tally struct {
		// query tells one run of the body from the next.
		query uint64
		size  int
	}
	tallies := map[*ast.Location]tally{}
	return limit(func(call topdown.BuiltinContext, heads []*ast.Term) bool {
		current := tallies[call.Location]
		if current.query != call.QueryID {
			current = tally{query: call.QueryID}
		}
		size := 0
		for _, head := range heads {
			size += value.MemberSize(head)
		}
		current.size += max(size, doc.ValueSize)
		tallies[call.Location] = current
		return current.size > policy.MaxValueBytes
	})
}

// limit returns a built-in that holds, or else ends the evaluation.
func limit(exceeded func(topdown.BuiltinContext, []*ast.Term) bool) *topdown.Builtin {
	return &topdown.Builtin{
		Decl: &ast.Builtin{Decl: types.NewVariadicFunction(nil, types.A, nil)},
		Func: func(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			if exceeded(call, operands) {
				return topdown.Halt{Err: policy.ErrValueTooLarge}
			}
			return yield(nil)
		},
	}
}

// measureCollections holds the interpreter's literals, comprehensions and partial rules to the size limit.
func measureCollections(compiler *ast.Compiler) {
	m := measurer{compiler}
	visitor := ast.NewGenericVisitor(func(node any) (skip bool) {
		switch node := node.(type) {
		case *ast.Rule:
			m.rule(node)
		case *ast.Term:
			m.comprehension(node)
		case *ast.Every:
			m.body(&node.Body)
		case *ast.Not:
			m.body(&node.Body)
		case *ast.LogicalAnd:
			m.body(&node.Lhs)
			m.body(&node.Rhs)
		case *ast.LogicalOr:
			m.body(&node.Lhs)
			m.body(&node.Rhs)
		}
		return false
	})
	for _, rule := range rulesOf(compiler) {
		visitor.Walk(rule)
	}
}

// measurer adds the calls. OPA refuses an operand without a value, which decides where each can stand.
type measurer struct{ compiler *ast.Compiler }

func (m measurer) rule(rule *ast.Rule) {
	heads := slices.DeleteFunc([]*ast.Term{rule.Head.Key, rule.Head.Value}, func(head *ast.Term) bool { return head == nil })
	m.body(&rule.Body, heads...)
	if rule.Head.RuleKind() == ast.MultiValue || !rule.Ref().IsGround() {
		rule.Body.Append(measuring(measureMember, heads))
	}
}

func (m measurer) comprehension(term *ast.Term) {
	var body *ast.Body
	var heads []*ast.Term
	switch c := term.Value.(type) {
	case *ast.ArrayComprehension:
		body, heads = &c.Body, []*ast.Term{c.Term}
	case *ast.SetComprehension:
		body, heads = &c.Body, []*ast.Term{c.Term}
	case *ast.ObjectComprehension:
		body, heads = &c.Body, []*ast.Term{c.Key, c.Value}
	default:
		return
	}
	if m.compiler.ComprehensionIndex(term) != nil {
		// OPA runs such a body ahead, without the variables around it.
		own := body.Vars(ast.SafetyCheckVisitorParams)
		heads = slices.DeleteFunc(heads, func(head *ast.Term) bool { return head.Vars().DiffCount(own) > 0 })
	}
	m.body(body, heads...)
	body.Append(measuring(measureMember, heads))
}

// body measures the literals in a body, and in the heads that it yields.
func (m measurer) body(body *ast.Body, heads ...*ast.Term) {
	var measured ast.Body
	literals := func(terms ...*ast.Term) {
		for _, term := range terms {
			if parts := variablesIn(term); len(parts) > 1 {
				measured.Append(measuring(measureLiteral, parts))
			}
		}
	}
	for _, expr := range *body {
		for _, with := range expr.With {
			literals(with.Value)
		}
		if expr.IsCall() && !expr.IsEquality() {
			// An operand beyond the arity receives the result.
			literals(expr.Operands()[:max(0, m.compiler.GetArity(expr.Operator()))]...)
		}
		measured.Append(expr)
		if expr.IsEquality() && !expr.Negated {
			literals(expr.Operands()...)
		}
	}
	literals(heads...)
	*body = measured
}

// variablesIn lists the variables in a literal, with repeats. The compiler has moved all that needs evaluating into those.
func variablesIn(term *ast.Term) (variables []*ast.Term) {
	if _, ok := term.Value.(ast.Var); ok {
		return []*ast.Term{term}
	}
	for _, part := range partsOf(term) {
		variables = append(variables, variablesIn(part)...)
	}
	return variables
}

// partsOf returns the keys and members of a literal, and nothing for any other term.
func partsOf(term *ast.Term) (parts []*ast.Term) {
	switch v := term.Value.(type) {
	case *ast.Array:
		v.Foreach(func(element *ast.Term) { parts = append(parts, element) })
	case ast.Set:
		parts = v.Slice()
	case ast.Object:
		v.Foreach(func(key, member *ast.Term) { parts = append(parts, key, member) })
	}
	return parts
}

func measuring(builtin string, operands []*ast.Term) *ast.Expr {
	call := ast.NewExpr(append([]*ast.Term{ast.NewTerm(ast.MustParseRef(builtin))}, operands...))
	// A location of its own is what memberLimit knows the call by.
	call.Generated, call.Location = true, &ast.Location{File: hookName}
	return call
}
