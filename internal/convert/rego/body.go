package rego

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// maxWork bounds the expressions evaluated for one rule. Beyond it nobody could read the output.
const maxWork = 50_000

// state is a point on one way through a body.
type state struct {
	path  path
	vars  map[ast.Var]value
	usage *usage
	// exact is set while an array is built, whose elements repeat as often as they are reached.
	exact bool
}

func (s state) on(p path) state {
	s.path = p
	return s
}

func (s state) and(tests ...*expr.Expr) []state {
	if p, ok := s.path.and(tests...); ok {
		return []state{s.on(p)}
	}
	return nil
}

// outcome is a term's value, with the variables that evaluating it has bound.
type outcome struct {
	state
	value value
}

func (s state) continued(solutions []solution) []outcome {
	return transform(solutions, func(found solution) outcome { return outcome{s.on(found.path), found.value} })
}

func reached(depth int, states []state) *expr.Expr {
	return walkable(transform(states, func(s state) path { return s.path[depth:] })...)
}

// body returns the ways through a body. After it only the variables of results are read.
func (t *translator) body(start state, body ast.Body, results ...*ast.Term) []state {
	states := []state{start}
	for i, e := range body {
		states = flatMap(states, func(s state) []state { return t.expression(s, e) })
		if len(states) > 1 && !start.exact {
			live := ast.NewVarVisitor()
			live.Walk(body[i+1:])
			for _, result := range results {
				live.Walk(result)
			}
			states = rejoin(states, live.Vars().Sorted())
		}
	}
	return states
}

// rejoin makes one of the ways that agree on all that is still to be read.
func rejoin(states []state, live []ast.Var) []state {
	agree := func(a, b state) bool {
		return !slices.ContainsFunc(live, func(name ast.Var) bool { return !identical(a.vars[name], b.vars[name]) })
	}
	return flatMap(groupBy(states, agree), func(group []state) []state {
		if len(group) == 1 {
			return group
		}
		first, depth := group[0], len(group[0].path)
		for _, other := range group[1:] {
			shared := 0
			for shared < min(depth, len(other.path)) && first.path[shared] == other.path[shared] {
				shared++
			}
			depth = shared
		}
		if slices.ContainsFunc(live, func(name ast.Var) bool { return dependsOn(first.vars[name], first.path[depth:]) }) {
			return group
		}
		return first.on(first.path[:depth]).and(reached(depth, group))
	})
}

func (t *translator) expression(s state, e *ast.Expr) []state {
	if e.Location != nil {
		t.at = e.Location
	}
	if t.work++; t.work > maxWork {
		t.refuse("a rule with so many ways through it")
	}
	if len(e.With) > 0 {
		t.refuse("the keyword with")
	}
	if e.Negated {
		inner := s
		inner.exact = false
		return s.and(expr.Not(reached(len(s.path), t.expression(inner, e.Complement()))))
	}
	switch terms := e.Terms.(type) {
	case *ast.Term:
		return flatMap(t.eval(s, terms, ""), func(o outcome) []state { return o.and(truth(o.value)) })
	case *ast.Every:
		return t.every(s, terms)
	case []*ast.Term:
		if e.IsEquality() {
			return t.unify(s, terms[1], terms[2])
		}
		return t.call(s, e.Operator(), terms[1:])
	}
	t.refuse("the expression %s", e)
	return nil
}

func (t *translator) every(s state, every *ast.Every) []state {
	return flatMap(t.eval(s, every.Domain, ""), func(domain outcome) []state {
		inner := domain.state
		inner.exact = false
		var failures []state
		for _, member := range t.members(inner.path, domain.value, iteration{name: t.nameOf(every.Value), keyed: s.usage.needsKey(every.Key)}) {
			for _, keyed := range t.match(inner.on(member.path), every.Key, member.key) {
				for _, bound := range t.match(keyed, every.Value, member.value) {
					failures = append(failures, bound.and(expr.Not(reached(len(bound.path), t.body(bound, every.Body))))...)
				}
			}
		}
		return domain.and(is(domain.value, collectionKind), expr.Not(reached(len(inner.path), failures)))
	})
}

// isPattern reports whether a term is an unbound variable, or a literal with one inside.
func (s state) isPattern(written *ast.Term) bool {
	if name, ok := written.Value.(ast.Var); ok {
		return s.vars[name] == nil && !ast.RootDocumentNames.Contains(written)
	}
	_, parts := partsOf(written)
	return slices.ContainsFunc(parts, s.isPattern)
}

func (t *translator) unify(s state, a, b *ast.Term) []state {
	if s.isPattern(b) {
		a, b = b, a
	}
	if !s.isPattern(b) {
		return flatMap(t.eval(s, b, t.nameOf(a)), func(o outcome) []state { return t.match(o.state, a, o.value) })
	}
	leftKind, left := partsOf(a)
	rightKind, right := partsOf(b)
	if leftKind == 0 || leftKind != rightKind || len(left) != len(right) {
		t.refuse("the unification of two patterns")
	}
	states := []state{s}
	for i := range left {
		states = flatMap(states, func(s state) []state { return t.unify(s, left[i], right[i]) })
	}
	return states
}

