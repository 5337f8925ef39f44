// Package glob matches the wildcards of Kyverno policies: * is any run of
// characters, slashes included, and ? is one character. Nothing escapes them.
package glob

import (
	"strings"
	"unicode/utf8"
)

type shape uint8

const (
	exact shape = iota
	prefix
	suffix
	general
)

// Pattern is a compiled wildcard. The zero Pattern matches only "".
type Pattern struct {
	shape shape
	text  string
}

// Compile prepares pattern for repeated matching.
func Compile(pattern string) Pattern {
	switch {
	case !HasWildcard(pattern):
		return Pattern{exact, pattern}
	case strings.HasSuffix(pattern, "*") && !HasWildcard(pattern[:len(pattern)-1]):
		return Pattern{prefix, pattern[:len(pattern)-1]}
	case pattern[0] == '*' && !HasWildcard(pattern[1:]):
		return Pattern{suffix, pattern[1:]}
	default:
		return Pattern{general, pattern}
	}
}

// Match reports whether all of text matches.
func (p Pattern) Match(text string) bool {
	switch p.shape {
	case exact:
		return text == p.text
	case prefix:
		return strings.HasPrefix(text, p.text)
	case suffix:
		return strings.HasSuffix(text, p.text)
	default:
		return Match(p.text, text)
	}
}

// Set is a list of alternatives.
type Set []Pattern

// CompileSet compiles each of patterns.
func CompileSet(patterns []string) Set {
	set := make(Set, len(patterns))
	for i, pattern := range patterns {
		set[i] = Compile(pattern)
	}
	return set
}

// Match reports whether any alternative matches. The empty Set matches nothing.
func (s Set) Match(text string) bool {
	for _, pattern := range s {
		if pattern.Match(text) {
			return true
		}
	}
	return false
}

// HasWildcard reports whether pattern holds a * or a ?.
func HasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?") }

// Match matches without compiling or allocating, for patterns that a request supplies.
// Only the last * is ever retried, so the time is at most the product of the lengths.
func Match(pattern, text string) bool {
	p, t := 0, 0
	afterStar, retry := -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar, retry = p, t
		case p < len(pattern) && pattern[p] == '?':
			_, size := utf8.DecodeRuneInString(text[t:])
			p, t = p+1, t+size
		case p < len(pattern) && pattern[p] == text[t]:
			p, t = p+1, t+1
		case afterStar >= 0:
			_, size := utf8.DecodeRuneInString(text[retry:])
			retry += size
			p, t = afterStar, retry
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}
