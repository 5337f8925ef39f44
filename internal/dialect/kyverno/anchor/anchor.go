// Package anchor reads the markers that Kyverno puts around the keys of patterns and patches.
package anchor

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Kind is the marker around a key.
type Kind uint8

const (
	// None is a plain key.
	None Kind = iota
	// Condition, (key), holds back its siblings unless it matches.
	Condition
	// Global, <(key), holds back the whole rule unless it matches.
	Global
	// Equality, =(key), applies only if the key is present.
	Equality
	// Existence, ^(key), needs one matching element in a list.
	Existence
	// Negation, X(key), forbids the key.
	Negation
	// AddIfAbsent, +(key), sets the key only if it is missing.
	AddIfAbsent
)

// Parse splits a written key into its marker and the key that it is about.
func Parse(written string) (Kind, string) {
	inner, closed := strings.CutSuffix(strings.TrimSpace(written), ")")
	sign, key, _ := strings.Cut(inner, "(")
	if !closed || key == "" {
		return None, written
	}
	switch sign {
	case "":
		return Condition, key
	case "<":
		return Global, key
	case "=":
		return Equality, key
	case "^":
		return Existence, key
	case "X":
		return Negation, key
	case "+":
		return AddIfAbsent, key
	default:
		return None, written
	}
}

// Conditional reports whether a mismatch under k skips rather than fails.
func (k Kind) Conditional() bool { return k == Condition || k == Global }

// Within reports whether tree has an anchor of one of these kinds, or of any if none is given.
func Within(tree any, kinds ...Kind) bool {
	switch tree := tree.(type) {
	case []any:
		return slices.ContainsFunc(tree, func(element any) bool { return Within(element, kinds...) })
	case doc.Object:
		for written, value := range tree {
			if kind, _ := Parse(written); kinds == nil && kind != None || slices.Contains(kinds, kind) || Within(value, kinds...) {
				return true
			}
		}
	}
	return false
}
