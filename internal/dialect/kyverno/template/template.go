// Package template compiles the {{ }} variables and $() references in the trees of a Kyverno policy.
package template

import (
	"fmt"

	"sanmon.dev/sanmon/internal/doc"
)

// Template is a tree in which strings and keys may hold variables. Rendering
// shares its constant parts. It is safe for concurrent use.
type Template struct {
	// One of these is set, or none for the constant null.
	constant any
	text     *text
	fields   []field
	elements []*Template
	err      error
}

type field struct {
	written    string
	key, value *Template
}

// Constant returns the template's value if that does not depend on the request.
func (t *Template) Constant() (any, bool) {
	return t.constant, t.text == nil && t.fields == nil && t.elements == nil && t.err == nil
}

// Render returns the tree with its variables substituted.
func (t *Template) Render(scope Scope) (any, error) {
	switch {
	case t.text != nil:
		return t.text.render(scope)
	case t.fields != nil:
		return t.renderObject(scope)
	case t.elements != nil:
		return RenderAll(scope, t.elements)
	default:
		return t.constant, t.err
	}
}

// RenderAll renders each of templates.
func RenderAll(scope Scope, templates []*Template) ([]any, error) {
	values := make([]any, len(templates))
	for i, template := range templates {
		var err error
		if values[i], err = template.Render(scope); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// RenderText renders a template that must give a string. Null counts as "".
func (t *Template) RenderText(scope Scope) (string, error) {
	value, err := t.Render(scope)
	written, isText := value.(string)
	if err == nil && !isText && value != nil {
		err = fmt.Errorf("expected a string, found the %s %v", doc.TypeName(value), value)
	}
	return written, err
}

func (t *Template) renderObject(scope Scope) (any, error) {
	object := make(doc.Object, len(t.fields))
	for _, field := range t.fields {
		rendered, err := field.key.Render(scope)
		if err != nil {
			return nil, err
		}
		key, isText := rendered.(string)
		if rendered == nil {
			key = field.written
		} else if !isText {
			return nil, fmt.Errorf("expected string after substituting variables in key %q", field.written)
		}
		if object[key], err = field.value.Render(scope); err != nil {
			return nil, err
		}
	}
	return object, nil
}
