package classic

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/policy"
)

// leaveOutDebugging stops p from seeing the containers that are added to a running Pod, if it
// cannot say anything new of them. Kyverno's own autogen needs a policy to be about Pods alone.
func (r rule) leaveOutDebugging(env *query.Env, p *form.Policy) {
	// For such a policy Kyverno adds a test of object.kind to each match condition, which fails on DELETE.
	if r.in.Target == form.KyvernoCEL && p.Scope.Sees(admissionv1.Delete) && len(p.Scope.Conditions) > 0 {
		return
	}
	plainUses, deleting := 0, env.OperationIn(admissionv1.Delete)
	// Both kinds of request are updates.
	updating := p
	if deleting.Op != expr.OpLiteral {
		updating = p.Edit(func(e *expr.Expr) *expr.Expr { return expr.InlineAll(expr.Replace(e, deleting, expr.Lit(false))) })
	}
	if !p.Scope.Sees(admissionv1.Create) && p.Scope.Sees(admissionv1.Update) || updating.Contains(func(e *expr.Expr) bool {
		// Each use of the object and of its spec must go on to a field.
		if isWhole(e) {
			plainUses++
		}
		if e.Op == expr.OpSelect && isWhole(e.Args[0]) {
			plainUses--
		}
		return p.Scope.Sees(admissionv1.Update) && (strings.Contains(e.Name, "ephemeralContainers") || isAboutRequest(e))
	}) || plainUses > 0 && p.Scope.Sees(admissionv1.Update) && r.written.Validate.CEL == nil {
		return
	}
	selection.LeaveOutDebugging(&p.Scope)
	r.in.Note(form.Note{
		Kind: form.Quirk, Name: "ephemeral-containers", At: p.At,
		Text: "adding an ephemeral container no longer runs this rule again, since it reads nothing that changes then",
		Explains: func(w form.Witness) bool {
			return w.Request.SubResource == "ephemeralcontainers" && !w.Stricter && (w.New.Decision == policy.Skip || r.wrote(w.Old.Message))
		},
	})
}

func isWhole(e *expr.Expr) bool {
	return e.IsIdent("object") || e.IsSelect("spec") && e.Args[0].IsIdent("object")
}

// isAboutRequest reports whether e may come out differently for two requests with one object.
func isAboutRequest(e *expr.Expr) bool {
	return e.Need != nil || e.IsIdent("oldObject", "authorizer") ||
		e.Op == expr.OpSelect && e.Args[0].IsIdent("request") && e.Name != "namespace" && e.Name != "kind"
}
