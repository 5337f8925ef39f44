package target

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func writeVAP(in *form.Input, policies []*form.Policy) []doc.Object {
	var documents []doc.Object
	for _, p := range policies {
		if p = plainValidation(in, p); p == nil {
			continue
		}
		p = guarded(withPlainMessages(in, withValues(p)), func(e *expr.Expr) bool { return e.IsIdent("namespaceObject") || isUnwieldy(e) })
		if p.Scans {
			in.Note(form.Note{
				Kind: form.Loss, Name: "scans", At: p.At, KeptBy: form.KyvernoCEL,
				Text: "existing objects are no longer audited, and no reports are written",
			})
		}
		v := &variables{}
		spec := admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &p.Scope.MatchResources, MatchConditions: matchConditions(p.Scope.Conditions),
			Validations: v.validations(p.Validations), AuditAnnotations: v.auditAnnotations(p.AuditAnnotations),
			FailurePolicy: new(admissionv1.FailurePolicyType(cmp.Or(p.FailurePolicy, policy.Fail))),
		}
		spec.Variables = v.list()
		for i, check := range spec.Validations {
			// The expression would stand in for the message, and may have several lines.
			if check.Message == "" && strings.Contains(check.Expression, "\n") && check.MessageExpression == "" {
				spec.Validations[i].Message = "failed validation " + strconv.Itoa(i+1) + " of " + Name(p)
			}
		}
		checkCEL(in, p, form.Clauses{
			MatchConditions: spec.MatchConditions, Variables: spec.Variables, Validations: spec.Validations, AuditAnnotations: spec.AuditAnnotations,
		})
		binding := admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: Name(p), ValidationActions: bindingActions(p)}
		version := admissionv1.SchemeGroupVersion.String()
		documents = append(documents,
			document(version, "ValidatingAdmissionPolicy", metadata(p, ""), spec),
			document(version, "ValidatingAdmissionPolicyBinding", identity(p), binding))
	}
	return documents
}

func bindingActions(p *form.Policy) []admissionv1.ValidationAction {
	if p.NoAdmission {
		return []admissionv1.ValidationAction{admissionv1.Audit}
	}
	// A binding cannot both deny and warn.
	return slices.DeleteFunc(slices.Clone(p.Actions), func(action admissionv1.ValidationAction) bool {
		return action == admissionv1.Warn && slices.Contains(p.Actions, admissionv1.Deny)
	})
}
