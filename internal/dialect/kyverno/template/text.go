package template

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// A substituted value is scanned for variables again, so an object can make a
// text refer to itself. These limits end that.
const (
	maxPasses     = 16
	maxTextLength = 8 << 20
)

// text is a string with variables. Literal i stands before variable i; the last literal ends it.
type text struct {
	literals  []string
	variables []variable
	site      *site
}

type variable struct {
	query *Query
	// onDelete is query with request.oldObject for request.object.
	onDelete *Query
	// shallow, written {{- }}, keeps the value from being scanned again.
	shallow bool
}

// site is where a text stands.
type site struct {
	path doc.Path
	// self is the variable that {{ @ }} reads from.
	self  string
	cache *Cache
}

// HasVariable reports whether written holds a {{ }} that is not escaped.
func HasVariable(written string) bool {
	start, _ := findVariable(written)
	return start >= 0
}

// CutVariable cuts written around its first innermost {{ }}, and returns the text inside the braces.
func CutVariable(written string) (before, inside, after string, found bool) {
	start, end := findVariable(written)
	if start < 0 {
		return written, "", "", false
	}
	return written[:start], written[start+len("{{") : end-len("}}")], written[end:], true
}

// findVariable returns the bounds of the first innermost {{ }}, or -1.
func findVariable(written string) (start, end int) {
	for ; ; start++ {
		next := strings.Index(written[start:], "{{")
		if next < 0 {
			return -1, -1
		}
		start += next
		if start > 0 && written[start-1] == '\\' {
			continue
		}
		if length := variableLength(written[start:]); length > 0 {
			return start, start + length
		}
	}
}

// variableLength measures the variable that opens rest. It may hold single braces, but not nested.
func variableLength(rest string) int {
	inner := false
	for i := len("{{"); i < len(rest); i++ {
		switch c := rest[i]; {
		case c == '{' && inner:
			return 0
		case c == '{', c == '}' && inner:
			inner = !inner
		case c == '}' && strings.HasPrefix(rest[i:], "}}"):
			return i + len("}}")
		case c == '}':
			return 0
		}
	}
	return 0
}

// parse returns nil if written has no variables.
func (s *site) parse(written string, compile func(string) *Query) *text {
	start, end := findVariable(written)
	if start < 0 {
		return nil
	}
	parsed := &text{site: s}
	for ; start >= 0; start, end = findVariable(written) {
		source, shallow := strings.CutPrefix(strings.TrimSpace(written[start+len("{{"):end-len("}}")]), "-")
		if source = strings.TrimSpace(source); source == "@" {
			source = s.selfQuery()
		}
		found := variable{query: compile(source), shallow: shallow}
		found.onDelete = found.query
		if strings.Contains(source, "request.object") {
			found.onDelete = compile(strings.ReplaceAll(source, "request.object", "request.oldObject"))
		}
		parsed.literals = append(parsed.literals, written[:start])
		parsed.variables = append(parsed.variables, found)
		written = written[end:]
	}
	parsed.literals = append(parsed.literals, written)
	return parsed
}

// selfQuery reads the object at the text's own path, less the two keys that lead to a rule's patch.
func (s *site) selfQuery() string {
	query := s.self
	for _, key := range s.path[min(2, len(s.path)):] {
		if _, err := strconv.ParseUint(key, 10, 64); err == nil {
			query += "[" + key + "]"
		} else {
			query += "." + strconv.Quote(key)
		}
	}
	return query
}

// lone reports whether the text is one variable and nothing else. Its value then keeps its type.
func (t *text) lone() bool {
	return len(t.variables) == 1 && t.literals[0] == "" && t.literals[1] == ""
}

func (t *text) rescans() bool { return !t.lone() && !t.variables[len(t.variables)-1].shallow }

func (t *text) render(scope Scope) (any, error) {
	for range maxPasses {
		if t.lone() {
			return t.value(scope, &t.variables[0])
		}
		joined, err := t.join(scope)
		if err != nil {
			return nil, err
		}
		if !t.rescans() || !HasVariable(joined) {
			return Unescape(joined), nil
		}
		t = t.site.parse(joined, t.site.cache.query)
	}
	return nil, fmt.Errorf("%w: variables at path %s still hold variables after %d substitutions", policy.ErrBudget, t.site.pointer(), maxPasses)
}

func (t *text) join(scope Scope) (string, error) {
	var joined strings.Builder
	for i := range t.variables {
		value, err := t.value(scope, &t.variables[i])
		if err != nil {
			return "", err
		}
		written, isText := value.(string)
		if !isText {
			encoded, err := json.Marshal(value)
			if err != nil {
				return "", fmt.Errorf("failed to marshal %v: %w", value, err)
			}
			written = string(encoded)
		}
		if t.variables[i].shallow {
			written = strings.ReplaceAll(written, "{{", `\{{`)
		}
		joined.WriteString(t.literals[i])
		joined.WriteString(written)
		if joined.Len() > maxTextLength {
			return "", fmt.Errorf("%w: the text at path %s grew beyond %d bytes", policy.ErrBudget, t.site.pointer(), maxTextLength)
		}
	}
	joined.WriteString(t.literals[len(t.variables)])
	return joined.String(), nil
}

func (t *text) value(scope Scope, v *variable) (any, error) {
	query := v.query
	if scope.Deleting() {
		query = v.onDelete
	}
	value, err := scope.Search(query)
	if err != nil {
		return nil, fmt.Errorf("failed to resolve %s at path %s: %w", query.text, t.site.pointer(), err)
	}
	return value, nil
}

func (s *site) pointer() string { return pointer(s.path) }

// pointer writes a path as Kyverno's messages do.
func pointer(path doc.Path) string {
	var written strings.Builder
	for _, key := range path {
		written.WriteString("/" + strings.ReplaceAll(key, "/", `\/`))
	}
	return written.String()
}

// Unescape returns a text without variables as it is rendered.
func Unescape(written string) string { return strings.ReplaceAll(written, `\{{`, "{{") }
