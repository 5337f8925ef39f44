package rego

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// note records a note at the first place that can run into it.
func (t *translator) note(note form.Note) {
	if !slices.ContainsFunc(t.in.Notes, func(known form.Note) bool { return known.Name == note.Name }) {
		note.At = t.location()
		t.in.Note(note)
	}
}

func (t *translator) quirk(name, text string, explains func(form.Witness) bool) {
	t.note(form.Note{Kind: form.Quirk, Name: name, Text: text, Explains: explains})
}

func (t *translator) loss(name, text string) {
	t.note(form.Note{Kind: form.Loss, Name: name, Text: text})
}

func (t *translator) noteConflicts() {
	t.quirk("conflicting-values", "Rego fails when a rule or function has two values at once, whatever they are; the output judges the values",
		func(w form.Witness) bool {
			return w.Old.FailedWith("must not produce multiple outputs", "object keys must be unique")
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
		func(w form.Witness) bool { return w.New.FailedWith("error parsing regexp") })
}

func (t *translator) noteRounding() {
	t.loss("precision", "CEL computes with about 16 digits and Rego with 19, so a number with a fraction may fall on the other side of a limit that it equals")
}
