package classicchange

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
)

// hasStoredTriggers reports whether Kyverno can read the triggers back from the cluster, as it
// does before it evaluates an expression for targets. A binding or an exec is stored nowhere.
func (r rule) hasStoredTriggers(scope form.Scope) bool {
	var stored, fleeting bool
	for _, rule := range scope.ResourceRules {
		for _, resource := range rule.Resources {
			_, subresource, _ := strings.Cut(resource, "/")
			whole := slices.Contains([]string{"", "*", "status", "ephemeralcontainers", "resize"}, subresource)
			stored, fleeting = stored || whole, fleeting || !whole
		}
	}
	if stored && fleeting {
		r.refuse("mixed-triggers", r.at.Child("match"), "the targets of objects and of subresources are found in different ways: put each in a rule of its own")
	}
	return stored
}

// tieToTrigger keeps targets from being changed without cause. Unless an expression finds them, Kyverno
// changes all targets when the policy is created and at each scan, and passes over the match conditions.
func (r rule) tieToTrigger(p *form.Policy, stored bool) {
	existing := p.Mutation.Existing
	onUpdate := *cmp.Or(r.Mutate.MutateExistingOnPolicyUpdate, &r.policy.MutateExistingOnPolicyUpdate)
	switch {
	case !stored:
		// The request that Kyverno then makes up is for the target.
		existing.Conditions = slices.Insert(existing.Conditions, 0, form.Named{Name: "triggered", Value: expr.And(
			expr.Ne(expr.Request().Field("subResource").Or(expr.Lit("")), expr.Lit("")), expr.Ne(expr.Request().Field("kind", "kind"), expr.Ident("object").AsObject().Field("kind")),
		)})
	case !onUpdate:
		r.note(form.Loss, "mutate-on-policy-update", r.at.Child("mutate", "targets"),
			"a MutatingPolicy cannot turn off mutateExistingOnPolicyUpdate: when it is created or changed, Kyverno runs it for the triggers that exist", nil)
	case triggersItself(p):
		existing.Expression = nil
	}
}

// triggersItself reports whether each target is a trigger, and all triggers do the same.
func triggersItself(p *form.Policy) bool {
	existing, triggers := p.Mutation.Existing, p.Scope.ResourceRules
	search := existing.Expression
	listsAll := search.Op == expr.OpNeeding && search.Args[0].Args[len(search.Args[0].Args)-1].Is("")
	return listsAll && len(p.Scope.Conditions) == 0 && p.Scope.NamespaceSelector == nil && covers(triggers, existing.ResourceRules[0]) &&
		!p.Contains(func(e *expr.Expr) bool { return e.IsIdent("request", "namespaceObject") })
}
