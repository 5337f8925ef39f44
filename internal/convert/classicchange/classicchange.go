// Package classicchange reads Kyverno's classic mutate and generate rules and its cleanup policies.
package classicchange

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Read is a [form.FrontEnd] for a ClusterPolicy or Policy that has a mutate or generate rule,
// and for a cleanup policy. It passes over the other rules, which classic reads.
func Read(in *form.Input) []*form.Policy {
	if strings.HasSuffix(kube.KindOf(in.Main.Object).Kind, "CleanupPolicy") {
		return readCleanup(in)
	}
	var written spec.Policy
	if !in.Decode(in.Main, &written, "spec") {
		return nil
	}
	written.DropEmptyActions()
	earlier := len(in.Notes)
	var admitted, derived []*mutation
	var background []*form.Policy
	changing := 0
	for i := range written.Rules {
		r := rule{in: in, policy: &written, Rule: &written.Rules[i], at: doc.Path{"spec", "rules"}.Index(i)}
		switch {
		case r.Generate != nil:
			background = append(background, r.generation())
		case r.Mutate == nil:
			continue
		case r.Mutate.Targets != nil:
			background = append(background, r.targets()...)
		default:
			own := r.withVariants()
			admitted, derived = append(admitted, own), append(derived, own.variants...)
		}
		if changing++; changing == 2 && written.ApplyRules == "One" {
			r.refuse("apply-rules", doc.Path{"spec", "applyRules"}, "applyRules: One stops after the first rule that changes something, and each CEL policy runs on its own")
		}
	}
	excuseNoViolation(in.Notes[earlier:])
	// Kyverno runs what autogen derives after all the written rules.
	return append(inOrder(slices.Concat(admitted, derived)), background...)
}

// rule is one that was written, or that autogen derives from the one at the same path.
type rule struct {
	*spec.Rule
	in     *form.Input
	policy *spec.Policy
	at     doc.Path
}

func (r rule) refuse(name string, at doc.Path, format string, args ...any) {
	r.in.Refuse(name, r.in.Main.At(at), format, args...)
}

func (r rule) note(kind form.NoteKind, name string, at doc.Path, text string, explains func(form.Witness) bool) {
	r.in.Note(form.Note{Kind: kind, Name: name, At: r.in.Main.At(at), Text: text, Explains: explains})
}

// begin returns the rule's policy as far as its match goes, and the variables that its clauses see.
func (r rule) begin() (*form.Policy, *query.Env) {
	operations := []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Connect}
	if (r.Generate != nil || r.Mutate.Targets != nil) && slices.ContainsFunc(r.Match.Filters(), func(f spec.Filter) bool {
		return slices.Contains(f.Resources.Operations, string(admissionv1.Delete))
	}) {
		operations = append(operations, admissionv1.Delete)
	}
	p := &form.Policy{Identity: r.in.Identity(r.in.Main, r.Name), NoAdmission: r.policy.Admission != nil && !*r.policy.Admission, Exceptions: r.exceptions()}
	p.FailurePolicy, p.TimeoutSeconds = selection.Settings(r.policy)
	var env *query.Env
	p.Scope, env = selection.Rule(r.in, r.at, r.policy, r.Rule, operations...)
	r.noteAccidents(env)
	r.noteDebugging(p.Scope)
	return p, env.WithContext(r.at.Child("context"), r.Context)
}

// exceptions returns those that cover the rule, or one of the variants that share its policy.
func (r rule) exceptions(variants ...spec.Rule) []form.Exception {
	var exceptions []form.Exception
	for _, exception := range selection.Exceptions(r.in, r.Rule, variants...) {
		if len(exception.Waives) == 0 {
			exceptions = append(exceptions, exception.Exception)
		}
	}
	return exceptions
}

func (r rule) preconditions(env *query.Env) []form.Named {
	return condition.Named(env, r.at.Child("preconditions"), r.Preconditions)
}
