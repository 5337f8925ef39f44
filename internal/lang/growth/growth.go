// Package growth tells how long a string will be before it is made. These are the
// operations whose result can be as long as the product of their operands' lengths.
package growth

import (
	"regexp"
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
