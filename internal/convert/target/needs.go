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
// A condition among them takes all checks with it: to leave it out would deny requests that the source admits.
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
	if kept.Scope.Conditions = slices.DeleteFunc(slices.Clone(p.Scope.Conditions), inValue); len(kept.Scope.Conditions) < len(p.Scope.Conditions) {
		kept.Validations, kept.AuditAnnotations = nil, nil
	}
	if len(kept.Validations) == 0 && len(p.Validations) > 0 {
		in.Note(form.Note{Kind: form.Loss, Name: "every-check", At: p.At, Text: "without what cannot be kept, " + p.Name + " has no check left and admits everything"})
	}
	return &kept
}

func noun(target form.Target) string {
	return map[form.Target]string{form.KyvernoCEL: "Kyverno", form.VAP: "a ValidatingAdmissionPolicy", form.Gatekeeper: "Gatekeeper's CEL"}[target]
}
