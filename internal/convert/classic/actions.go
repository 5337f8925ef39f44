package classic

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/schema"
)

func (r rule) enforces(action string) bool {
	return strings.EqualFold(action, "Enforce") && isOn(r.shared.Admission)
}

func (r rule) usuallyEnforces() bool {
	return r.enforces(cmp.Or(r.written.Validate.FailureAction, r.shared.ValidationFailureAction))
}

func (r rule) actions(enforces bool) []admissionv1.ValidationAction {
	switch {
	case enforces:
		return []admissionv1.ValidationAction{admissionv1.Deny}
	case r.shared.EmitWarning:
		return []admissionv1.ValidationAction{admissionv1.Warn, admissionv1.Audit}
	}
	return []admissionv1.ValidationAction{admissionv1.Audit}
}

// byAction returns p with its action, and a twin for the namespaces in which an override changes that.
func (r rule) byAction(env *query.Env, p *form.Policy) []*form.Policy {
	overrides, usual := r.written.Validate.FailureActionOverrides, r.usuallyEnforces()
	if len(overrides) == 0 {
		overrides = r.shared.ValidationFailureActionOverrides
	}
	seesNamespaces := slices.ContainsFunc(p.Scope.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
		return slices.ContainsFunc(rule.Resources, func(name string) bool { return strings.HasPrefix(name, "namespaces") || strings.HasPrefix(name, "*") })
	})
	// The first override that applies wins.
	changed := expr.Lit(false)
	for _, override := range slices.Backward(overrides) {
		if applies := overrideApplies(env, override, r.enforces(override.Action), seesNamespaces); r.enforces(override.Action) == usual {
			changed = expr.And(expr.Not(applies), changed)
		} else {
			changed = expr.Or(applies, changed)
		}
	}
	if changed.Op == expr.OpLiteral {
		p.Actions = r.actions(usual != changed.Is(true))
		return []*form.Policy{p}
	}
	twin := *p
	twin.Name += map[bool]string{true: "-audited", false: "-enforced"}[usual]
	p.Actions, twin.Actions = r.actions(usual), r.actions(!usual)
	twin.Scope.Conditions = slices.Concat([]form.Named{{Name: "action overridden", Value: changed}}, p.Scope.Conditions)
	p.Scope.Conditions = slices.Concat([]form.Named{{Name: "action not overridden", Value: expr.Not(changed)}}, p.Scope.Conditions)
	return []*form.Policy{p, &twin}
}

// overrideApplies follows Kyverno's webhook. To enforce, an override needs both its names and its selector,
// and a Namespace is in no namespace. To audit, either will do, and a Namespace that exists is in itself.
func overrideApplies(env *query.Env, override spec.ActionOverride, enforces, seesNamespaces bool) *expr.Expr {
	names, selector := override.Namespaces, override.NamespaceSelector
	if len(names) == 0 && selector == nil {
		return expr.Lit(true)
	}
	holds := func(name *expr.Expr, selects func() *expr.Expr) *expr.Expr {
		switch {
		case selector == nil:
			return compare.Wildcards(name, names)
		case len(names) == 0:
			return selects()
		case enforces:
			return expr.And(compare.Wildcards(name, names), selects())
		}
		return expr.Or(compare.Wildcards(name, names), selects())
	}
	namespace, nothing := env.Request().Field("namespace"), expr.Lit("")
	applies := expr.And(expr.Or(expr.Lit(env.Namespaced), expr.Ne(namespace.Or(nothing), nothing)),
		holds(namespace.Value(), func() *expr.Expr { return selection.InSelectedNamespace(env, selector) }))
	if !seesNamespaces {
		return applies
	}
	kind := env.Request().Field("kind")
	isNamespace := expr.And(expr.Eq(kind.Field("kind").Value(), expr.Lit("Namespace")), expr.Eq(kind.Field("group").Or(nothing), nothing))
	if enforces {
		return expr.And(expr.Not(isNamespace), applies)
	}
	old := expr.OldObject().Field("metadata").As(schema.Metadata())
	return expr.If(isNamespace, expr.And(expr.Ne(env.Request().Field("operation").Value(), expr.Lit("CREATE")),
		holds(old.Field("name").Value(), func() *expr.Expr { return selection.Labels(old.Field("labels"), selector) })), applies)
}
