package fast

import (
	"regexp"
	"strings"

	"github.com/google/cel-go/common/ast"

	"sanmon.dev/sanmon/internal/doc"
)

// Patterns that are not constants mostly come from parameters, so they are few and short.
const cachedPatterns, longestCachedPattern = 256, 1024

// regexShortcut covers matches, find and findAll.
func (c *compiler) regexShortcut(name string, args []ast.Expr) shortcut {
	if len(args) < 2 {
		return nil
	}
	var fixed *regexp.Regexp
	constant, _ := c.constant(args[1])
	if pattern, ok := constant.(string); ok {
		if fixed = c.regex(pattern); fixed == nil {
			c.refuse()
		}
	}
	library, limited := c.Library, len(args) > 2
	return func(m *Machine, args operands) (any, bool) {
		if !limited {
			args[2] = int64(-1)
		}
		text, pattern, ok := twoTexts(args)
		limit, isNumber := args[2].(int64)
		if !ok || !isNumber {
			if fixed != nil && (!isNumber || !isFailure(args[0])) {
				// With a constant pattern, cel-go checks types less strictly than its binding does.
				return m.giveUp(), true
			}
			return nil, false
		}
		compiled := fixed
		if compiled == nil {
			compiled = library.regex(pattern)
		}
		switch m.cost += regexCost(uint64(len(text)), uint64(len(pattern))); {
		case compiled == nil || m.Stopped():
			return Failure{}, true
		case name == "find":
			return compiled.FindString(text), true
		case name == "findAll":
			found := compiled.FindAllString(text, int(limit))
			m.makes(len(found) * doc.ValueSize)
			return doc.List(found), true
		default:
			return compiled.MatchString(text), true
		}
	}
}

// regex returns a compiled pattern, or nil if it is not valid.
func (l *Library) regex(pattern string) *regexp.Regexp {
	if compiled, ok := l.patterns.Get(pattern); ok {
		return compiled
	}
	// The pattern may be a slice of a whole request, which the cache must not keep alive.
	pattern = strings.Clone(pattern)
	compiled, _ := regexp.Compile(pattern)
	if len(pattern) <= longestCachedPattern {
		l.patterns.Add(pattern, compiled)
	}
	return compiled
}
