package lint

import (
	"bytes"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// regoCode is the Rego of a template, whose fields stand at path.
type regoCode struct {
	*document
	*flow
	path   doc.Path
	needed map[*ast.Rule]needs
}

// inspectRego returns the fields of the object that the code at path names.
func (d *document) inspectRego(path doc.Path, constraints []*document) (mentions []mention) {
	compiler, err := rego.Analyze(rego.Source{Module: d.text(path.Child("rego")), Libs: d.texts(path.Child("libs")), V1: d.text(path.Child("version")) == "v1"})
	if err != nil {
		return nil
	}
	c := &regoCode{d, newFlow(compiler), path, map[*ast.Rule]needs{}}
	for _, rule := range compiler.GetRulesExact(rego.ViolationRef()) {
		c.checkViolation(rule)
	}
	c.checkMissingParameters(constraints)
	c.checkInventory()
	if declared := c.parameterSchema(); declared["properties"] != nil && c.prunesParameters() {
		d.reportStrays("the schema of the parameters", []*schema.Node{schema.FromOpenAPI(declared)}, c.mentionsBelow(doc.Path{"parameters"}))
	}
	review := &schema.Node{Form: schema.Object, Fields: map[string]*schema.Node{}}
	for _, field := range []string{"uid", "kind", "resource", "subResource", "requestKind", "requestResource", "requestSubResource", "name", "namespace",
		"operation", "userInfo", "object", "oldObject", "dryRun", "options", "namespaceObject", "_unstable"} {
		review.Fields[field] = &schema.Node{}
	}
	d.reportStrays("input", []*schema.Node{{Form: schema.Object, Fields: map[string]*schema.Node{"review": review, "parameters": {}}}}, c.mentionsBelow(nil))
	return append(c.mentionsBelow(doc.Path{"review", "object"}), c.mentionsBelow(doc.Path{"review", "oldObject"})...)
}

func (c *regoCode) parameterSchema() doc.Object {
	return doc.Get[doc.Object](c.get(spec("crd", "spec", "validation", "openAPIV3Schema")))
}

// prunesParameters reports whether a parameter that the schema lacks never arrives.
func (c *regoCode) prunesParameters() bool {
	legacy, isSet := c.get(spec("crd", "spec", "validation", "legacySchema")).(bool)
	return (isSet && !legacy || !isSet && kube.KindOf(c.Object).Version == "v1") && !c.says(spec("crd"), "x-kubernetes-preserve-unknown-fields")
}

func (c *regoCode) locate(at *ast.Location) policy.Location {
	lib, row := rego.Place(at)
	if lib == rego.MainModule {
		return c.AtRow(c.path.Child("rego"), row)
	}
	return c.AtRow(c.path.Child("libs").Index(lib), row)
}

// mentionsBelow returns the references that lead only below root, with their paths from there.
func (c *regoCode) mentionsBelow(root doc.Path) (mentions []mention) {
	add := func(at *ast.Location, origins []origin) {
		m := mention{at: c.locate(at), inCode: true}
		for _, o := range origins {
			if len(o.path) <= len(root) || !slices.Equal(o.path[:len(root)], root) {
				return
			}
			m.paths = append(m.paths, o.path[len(root):])
		}
		if len(m.paths) > 0 {
			mentions = append(mentions, m)
		}
	}
	for _, rule := range c.rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			if operands := expr.Operands(); expr.IsCall() && expr.Operator().String() == "object.get" {
				add(expr.Location, c.fetched(rule, operands))
			}
			for _, term := range termsOf(expr) {
				if _, isRef := term.Value.(ast.Ref); isRef {
					add(expr.Location, c.origins(rule, term))
				}
			}
			return false
		})
	}
	return mentions
}

func termsOf(expr *ast.Expr) []*ast.Term {
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		return []*ast.Term{term}
	}
	return expr.Operands()
}

