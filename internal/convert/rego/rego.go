// Package rego translates the Rego of a Gatekeeper template into CEL.
//
// It evaluates the violation rules on a request that is not known. A value is then a CEL
// expression, and a solution comes with a path: the tests that must hold and the loops that
// must be entered to reach it. What is undefined has no solution, so a missing field is one
// more test on the path. Closing a set of paths gives the condition that one of them can be
// walked, which is what negation, a helper's truth and the final check all need.
//
// A term on a path may fail where the tests before it do not hold. That is safe, since
// CEL's && and || absorb the error of an operand that does not matter.
package rego

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	lang "sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Translate fills in the Validations of p from the Rego of the template in.Main.
// It notes on in what it refuses, and its quirks.
//
// It is called once for each constraint, with the scope and the parameters (defaults applied)
// filled in. To add a CEL half to the template it is called once, with an empty scope and
// Parameters that have only a Schema, and then serves any constraint. On DELETE the caller
// must put the old object in place of the object, as Gatekeeper does.
func Translate(in *form.Input, p *form.Policy) {
	source, codePath := findCode(in.Main.Object)
	compiler, err := lang.Analyze(source)
	if err != nil {
		in.Refuse("rego", in.Main.At(codePath), "the Rego does not compile: %v", err)
		return
	}
	t := &translator{in: in, compiler: compiler, codePath: codePath}
	violations, refusals := t.translate(p)
	if len(refusals) > 0 && p.Parameters != nil && p.Parameters.Values != nil {
		// Many built-ins need a constant where templates pass a parameter. Its value will do, at the price of its name.
		trial := *in
		trial.Notes = slices.Clone(in.Notes)
		t = &translator{in: &trial, compiler: compiler, codePath: codePath, withValues: true}
		if found, fewer := t.translate(p); len(fewer) < len(refusals) {
			violations, refusals, in.Notes = found, fewer, trial.Notes
		}
	}
	for _, refused := range refusals {
		in.Note(refused)
	}
	p.Validations = append(p.Validations, validations(violations)...)
}

func (t *translator) translate(p *form.Policy) (violations []solution, refusals []form.Note) {
	t.usages, t.documents, t.fitted = map[*ast.Rule]*usage{}, map[string][]solution{}, map[*schema.Node]*schema.Node{}
	t.input = t.inputOf(p)
	for _, rule := range inSourceOrder(t.compiler.GetRulesExact(lang.ViolationRef())) {
		t.at = rule.Location
		if refused := t.attempt(func() { violations = append(violations, t.violations(rule)...) }); refused != nil {
			refusals = append(refusals, *refused)
		}
	}
	return violations, refusals
}

// findCode returns a template's Rego and the path of the fields that hold it.
func findCode(template doc.Object) (lang.Source, doc.Path) {
	at := doc.Path{"spec", "targets", "0"}
	if doc.Get[string](template, at.Child("rego")...) == "" {
		at = at.Child("code")
		at = at.Index(slices.IndexFunc(doc.Get[[]any](template, at...), func(code any) bool { return doc.Get[string](code, "engine") == "Rego" })).Child("source")
	}
	code := doc.Get[doc.Object](template, at...)
	source := lang.Source{Module: doc.Get[string](code, "rego"), V1: doc.Get[string](code, "version") == "v1"}
	for _, lib := range doc.Get[[]any](code, "libs") {
		source.Libs = append(source.Libs, doc.Get[string](lib))
	}
	return source, at
}

type translator struct {
	in       *form.Input
	compiler *ast.Compiler
	codePath doc.Path
	// withValues takes the parameters for constants, and writes out every loop over them.
	withValues bool
	input      value
	common     *schema.Node
	// fitted has each schema as loosened for the samples.
	fitted map[*schema.Node]*schema.Node
	usages map[*ast.Rule]*usage
	// documents has the solutions of the complete rules that were read so far.
	documents map[string][]solution
	// at is the expression being translated, and work counts those of one violation rule.
	at   *ast.Location
	work int
}

// violations returns the ways in which a rule yields a violation. The values are the messages.
func (t *translator) violations(rule *ast.Rule) (found []solution) {
	t.work = 0
	for _, member := range t.partialMembers(rule, nil, nil) {
		for _, message := range t.lookup(member.path, member.key, constant("msg")) {
			t.at = rule.Location
			text, isTerm := message.value.(*term)
			if !isTerm || text.kinds&textKind == 0 {
				t.refuse("a violation whose msg is not a string")
			}
			found = append(found, solution{path: message.path, value: text.with(withPlainName(text.e))})
		}
	}
	return found
}

// refusal unwinds the translation of one rule. It never leaves [translator.attempt].
type refusal form.Note

func (t *translator) refuse(format string, args ...any) {
	t.refuseAs("rego", format, args...)
}

func (t *translator) refuseAs(name, format string, args ...any) {
	panic(refusal{Kind: form.Refusal, Name: name, At: t.location(), Text: fmt.Sprintf(format, args...) + " has no translation to CEL"})
}

func (t *translator) attempt(translate func()) (refused *form.Note) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			refused = new(form.Note(cause))
		default:
			panic(cause)
		}
	}()
	translate()
	return nil
}

// location returns the line of the file on which the current expression stands.
func (t *translator) location() policy.Location {
	lib, line := lang.Place(t.at)
	module := t.codePath.Child("rego")
	if lib != lang.MainModule {
		module = t.codePath.Child("libs").Index(lib)
	}
	location := t.in.Main.At(module)
	// Rego of several lines is written in YAML as a block, which starts below its key.
	if location.Line > 0 && strings.Contains(doc.Get[string](t.in.Main.Object, module...), "\n") && filepath.Ext(location.File) != ".json" {
		location.Line += line
	}
	return location
}
