package template

import "sanmon.dev/sanmon/internal/doc"

// CutVariable cuts written around its first innermost {{ }}, and returns the text inside the braces.
func CutVariable(written string) (before, inside, after string, found bool) {
	start, end := findVariable(written)
	if start < 0 {
		return written, "", "", false
	}
	return written[:start], written[start+len("{{") : end-len("}}")], written[end:], true
}

// Unescape returns a text without variables as it is rendered.
func Unescape(written string) string { return unescape(written) }

// ResolveReferences returns tree with each $( ) replaced.
func ResolveReferences(tree any) (any, error) {
	resolver := references{root: tree}
	resolved := resolver.resolve(tree, doc.Path{})
	return resolved, resolver.err
}
