package plan

import (
	"github.com/open-policy-agent/opa/v1/ast"
)

// A partial rule is usually computed whole, once. The functions here plan it again
// for a reference that asks for little of it, which is how OPA evaluates it too.

type narrowing struct {
	node  *ast.TreeNode
	fixed string
}

// narrowedSet returns a rule with at least those members of node that can fit a pattern
// such as {"msg": msg, "field": "containers"}.
func (p *planner) narrowedSet(node *ast.TreeNode, pattern *ast.Term) *Rule {
	fixed := ast.NewObject()
	if object, ok := pattern.Value.(ast.Object); ok {
		object.Foreach(func(key, member *ast.Term) {
			if _, isText := member.Value.(ast.String); isText && ast.IsScalar(key.Value) {
				fixed.Insert(key, member)
			}
		})
	}
	if fixed.Len() == 0 || !leafOf(node, isSet) {
		return p.rule(node)
	}
	key := narrowing{node, fixed.String()}
	if p.narrowed[key] == nil {
		firstSlot := p.slots
		p.narrowed[key] = newRule(nil, gather(Set, p.setClauses(node, fixed), firstSlot))
	}
	return p.narrowed[key]
}

// keyedRule returns a partial rule as a function of its key, if that spares a loop
// and the rule reads the inventory; otherwise nil. For a set the function gives true.
func (p *planner) keyedRule(node *ast.TreeNode) *Rule {
	if rule, ok := p.keyed[node]; ok {
		return rule
	}
	p.keyed[node] = nil
	whole := p.rule(node)
	if !whole.ReadsInventory || !leafOf(node, isSet) && !leafOf(node, isObject) {
		return nil
	}
	key := p.variable(PerUse)
	var clauses []*Clause
	for _, definition := range node.Values {
		pattern, result := definition.Head.Key, ast.BooleanTerm(true)
		if isObject(definition) {
			pattern, result = keyTerms(definition)[0], definition.Head.Value
		}
		if !isFlatPattern(pattern) {
			return nil
		}
		s := p.newScope()
		s.match(pattern, key)
		clauses = append(clauses, s.clause(definition.Body, result))
	}
	rule := newRule([]*Expr{key}, gather(Single, clauses, key.Slot))
	for i, clause := range clauses {
		if clause.Body.loops() < whole.Value.Clauses[i].Body.loops() {
			p.keyed[node] = rule
		}
	}
	return p.keyed[node]
}

// isFlatPattern reports whether term is a variable, a scalar or an array of those.
func isFlatPattern(term *ast.Term) bool {
	if array, ok := term.Value.(*ast.Array); ok {
		return !array.Until(func(element *ast.Term) bool { return !isFlatPattern(element) })
	}
	_, isVariable := term.Value.(ast.Var)
	return isVariable || ast.IsScalar(term.Value)
}
