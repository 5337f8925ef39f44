package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"sanmon.dev/sanmon/internal/doc"
)

// lookup returns an object of the cluster, or nil.
type lookup func(apiVersion, kind, namespace, name string) (doc.Object, error)

// functions are those of Helm's that the chart uses. Linking Helm itself would
// lengthen the build, and the start of every command.
func functions(templates *template.Template, existing lookup) template.FuncMap {
	return template.FuncMap{
		"include": func(name string, data any) (string, error) {
			var text strings.Builder
			err := templates.ExecuteTemplate(&text, name, data)
			return text.String(), err
		},
		"lookup": existing,
		"fail":   func(message string) (string, error) { return "", refusal(message) },

		"quote":      strconv.Quote,
		"hasPrefix":  func(prefix, text string) bool { return strings.HasPrefix(text, prefix) },
		"trimPrefix": func(prefix, text string) string { return strings.TrimPrefix(text, prefix) },
		"splitList":  func(separator, text string) []string { return strings.Split(text, separator) },
		"nindent": func(width int, text string) string {
			return strings.ReplaceAll("\n"+text, "\n", "\n"+strings.Repeat(" ", width))
		},
		"fromYaml": func(text string) (doc.Object, error) { return ParseValues("the chart", []byte(text)) },
		"toJson": func(value any) (string, error) {
			text, err := json.Marshal(value)
			return string(text), err
		},

		"list":   func(elements ...any) []any { return elements },
		"append": func(list []any, element any) []any { return append(slices.Clip(list), element) },
		"has":    func(element any, list []any) bool { return slices.Contains(list, element) },
		"get":    func(object doc.Object, key string) any { return object[key] },
		"dict":   dict,
		"concat": slices.Concat[[]any],
		"first":  func(list []string) string { return list[0] },
		"last":   func(list []string) string { return list[len(list)-1] },
		"set": func(object doc.Object, key string, value any) doc.Object {
			object[key] = value
			return object
		},
		"ternary": func(yes, no string, condition bool) string {
			if condition {
				return yes
			}
			return no
		},
		"default": func(fallback, value any) any {
			if set, _ := template.IsTrue(value); set {
				return value
			}
			return fallback
		},
	}
}

func dict(pairs ...any) (doc.Object, error) {
	if len(pairs)%2 != 0 {
		return nil, errors.New("a key has no value")
	}
	object := doc.Object{}
	for pair := range slices.Chunk(pairs, 2) {
		object[fmt.Sprint(pair[0])] = pair[1]
	}
	return object, nil
}

// refusal is the chart's own word on values that it cannot work with.
type refusal string

func (r refusal) Error() string { return string(r) }
