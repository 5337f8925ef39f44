package template_test

import (
	"encoding/json"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/template"
	"sanmon.dev/sanmon/internal/lang/cel"
)

// render returns the objects as JSON, or the error.
func render(t *testing.T, text string, compiler *cel.Compiler) string {
	t.Helper()
	compiled, err := template.Compile(text, compiler)
	if err != nil {
		return "compile: " + err.Error()
	}
	activation := cel.Start(t.Context(), cel.Input{}, cel.Unlimited)
	defer activation.Release()
	objects, err := compiled.Render(activation)
	if err != nil {
		return "render: " + err.Error()
	}
	encoded, err := json.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestTemplates(t *testing.T) {
	compiler := cel.NewCompiler(cel.NewEnvironment(), nil)
	for text, want := range map[string]string{
		"a: (( [1, (2)] ))":                         `[{"a":[1,2]}]`,
		"a: [x(( 1 ))y(( true ))]":                  `[{"a":["x1ytrue"]}]`,
		`a: (( "))" + '\'' ))`:                      `[{"a":"))'"}]`,
		`a: \(( 1 )) (( 2 ))`:                       `[{"a":"(( 1 )) 2"}]`,
		"---\n80: http\n---\n---\n\"(({'b': 1}))\"": `[{"80":"http"},{"b":1}]`,
		"# nothing":                                 "compile: template must contain at least one",
		"[a]":                                       "compile: document 1: must be a mapping",
		"a: (( 1":                                   "compile: document 1: a: unterminated placeholder",
		"a: (( ))":                                  "compile: document 1: a: empty placeholder",
		"a: (( 1) ))":                               "compile: document 1: a: unbalanced parenthesis",
		"a: (( nothing ))":                          "compile: document 1: a: compilation failed",
		"(( 'a' )): 1":                              "compile: document 1: (( 'a' )): placeholders are not supported in mapping keys",
		"a: x(( [1] ))":                             `render: document 1: a: placeholder "[1]" embedded in a string must evaluate to a scalar`,
		"(( 1 ))":                                   "render: document 1: expected a mapping",
	} {
		if got := render(t, text, compiler); !strings.HasPrefix(got, want) {
			t.Errorf("%q\ngot  %s\nwant %s", text, got, want)
		}
	}
	if got, want := render(t, "a: (( 1 ))", nil), `[{"a":"(( 1 ))"}]`; got != want {
		t.Errorf("without interpolation: got %s, want %s", got, want)
	}
}
