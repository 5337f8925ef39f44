package target

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
)

// plainValidation returns p for an engine that only validates, and has neither autogen,
// exceptions nor namespaced policies. It is nil if p does something else.
func plainValidation(in *form.Input, p *form.Policy) *form.Policy {
	if !p.Validates() {
		name, verb := "mutation", "change"
		if p.Generation != nil {
			name, verb = "generation", "create"
		} else if p.Deletion != nil {
			name, verb = "cleanup", "delete"
		}
		in.Note(form.Note{
			Kind: form.Refusal, Name: name, At: p.At, KeptBy: form.KyvernoCEL, Text: p.Name + " would " + verb + " objects, which " + noun(in.Target) + " cannot",
		})
		return nil
	}
	p = withControllers(resolved(p))
	for _, exception := range p.Exceptions {
		p.Scope.Conditions = append(p.Scope.Conditions, form.Named{Name: "except-" + exception.Name, Value: expr.Not(form.AllOf(exception.Conditions))})
	}
	if p.Namespace != "" {
		p.Name = ClusterWideName(p)
		p.Scope.NamespaceSelector = scope.Both(p.Scope.NamespaceSelector, &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": p.Namespace}})
		p.Scope.ResourceRules = slices.Clone(p.Scope.ResourceRules)
		for i := range p.Scope.ResourceRules {
			p.Scope.ResourceRules[i].Scope = new(admissionv1.NamespacedScope)
		}
	}
	return withoutUnmetNeeds(in, p)
}

// guarded moves into the validations each condition that reads what a match condition cannot.
func guarded(p *form.Policy, unreadable func(*expr.Expr) bool) *form.Policy {
	var kept []form.Named
	var guards []*expr.Expr
	for _, condition := range p.Scope.Conditions {
		if condition.Value.Contains(unreadable) {
			guards = append(guards, condition.Value)
		} else {
			kept = append(kept, condition)
		}
	}
	if len(guards) == 0 {
		return p
	}
	applies, moved := expr.Named("applies", expr.And(guards...)), *p
	moved.Scope.Conditions, moved.Validations = kept, slices.Clone(p.Validations)
	for i, check := range moved.Validations {
		// Unlike ||, this does not let a passing check hide an error in the condition.
		moved.Validations[i].Allow = expr.If(applies, check.Allow, expr.Lit(true))
	}
	moved.AuditAnnotations = form.EditAll(p.AuditAnnotations, func(value *expr.Expr) *expr.Expr { return expr.If(applies, expr.Dyn(value), expr.Lit("")) })
	return &moved
}

// isUnwieldy reports whether a condition is too long to read, or repeats a look-up, once its
// variables are written out, as a match condition needs.
func isUnwieldy(e *expr.Expr) bool {
	const longest, leastSaving = 220, 100
	whole, lookups := expr.InlineAll(e), 0
	for node := range whole.Nodes() {
		if node.Op == expr.OpGet || node.Op == expr.OpListAll {
			lookups++
		}
	}
	length := len(whole.String())
	saving := length - len(e.String())
	return length > longest && saving > leastSaving || lookups > 1 && saving > 0
}
