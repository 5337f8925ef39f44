package classicchange

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/classicchange/patches"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// noteAccidents names the quirks that any rule which changes or makes objects may run into.
func (r rule) noteAccidents(env *query.Env) {
	if slices.Contains(env.Kinds, nil) {
		r.note(form.Quirk, "unknown-schema", r.at, "without the kind's definition, a field is taken to have the type that the rule implies, and another is an error",
			func(w form.Witness) bool {
				return w.New.Decision == policy.Error && regexp.MustCompile(`no such overload|type conversion|expected iterable`).MatchString(w.New.Message)
			})
	}
	r.note(form.Quirk, "needless-error", r.at, "a missing field or a malformed image that does not bear on the result is no longer an error",
		func(w form.Witness) bool {
			return patches.FailedWith("Unknown key", "Invalid type for: <nil>", "evaluated to nil", "invalid image")(w) && !lacksList(w)
		})
	r.note(form.Quirk, "substituted-twice", r.at, "braces and quotes in a substituted value stand for themselves, where Kyverno read them as part of the policy",
		func(w form.Witness) bool {
			objects, err := json.Marshal([]any{w.Request.Object, w.Request.OldObject})
			return patches.FailedWith("SyntaxError")(w) || err == nil && regexp.MustCompile(`"[^"]*\{\{[^"]*\}\}`).Match(objects)
		})
}

// lacksList reports whether only the source fails, for want of the list of a foreach.
func lacksList(w form.Witness) bool {
	return patches.FailedWith("failed to evaluate list", "failed to evaluate foreach list")(w) && strings.Contains(w.Old.Message, "Unknown key")
}

// noteDebugging names what becomes of the requests that add an ephemeral container, if scope leaves them out.
func (r rule) noteDebugging(scope form.Scope) {
	if slices.ContainsFunc(scope.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
		return slices.Contains(rule.Resources, selection.EphemeralContainers)
	}) {
		return
	}
	r.note(form.Quirk, "ephemeral-containers", r.at.Child("match"),
		"Kyverno also runs the rule when an ephemeral container is added to a Pod, where kube-apiserver throws away every other change",
		func(w form.Witness) bool {
			return w.Request.SubResource == "ephemeralcontainers" && !slices.ContainsFunc(w.Old.Patch, func(operation doc.Object) bool {
				return strings.HasPrefix(doc.Get[string](operation, "path"), "/spec/ephemeralContainers")
			})
		})
}