// match binds the variables of a pattern to the parts of v, and compares the rest.
func (t *translator) match(s state, pattern *ast.Term, v value) []state {
	if !s.isPattern(pattern) {
		return flatMap(t.eval(s, pattern, ""), func(o outcome) []state { return o.and(t.equal(o.path, o.value, v)) })
	}
	kind, parts := partsOf(pattern)
	if kind == 0 {
		return []state{t.bind(s, pattern, v)}
	}
	if kind == arrayKind {
		var entries []*ast.Term
		for i, part := range parts {
			entries = append(entries, ast.IntNumberTerm(i), part)
		}
		parts = entries
	}
	if kind == setKind {
		t.refuse("a set as a pattern")
	}
	states := flatMap(s.and(is(v, kind)), func(s state) []state {
		return s.and(t.equal(s.path, t.count(v), constant(len(parts)/2)))
	})
	for entry := range slices.Chunk(parts, 2) {
		keys := flatMap(states, func(s state) []outcome { return t.eval(s, entry[0], "") })
		found := flatMap(keys, func(key outcome) []outcome { return key.continued(t.lookup(key.path, v, key.value)) })
		states = flatMap(found, func(o outcome) []state { return t.match(o.state, entry[1], o.value) })
	}
	return states
}

// bind gives a variable its value. A heavy one that would be repeated gets a name in CEL too.
func (t *translator) bind(s state, variable *ast.Term, v value) state {
	name := t.nameOf(variable)
	key, _ := variable.Value.(ast.Var)
	if known, ok := v.(*term); ok && name != "" && !known.formatted && !known.rough {
		known = known.with(named(name, known.e))
		if v = known; isUnwieldy(known) && s.usage.count[key] > 2 {
			// Kubernetes has no cel.bind. Without dyn the loop would be simplified away.
			over := expr.Dyn(expr.List(known.e))
			local := expr.Local(name, over).As(known.nodes()...)
			s.path, v = s.path.then(&step{over: over, variable: local, shared: known.e}), known.with(local)
		}
	}
	if anonymous, ok := v.(*stream); ok && anonymous.name == "" {
		anonymous.name = name
	}
	vars := map[ast.Var]value{key: v}
	maps.Copy(vars, s.vars)
	s.vars = vars
	return s
}

// isUnwieldy reports whether repeating a value would be worse than a loop that names it. A loop over a list repeats it too.
func isUnwieldy(v *term) bool {
	return weight(v.e) >= 3*heavy || v.kinds == arrayKind && weight(v.e) > heavy
}

// nameOf returns what the author called a variable, or "".
func (t *translator) nameOf(variable *ast.Term) string {
	name, _ := variable.Value.(ast.Var)
	if original, ok := t.compiler.RewrittenVars[name]; ok {
		name = original
	}
	if name.IsGenerated() || name.IsWildcard() {
		return ""
	}
	return string(name)
}

// eval returns the values of a term. If it is an element of something, its loop is called name.
func (t *translator) eval(s state, written *ast.Term, name string) []outcome {
	switch v := written.Value.(type) {
	case ast.Null, ast.Boolean, ast.Number, ast.String:
		return []outcome{{s, fromAST(written)}}
	case ast.Var:
		return t.ref(s, ast.Ref{written}, name)
	case ast.Ref:
		return t.ref(s, v, name)
	case *ast.ArrayComprehension:
		return t.comprehension(s, arrayKind, v.Body, nil, v.Term)
	case *ast.SetComprehension:
		return t.comprehension(s, setKind, v.Body, v.Term, v.Term)
	case *ast.ObjectComprehension:
		t.noteConflicts()
		return t.comprehension(s, objectKind, v.Body, v.Key, v.Value)
	}
	kind, parts := partsOf(written)
	if kind == 0 {
		t.refuse("the term %s", written)
	}
	return transform(t.evalAll(s, parts), func(all operands) outcome { return outcome{all.state, assemble(kind, all.values)} })
}

type operands struct {
	state
	values []value
}

func (t *translator) evalAll(s state, terms []*ast.Term) []operands {
	all := []operands{{state: s}}
	for _, written := range terms {
		all = flatMap(all, func(before operands) []operands {
			return transform(t.eval(before.state, written, ""), func(o outcome) operands {
				return operands{o.state, append(slices.Clip(before.values), o.value)}
			})
		})
	}
	return all
}

func (t *translator) comprehension(s state, kind kinds, body ast.Body, key, item *ast.Term) []outcome {
	return []outcome{{s, &stream{kind: kind, members: func(p path, _ value, exact bool) []solution {
		inner := s.on(p)
		inner.exact = exact && kind == arrayKind
		return t.yielded(inner, body, key, item)
	}}}}
}

// yielded returns the key, if there is one, and the item on each way through a body.
func (t *translator) yielded(s state, body ast.Body, key, item *ast.Term) []solution {
	defer func(at *ast.Location) { t.at = at }(t.at)
	head := []*ast.Term{item}
	if key != nil && key != item {
		head = append(head, key)
	}
	ends := flatMap(t.body(s, body, head...), func(end state) []operands { return t.evalAll(end, head) })
	return transform(ends, func(end operands) solution {
		found := solution{path: end.path, value: end.values[0]}
		if key != nil {
			found.key = end.values[len(head)-1]
		}
		return found
	})
}
