// Package classic reads the validating rules of Kyverno's ClusterPolicy and Policy, with their exceptions.
package classic

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Read is a [form.FrontEnd]. It passes over mutate and generate rules, which classicchange
// reads, and refuses every other rule that it cannot express.
func Read(in *form.Input) []*form.Policy {
	shared := &spec.Policy{}
	if !in.Decode(in.Main, shared, "spec") {
		return nil
	}
	shared.DropEmptyActions()
	derives := slices.ContainsFunc(shared.Rules, func(written spec.Rule) bool {
		_, variants := selection.Controllers(in, shared, &written)
		return len(variants) > 0
	})
	var policies []*form.Policy
	validating := 0
	for i := range shared.Rules {
		r := rule{in: in, shared: shared, written: &shared.Rules[i], path: doc.Path{"spec", "rules"}.Index(i)}
		// Derived rules replace any that were stored with the policy.
		if derives && strings.HasPrefix(r.written.Name, spec.AutogenPrefix) || r.written.VerifyImages == nil && !r.isValidating() {
			continue
		}
		if validating++; validating > 1 && shared.ApplyRules == "One" {
			in.Refuse("apply-rules", in.Main.At(doc.Path{"spec", "applyRules"}), "applyRules: One makes each rule depend on those before it, which separate policies cannot")
		}
		if r.written.VerifyImages != nil {
			policies = append(policies, r.imagePolicies()...)
		} else {
			policies = append(policies, r.withVariants()...)
		}
	}
	return policies
}

// rule is a validating rule, or one of its autogen variants.
type rule struct {
	in      *form.Input
	shared  *spec.Policy
	written *spec.Rule
	path    doc.Path
	// entry is the path of the one entry of verifyImages that written has been cut down to, or nil.
	entry doc.Path
	// controllers and variants are what autogen adds, if that is converted along with the rule.
	controllers []string
	variants    []spec.Rule
}

// isValidating refuses the rules that no front end reads.
func (r rule) isValidating() bool {
	refuse := func(name, text string, at ...string) bool {
		r.in.Refuse(name, r.in.Main.At(r.path.Child(at...)), "%s", text)
		return false
	}
	switch validation := r.written.Validate; {
	case validation == nil:
		return false
	case validation.Manifests != nil:
		return refuse("manifests", "validate.manifests checks signatures, which CEL cannot", "validate", "manifests")
	case validation.Assert != nil:
		return refuse("assert", "validate.assert cannot be converted", "validate", "assert")
	}
	return true
}

func (r rule) withVariants() []*form.Policy {
	controllers, variants := selection.Controllers(r.in, r.shared, r.written)
	identity := r.in.Identity(r.in.Main, r.written.Name)
	identity.At = r.in.Main.At(r.path)
	delete(identity.Annotations, spec.ControllersAnnotation)
	if controllers != nil {
		r.controllers, r.variants = controllers, variants
		return r.convert(identity)
	}
	policies := r.convert(identity)
	for i := range variants {
		derived := identity
		derived.Name += selection.Suffix(&variants[i])
		r.written, derived.Rule = &variants[i], variants[i].Name
		policies = append(policies, r.convert(derived)...)
	}
	return policies
}

func (r rule) convert(identity form.Identity) []*form.Policy {
	scope, env := selection.Rule(r.in, r.path, r.shared, r.written, r.operations()...)
	if len(scope.ResourceRules) == 0 {
		r.in.Note(form.Note{Kind: form.Loss, Name: "idle-rule", At: identity.At, Text: "the rule " + r.written.Name + " matches no request, and is left out"})
		return nil
	}
	p := &form.Policy{Identity: identity, Scope: scope, Scans: isOn(r.shared.Background), NoAdmission: !isOn(r.shared.Admission)}
	p.FailurePolicy, p.TimeoutSeconds = selection.Settings(r.shared)
	p.Scope.Controllers = r.controllers
	var waivers []selection.Exception
	for _, exception := range selection.Exceptions(r.in, r.written, r.variants...) {
		if len(exception.Waives) > 0 && r.written.Validate.PodSecurity != nil {
			waivers = append(waivers, exception)
		} else {
			p.Exceptions = append(p.Exceptions, exception.Exception)
		}
	}
	r.noteLosses(env, p)
	if r.fill(env, p, waivers); env.Refused() {
		return nil
	}
	if r.entry == nil {
		r.leaveOutDebugging(env, p)
		r.noteQuirks(env, p)
	}
	return r.byAction(env, p)
}

