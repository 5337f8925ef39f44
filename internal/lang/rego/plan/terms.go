package plan

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// term returns the value of t, after adding a loop for each unbound key in its references.
func (s *scope) term(t *ast.Term) *Expr {
	switch v := t.Value.(type) {
	case ast.Null, ast.Boolean, ast.Number, ast.String:
		return constant(value.FromAST(t))
	case ast.Var:
		if bound := s.bound[v]; bound != nil {
			return bound
		}
		return s.refuse(t.Location, "a variable that is used before it has a value")
	case ast.Ref:
		return s.reference(v)
	case *ast.Array:
		var elements []*ast.Term
		v.Foreach(func(element *ast.Term) { elements = append(elements, element) })
		return literal(Array, s.terms(elements))
	case ast.Set:
		return literal(Set, s.terms(v.Slice()))
	case ast.Object:
		var pairs []*ast.Term
		v.Foreach(func(key, member *ast.Term) { pairs = append(pairs, key, member) })
		return literal(Object, s.terms(pairs))
	case *ast.ArrayComprehension:
		return s.comprehension(Array, v.Body, v.Term)
	case *ast.SetComprehension:
		return s.comprehension(Set, v.Body, v.Term)
	case *ast.ObjectComprehension:
		return s.comprehension(Object, v.Body, v.Key, v.Value)
	}
	return s.refuse(t.Location, "the term "+t.String())
}

func (s *scope) terms(terms []*ast.Term) []*Expr {
	values := make([]*Expr, len(terms))
	for i, t := range terms {
		values[i] = s.pin(s.term(t))
	}
	return values
}

// largestConstant leaves literals that double one another to the evaluation, which has limits.
const largestConstant = 1 << 18

// literal returns a collection of parts, as a constant if they all are.
func literal(op Op, parts []*Expr) *Expr {
	if slices.ContainsFunc(parts, func(part *Expr) bool { return part.Op != Constant }) {
		return operation(op, parts...)
	}
	values := make([]any, len(parts))
	for i, part := range parts {
		values[i] = part.Value
	}
	if value.Size(values) > largestConstant {
		return operation(op, parts...)
	}
	switch op {
	case Set:
		return constant(value.Freeze(value.NewSet(values)))
	case Object:
		if object, ok := value.NewObject(values); ok {
			return constant(object)
		}
		return operation(op, parts...)
	default:
		return constant(values)
	}
}

func (s *scope) comprehension(op Op, body ast.Body, heads ...*ast.Term) *Expr {
	firstSlot := s.slots
	return gather(op, []*Clause{s.inner().clause(body, heads...)}, firstSlot)
}

func (s *scope) reference(ref ast.Ref) *Expr {
	var current *Expr
	path := ref[1:]
	switch {
	case ref[0].Equal(ast.InputRootDocument):
		current = document(Input)
	case ref[0].Equal(ast.DefaultRootDocument):
		current, path = s.data(ref)
	default:
		current = s.term(ref[0])
	}
	inStore := current.Op == Inventory
	for _, key := range path {
		if current.MayFail {
			current = s.pin(current) // It must run even if the key loops over nothing.
		}
		_, isNumber := key.Value.(ast.Number)
		switch {
		case s.isPattern(key):
			var found *Expr
			found, current = s.each(current)
			s.match(key, found)
			inStore = false
		case inStore && isNumber:
			current = operation(Stored, current, s.term(key))
		default:
			current = index(current, s.term(key))
		}
	}
	return current
}

// data follows ref down to a rule or the inventory, and returns that and the rest of ref.
func (s *scope) data(ref ast.Ref) (*Expr, ast.Ref) {
	if len(ref) < 2 || !ast.IsScalar(ref[1].Value) {
		return s.refuse(ref[0].Location, "a reference to all of data"), nil
	}
	if ref[1].Value == ast.String("inventory") {
		return document(Inventory), ref[2:]
	}
	node, path := s.tree, ref
	for len(node.Values) == 0 && len(path) > 0 && (node == s.tree || ast.IsScalar(path[0].Value)) {
		if node, path = node.Child(path[0].Value), path[1:]; node == nil {
			return undefined(), path
		}
	}
	if arity(node) > 0 {
		return undefined(), path
	}
	if len(path) == 0 {
		return apply(s.rule(node)), path
	}
	if s.isPattern(path[0]) || s.keyedRule(node) == nil {
		return apply(s.narrowedSet(node, path[0])), path
	}
	key := s.pin(s.term(path[0]))
	member := apply(s.keyedRule(node), key)
	if leafOf(node, isSet) {
		s.test(member)
		member = key
	}
	return member, path[1:]
}
