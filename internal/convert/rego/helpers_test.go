package rego_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/rego"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	lang "sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
)

// firstLine is the line of the template on which the rules of a test begin.
const firstLine = 21

const templateHead = `apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: example}
spec:
  crd:
    spec:
      names: {kind: Example}
      validation:
        openAPIV3Schema:
          type: object
          properties: {word: {type: string}, limit: {type: integer}, strict: {type: boolean}, words: {type: array, items: {type: string}},
            free: {x-kubernetes-preserve-unknown-fields: true}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code:
    - engine: Rego
      source:
        version: v1
        rego: |
          package example
`

// translation is some rules in Rego v1, and what they became for a resource of the core group.
type translation struct {
	rules string
	notes []form.Note
	// variables and checks are printed, as a target would.
	variables [][2]string
	checks    [][2]string
}

func translate(tb testing.TB, resource, rules string) *translation {
	tb.Helper()
	indent := strings.Repeat(" ", 10)
	source := corpustest.Parse(tb, templateHead+indent+strings.ReplaceAll(rules, "\n", "\n"+indent)+"\n")[0]
	var rule admissionv1.NamedRuleWithOperations
	rule.APIGroups, rule.APIVersions, rule.Resources = []string{""}, []string{"*"}, []string{resource}
	rule.Operations = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	p := &form.Policy{Parameters: &form.Parameters{Schema: doc.Get[doc.Object](source.Object, "spec", "crd", "spec", "validation", "openAPIV3Schema")}}
	p.Scope.ResourceRules = append(p.Scope.ResourceRules, rule)
	in := &form.Input{Main: source, Types: kube.NewTypes(), Target: form.KyvernoCEL}
	rego.Translate(in, p)
	result := &translation{rules: rules, notes: in.Notes}
	for _, check := range p.Validations {
		result.checks = append(result.checks, [2]string{result.print(check.Allow), result.print(check.MessageExpression)})
	}
	return result
}

func (r *translation) print(e *expr.Expr) string { return expr.Rewrite(e, r.declare).String() }

func (r *translation) declare(e *expr.Expr) *expr.Expr {
	if e.Op != expr.OpNamed {
		return nil
	}
	named, definition := *e, r.print(e.Args[0])
	for n := 2; !slices.Contains(r.variables, [2]string{named.Name, definition}); n++ {
		if slices.ContainsFunc(r.variables, func(variable [2]string) bool { return variable[0] == named.Name }) {
			named.Name = fmt.Sprint(e.Name, n)
		} else {
			r.variables = append(r.variables, [2]string{named.Name, definition})
		}
	}
	return &named
}

func (r *translation) String() string {
	var lines []string
	for _, variable := range r.variables {
		lines = append(lines, variable[0]+" = "+variable[1])
	}
	for _, check := range r.checks {
		lines = append(lines, "allow "+check[0], "or else "+check[1])
	}
	return strings.Join(lines, "\n")
}

func (r *translation) refusal() *form.Note {
	if i := slices.IndexFunc(r.notes, func(note form.Note) bool { return note.Kind == form.Refusal }); i >= 0 {
		return &r.notes[i]
	}
	return nil
}

// sample is a request and the parameters. It is an update if it has an old object.
type sample struct{ object, old, parameters doc.Object }

// compare fails unless Rego and CEL give the same messages, and returns the number of samples that had some.
func (r *translation) compare(tb testing.TB, samples []sample) (denied int) {
	tb.Helper()
	original, err := lang.Compile(lang.Source{Module: "package example\n" + r.rules, V1: true}, lang.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	checks := r.compile(tb)
	for _, s := range samples {
		request := &policy.Request{Operation: policy.Create, Kind: kube.KindOf(s.object), Object: s.object, OldObject: s.old}
		if s.old != nil {
			request.Operation = policy.Update
		}
		review := lang.NewReview(doc.Object{"object": s.object, "oldObject": doc.OrNull(s.old), "operation": string(request.Operation)})
		violations, err := original.Bind(s.parameters).Violations(tb.Context(), lang.Input{Review: review})
		if err != nil {
			// Conflicting values are not carried over.
			continue
		}
		var want []string
		for _, violation := range violations {
			want = append(want, violation.Message)
		}
		input := cel.NewInput(request)
		input.Params = s.parameters
		got, err := messages(cel.Start(tb.Context(), input, cel.EvaluationBudget), checks)
		if slices.Sort(want); err != nil || !slices.Equal(got, slices.Compact(want)) {
			tb.Errorf("got %q, %v; want %q\n%s\n\n%s\n\n%+v", got, err, want, r.rules, r, s)
			break
		}
		denied += min(len(want), 1)
	}
	return denied
}

func (r *translation) compile(tb testing.TB) (checks [][2]*cel.Program) {
	tb.Helper()
	must := func(err error) {
		if err != nil {
			tb.Fatalf("%v\n%s\n\n%s", err, r.rules, r)
		}
	}
	compiler := cel.NewCompiler(cel.Kubernetes(cel.Declarations{Params: true}), nil)
	for _, variable := range r.variables {
		must(compiler.Variable(variable[0], variable[1]))
	}
	for _, check := range r.checks {
		allow, err := compiler.Compile(check[0], celgo.BoolType, celgo.DynType)
		must(err)
		message, err := compiler.Compile(check[1], celgo.StringType, celgo.DynType)
		must(err)
		checks = append(checks, [2]*cel.Program{allow, message})
	}
	return checks
}

func messages(activation *cel.Activation, checks [][2]*cel.Program) (found []string, _ error) {
	defer activation.Release()
	for _, check := range checks {
		allowed, err := activation.Eval(check[0])
		if held, _ := allowed.Bool(); err == nil && !held {
			var message cel.Value
			message, err = activation.Eval(check[1])
			text, _ := message.Text()
			found = append(found, strings.Split(text, "; ")...)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}
