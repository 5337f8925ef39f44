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
	// The first override that applies wins.
	changed := expr.Lit(false)
	for _, override := range slices.Backward(overrides) {
		if applies := overrideApplies(env, override); r.enforces(override.Action) == usual {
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

func overrideApplies(env *query.Env, override spec.ActionOverride) *expr.Expr {
	if len(override.Namespaces) == 0 && override.NamespaceSelector == nil {
		return expr.Lit(true)
	}
	namespace := env.Request().Field("namespace")
	applies := compare.Wildcards(namespace.Value(), override.Namespaces)
	if override.NamespaceSelector != nil {
		applies = expr.Or(applies, selection.InSelectedNamespace(env, override.NamespaceSelector))
	}
	return expr.And(expr.Or(expr.Lit(env.Namespaced), expr.Ne(namespace.Or(expr.Lit("")), expr.Lit(""))), applies)
}