func (c *regoCode) checkViolation(rule *ast.Rule) {
	if rule.Head.Key == nil {
		return
	}
	if result, isObject := rule.Head.Key.Value.(ast.Object); isObject && result.Get(ast.StringTerm("msg")) == nil {
		c.reportAt(NeverFails, c.locate(rule.Location), "Gatekeeper drops a violation that has no msg", `Name the message "msg".`)
	}
	for i, expr := range rule.Body {
		terms, at := termsOf(expr), c.locate(expr.Location)
		switch {
		case len(terms) == 1 && !expr.IsCall() && terms[0].Equal(ast.BooleanTerm(expr.Negated)):
			c.reportAt(NeverFails, at, "this is never true, so the rule finds nothing", "Remove it.")
		case expr.IsEquality() && !expr.Negated && terms[0].String() == "input.review.operation":
			c.checkOperation(at, terms[1])
		case expr.IsCall() && expr.Operator().String() == "to_number" && slices.ContainsFunc(c.origins(rule, terms[0]), isQuantity):
			c.reportAt(RegoQuirk, at, "to_number is undefined for a quantity such as 500m or 2Gi, so the object is allowed", "Use units.parse.")
		case expr.IsEquality() && !expr.Negated && terms[1].Equal(ast.StringTerm("")) && c.isBareLabel(rule, terms[0]):
			c.reportAt(RegoQuirk, at, `a missing label or annotation is undefined, not "", so the object is allowed`, `Read it with object.get and the default "".`)
		case expr.Negated && expr.IsCall():
			if operand := c.hoistedOptional(rule, i); operand != "" {
				c.reportAt(RegoQuirk, at, "where "+operand+" is missing this line is undefined, not true, so the object is allowed",
					"Pass object.get with a default, or add a rule for the missing field.")
			}
		}
	}
}

// checkOperation looks at the one operation on which a rule finds violations.
func (c *regoCode) checkOperation(at policy.Location, term *ast.Term) {
	switch operation, _ := term.Value.(ast.String); {
	case operation == "CREATE":
		c.reportAt(RegoQuirk, at, "there is no operation in an audit or in gator test, so the rule finds nothing there", `Write input.review.operation != "UPDATE".`)
	case (operation == "DELETE" || operation == "CONNECT") && !c.asksFor(string(operation)):
		c.reportAt(RegoQuirk, at, "a template sees no "+string(operation)+" by default, so the rule finds nothing",
			"List it under the target's operations; for Gatekeeper, also turn it on in the chart.")
	}
}

func isQuantity(o origin) bool {
	n := len(o.path)
	return n > 2 && o.path[n-3] == "resources" && (o.path[n-1] == "cpu" || o.path[n-1] == "memory" || o.path[n-1] == "storage")
}

// isBareLabel reports whether term is a label or an annotation, in a template that nowhere allows for a missing one.
func (c *regoCode) isBareLabel(rule *ast.Rule, term *ast.Term) bool {
	origins := c.origins(rule, term)
	if len(origins) != 1 || len(origins[0].path) < 2 || !slices.Contains([]string{"labels", "annotations"}, origins[0].path[len(origins[0].path)-2]) {
		return false
	}
	allows := origins[0].path[len(origins[0].path)-1] == anyKey
	for _, other := range c.rules {
		ast.WalkExprs(other, func(expr *ast.Expr) bool {
			allows = allows || expr.Negated && !expr.IsCall() || expr.IsCall() && expr.Operator().String() == "object.get"
			return false
		})
		allows = allows || other.Default || other.Else != nil
	}
	return !allows
}

// hoistedOptional returns an optional field that OPA evaluates before the negation at index, and that no other line asks for.
func (c *regoCode) hoistedOptional(rule *ast.Rule, index int) string {
	for _, expr := range slices.Backward(rule.Body[:index]) {
		if !expr.Generated {
			break
		}
		if !expr.IsEquality() {
			continue
		}
		operand := expr.Operand(1)
		ref, isRef := operand.Value.(ast.Ref)
		if !isRef || operand.Location == nil || !slices.ContainsFunc(c.origins(rule, operand), func(o origin) bool { return slices.Contains(o.path, "object") }) {
			continue
		}
		isOptional := slices.ContainsFunc(ref, func(key *ast.Term) bool {
			name, _ := key.Value.(ast.String)
			return mayBeMissing([]string{string(name)})
		})
		if text := operand.Location.Text; isOptional && ref[1:].IsGround() && !c.isTested(text, ref[len(ref)-1]) {
			return string(text)
		}
	}
	return ""
}

// isTested reports whether some line is no more than a reference or its negation, or hands its last key to a function.
func (c *regoCode) isTested(reference []byte, key *ast.Term) (tested bool) {
	for _, rule := range c.rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			tested = tested || !expr.Generated && expr.Location != nil && bytes.Equal(bytes.TrimPrefix(expr.Location.Text, []byte("not ")), reference) ||
				expr.IsCall() && slices.ContainsFunc(expr.Operands(), key.Equal)
			return false
		})
	}
	return tested
}
