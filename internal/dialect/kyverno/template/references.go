package template

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

var (
	referenceSyntax = lazyregexp.New(`(^|[^\\])\$\((.[^ ]*)\)`)
	escapedSyntax   = lazyregexp.New(`\\(\$\(.[^ )]*\))`)
)

// references replaces each $(path) by the text that stands at that path of the same tree.
type references struct {
	root any
	base doc.Path
	err  error
}

// ResolveReferences returns tree with each $( ) replaced.
func ResolveReferences(tree any) (any, error) {
	resolver := references{root: tree}
	resolved := resolver.resolve(tree, doc.Path{})
	return resolved, resolver.err
}

func (r *references) resolve(tree any, at doc.Path) any {
	switch tree := tree.(type) {
	case string:
		return r.resolveText(tree, at)
	case []any:
		resolved := make([]any, len(tree))
		for i, element := range tree {
			resolved[i] = r.resolve(element, at.Index(i))
		}
		return resolved
	case doc.Object:
		resolved := make(doc.Object, len(tree))
		for key, value := range tree {
			resolved[r.resolveText(key, at)] = r.resolve(value, at.Child(key))
		}
		return resolved
	default:
		return tree
	}
}

func (r *references) resolveText(written string, at doc.Path) string {
	if !strings.Contains(written, "$(") {
		return written
	}
	written = referenceSyntax().ReplaceAllStringFunc(written, func(found string) string {
		parts := referenceSyntax().FindStringSubmatch(found)
		value, ok := r.lookUp(strings.Trim(parts[2], "$()"), at)
		if !ok && r.err == nil {
			r.err = fmt.Errorf(`failed to resolve $(%s) at path %s: it refers to no text; write \$( for a plain $(`, parts[2], pointer(at))
		}
		return parts[1] + value
	})
	return escapedSyntax().ReplaceAllString(written, "$1")
}

// lookUp keeps an operator in front of the path, and then accepts a number too.
func (r *references) lookUp(reference string, at doc.Path) (string, bool) {
	target := strings.TrimLeft(reference, "<>=!")
	operator := reference[:len(reference)-len(target)]
	if !path.IsAbs(target) {
		target = path.Join("/"+pointer(at), target)
	}
	switch value := leafAt(r.root, pointer(r.base), target).(type) {
	case string:
		return operator + value, true
	case int64, float64:
		return fmt.Sprint(operator, value), operator != ""
	default:
		return "", false
	}
}

// leafAt finds the scalar whose path, less its anchors, is target.
func leafAt(tree any, at, target string) any {
	if !strings.HasPrefix(target, at) {
		return nil
	}
	switch tree := tree.(type) {
	case []any:
		for i, element := range tree {
			if leaf := leafAt(element, at+"/"+strconv.Itoa(i), target); leaf != nil {
				return leaf
			}
		}
	case doc.Object:
		for written, value := range tree {
			_, key := anchor.Parse(written)
			if leaf := leafAt(value, at+pointer(doc.Path{key}), target); leaf != nil {
				return leaf
			}
		}
	default:
		if at == target {
			return tree
		}
	}
	return nil
}