func isOn(setting *bool) bool { return setting == nil || *setting }

func (r rule) ignoresErrors() bool {
	failurePolicy, _ := selection.Settings(r.shared)
	return failurePolicy == policy.Ignore
}

// operations returns those on which the rule can object to a request.
func (r rule) operations() []admissionv1.OperationType {
	if r.entry != nil {
		return []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	}
	scratch := r
	scratch.in = new(*r.in)
	// Preconditions that can only fail do not keep an operation in.
	scratch.in.Notes, scratch.in.Target = nil, form.VAP
	possible := slices.DeleteFunc(selection.Operations(), func(operation admissionv1.OperationType) bool {
		scope, env := selection.Rule(scratch.in, r.path, r.shared, r.written, operation)
		if len(scope.ResourceRules) == 0 {
			return true
		}
		p := &form.Policy{Scope: scope}
		scratch.fill(env, p, nil)
		return !env.Refused() && (slices.ContainsFunc(p.Scope.Conditions, func(c form.Named) bool { return c.Value.Is(false) }) ||
			!slices.ContainsFunc(p.Validations, func(v form.Validation) bool { return !v.Allow.Is(true) }))
	})
	if len(possible) == 0 {
		// A rule that never objects is still written, so that its author sees that.
		return selection.Operations()
	}
	return possible
}

// fill adds the rule's preconditions and checks to p.
func (r rule) fill(env *query.Env, p *form.Policy, waivers []selection.Exception) {
	env = env.WithContext(r.path.Child("context"), r.written.Context)
	r.addPreconditions(env, p)
	switch validation := r.written.Validate; {
	case r.entry != nil:
		r.addImages(env, p)
	case validation.CEL != nil:
		r.addCEL(env, p)
	case validation.PodSecurity != nil:
		p.Validations = append(p.Validations, r.podSecurity(env, waivers)...)
	default:
		p.Validations = append(p.Validations, r.validations(env)...)
	}
}

func (r rule) addPreconditions(env *query.Env, p *form.Policy) {
	holds := condition.Block(env, r.path.Child("preconditions"), r.written.Preconditions)
	// What reaches a validating webhook has its name and its namespace.
	fails := expr.Rewrite(holds.Fails(), func(e *expr.Expr) *expr.Expr {
		if e.Op == expr.OpPresent && (e.Args[0].Name == "name" || e.Args[0].Name == "namespace" && env.Namespaced) && e.Args[0].Args[0].Name == "metadata" {
			return expr.Lit(true)
		}
		return nil
	})
	overridden := len(r.written.Validate.FailureActionOverrides)+len(r.shared.ValidationFailureActionOverrides) > 0
	if r.in.Target != form.KyvernoCEL || r.ignoresErrors() || r.usuallyEnforces() && !overridden || fails.Is(false) ||
		holds.Expr().Contains((*expr.Expr).HasNeed) {
		p.Scope.Conditions = append(p.Scope.Conditions, condition.Split(holds.Strict())...)
		return
	}
	// Kyverno hands match conditions to kube-apiserver, where an error denies even if the policy only audits.
	p.Scope.Conditions = append(p.Scope.Conditions, condition.Split(expr.Or(holds.Fails(), holds.Expr()))...)
	p.Validations = append(p.Validations, form.Validation{Allow: expr.Not(holds.Fails()), Message: "a field that the preconditions read is missing"})
}
