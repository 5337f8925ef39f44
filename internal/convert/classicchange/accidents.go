package classicchange

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/classicchange/patches"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// noteAccidents names the quirks that any rule which changes or makes objects may run into.
func (r rule) noteAccidents(env *query.Env) {
	if slices.Contains(env.Kinds, nil) {
		r.note(form.Quirk, "unknown-schema", r.at, "without the kind's definition, a field is taken to have the type that the rule implies, and an object where it has another may fail on one side alone",
			func(w form.Witness) bool {
				return patches.FailedWith("wrong node kind")(w) ||
					w.New.FailedOnType()
			})
	}
	r.note(form.Quirk, "needless-error", r.at, "a missing field or object that does not bear on the result is no longer an error", failsNeedlessly)
	r.note(form.Quirk, "malformed-image", r.at, "Kyverno fails on an image reference that it cannot parse; now that is text like any other", patches.FailedWith("invalid image"))
	r.note(form.Quirk, "substituted-twice", r.at, "braces and quotes in a substituted value stand for themselves, where Kyverno read them as part of the policy",
		substitutedTwice)
}

// excuseNoViolation keeps the notes on rules that change objects from accounting for a
// violation that the output misses. That is the fault of a validating rule beside them.
func excuseNoViolation(notes []form.Note) {
	for i, note := range notes {
		if note.Explains != nil {
			notes[i].Explains = func(w form.Witness) bool {
				return (w.Old.Decision != policy.Violation || w.New.Objected()) && note.Explains(w)
			}
		}
	}
}

// substitutedTwice reports whether a value of the request is read as a variable, or breaks the one around it.
func substitutedTwice(w form.Witness) bool {
	holds := func(pattern string, trees ...any) bool {
		text, err := json.Marshal(trees)
		return err == nil && regexp.MustCompile(`[:,\[]"(?:[^"\\]|\\.)*`+pattern).Match(text)
	}
	return patches.FailedWith("SyntaxError")(w) || holds(`\{\{[^"]*\}\}`, w.Request.Object, w.Request.OldObject) ||
		holds(`[{}]`, w.Request.Object, w.Request.OldObject) && holds(`\{\{`, w.Old.Patch, w.Old.Objects) && !holds(`\{\{`, w.New.Patch, w.New.Objects)
}

// failsNeedlessly reports whether only the source fails, for want of a value that the output does not write.
func failsNeedlessly(w form.Witness) bool {
	if !patches.FailedWith("Unknown key", "Invalid type for: <nil>", "evaluated to nil", "failed to get configmap", "failed to GET resource")(w) || lacksList(w) {
		return false
	}
	// A default is not needed where the field is set, nor a condition where another decides.
	return len(w.New.Patch)+len(w.New.Objects) == 0 || regexp.MustCompile(`at path \S*/\+\(|at path /context/|preconditions`).MatchString(w.Old.Message)
}

func lacksTarget(kind string) func(form.Witness) bool {
	return func(w form.Witness) bool {
		return patches.FailedWith("not found")(w) && strings.HasPrefix(w.Old.Message, kind+" ") && doc.Equal(doc.List(w.Old.Objects), doc.List(w.New.Objects))
	}
}

// noteInvalidTarget names what becomes of a target that no cluster can hold, which the comparison may make up.
func (r rule) noteInvalidTarget(at doc.Path) {
	r.note(form.Quirk, "invalid-target", at, "a target that kube-apiserver would not have stored, with two containers of a name or an empty list, is treated differently",
		func(w form.Witness) bool {
			cluster := w.Request.World.Cluster
			return slices.ContainsFunc(w.Old.Objects, func(after doc.Object) bool {
				before, _ := cluster.Get(context.Background(), kube.KindOf(after), kube.Namespace(after), kube.Name(after))
				if before == nil {
					return false
				}
				if w.New.Decision == policy.Error {
					return strings.Contains(w.New.Message, "duplicate entries") && admissible.Check(before, cluster.Types()) != nil
				}
				stored, _, err := defaults.Normalize(before, cluster.Types())
				return err == nil && len(w.New.Objects) == 0 && hasEmptyList(before) && !hasEmptyList(stored)
			})
		})
}

func hasEmptyList(tree any) bool {
	switch tree := tree.(type) {
	case []any:
		return len(tree) == 0 || slices.ContainsFunc(tree, hasEmptyList)
	case doc.Object:
		return slices.ContainsFunc(slices.Collect(maps.Values(tree)), hasEmptyList)
	}
	return false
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
