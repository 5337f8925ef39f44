package rego

import "github.com/open-policy-agent/opa/v1/ast"

// usage tells how one rule uses its variables.
type usage struct {
	count map[ast.Var]int
	// subscripts has, for each use of a variable in brackets, what stands before them.
	subscripts map[ast.Var][]ast.Ref
}

func (t *translator) enter(rule *ast.Rule, p path) state {
	if t.usages[rule] == nil {
		t.usages[rule] = usageOf(rule)
	}
	return state{path: p, usage: t.usages[rule]}
}

func usageOf(rule *ast.Rule) *usage {
	u := &usage{count: map[ast.Var]int{}, subscripts: map[ast.Var][]ast.Ref{}}

	visitor := ast.NewGenericVisitor(func(node any) bool {
		switch node := node.(type) {
		case ast.Var:
			u.count[node]++
		case ast.Ref:
			for i, key := range node {
				if name, ok := key.Value.(ast.Var); ok && i > 0 {
					u.subscripts[name] = append(u.subscripts[name], node[:i])
				}
			}
		}
		return false
	})
	visitor.Walk(rule.Head)
	visitor.Walk(rule.Body)
	for _, key := range rule.Head.Reference {
		visitor.Walk(key)
	}
	return u
}

// needsKey reports whether the index that a pattern takes is used for more than to read its element.
func (u *usage) needsKey(pattern *ast.Term) bool {
	name, ok := pattern.Value.(ast.Var)
	if !ok {
		return true
	}
	subscripts := u.subscripts[name]
	for _, base := range subscripts {
		if !base.Equal(subscripts[0]) {
			return true
		}
	}
	return u.count[name] > max(1, len(subscripts))
}
