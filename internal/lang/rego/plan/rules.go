package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Probe is told of an expression that an author wrote, and returns what to call
// whenever it is decided, or nil.
type Probe func(expr *ast.Expr) (decided func(held bool))

// New plans the document at root. The error names the first construct that has no
// plan. The only base document is data.inventory. The probe may be nil.
func New(compiler *ast.Compiler, root ast.Ref, probe Probe) (*Plan, error) {
	p := &planner{
		tree: compiler.RuleTree, probe: probe,
		rules: map[*ast.TreeNode]*Rule{}, keyed: map[*ast.TreeNode]*Rule{}, narrowed: map[narrowing]*Rule{},
	}
	node := p.tree.Find(root)
	if node == nil {
		return nil, fmt.Errorf("%s is not defined", root)
	}
	rule := p.rule(node)
	if p.err != nil {
		return nil, p.err
	}
	return &Plan{Root: rule, Slots: p.slots}, nil
}

type planner struct {
	tree  *ast.TreeNode
	probe Probe
	rules map[*ast.TreeNode]*Rule
	// keyed holds the answers of keyedRule.
	keyed map[*ast.TreeNode]*Rule
	// narrowed holds the answers of narrowedSet.
	narrowed map[narrowing]*Rule
	slots    int
	// err is the first refusal. Planning goes on, but its result is dropped.
	err error
}

func (p *planner) refuse(at *ast.Location, what string) *Expr {
	if p.err == nil && at != nil {
		p.err = fmt.Errorf("%s:%d: %s", at.File, at.Row, what)
	} else if p.err == nil {
		p.err = errors.New(what)
	}
	return undefined()
}

func (p *planner) variable(lifetime Lifetime) *Expr {
	p.slots++
	return &Expr{Op: Variable, Slot: p.slots - 1, Facts: Facts{Lifetime: lifetime}}
}

func arity(node *ast.TreeNode) int {
	if len(node.Values) == 0 {
		return 0
	}
	return len(node.Values[0].Head.Args)
}

// keyTerms returns the part of a definition's name that its body decides: k for p[k].
func keyTerms(definition *ast.Rule) ast.Ref {
	name := definition.Ref()
	return name[len(name.GroundPrefix()):]
}

func isSingle(definition *ast.Rule) bool {
	return definition.Head.RuleKind() == ast.SingleValue && len(keyTerms(definition)) == 0
}

func isSet(definition *ast.Rule) bool {
	return definition.Head.RuleKind() == ast.MultiValue && len(keyTerms(definition)) == 0
}

func isObject(definition *ast.Rule) bool {
	return definition.Head.RuleKind() == ast.SingleValue && len(keyTerms(definition)) == 1
}

func shapedLike(model *ast.Rule) func(*ast.Rule) bool {
	return func(definition *ast.Rule) bool {
		return definition.Head.RuleKind() == model.Head.RuleKind() && len(keyTerms(definition)) == len(keyTerms(model))
	}
}

// leafOf reports whether node has nothing below it, and only definitions of one sort.
func leafOf(node *ast.TreeNode, sort func(*ast.Rule) bool) bool {
	return len(node.Values) > 0 && len(node.Children) == 0 &&
		!slices.ContainsFunc(node.Values, func(definition *ast.Rule) bool { return !sort(definition) })
}

// rule plans the function, rule or package at node.
func (p *planner) rule(node *ast.TreeNode) *Rule {
	if rule, ok := p.rules[node]; ok {
		return rule
	}
	firstSlot := p.slots
	params := make([]*Expr, arity(node))
	for i := range params {
		params[i] = p.variable(PerUse)
	}
	var value *Expr
	switch {
	case leafOf(node, isSingle):
		value = gather(Single, p.singleClauses(node, params), firstSlot)
	case leafOf(node, isSet):
		value = gather(Set, p.setClauses(node, ast.NewObject()), firstSlot)
	case len(node.Values) > 0 && !isObject(node.Values[0]) && leafOf(node, shapedLike(node.Values[0])):
		value = p.nestedObject(node)
	default:
		value = gather(Object, p.objectClauses(node), firstSlot)
	}
	p.rules[node] = newRule(params, value)
	return p.rules[node]
}

func newRule(params []*Expr, value *Expr) *Rule {
	rule := &Rule{Params: params, Value: value, Facts: value.Facts}
	if len(params) > 0 {
		value.Lifetime = PerUse
	}
	optimise(value)
	return rule
}

func (p *planner) singleClauses(node *ast.TreeNode, params []*Expr) []*Clause {
	var clauses, defaults []*Clause
	for _, first := range node.Values {
		for definition := first; definition != nil; definition = definition.Else {
			s := p.newScope()
			for i, arg := range definition.Head.Args {
				s.match(arg, params[i])
			}
			clause := s.clause(definition.Body, definition.Head.Value)
			if definition.Default {
				clause.Role, defaults = Default, append(defaults, clause)
				continue
			}
			if definition != first {
				clause.Role = Else
			}
			clauses = append(clauses, clause)
		}
	}
	return append(clauses, defaults...)
}

// setClauses plans a partial set. Where a member is written as an object, the variables
// of the fields in fixed start with those values.
func (p *planner) setClauses(node *ast.TreeNode, fixed ast.Object) []*Clause {
	var clauses []*Clause
	for _, definition := range node.Values {
		s := p.newScope()
		if member, ok := definition.Head.Key.Value.(ast.Object); ok {
			for _, field := range member.Intersect(fixed) {
				if s.isUnbound(field[1]) {
					s.match(field[1], s.term(field[2]))
				}
			}
		}
		clauses = append(clauses, s.clause(definition.Body, definition.Head.Key))
	}
	return clauses
}

// nestedObject plans definitions such as p[a][b] := c or p[a] contains b.
func (p *planner) nestedObject(node *ast.TreeNode) *Expr {
	op, firstSlot := Tree, p.slots
	var clauses []*Clause
	for _, definition := range node.Values {
		leaf := definition.Head.Value
		if definition.Head.RuleKind() == ast.MultiValue {
			op, leaf = TreeOfSets, definition.Head.Key
		}
		clauses = append(clauses, p.newScope().clause(definition.Body, ast.ArrayTerm(keyTerms(definition).Append(leaf)...)))
	}
	tree := operation(op, gather(Set, clauses, firstSlot))
	tree.MayFail = tree.MayFail || op == Tree
	return tree
}

// objectClauses plans a partial object or a package: keys come from bodies, or from the names below node.
func (p *planner) objectClauses(node *ast.TreeNode) []*Clause {
	var clauses []*Clause
	for _, definition := range node.Values {
		if !isObject(definition) {
			p.refuse(definition.Location, "definitions of one rule with heads of different depths")
			continue
		}
		clauses = append(clauses, p.newScope().clause(definition.Body, keyTerms(definition)[0], definition.Head.Value))
	}
	for _, key := range node.Sorted {
		child := node.Children[key]
		if len(node.Values) > 0 && !leafOf(child, isSingle) {
			p.refuse(node.Values[0].Location, "a partial object that other rules add collections to")
		}
		if arity(child) == 0 {
			clauses = append(clauses, &Clause{Heads: []*Expr{p.newScope().term(ast.NewTerm(key)), apply(p.rule(child))}})
		}
	}
	return clauses
}
