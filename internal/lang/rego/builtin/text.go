package builtin

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

func text(name string) Shortcut {
	switch name {
	case "startswith":
		return textTest(strings.HasPrefix)
	case "endswith":
		return textTest(strings.HasSuffix)
	case "contains":
		return textTest(strings.Contains)
	case "strings.any_prefix_match":
		return anyMatch(strings.HasPrefix)
	case "strings.any_suffix_match":
		return anyMatch(strings.HasSuffix)
	case "lower":
		return textMap(strings.ToLower)
	case "upper":
		return textMap(strings.ToUpper)
	case "trim_space":
		return textMap(strings.TrimSpace)
	case "trim":
		return textEdit(strings.Trim)
	case "trim_left":
		return textEdit(strings.TrimLeft)
	case "trim_right":
		return textEdit(strings.TrimRight)
	case "trim_prefix":
		return textEdit(strings.TrimPrefix)
	case "trim_suffix":
		return textEdit(strings.TrimSuffix)
	case "replace":
		return replace
	case "split":
		return split
	case "concat":
		return concat
	case "substring":
		return substring
	case "sprintf":
		return func(a, b, _ any) (any, bool) {
			format, formatOK := a.(string)
			args, argsOK := b.([]any)
			if !formatOK || !argsOK {
				return nil, false
			}
			return Sprintf(format, args)
		}
	case "regex.match", "re_match":
		return regexMatch()
	}
	return nil
}

func twoTexts(a, b any) (x, y string, ok bool) {
	x, xOK := a.(string)
	y, yOK := b.(string)
	return x, y, xOK && yOK
}

func textTest(test func(s, part string) bool) Shortcut {
	return func(a, b, _ any) (any, bool) {
		s, part, ok := twoTexts(a, b)
		return test(s, part), ok
	}
}

func textMap(change func(string) string) Shortcut {
	return func(a, _, _ any) (any, bool) {
		s, ok := a.(string)
		return reuse(a, change(s)), ok
	}
}

func textEdit(edit func(s, operand string) string) Shortcut {
	return func(a, b, _ any) (any, bool) {
		s, operand, ok := twoTexts(a, b)
		return reuse(a, edit(s, operand)), ok
	}
}

// reuse saves the allocation that puts a string into an interface, if nothing changed.
func reuse(original any, result string) any {
	if original == result {
		return original
	}
	return result
}

func anyMatch(test func(s, affix string) bool) Shortcut {
	return func(a, b, _ any) (any, bool) {
		s, ok := a.(string)
		affixes, several := unordered(b)
		if !several {
			affixes = []any{b}
		}
		matched := false
		for _, item := range affixes {
			affix, isText := item.(string)
			ok, matched = ok && isText, matched || test(s, affix)
		}
		return matched, ok
	}
}

func replace(a, b, c any) (any, bool) {
	s, old, ok := twoTexts(a, b)
	replacement, isText := c.(string)
	if !ok || !isText || old == "" {
		return nil, false
	}
	return reuse(a, strings.ReplaceAll(s, old, replacement)), true
}

func split(a, b, _ any) (any, bool) {
	s, separator, ok := twoTexts(a, b)
	if !ok || separator == "" {
		return nil, false
	}
	return doc.List(strings.Split(s, separator)), true
}

func concat(a, b, _ any) (any, bool) {
	separator, isText := a.(string)
	items, ok := ordered(b)
	if !isText || !ok {
		return nil, false
	}
	joined := make([]byte, 0, 128)
	for i, item := range items {
		part, ok := item.(string)
		if !ok {
			return nil, false
		}
		if i > 0 {
			joined = append(joined, separator...)
		}
		joined = append(joined, part...)
	}
	return string(joined), true
}

func substring(a, b, c any) (any, bool) {
	s, isText := a.(string)
	start, startOK := value.Integer(b)
	length, lengthOK := value.Integer(c)
	if !isText || !startOK || !lengthOK || start < 0 || strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return nil, false
	}
	s = s[min(start, int64(len(s))):]
	if length >= 0 {
		s = s[:min(length, int64(len(s)))]
	}
	return reuse(a, s), true
}

// Sprintf is the shortcut of sprintf, for a plain %v, %s or %d. It does not keep args.
func Sprintf(format string, args []any) (result any, handled bool) {
	out := make([]byte, 0, 256)
	for _, arg := range args {
		literal, rest, _ := strings.Cut(format, "%")
		if rest == "" {
			return nil, false
		}
		if out, handled = appendVerb(append(out, literal...), rest[0], arg); !handled {
			return nil, false
		}
		format = rest[1:]
	}
	if strings.Contains(format, "%") {
		return nil, false
	}
	return string(append(out, format...)), true
}

func appendVerb(out []byte, verb byte, arg any) ([]byte, bool) {
	if text, ok := arg.(string); ok {
		return append(out, text...), verb == 'v' || verb == 's'
	}
	if i, ok := value.Integer(arg); ok {
		return strconv.AppendInt(out, i, 10), verb == 'v' || verb == 'd'
	}
	// Appending in place would move every caller's buffer to the heap.
	printed := value.AppendText(make([]byte, 0, 128), arg)
	return append(out, printed...), value.KindOf(arg) != value.NumberKind && (verb == 'v' || verb == 's')
}

// keptPatterns bounds what one place of call remembers, as patterns may come from requests.
const keptPatterns = 512

func regexMatch() Shortcut {
	var latest atomic.Pointer[regexp.Regexp]
	known := sync.OnceValue(func() *lru.Cache[string, *regexp.Regexp] {
		cache, _ := lru.New[string, *regexp.Regexp](keptPatterns) // Only a size below 1 is an error.
		return cache
	})
	return func(a, b, _ any) (any, bool) {
		pattern, s, ok := twoTexts(a, b)
		if !ok {
			return nil, false
		}
		compiled := latest.Load()
		if compiled != nil && compiled.String() == pattern {
			return compiled.MatchString(s), true
		}
		if compiled, ok = known().Get(pattern); !ok {
			// The copy lets go of the request whose memory the pattern may share.
			fresh, err := regexp.Compile(strings.Clone(pattern))
			if err != nil {
				return nil, false
			}
			compiled = fresh
			known().Add(compiled.String(), compiled)
			latest.Store(compiled)
		}
		return compiled.MatchString(s), true
	}
}
