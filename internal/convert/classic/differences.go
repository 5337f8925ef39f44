package classic

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/policy"
)

// noteDifferences notes what may set any converted rule apart from its source.
func (r rule) noteDifferences(env *query.Env, p *form.Policy) {
	validation := r.written.Validate
	if len(r.written.ReportProperties) > 0 {
		r.in.Note(form.Note{Kind: form.Loss, Name: "report-properties", At: env.Location(r.path.Child("reportProperties")), Text: "reportProperties are left out"})
	}
	if validation.CEL != nil {
		return
	}
	// Kyverno cannot evaluate preconditions on the old object, so a rule that has any forgives nothing.
	if r.usuallyEnforces() && isOn(validation.AllowExistingViolations) && r.written.Preconditions == nil && p.Scope.Sees(admissionv1.Update) {
		r.in.Note(form.Note{
			Kind: form.Loss, Name: "allow-existing-violations", At: r.in.Main.Location,
			Text: "an object that already violates the policy can no longer be updated without being mended (allowExistingViolations)",
			Explains: func(w form.Witness) bool {
				return w.Request.Operation == policy.Update && w.Old.Decision != policy.Violation && w.New.Decision == policy.Violation && w.Request.OldObject != nil
			},
		})
	}
	objects := func(side form.Side) bool { return side.Decision == policy.Violation || side.Decision == policy.Error }
	env.Quirk("error-or-violation", r.path, "a request that both violates the rule and makes it fail may be reported as the other of the two",
		func(w form.Witness) bool {
			return p.FailurePolicy != policy.Ignore && w.Old.Decision != w.New.Decision && objects(w.Old) && objects(w.New)
		})
	env.Quirk("needless-error", r.path, "a missing field or a malformed image that does not bear on the outcome is no longer an error",
		func(w form.Witness) bool {
			return w.Old.Decision == policy.Error && !objects(w.New) && regexp.MustCompile(`Unknown key|Invalid type for: <nil>|evaluated to nil|invalid image`).MatchString(w.Old.Message)
		})
	env.Quirk("substituted-twice", r.path, "braces and quotes in a substituted value stand for themselves, where Kyverno read them as part of the policy",
		func(w form.Witness) bool {
			objects, _ := json.Marshal([]any{w.Request.Object, w.Request.OldObject})
			return w.Old.Decision == policy.Error && strings.Contains(w.Old.Message, "SyntaxError") || regexp.MustCompile(`\{\{.*\}\}`).Match(objects)
		})
	if slices.Contains(env.Kinds, nil) {
		env.Quirk("unknown-schema", r.path, "without the kind's definition, a field is taken to have the type that the rule implies, and another is an error",
			func(w form.Witness) bool {
				return w.New.Decision == policy.Error && regexp.MustCompile(`no such overload|type conversion|got '.*', expected iterable`).MatchString(w.New.Message)
			})
	}
}
