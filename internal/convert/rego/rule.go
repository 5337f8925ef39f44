package rego

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// document returns the value of the rule with which a reference begins, and the steps after it.
func (t *translator) document(s state, ref ast.Ref) ([]outcome, ast.Ref) {
	for n := 1; n <= len(ref) && ref[:n].IsGround(); n++ {
		rules := t.compiler.GetRulesExact(ref[:n])
		if len(rules) == 0 {
			continue
		}
		if len(t.compiler.GetRulesWithPrefix(ref[:n])) != len(rules) {
			t.refuse("the rule %s, which is defined at several depths,", ruleName(rules[0]))
		}
		rules = inSourceOrder(rules)
		if head := rules[0].Head; head.RuleKind() == ast.SingleValue && head.Ref().IsGround() {
			return s.continued(t.complete(s.path, ref[:n].String(), rules)), ref[n:]
		}
		return []outcome{{s, t.partial(rules)}}, ref[n:]
	}
	if len(t.compiler.GetRulesWithPrefix(ref.GroundPrefix())) > 0 {
		t.refuse("%s, which reads several rules as one object,", ref.GroundPrefix())
	}
	return nil, nil
}

func inSourceOrder(rules []*ast.Rule) []*ast.Rule {
	return slices.SortedStableFunc(slices.Values(rules), func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) })
}

func ruleName(rule *ast.Rule) string {
	ref := rule.Head.Ref().GroundPrefix()
	if name, ok := ref[len(ref)-1].Value.(ast.String); ok {
		return string(name)
	}
	return ref[0].String()
}

// complete returns the value of a rule without arguments, which is the same wherever it is read.
func (t *translator) complete(p path, key string, rules []*ast.Rule) []solution {
	solutions, known := t.documents[key]
	if !known {
		solutions = t.apply(nil, rules, nil, false)
		// Each reading needs loops of its own.
		if !slices.ContainsFunc(solutions, func(s solution) bool { return s.path.firstLoop() >= 0 }) {
			t.documents[key] = solutions
		}
	}
	return flatMap(solutions, func(s solution) []solution {
		if whole, ok := p.follow(s.path); ok {
			return whole.yields(s.value)
		}
		return nil
	})
}

// partial returns the set or object to which rules add.
func (t *translator) partial(rules []*ast.Rule) *stream {
	name, kind := ruleName(rules[0]), setKind
	if rules[0].Head.RuleKind() == ast.SingleValue {
		kind = objectKind
		t.noteConflicts()
	}
	return &stream{kind: kind, name: name, members: func(p path, pattern value, _ bool) []solution {
		all := flatMap(rules, func(rule *ast.Rule) []solution { return t.partialMembers(rule, p, pattern) })
		return mergeLoops(len(p), all, name)
	}}
}

// partialMembers returns what one rule adds. Like OPA, it starts from what is known of the key.
func (t *translator) partialMembers(rule *ast.Rule, p path, pattern value) []solution {
	head := rule.Head
	key, item, depth := head.Key, head.Key, len(head.Ref())
	if head.RuleKind() == ast.SingleValue {
		key, item, depth = head.Ref()[depth-1], head.Value, depth-1
	}
	if len(head.Ref().GroundPrefix()) != depth || depth == 0 {
		t.refuse("the head of the rule %s", ruleName(rule))
	}
	return t.yielded(t.presume(t.enter(rule, p), key, pattern), rule.Body, key, item)
}

func (t *translator) presume(s state, head *ast.Term, pattern value) state {
	switch pattern := pattern.(type) {
	case *term:
		// Equal numbers may differ in their type.
		if _, isVar := head.Value.(ast.Var); isVar && s.isPattern(head) && pattern.kinds == textKind {
			return t.bind(s, head, pattern)
		}
	case *composite:
		for i, key := range pattern.keys {
			if name := toAST(key); name != nil && pattern.kind != setKind {
				if part := head.Get(name); part != nil {
					s = t.presume(s, part, pattern.items[i])
				}
			}
		}
	}
	return s
}

