package rego

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// quirk notes an accident of Rego, at the first place that can run into it.
func (t *translator) quirk(name, text string, explains func(form.Witness) bool) {
	if !slices.ContainsFunc(t.in.Notes, func(note form.Note) bool { return note.Name == name }) {
		t.in.Note(form.Note{Kind: form.Quirk, Name: name, Text: text, At: t.location(), Explains: explains})
	}
}

func (t *translator) noteConflicts() {
	t.quirk("conflicting-values", "Rego fails when a rule or function has two values at once, whatever they are; the output judges the values",
		func(w form.Witness) bool {
			return failedWith(w.Old, "must not produce multiple outputs") || failedWith(w.Old, "object keys must be unique")
		})
}

func (t *translator) noteNameless() {
	t.quirk("nameless-object", "kube-apiserver names an object before it validates it, so the output takes a missing name for an empty one",
		func(w form.Witness) bool {
			return w.Request.Object != nil && kube.Name(w.Request.Object) == "" && w.New.Decision != policy.Error
		})
}

func (t *translator) noteComputedPattern() {
	t.quirk("invalid-regex", "Rego takes a regular expression that does not compile as one that matches nothing; in CEL it is an error",
		func(w form.Witness) bool { return failedWith(w.New, "error parsing regexp") })
}

func (t *translator) noteRounding() {
	t.loss("precision", "CEL computes with about 16 digits and Rego with 19, so a number with a fraction may fall on the other side of a limit that it equals")
}

func failedWith(side form.Side, text string) bool {
	return side.Decision == policy.Error && strings.Contains(side.Message, text)
}

func (t *translator) loss(name, text string) {
	if !slices.ContainsFunc(t.in.Notes, func(note form.Note) bool { return note.Name == name }) {
		t.in.Note(form.Note{Kind: form.Loss, Name: name, Text: text, At: t.location()})
	}
}
