package rego

import (
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/policy"
)

// Declare registers a clause whose Row counts within the module lib, which is as in [Error].
type Declare func(lib int, clause policy.Clause) *policy.Clause

// clauses are the rules and expressions of a traced template.
type clauses struct {
	interpreter *interpreter
	rules       map[*ast.Rule]*policy.Clause
	places      map[*ast.Expr]place
}

// line is an expression that an author wrote, after those into which OPA has moved its operands.
type line struct {
	clause *policy.Clause
	exprs  []*ast.Expr
}

// place is where in a body an expression stands. Those that compute a rule's head come after the last line.
type place struct {
	body []line
	line int
}

// Trace makes each evaluation of p, which was compiled from source, a step for each violation rule.
// It must be called before p is used.
func (p *Program) Trace(source Source, declare Declare) {
	compiler, _ := check(source) // It has been checked before.
	c := &clauses{rules: map[*ast.Rule]*policy.Clause{}, places: map[*ast.Expr]place{}}
	// Nothing but an undefined operand keeps an assignment from holding.
	assigns := regexp.MustCompile(`^(some\s|[^"(=]*:=|\w+\s*=\s*sprintf\()`)
	declareAt := func(at *ast.Location, clause policy.Clause) *policy.Clause {
		lib, row := Place(at)
		clause.Row, clause.Part = row, clause.Part+2*at.Col
		return declare(lib, clause)
	}
	for _, top := range rulesOf(compiler) {
		if top.Location == nil || top.Location.File == hookName {
			continue
		}
		for rule := top; rule != nil; rule = rule.Else {
			head, _, _ := strings.Cut(string(rule.Location.Text), "\n")
			clause := policy.Clause{Text: strings.TrimRight(head, " \r{"), Part: 1}
			if top.Head.Name == "violation" && top.Module.Package.Path.Equal(dataRef("template")) {
				clause.Role, clause.Branches = policy.Prohibition, policy.WhenTrue
			}
			c.rules[rule] = declareAt(rule.Location, clause)
		}
		ast.WalkBodies(top, func(body ast.Body) bool {
			c.addBody(body, func(at *ast.Location) *policy.Clause {
				if assigns.Match(at.Text) {
					return declareAt(at, policy.Clause{Text: string(at.Text), Branches: policy.WhenTrue})
				}
				return declareAt(at, policy.Clause{Text: string(at.Text), Branches: policy.BothWays})
			})
			return false
		})
	}
	c.interpreter, p.clauses = newInterpreter(compiler, nil), c
}

func (c *clauses) addBody(body ast.Body, declare func(*ast.Location) *policy.Clause) {
	var lines []line
	positions, first := make([]int, len(body)), 0
	for i, expr := range body {
		positions[i] = len(lines)
		// A rule without a body is given the expression true.
		term, isTerm := expr.Terms.(*ast.Term)
		if !expr.Generated && expr.Location != nil && (!isTerm || !term.Equal(ast.BooleanTerm(true))) {
			lines, first = append(lines, line{declare(expr.Location), body[first : i+1]}), i+1
		}
	}
	for i, expr := range body {
		c.places[expr] = place{lines, positions[i]}
	}
}
