// Package template renders the YAML templates of a GeneratingPolicy. A value that is one
// (( expression )) takes its type, one with other text around it is a string, and \(( is a plain ((.
package template

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
)

// Template is the documents of one YAML text.
type Template []document

// document is a tree with the places that expressions fill in.
type document struct {
	tree  any
	holes []hole
}

type hole struct {
	path     doc.Path
	literals []string
	programs []*cel.Program
}

// Compile parses text. With no compiler, placeholders are plain text.
func Compile(text string, compiler *cel.Compiler) (Template, error) {
	var template Template
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var parsed any
		err := decoder.Decode(&parsed)
		switch {
		case errors.Is(err, io.EOF) && len(template) == 0:
			return nil, errors.New("template must contain at least one YAML document")
		case errors.Is(err, io.EOF):
			return template, nil
		case err != nil:
			return nil, fmt.Errorf("failed to parse YAML: %w", err)
		case parsed == nil:
			continue
		}
		next, err := compileDocument(parsed, compiler)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(template)+1, err)
		}
		template = append(template, next)
	}
}

func compileDocument(parsed any, compiler *cel.Compiler) (document, error) {
	tree, err := doc.From(withTextKeys(parsed))
	compiled := document{tree: tree}
	if err == nil && compiler != nil {
		err = compiled.findHoles(nil, tree, compiler)
	}
	if _, isObject := tree.(doc.Object); err == nil && !isObject {
		if _, isText := tree.(string); !isText || len(compiled.holes) == 0 || !compiled.holes[0].isWhole() {
			err = errors.New("must be a mapping describing a resource")
		}
	}
	return compiled, err
}

// withTextKeys turns keys such as the port numbers of a ConfigMap into strings.
func withTextKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		object := doc.Object{}
		for key, child := range value {
			object[fmt.Sprint(key)] = child
		}
		return withTextKeys(object)
	case doc.Object:
		for key, child := range value {
			value[key] = withTextKeys(child)
		}
	case []any:
		for i, child := range value {
			value[i] = withTextKeys(child)
		}
	}
	return value
}

func (d *document) findHoles(path doc.Path, value any, compiler *cel.Compiler) error {
	var errs []error
	switch value := value.(type) {
	case doc.Object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if _, expressions, err := split(key); err != nil || len(expressions) > 0 {
				return fmt.Errorf("%s: placeholders are not supported in mapping keys; use one for the whole mapping", path.Child(key))
			}
			errs = append(errs, d.findHoles(path.Child(key), value[key], compiler))
		}
	case []any:
		for i, element := range value {
			errs = append(errs, d.findHoles(path.Index(i), element, compiler))
		}
	case string:
		if !strings.Contains(value, opening) {
			return nil
		}
		literals, expressions, err := split(value)
		found := hole{path: path, literals: literals}
		for _, expression := range expressions {
			program, fault := compiler.Compile(expression)
			found.programs, err = append(found.programs, program), cmp.Or(err, fault)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		d.holes = append(d.holes, found)
	}
	return errors.Join(errs...)
}

// Render returns one object for each document. They share their constant parts with the template.
func (t Template) Render(activation *cel.Activation) ([]doc.Object, error) {
	objects := make([]doc.Object, len(t))
	for i, document := range t {
		tree := document.tree
		for _, hole := range document.holes {
			value, err := hole.fill(activation)
			if err != nil {
				return nil, fmt.Errorf("document %d: %s: %w", i+1, hole.path, err)
			}
			if len(hole.path) == 0 {
				tree = value
			} else {
				tree = doc.Set(doc.Get[doc.Object](tree), hole.path, value)
			}
		}
		var ok bool
		if objects[i], ok = tree.(doc.Object); !ok {
			return nil, fmt.Errorf("document %d: expected a mapping describing a resource, got %s", i+1, doc.TypeName(tree))
		}
	}
	return objects, nil
}

func (h hole) isWhole() bool { return slices.Equal(h.literals, []string{"", ""}) }

func (h hole) fill(activation *cel.Activation) (any, error) {
	text := h.literals[0]
	for i, program := range h.programs {
		result, err := activation.Eval(program)
		var value any
		if err == nil {
			value, err = result.Document()
		}
		if err != nil {
			return nil, fmt.Errorf("failed to evaluate placeholder %q: %w", program.Source(), err)
		}
		if h.isWhole() {
			return value, nil
		}
		switch value.(type) {
		case nil, doc.Object, []any:
			return nil, fmt.Errorf("placeholder %q embedded in a string must evaluate to a scalar, got %s", program.Source(), doc.TypeName(value))
		}
		text += fmt.Sprint(value) + h.literals[i+1]
	}
	return text, nil
}
