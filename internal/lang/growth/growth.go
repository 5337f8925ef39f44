// Package growth tells how large a value will be before it is made, for the operations
// whose result can be many times their operands.
package growth

import (
	"regexp"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Join is the length of the strings among parts, joined by separator.
func Join(parts []any, separator string) int {
	length := len(parts) * len(separator)
	for _, part := range parts {
		text, _ := part.(string)
		length += len(text)
	}
	return length
}

// Replace is at least the length of text with each old replaced.
func Replace(text, old, replacement string) int {
	return len(text) + strings.Count(text, old)*len(replacement)
}

// Split is the size of the pieces of text between separators.
func Split(text, separator string) int {
	return len(text) + strings.Count(text, separator)*doc.ValueSize
}

// Exponent is the number of digits that arithmetic spells out for a quantity such as "1e999999999", or 0.
func Exponent(text string) int {
	at := strings.IndexAny(text, "eE")
	if at < 0 || strings.Trim(text[:at], "+-.0123456789") != "" {
		return 0
	}
	exponent, _ := strconv.ParseInt(text[at+1:], 10, 32) // What is no number counts as 0, and one too large as the largest.
	return int(max(exponent, -exponent))
}

// ReplaceMatches is at least the length of text with each match of pattern replaced, where $1 stands for a group.
func ReplaceMatches(pattern, text, replacement string) int {
	kept := len(text) * (1 + strings.Count(replacement, "$"))
	if worst := kept + (len(text)+1)*len(replacement); worst <= policy.MaxValueBytes {
		return worst
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return 0
	}
	matches := 0
	unmatched := compiled.ReplaceAllStringFunc(text, func(string) string {
		matches++
		return ""
	})
	return len(text) + (len(text)-len(unmatched))*strings.Count(replacement, "$") + matches*len(replacement)
}
