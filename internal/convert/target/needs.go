package target

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
)

// keeper returns the only target that has an ability.
func keeper(need *expr.Need) form.Target {
	if need.Name == "authorizer" {
		return form.VAP
	}
	return form.KyvernoCEL
}

// withoutUnmetNeeds refuses the clauses that need what the target lacks, and returns p without them.
// That is nil if no validation is left, or if a condition is among them: to leave one of those
// out would deny requests that the source admits.
func withoutUnmetNeeds(in *form.Input, p *form.Policy) *form.Policy {
	unmet := func(e *expr.Expr) bool {
		found := false
		for node := range e.Nodes() {
			if need := node.Need; need != nil && keeper(need) != in.Target {
				found = true
				in.Note(form.Note{
					Kind: form.Refusal, Name: need.Name, At: need.At, KeptBy: keeper(need),
					Text: fmt.Sprintf("it uses %s, which %s cannot", need.Construct, noun(in.Target)),
				})
			}
		}
		return found
	}
	inValue := func(named form.Named) bool { return unmet(named.Value) }
	kept := *p
	kept.AuditAnnotations = slices.DeleteFunc(slices.Clone(p.AuditAnnotations), inValue)
	kept.Validations = slices.DeleteFunc(slices.Clone(p.Validations), func(check form.Validation) bool { return unmet(check.Allow) })
	for i, check := range kept.Validations {
		if check.MessageExpression != nil && unmet(check.MessageExpression) {
			kept.Validations[i].MessageExpression = nil
		}
	}
	if slices.ContainsFunc(p.Scope.Conditions, inValue) || len(kept.Validations) == 0 && len(p.Validations) > 0 {
		return nil
	}
	return &kept
}

func noun(target form.Target) string {
	return map[form.Target]string{form.KyvernoCEL: "Kyverno", form.VAP: "a ValidatingAdmissionPolicy", form.Gatekeeper: "Gatekeeper's CEL"}[target]
}
