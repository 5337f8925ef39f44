package form

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Clauses is the CEL of a validating policy, in the shape that all three engines give it.
type Clauses struct {
	MatchConditions  []admissionv1.MatchCondition  `json:"matchConditions"`
	Variables        []admissionv1.Variable        `json:"variables"`
	Validations      []admissionv1.Validation      `json:"validations"`
	AuditAnnotations []admissionv1.AuditAnnotation `json:"auditAnnotations"`
}

// AddClauses adds the clauses that stand at path. Read is given each expression and its path.
func (p *Policy) AddClauses(clauses Clauses, path doc.Path, read func(text string, path doc.Path) *expr.Expr) {
	at := func(list string, i int, field string) doc.Path { return path.Child(list).Index(i).Child(field) }
	for i, condition := range clauses.MatchConditions {
		p.Scope.Conditions = append(p.Scope.Conditions, Named{condition.Name, read(condition.Expression, at("matchConditions", i, "expression"))})
	}
	for i, variable := range clauses.Variables {
		p.Variables = append(p.Variables, Named{variable.Name, read(variable.Expression, at("variables", i, "expression"))})
	}
	for i, validation := range clauses.Validations {
		check := Validation{Allow: read(validation.Expression, at("validations", i, "expression")), Message: validation.Message}
		if validation.MessageExpression != "" {
			check.MessageExpression = read(validation.MessageExpression, at("validations", i, "messageExpression"))
		}
		if validation.Reason != nil {
			check.Reason = string(*validation.Reason)
		}
		p.Validations = append(p.Validations, check)
	}
	for i, annotation := range clauses.AuditAnnotations {
		p.AuditAnnotations = append(p.AuditAnnotations, Named{annotation.Key, read(annotation.ValueExpression, at("auditAnnotations", i, "valueExpression"))})
	}
}

// NoteEngineGaps notes the quirks of moving CEL as it stands between Kyverno and an engine
// that follows kube-apiserver.
func (in *Input) NoteEngineGaps(p *Policy) {
	if len(p.Validations) > 1 {
		in.Note(Note{
			Kind: Quirk, Name: "first-failure", At: in.Main.Location,
			Text: "Kyverno stops at the first validation that fails or errs, so an error and a violation may change places",
			Explains: func(w Witness) bool {
				return p.FailurePolicy != policy.Ignore && w.Old.Decision != w.New.Decision && w.Old.Objected() && w.New.Objected()
			},
		})
	}
	if p.FailurePolicy == policy.Ignore {
		in.Note(Note{
			Kind: Quirk, Name: "ignored-errors", At: in.Main.Location,
			Text: "under failurePolicy Ignore, a validation that errs denies in Kyverno and admits elsewhere",
			Explains: func(w Witness) bool {
				return w.Old.Objected() && w.New.Objected() && slices.Contains([]policy.Decision{w.Old.Decision, w.New.Decision}, policy.Error)
			},
		})
	}
}

// NoteLostReplicationControllers notes that autogen no longer extends a policy to them.
func (in *Input) NoteLostReplicationControllers(text string) {
	in.Note(Note{
		Kind: Loss, Name: ReplicationControllerAutogen, At: in.Main.Location, Text: text,
		Explains: func(w Witness) bool { return w.Request.Kind.Kind == "ReplicationController" },
	})
}
