package classicchange

import (
	"encoding/hex"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// mutation is a rule that changes the request's object.
type mutation struct {
	rule rule
	// policy has neither the preconditions nor the steps yet.
	policy        *form.Policy
	preconditions []form.Named
	steps         []step
	// suffix ends the name of a policy for controllers.
	suffix string
	// controllers are those that Kyverno's autogen can be left with. If it cannot, variants stand for them.
	controllers []string
	variants    []*mutation
}

// withVariants returns the rule's mutation, with what autogen derives from it.
func (r rule) withVariants() *mutation {
	own := r.mutation()
	controllers, variants := selection.Controllers(r.in, r.policy, r.Rule)
	for i := range variants {
		derived := r
		derived.Rule = &variants[i]
		variant := derived.mutation()
		variant.policy.Name, variant.suffix = own.policy.Name, selection.Suffix(derived.Rule)
		own.variants = append(own.variants, variant)
	}
	own.controllers = controllers
	return own
}

func (r rule) mutation() *mutation {
	p, env := r.begin()
	if r.policy.EmitWarning {
		r.note(form.Loss, "emit-warning", r.at, "a MutatingPolicy does not tell the client that it has changed the object", nil)
	}
	if p.NoAdmission {
		r.refuse("admission", r.at, "the rule never runs, since admission is off and it has no targets; a MutatingPolicy must run somewhere")
	}
	e := editor{rule: r, env: env, object: env.Object(), kinds: kindsOf(r.in.Types, p.Scope.ResourceRules)}
	m := &mutation{rule: r, policy: p, preconditions: r.preconditions(env), steps: e.steps(r.at.Child("mutate"), &r.Mutate.Edit)}
	if !m.writes().overlaps(places{{"spec", "ephemeralContainers"}}) {
		selection.LeaveOutDebugging(&p.Scope)
		r.noteDebugging(p.Scope)
	}
	return m
}

// kindsOf returns the kinds of the objects that rules match, or none if a wildcard leaves them open.
func kindsOf(types *kube.Types, rules []admissionv1.NamedRuleWithOperations) []runtimeschema.GroupVersionKind {
	var kinds []runtimeschema.GroupVersionKind
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				if strings.HasPrefix(resource, "*") {
					return nil
				}
				// A kind that is not known is a custom one, and those are all merged alike.
				known, _ := types.ForResource(runtimeschema.GroupResource{
					Group: group, Resource: strings.TrimSuffix(strings.TrimSuffix(resource, "/status"), "/ephemeralcontainers"),
				})
				kind := runtimeschema.GroupVersionKind{Group: group, Version: rule.APIVersions[0], Kind: known.Kind}
				if kind.Version == "*" && len(known.Versions) > 0 {
					kind.Version = known.Versions[0]
				}
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

func (m *mutation) writes() (written places) {
	for _, s := range m.steps {
		written = append(written, s.writes...)
	}
	return written
}

func (m *mutation) reads() places {
	read := readBy(form.AllOf(slices.Concat(m.policy.Scope.Conditions, m.preconditions)), nil)
	for _, s := range m.steps {
		read = append(read, s.reads...)
	}
	for _, requirement := range selection.Requirements(m.policy.Scope.ObjectSelector) {
		read = append(read, []string{"metadata", "labels", requirement.Key})
	}
	return read
}

// alone returns the policy of a rule that shares it with no other.
func (m *mutation) alone() *form.Policy {
	p, steps := *m.policy, m.fresh(nil)
	p.Scope.Conditions = slices.Concat(p.Scope.Conditions, m.preconditions)
	if len(steps) == 1 {
		p.Scope.Conditions = append(p.Scope.Conditions, conditionsOf(steps[0].when)...)
		steps[0].when = expr.Lit(true)
	} else if holds := form.AllOf(m.preconditions); m.outdates(holds) {
		// A variable keeps its first value, and Kyverno has read this one before any change.
		steps[0].when = expr.And(holds, steps[0].when)
	}
	p.Name, p.Mutation = withSuffix(p.Name, m.suffix), mutationOf(steps)
	return &p
}

// withSuffix shortens a long name in its middle, so that the target need not cut off the suffix.
func withSuffix(name, suffix string) string {
	const longest, digits = 63, 4
	if len(name+suffix) <= longest || suffix == "" {
		return name + suffix
	}
	digest := doc.Hash(name)
	return strings.TrimRight(name[:longest-len(suffix)-digits-1], "-.") + "-" + hex.EncodeToString(digest[:])[:digits] + suffix
}

func mutationOf(steps []step) *form.Mutation {
	mutation := &form.Mutation{}
	for _, s := range steps {
		mutation.Patches, mutation.ReplaceAtomic = append(mutation.Patches, s.guarded()), mutation.ReplaceAtomic || s.replacesAtomic
	}
	if len(steps) == 0 {
		mutation.Patches = []form.Patch{{JSON: expr.List()}}
	}
	return mutation
}

// outdates reports whether the rule changes what one of e's variables reads.
func (m *mutation) outdates(e *expr.Expr) bool {
	return e.Contains(func(node *expr.Expr) bool { return node.Op == expr.OpNamed && readBy(node, nil).overlaps(m.writes()) })
}

// fresh returns the steps without the variables that would still hold what has been
// changed since: by earlier rules, or by earlier steps unless they are the rule's own context.
func (m *mutation) fresh(earlierRules places) []step {
	var earlierSteps places
	steps := slices.Clone(m.steps)
	for i := range steps {
		steps[i] = steps[i].edited(func(e *expr.Expr) *expr.Expr {
			return expr.Inline(e, func(variable *expr.Expr) bool {
				read := readBy(variable, nil)
				return read.overlaps(earlierRules) || read.overlaps(earlierSteps) &&
					!slices.ContainsFunc(m.rule.Context, func(entry spec.ContextEntry) bool { return expr.Identifier(entry.Name) == variable.Name })
			})
		})
		earlierSteps = append(earlierSteps, steps[i].writes...)
	}
	return steps
}

// suitsAutogen reports whether the autogen of a MutatingPolicy moves all of p to a controller's
// template. It replaces the text object.spec, and wraps an Object{} that stands first.
func suitsAutogen(p *form.Policy) bool {
	if !p.Scope.HasAutogen() {
		return false
	}
	for _, patch := range p.Mutation.Patches {
		if patch.Apply == nil || patch.Apply.Op != expr.OpStruct || len(patch.Apply.Args) != 2 || !patch.Apply.Args[0].Is("spec") {
			return false
		}
	}
	return !p.Contains(func(e *expr.Expr) bool {
		if text, _ := e.Literal.(string); strings.ContainsAny(text, "{}") || strings.Contains(strings.ToLower(text), "object.") {
			return true
		}
		readsObject := slices.ContainsFunc(e.Args, func(arg *expr.Expr) bool { return arg.IsIdent("object", "oldObject") })
		return e.Op == expr.OpVerbatim || readsObject && (!e.IsSelect("spec") || e.MayLack) ||
			e.Op == expr.OpNamed && len(p.Mutation.Patches) > 1
	})
}
