package plan

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
)

// scope plans one body. It knows the variables that have a value so far.
type scope struct {
	*planner
	bound map[ast.Var]*Expr
	steps Body
}

func (p *planner) newScope() *scope { return &scope{planner: p, bound: map[ast.Var]*Expr{}} }

func (s *scope) inner() *scope { return &scope{planner: s.planner, bound: maps.Clone(s.bound)} }

func (s *scope) add(step *Step) { s.steps = append(s.steps, step) }

func (s *scope) test(e *Expr) {
	if e.Op != Constant || e.Value == false {
		s.add(&Step{Action: Test, Expr: e})
	}
}

func not(body Body) *Step { return &Step{Action: Not, Body: body} }

// either succeeds, once, if any of bodies does.
func either(bodies ...Body) *Step {
	var neither Body
	for _, body := range bodies {
		neither = append(neither, not(body))
	}
	return not(neither)
}

// pin computes e here, and returns an expression that can be used any number of times.
func (s *scope) pin(e *Expr) *Expr {
	switch e.Op {
	case Constant, Variable, Input, Review, Parameters:
		return e
	default:
		variable := s.variable(e.Lifetime)
		s.add(&Step{Action: Bind, Expr: e, Value: variable})
		return variable
	}
}

// each loops over collection.
func (s *scope) each(collection *Expr) (key, member *Expr) {
	key, member = s.variable(PerUse), s.variable(PerUse)
	s.add(&Step{Action: Each, Expr: collection, Key: key, Value: member})
	return key, member
}

func (s *scope) clause(body ast.Body, heads ...*ast.Term) *Clause {
	s.body(body)
	values := s.terms(heads)
	return &Clause{Body: s.steps, Heads: values}
}

func (s *scope) body(body ast.Body) Body {
	// OPA has moved the operands of what the author wrote into generated expressions before it.
	start := len(s.steps)
	for _, expr := range body {
		s.expression(expr)
		if s.probe == nil || expr.Generated {
			continue
		}
		if decided := s.probe(expr); decided != nil {
			s.steps = append(s.steps[:start], &Step{Action: Watch, Body: slices.Clone(s.steps[start:]), Decided: decided})
		}
		start = len(s.steps)
	}
	return s.steps
}

func (s *scope) expression(expr *ast.Expr) {
	switch {
	case len(expr.With) > 0:
		s.refuse(expr.Location, `the keyword "with"`)
	case expr.Negated:
		inner := s.inner()
		inner.positive(expr)
		s.add(not(inner.steps))
	default:
		s.positive(expr)
	}
}

func (s *scope) positive(expr *ast.Expr) {
	switch terms := expr.Terms.(type) {
	case *ast.Term:
		s.test(s.term(terms))
	case []*ast.Term:
		if expr.IsEquality() {
			s.unify(terms[1], terms[2])
		} else {
			s.invoke(expr)
		}
	case *ast.Every:
		s.every(terms)
	case *ast.Not:
		s.add(not(s.inner().body(terms.Body)))
	case *ast.LogicalAnd:
		s.add(either(s.inner().body(terms.Lhs)))
		s.add(either(s.inner().body(terms.Rhs)))
	case *ast.LogicalOr:
		s.add(either(s.inner().body(terms.Lhs), s.inner().body(terms.Rhs)))
	default:
		s.refuse(expr.Location, "the expression "+expr.String())
	}
}

// every succeeds for a collection with no member that fails the body.
func (s *scope) every(every *ast.Every) {
	domain := s.pin(s.term(every.Domain))
	is := func(check string) Body { return Body{{Action: Test, Expr: call(check, domain)}} }
	s.add(either(is("is_array"), is("is_set"), is("is_object")))
	loop := s.inner()
	key, member := loop.each(domain)
	if every.Key != nil {
		loop.match(every.Key, key)
	}
	loop.match(every.Value, member)
	loop.add(not(loop.inner().body(every.Body)))
	s.add(not(loop.steps))
}

// invoke plans a call. An operand beyond the function's arity receives its result.
func (s *scope) invoke(expr *ast.Expr) {
	name, operands := expr.Operator(), expr.Operands()
	var result *Expr
	if node := s.tree.Find(name); node != nil && leafOf(node, isSingle) {
		count := arity(node)
		if len(operands) > count && !s.isUnbound(operands[count]) &&
			slices.ContainsFunc(node.Values, func(rule *ast.Rule) bool { return rule.Else != nil || rule.Default }) {
			// OPA lets the expected result choose between the branches.
			s.refuse(expr.Location, "an expected result as the last argument of a function with else or default")
		}
		args := s.terms(operands[:count])
		result, operands = apply(s.rule(node), args...), operands[count:]
	} else if declaration := builtin.Declaration(name.String()); declaration != nil && declaration.Decl.Result() != nil {
		count := declaration.Decl.Arity()
		result, operands = call(declaration.Name, s.terms(operands[:count])...), operands[count:]
		if declaration.Relation {
			_, result = s.each(result)
		}
	} else {
		result = s.refuse(expr.Location, "a call of "+name.String())
	}
	if len(operands) == 0 {
		s.test(result)
	} else {
		s.match(operands[0], result)
	}
}

func (s *scope) isUnbound(term *ast.Term) bool {
	name, ok := term.Value.(ast.Var)
	return ok && s.bound[name] == nil
}

// isPattern reports whether term needs a value to bind its variables from.
func (s *scope) isPattern(term *ast.Term) bool {
	switch v := term.Value.(type) {
	case *ast.Array:
		return v.Until(s.isPattern)
	case ast.Object:
		return v.Until(func(_, member *ast.Term) bool { return s.isPattern(member) })
	}
	return s.isUnbound(term)
}

func (s *scope) unify(a, b *ast.Term) {
	switch {
	case !s.isPattern(a):
		s.match(b, s.term(a))
	case !s.isPattern(b):
		s.match(a, s.term(b))
	default:
		s.unifyPatterns(a, b)
	}
}

func (s *scope) unifyPatterns(a, b *ast.Term) {
	switch left := a.Value.(type) {
	case *ast.Array:
		if right, ok := b.Value.(*ast.Array); ok && left.Len() == right.Len() {
			for i := range left.Len() {
				s.unify(left.Elem(i), right.Elem(i))
			}
			return
		}
	case ast.Object:
		if right, ok := b.Value.(ast.Object); ok && left.Len() == right.Len() && len(left.Intersect(right)) == left.Len() {
			left.Foreach(func(key, member *ast.Term) { s.unify(member, right.Get(key)) })
			return
		}
	}
	s.refuse(a.Location, "a unification with unbound variables on both sides")
}

// match succeeds if v fits pattern, and binds the pattern's variables.
func (s *scope) match(pattern *ast.Term, v *Expr) {
	v = s.pin(v)
	if !s.isPattern(pattern) {
		s.test(call("equal", v, s.term(pattern)))
		return
	}
	hasShape := func(check string, size int) {
		s.test(call(check, v))
		s.test(call("equal", call("count", v), constant(int64(size))))
	}
	switch pattern := pattern.Value.(type) {
	case ast.Var:
		s.bound[pattern] = v
	case *ast.Array:
		hasShape("is_array", pattern.Len())
		for i := range pattern.Len() {
			s.match(pattern.Elem(i), index(v, constant(int64(i))))
		}
	case ast.Object:
		hasShape("is_object", pattern.Len())
		pattern.Foreach(func(key, member *ast.Term) { s.match(member, index(v, s.term(key))) })
	}
}