func (t *translator) call(s state, operator ast.Ref, terms []*ast.Term) []state {
	arity, rules := t.compiler.GetArity(operator), inSourceOrder(t.compiler.GetRulesExact(operator))
	isTest := len(terms) == arity
	return flatMap(t.evalAll(s, terms[:arity]), func(args operands) []state {
		var results []solution
		if len(rules) > 0 {
			results = t.apply(args.path, rules, args.values, isTest)
		} else {
			results = t.builtin(args.path, operator.String(), args.values)
		}
		return flatMap(args.continued(results), func(result outcome) []state {
			if isTest {
				return result.and(truth(result.value))
			}
			return t.match(result.state, terms[arity], result.value)
		})
	})
}

// apply returns the values of a function or a complete rule. For a test it only tells whether one is not false.
func (t *translator) apply(p path, rules []*ast.Rule, args []value, isTest bool) []solution {
	name := ruleName(rules[0])
	if table := tableOf(rules); table != nil && toAST(args[0]) == nil {
		values := t.term(p, table)
		return t.lookup(p, values.with(expr.Named(name, values.e)), args[0])
	}
	var found []solution
	for _, rule := range rules {
		if !rule.Default {
			found = append(found, t.clause(p, rule, args)...)
		}
	}
	if len(found) > 0 && slices.ContainsFunc(found, func(s solution) bool {
		return !identical(s.value, found[0].value) || dependsOn(s.value, s.path[len(p):])
	}) {
		t.noteConflicts()
	}
	if i := slices.IndexFunc(rules, func(rule *ast.Rule) bool { return rule.Default }); i >= 0 {
		found = t.otherwise(p, found, rules[i], args)
	}
	called := names{value: strings.TrimPrefix(name, "get_"), test: name}
	if slices.ContainsFunc(found, func(s solution) bool { return s.value.possible() != booleanKind }) {
		called.test = "has_" + called.value
	} else if !isTest && slices.ContainsFunc(found, func(s solution) bool { return !identical(s.value, constant(true)) }) {
		called.test += "_is_known"
	}
	if isTest {
		found = flatMap(found, func(s solution) []solution { return s.path.yields(constant(true), truth(s.value)) })
	}
	return t.conclude(p, called, found)
}

func (t *translator) clause(p path, rule *ast.Rule, args []value) []solution {
	states := []state{t.enter(rule, p)}
	for i, parameter := range rule.Head.Args {
		states = flatMap(states, func(s state) []state { return t.match(s, parameter, args[i]) })
	}
	found := flatMap(states, func(s state) []solution { return t.yielded(s, rule.Body, nil, rule.Head.Value) })
	if rule.Else != nil {
		return t.otherwise(p, found, rule.Else, args)
	}
	return found
}

// otherwise adds the values of a rule that applies only where none was found.
func (t *translator) otherwise(p path, found []solution, rule *ast.Rule, args []value) []solution {
	if rest, ok := p.and(expr.Not(reachable(len(p), found))); ok {
		return append(found, t.clause(rest, rule, args)...)
	}
	return found
}

// tableOf returns as an object a function that only maps constants to constants, or nil.
func tableOf(rules []*ast.Rule) *composite {
	table := &composite{kind: objectKind}
	for _, rule := range rules {
		head := rule.Head
		if len(head.Args) != 1 || rule.Else != nil || !ast.IsScalar(head.Args[0].Value) || !ast.IsScalar(head.Value.Value) ||
			!rule.Body.Equal(ast.NewBody(ast.NewExpr(ast.BooleanTerm(true)))) {
			return nil
		}
		key := fromAST(head.Args[0])
		if slices.ContainsFunc(table.keys, func(known value) bool { return identical(known, key) }) {
			return nil
		}
		table.keys, table.items = append(table.keys, key), append(table.items, fromAST(head.Value))
	}
	if !table.isTable() {
		return nil
	}
	return table
}
