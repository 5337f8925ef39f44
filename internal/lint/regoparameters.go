package lint

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego"
)

// needs are the parameters without which something is undefined or empty, each with where it is read.
type needs map[string]*ast.Location

// checkMissingParameters finds a parameter that a violation needs, and that nothing makes sure of.
func (c *regoCode) checkMissingParameters(constraints []*document) {
	declared, violations, all := c.parameterSchema(), c.compiler.GetRulesExact(rego.ViolationRef()), needs{}
	for _, rule := range slices.Backward(violations) {
		maps.Copy(all, c.needsOf(rule, rule.Body))
	}
	byAll := c.sharedNeeds(violations)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		property := doc.Get[doc.Object](declared, "properties", name)
		// A switch is meant to be off when it is left out.
		if property["default"] != nil || property["type"] == "boolean" || c.isGuarded(name) {
			continue
		}
		// Where each rule has its own parameter, a constraint chooses rules by the ones that it sets.
		if byAll[name] == nil && slices.ContainsFunc(constraints, func(constraint *document) bool {
			set := doc.Get[doc.Object](constraint.get(spec("parameters")))
			return len(set) > 0 && set[name] == nil
		}) {
			continue
		}
		message, at := "without the parameter "+name+" this rule finds no violation", c.locate(all[name])
		if i := slices.IndexFunc(constraints, func(constraint *document) bool { return constraint.get(spec("parameters", name)) == nil }); i >= 0 {
			c.reportAt(MissingParameter, at, message+", and the constraint "+constraints[i].name+" has none", "Set it there, and list it under required in the schema.")
		} else if !slices.Contains(doc.Get[[]any](declared, "required"), any(name)) {
			c.reportAt(MissingParameter, at, message+", and a constraint may leave it out", "List it under required in the schema, or give it a default.")
		}
	}
}

// parameterOf returns the parameter that a reference names, if it does.
func (c *regoCode) parameterOf(rule *ast.Rule, term *ast.Term) string {
	ref, _ := term.Value.(ast.Ref)
	for n := 1; n < len(ref); n++ {
		if name, isText := ref[n].Value.(ast.String); isText && c.isParameters(rule, ast.NewTerm(ref[:n])) {
			return string(name)
		}
	}
	return ""
}

func (c *regoCode) isParameters(rule *ast.Rule, term *ast.Term) bool {
	origins := c.origins(rule, term)
	return len(origins) == 1 && origins[0].wraps == 0 && slices.Equal(origins[0].path, doc.Path{"parameters"})
}

// needsOf goes through a body of rule. Rego has no recursion, so this ends.
func (c *regoCode) needsOf(rule *ast.Rule, body ast.Body) needs {
	// hollow holds the variables that are empty, or 0, without some parameters.
	found, hollow := needs{}, map[string]needs{}
	for _, expr := range body {
		if expr.Negated {
			continue
		}
		terms := termsOf(expr)
		for _, term := range terms {
			if name := c.parameterOf(rule, term); name != "" && found[name] == nil {
				found[name] = expr.Location
			} else if ref, isRef := term.Value.(ast.Ref); isRef {
				// A set that has no members is still defined, so only a look into it fails.
				if rules := c.definitions(ref); len(rules) > 0 && (rules[0].Head.Key == nil || len(ref) > len(rules[0].Ref().GroundPrefix())) {
					maps.Copy(found, c.sharedNeeds(rules))
				}
				maps.Copy(found, hollow[ref[0].String()])
			}
		}
		if !expr.IsCall() || len(terms) == 0 {
			continue
		}
		first, last := terms[0].String(), terms[len(terms)-1].String()
		switch name := expr.Operator().String(); {
		case expr.IsEquality():
			if set, isSet := terms[1].Value.(*ast.SetComprehension); isSet {
				hollow[first] = c.needsOf(rule, set.Body)
			} else {
				hollow[first] = hollow[last]
			}
		case name == "minus", name == "count":
			hollow[last] = hollow[first]
		case (name == "gt" || name == "neq") && last == "0":
			maps.Copy(found, hollow[first])
		default:
			maps.Copy(found, c.sharedNeeds(c.compiler.GetRulesExact(expr.Operator())))
		}
	}
	return found
}

// sharedNeeds returns what every definition of a rule needs.
func (c *regoCode) sharedNeeds(definitions []*ast.Rule) (shared needs) {
	for i, rule := range definitions {
		if rule.Default || rule.Else != nil {
			return nil
		}
		own, known := c.needed[rule]
		if !known {
			own = c.needsOf(rule, rule.Body)
			c.needed[rule] = own
		}
		if i == 0 {
			shared = maps.Clone(own)
		}
		maps.DeleteFunc(shared, func(name string, _ *ast.Location) bool { return own[name] == nil })
	}
	return shared
}

// isGuarded reports whether the template asks anywhere if a parameter is there, or gives it a default.
func (c *regoCode) isGuarded(name string) (guarded bool) {
	for _, rule := range c.rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			terms := termsOf(expr)
			if expr.IsCall() {
				guarded = guarded || len(terms) > 1 && c.isParameters(rule, terms[0]) && terms[1].Equal(ast.StringTerm(name))
			} else if expr.Negated && len(terms) == 1 {
				guarded = guarded || slices.ContainsFunc(c.origins(rule, terms[0]), func(o origin) bool { return slices.Equal(o.path, doc.Path{"parameters", name}) })
			}
			return false
		})
	}
	return guarded
}
