package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Each copy of a policy exempts a name of its own, which no request has, so that the copies differ and the verdicts stay.

// times returns the set with copies of all its documents, templates too.
func (s policySet) times(copies int) []doc.Object {
	objects := slices.Clone(s.objects)
	for i := range copies - 1 {
		for _, object := range s.objects {
			objects = append(objects, withOwnKind(s.variant(object, i), fmt.Sprint("Copy", i)))
		}
	}
	return objects
}

// timesTheConstraints returns a Gatekeeper set with more constraints of the same templates.
func (s policySet) timesTheConstraints(copies int) []doc.Object {
	objects := slices.Clone(s.objects)
	for i := range copies - 1 {
		for _, object := range s.objects {
			if !isTemplate(object) {
				objects = append(objects, s.variant(object, i))
			}
		}
	}
	return objects
}

func kindPath() doc.Path { return doc.Path{"spec", "crd", "spec", "names", "kind"} }

// withOwnKind ties the copy of a constraint to the copy of its template.
func withOwnKind(object doc.Object, suffix string) doc.Object {
	switch kind := kube.KindOf(object); kind.Group {
	case "templates.gatekeeper.sh":
		return doc.Set(object, kindPath(), doc.Get[string](object, kindPath()...)+suffix)
	case "constraints.gatekeeper.sh":
		return doc.Set(object, doc.Path{"kind"}, kind.Kind+suffix)
	default:
		return object
	}
}

// variant copies a document under another name and with other constants.
func (s policySet) variant(object doc.Object, n int) doc.Object {
	exempt := fmt.Sprint("exempt-", n)
	object = doc.Set(object, doc.Path{"metadata", "name"}, fmt.Sprint(kube.Name(object), "copy", n))
	object = doc.Set(object, doc.Path{"spec"}, exemptInCode("spec", object["spec"], exempt))
	switch kube.KindOf(object).Group {
	case "templates.gatekeeper.sh":
		return object
	case "constraints.gatekeeper.sh":
		return appendAt(s.exemptInParameters(object, exempt), doc.Path{"spec", "match", "excludedNamespaces"}, exempt)
	case "kyverno.io":
		for i := range doc.Get[[]any](object, "spec", "rules") {
			object = appendAt(object, doc.Path{"spec", "rules"}.Index(i).Child("exclude", "any"), doc.Object{"resources": doc.Object{"namespaces": []any{exempt}}})
		}
		return object
	default:
		return appendAt(object, doc.Path{"spec", "matchConditions"}, doc.Object{"name": exempt, "expression": "object.metadata.name != '" + exempt + "'"})
	}
}

var (
	celLoop       = regexp.MustCompile(`\.(?:all|exists|filter)\(\s*(\w+)\s*,`)
	regoViolation = regexp.MustCompile(`(?m)^\s*violation\b.*\{$`)
)

// exemptInCode puts a constant into every loop of CEL and every definition of a Rego violation below key.
func exemptInCode(key string, node any, exempt string) any {
	switch node := node.(type) {
	case doc.Object:
		changed := make(doc.Object, len(node))
		for key, child := range node {
			changed[key] = exemptInCode(key, child, exempt)
		}
		return changed
	case []any:
		changed := make([]any, len(node))
		for i, child := range node {
			changed[i] = exemptInCode(key, child, exempt)
		}
		return changed
	case string:
		switch key {
		case "expression":
			return celLoop.ReplaceAllString(node, "$0 dyn($1) == '"+exempt+"' ? false :")
		case "rego":
			return regoViolation.ReplaceAllString(node, "$0\n"+`not input.review.object.metadata.name == "`+exempt+`"`)
		}
	}
	return node
}

// exemptInParameters adds to each list of strings whose name says that it exempts or allows.
// A list of the second sort is left unset if it is, as that may allow everything.
func (s policySet) exemptInParameters(constraint doc.Object, exempt string) doc.Object {
	for _, template := range s.objects {
		if doc.Get[string](template, kindPath()...) != kube.KindOf(constraint).Kind {
			continue
		}
		for name, schema := range doc.Get[doc.Object](template, "spec", "crd", "spec", "validation", "openAPIV3Schema", "properties") {
			path := doc.Path{"spec", "parameters", name}
			widens := strings.HasPrefix(name, "exempt") || strings.HasPrefix(name, "allowed") && len(doc.Get[[]any](constraint, path...)) > 0
			if widens && doc.Get[string](schema, "items", "type") == "string" && doc.Get[any](schema, "items", "enum") == nil {
				constraint = appendAt(constraint, path, exempt)
			}
		}
	}
	return constraint
}
