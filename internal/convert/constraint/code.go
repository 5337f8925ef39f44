package constraint

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const celEngine = "K8sNativeValidation"

func targetPath() doc.Path { return doc.Path{"spec", "targets", "0"} }

// codePath returns where a template has its source for an engine, or nil.
func codePath(template *policy.Source, engine string) doc.Path {
	path := targetPath().Child("code")
	for i, code := range doc.Get[[]any](template.Object, path...) {
		if doc.Get[string](code, "engine") == engine {
			return path.Index(i).Child("source")
		}
	}
	return nil
}

// HasCEL reports whether a template has a CEL half.
func HasCEL(template *policy.Source) bool { return codePath(template, celEngine) != nil }

func hasRego(template *policy.Source) bool {
	return codePath(template, "Rego") != nil || doc.Get[string](template.Object, targetPath().Child("rego")...) != ""
}

// withCEL gives p the CEL at path, and spells out the variables that Gatekeeper provides.
func withCEL(in *form.Input, p *form.Policy, path doc.Path, subject *expr.Expr) *form.Policy {
	var code struct {
		Conditions    []admissionv1.MatchCondition `json:"matchCondition"`
		Variables     []admissionv1.Variable       `json:"variables"`
		Validations   []admissionv1.Validation     `json:"validations"`
		FailurePolicy policy.FailurePolicy         `json:"failurePolicy"`
	}
	if !in.Decode(in.Main, &code, path...) {
		return p
	}
	values := expr.Params(nil)
	if p.Parameters.Values == nil {
		values = expr.Named("params", expr.Dyn(expr.Lit(nil)))
	}
	stored := in.Related[0].Object
	if p.Parameters.Values != nil {
		stored = doc.Set(stored, doc.Path{"spec", "parameters"}, p.Parameters.Values)
	}
	p.FailurePolicy = code.FailurePolicy
	p.AddClauses(form.Clauses{MatchConditions: code.Conditions, Variables: code.Variables, Validations: code.Validations}, path, func(text string, _ doc.Path) *expr.Expr {
		return expr.Rewrite(expr.Verbatim(text), func(e *expr.Expr) *expr.Expr {
			switch {
			case e.Op == expr.OpParams:
				return expr.Named("constraint", expr.Dyn(expr.Lit(stored)))
			case e.Op == expr.OpSelect && expr.Equal(e.Args[0], expr.Ident("variables")):
				return map[string]*expr.Expr{"params": values, "anyObject": subject}[e.Name]
			}
			return nil
		})
	})
	if in.Target == form.KyvernoCEL {
		in.NoteEngineGaps(p)
	}
	return p
}
