// Package lazyregexp compiles an expression on first use, so that no command pays for another's as it starts.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that gives the compiled expression, which must be valid.
func New(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
