package report

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// SubjectOf names the object that a request is about.
func SubjectOf(request *policy.Request) Resource {
	resource := ResourceOf(request.Subject())
	resource.Name = cmp.Or(request.Name, resource.Name)
	if resource.Kind != "Namespace" {
		resource.Namespace = request.Namespace
	}
	return resource
}

// Clone returns r with texts of its own. Decoded ones keep their whole document alive.
func (r Resource) Clone() Resource {
	return Resource{strings.Clone(r.APIVersion), strings.Clone(r.Kind), strings.Clone(r.Namespace), strings.Clone(r.Name), strings.Clone(r.UID)}
}

// Shorten returns valid UTF-8 of at most limit bytes, which ends in "..." if it was cut.
func Shorten(text string, limit int) string {
	const cut = "..."
	if len(text) > limit {
		text = text[:limit-len(cut)] + cut
	}
	return strings.ToValidUTF8(text, "")
}
