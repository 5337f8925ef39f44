package kyverno

import (
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
)

// wording makes a rule's messages, which users' scripts match.
type wording struct {
	rule, passed string
	written      string
	message      *template.Template
	queries      *template.Cache
}

func (c *ruleCompiler) wording(path doc.Path) *wording {
	name, written := c.written.Name, c.written.Validate.Message
	return &wording{rule: name, passed: "validation rule '" + name + "' passed.", written: written, message: c.Message(path, written), queries: c.Cache}
}

// opening starts the message of a failed pattern. It is not worded if the rule's message cannot be rendered.
func (w *wording) opening(s *scope.Scope) (text string, worded bool) {
	const prefix = "validation error: "
	if w.written == "" {
		return prefix, true
	}
	message, err := w.message.RenderText(s)
	if err != nil {
		return prefix + "variables substitution error in rule " + w.rule + " execution error: ", false
	}
	return prefix + strings.TrimSuffix(message, ".") + ". ", true
}

// denial joins the rule's message and that of the conditions.
func (w *wording) denial(s *scope.Scope, detail string) string {
	written := condition.Join(w.written, "; ", detail)
	var message any
	var err error
	switch {
	case written == "":
		return "validation error: rule " + w.rule + " failed"
	case detail == "":
		message, err = w.message.Render(s)
	default:
		message, err = w.queries.Render(s, written)
	}
	switch text, isText := message.(string); {
	case err != nil && (detail != "" || s.CLI()):
		return detail
	case err != nil:
		// Kyverno denies without a word here.
		return written
	case !isText:
		return "the produced message didn't resolve to a string, check your policy definition."
	default:
		return text
	}
}
