package mutator

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// image is a reference cut into the parts that AssignImage replaces.
// The tag starts with its : or @, and may be both a tag and a digest.
type image struct{ domain, path, tag string }

func splitImage(reference string) image {
	parts := image{path: reference}
	if first, rest, ok := strings.Cut(reference, "/"); ok && (strings.ContainsAny(first, ".:") || first == "localhost") {
		parts.domain, parts.path = first, rest
	}
	if i := strings.IndexAny(parts.path, ":@"); i >= 0 {
		parts.path, parts.tag = parts.path[:i], parts.path[i:]
	}
	return parts
}

// replaceIn is the [change] that puts the parts which are set into a reference.
func (parts image) replaceIn(current any, exists bool) (any, bool, error) {
	reference, isText := current.(string)
	if exists && !isText {
		return nil, false, fmt.Errorf("expected an image, but found %s", doc.TypeName(current))
	}
	old := splitImage(reference)
	reference = cmp.Or(parts.path, old.path) + cmp.Or(parts.tag, old.tag)
	if domain := cmp.Or(parts.domain, old.domain); domain != "" {
		reference = domain + "/" + reference
	}
	return reference, true, nil
}

func (c compiler) assignImage() {
	var parameters struct {
		PathTests []pathTest `json:"pathTests"`
		Domain    string     `json:"assignDomain"`
		Path      string     `json:"assignPath"`
		Tag       string     `json:"assignTag"`
	}
	if !c.Decode(c.source, parameterPath(), &parameters) {
		return
	}
	c.setTests(parameters.PathTests)
	c.refuseListElement()
	c.refuseKeyChange()
	parts := image{parameters.Domain, parameters.Path, parameters.Tag}
	if parts == (image{}) {
		c.errorf(parameterPath(), "one of assignDomain, assignPath and assignTag is required")
	}
	for _, part := range []struct{ field, value, syntax, example string }{
		{"assignDomain", parts.domain, `(localhost|\w[\w-]*\.[\w.-]*\w)(:\d+)?`, "registry.example.com:5000"},
		{"assignPath", parts.path, `[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*`, "team/app"},
		{"assignTag", parts.tag, `:\w[\w.-]{0,127}|@[[:alpha:]][[:alnum:]]*([-_+.][[:alpha:]][[:alnum:]]*)*:[[:xdigit:]]{32,}`, ":v1 or @sha256:..."},
	} {
		if part.value != "" && !regexp.MustCompile("^("+part.syntax+")$").MatchString(part.value) {
			c.errorf(parameterPath(part.field), "%q is not of the form %s", part.value, part.example)
		}
	}
	if parts.domain == "" && splitImage(parts.path).domain != "" {
		c.errorf(parameterPath("assignPath"), "%q would be read as starting with a domain; set assignDomain too", parts.path)
	}
	c.leaf, c.walk.change = textShape, parts.replaceIn
}
