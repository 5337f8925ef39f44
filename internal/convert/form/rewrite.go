package form

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
)

// Edit returns a copy of p in which change has replaced each whole expression, those of exceptions aside.
func (p *Policy) Edit(change func(*expr.Expr) *expr.Expr) *Policy {
	edit := func(e *expr.Expr) *expr.Expr {
		if e == nil {
			return nil
		}
		return change(e)
	}
	edited := *p
	edited.Scope.Conditions = EditAll(p.Scope.Conditions, edit)
	edited.Variables = EditAll(p.Variables, edit)
	edited.AuditAnnotations = EditAll(p.AuditAnnotations, edit)
	edited.Validations = slices.Clone(p.Validations)
	for i := range edited.Validations {
		check := &edited.Validations[i]
		check.Allow, check.MessageExpression = edit(check.Allow), edit(check.MessageExpression)
	}
	if p.Mutation != nil {
		edited.Mutation = new(*p.Mutation)
		if existing := p.Mutation.Existing; existing != nil {
			edited.Mutation.Existing = new(*existing)
			edited.Mutation.Existing.Expression, edited.Mutation.Existing.Conditions = edit(existing.Expression), EditAll(existing.Conditions, edit)
		}
		edited.Mutation.Patches = nil
		for _, patch := range p.Mutation.Patches {
			edited.Mutation.Patches = append(edited.Mutation.Patches, Patch{Apply: edit(patch.Apply), JSON: edit(patch.JSON)})
		}
	}
	if p.Images != nil {
		edited.Images = new(*p.Images)
		edited.Images.Keys = EditAll(p.Images.Keys, edit)
	}
	if p.Generation != nil {
		edited.Generation = new(*p.Generation)
		edited.Generation.Expressions = nil
		for _, e := range p.Generation.Expressions {
			edited.Generation.Expressions = append(edited.Generation.Expressions, edit(e))
		}
	}
	return &edited
}

// Rewrite is [expr.Rewrite] for each expression that [Policy.Edit] sees.
func (p *Policy) Rewrite(change func(*expr.Expr) *expr.Expr) *Policy {
	return p.Edit(func(e *expr.Expr) *expr.Expr { return expr.Rewrite(e, change) })
}

// Contains is [expr.Expr.Contains] for the expressions that [Policy.Edit] sees.
func (p *Policy) Contains(test func(*expr.Expr) bool) bool {
	found := false
	p.Edit(func(e *expr.Expr) *expr.Expr {
		found = found || e.Contains(test)
		return e
	})
	return found
}

// EditAll returns list with each value changed.
func EditAll(list []Named, change func(*expr.Expr) *expr.Expr) []Named {
	list = slices.Clone(list)
	for i := range list {
		list[i].Value = change(list[i].Value)
	}
	return list
}

// AllOf holds if every one of conditions does.
func AllOf(conditions []Named) *expr.Expr {
	terms := make([]*expr.Expr, len(conditions))
	for i, condition := range conditions {
		terms[i] = condition.Value
	}
	return expr.And(terms...)
}
