package manifest

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const unrendered = "an unrendered Helm template; pipe in the output of helm template"

var (
	yamlErrorLine = regexp.MustCompile(`^line (\d+): `)
	// An action at the start of a line or of a value. Inside quotes it is a Kyverno variable.
	templateAction = regexp.MustCompile(`^\s*(- +)?([\w./-]+: +)?\{\{`)
	helmAction     = regexp.MustCompile(`\{\{[^{}]*(\.(Values|Release|Chart)\b|\b(include|template) ")`)
)

// explain puts the library's error on its line, and names the usual causes.
func (c chunk) explain(err error) policy.Diagnostic {
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if found := yamlErrorLine.FindStringSubmatch(cause); found != nil {
		line, _ = strconv.Atoi(found[1])
		cause = cause[len(found[0]):]
	}
	switch {
	case strings.Contains(cause, "excessive aliasing"):
		return c.errorf(c.firstLine(), "%s", excessiveAliases)
	case cause == doc.TooDeep, strings.Contains(cause, "exceeded max depth"):
		return c.errorf(max(line, c.firstLine()), "%s", doc.TooDeep)
	case strings.Contains(cause, "<document start>"):
		// The library counts this fault's line from zero.
		line, cause = line+1, "text after the end of the document; check the indentation, or put --- before it"
	}
	for number, text := range numberedLines(c.text) {
		near := line == 0 || number >= line-1 && number <= line+1
		switch {
		case !utf8.ValidString(text):
			return c.errorf(number, "invalid YAML: the text is not UTF-8; save it as that")
		case near && templateAction.MatchString(text):
			return c.errorf(number, "invalid YAML: {{ outside quotes; render a Helm template first, or quote a Kyverno variable")
		case near && helmAction.MatchString(text):
			return c.errorf(number, "invalid YAML: %s", unrendered)
		case near && strings.Contains(text, "\u00a0"):
			return c.errorf(number, "invalid YAML: a no-break space, as in text copied from a web page; use a plain one")
		case near && strings.HasPrefix(text, "```"):
			return c.errorf(number, "invalid YAML: a Markdown fence; remove the line")
		case near && strings.HasPrefix(strings.TrimLeft(text, " -"), "\t"):
			return c.errorf(number, "invalid YAML: a tab in the indentation; use spaces")
		}
	}
	return c.errorf(max(line, c.firstLine()), "invalid YAML: %s", cause)
}

// inChart reports whether file is among the templates of a Helm chart.
func inChart(file string) bool {
	folder, err := filepath.Abs(file)
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if filepath.Base(folder) == "templates" {
			if _, err := os.Stat(filepath.Join(folder, "..", "Chart.yaml")); err == nil {
				return true
			}
		}
	}
	return false
}

// unrenderedField finds the sign of a template that happens to be valid YAML, and would be judged by its
// placeholders. It looks only at names and images: a ConfigMap or an annotation may well carry a template.
func unrenderedField(object doc.Object) doc.Path {
	for _, path := range []doc.Path{{"metadata", "name"}, {"metadata", "namespace"}} {
		if helmAction.MatchString(doc.Get[string](object, path...)) {
			return path
		}
	}
	return unrenderedImage(object["spec"], doc.Path{"spec"})
}

func unrenderedImage(value any, at doc.Path) doc.Path {
	object, _ := value.(doc.Object)
	for i, container := range doc.Get[[]any](object, "containers") {
		if helmAction.MatchString(doc.Get[string](container, "image")) {
			return at.Child("containers", strconv.Itoa(i), "image")
		}
	}
	for _, key := range []string{"jobTemplate", "template"} {
		if template, ok := object[key].(doc.Object); ok {
			return unrenderedImage(template["spec"], at.Child(key, "spec"))
		}
	}
	return nil
}
