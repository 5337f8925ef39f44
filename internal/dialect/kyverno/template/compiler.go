package template

import (
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Compiler compiles the trees of one rule, reports their faults, and notes what they read.
// Each method takes the path at which its input stands in Source.
type Compiler struct {
	Build  *policy.Build
	Source *policy.Source
	Cache  *Cache
	// Target says that {{ @ }} reads the target of a mutation, not request.object.
	Target bool
	Usage  Usage

	inMessage bool
}

// Errorf reports a fault at path.
func (c *Compiler) Errorf(path doc.Path, format string, args ...any) {
	c.Build.Errorf(c.Source, path, format, args...)
}

// Tree compiles a tree.
func (c *Compiler) Tree(path doc.Path, tree any) *Template { return c.TreeBelow(path, nil, tree) }

// TreeBelow compiles a tree that references, {{ @ }} and messages see as standing at base.
func (c *Compiler) TreeBelow(path, base doc.Path, tree any) *Template {
	resolved, failed := c.resolveReferences(path, base, tree)
	if failed != nil {
		return failed
	}
	return walk{c, path, base}.tree(resolved, nil)
}

// Message compiles a text that cannot change a decision. What a substituted value
// might read in its turn is therefore not counted.
func (c *Compiler) Message(path doc.Path, message string) *Template {
	c.inMessage = true
	defer func() { c.inMessage = false }()
	return c.Tree(path, message)
}

// Split returns tree with hole(i) in place of each part that holds variables, and
// the templates of those parts. An object with a variable in a key is one part.
func (c *Compiler) Split(path doc.Path, tree any, hole func(i int) any) (skeleton any, parts []*Template) {
	var split func(t *Template) any
	split = func(t *Template) any {
		if constant, ok := t.Constant(); ok {
			return constant
		}
		if t.elements != nil {
			list := make([]any, len(t.elements))
			for i, element := range t.elements {
				list[i] = split(element)
			}
			return list
		}
		if t.fields != nil && !slices.ContainsFunc(t.fields, func(f field) bool { return f.key.text != nil }) {
			object := make(doc.Object, len(t.fields))
			for _, field := range t.fields {
				key, _ := field.key.constant.(string)
				object[key] = split(field.value)
			}
			return object
		}
		parts = append(parts, t)
		return hole(len(parts) - 1)
	}
	skeleton = split(c.Tree(path, tree))
	return skeleton, parts
}

// Loop compiles the list of a foreach. Until done is called, element is one of its elements.
func (c *Compiler) Loop(path doc.Path, list string) (query *Query, done func()) {
	query = c.query(path, list)
	if list == "" {
		c.Errorf(path, "is required")
	} else if query.err != nil {
		c.Build.Warnf(c.Source, path, "%v", query.err)
	}
	return query, c.Usage.enterLoop(query)
}

// Expression compiles a jmesPath field, or returns nil for an empty one.
// With onVariables it is evaluated on the variables, otherwise on some other value.
func (c *Compiler) Expression(path doc.Path, written string, onVariables bool) *Expression {
	if written == "" {
		return nil
	}
	expression := &Expression{text: c.Tree(path, written), cache: c.Cache}
	constant, isConstant := expression.text.Constant()
	if source, _ := constant.(string); isConstant {
		if expression.query = c.query(path, source); expression.query.err != nil {
			c.Errorf(path, "%v", expression.query.err)
		}
	}
	if onVariables && isConstant {
		c.Usage.note(expression.query)
	} else if onVariables {
		c.Usage.ReadsAll()
	}
	return expression
}

// resolveReferences returns a template that always fails if a reference leads nowhere.
// That is no error at load time, because Kyverno stores some such policies.
func (c *Compiler) resolveReferences(path, base doc.Path, tree any) (any, *Template) {
	resolver := references{root: tree, base: base}
	resolved := resolver.resolve(tree, base)
	if resolver.err != nil {
		c.Build.Warnf(c.Source, path, "%v", resolver.err)
		return nil, &Template{err: resolver.err}
	}
	return resolved, nil
}

type walk struct {
	*Compiler
	path, base doc.Path
}

func (w walk) tree(tree any, at doc.Path) *Template {
	constant := true
	below := func(tree any, at doc.Path) *Template {
		compiled := w.tree(tree, at)
		_, isConstant := compiled.Constant()
		constant = constant && isConstant
		return compiled
	}
	compiled := &Template{}
	switch tree := tree.(type) {
	case string:
		return w.text(tree, at)
	case []any:
		compiled.elements = make([]*Template, len(tree))
		for i, element := range tree {
			compiled.elements[i] = below(element, at.Index(i))
		}
	case doc.Object:
		compiled.fields = make([]field, 0, len(tree))
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			compiled.fields = append(compiled.fields, field{key, below(key, at), below(tree[key], at.Child(key))})
		}
	default:
		return &Template{constant: tree}
	}
	if constant {
		value, _ := compiled.Render(nil) // Nothing is looked up, so nothing fails.
		return &Template{constant: value}
	}
	return compiled
}

func (w walk) text(written string, at doc.Path) *Template {
	if !HasVariable(written) {
		return &Template{constant: Unescape(written)}
	}
	place := &site{path: w.base.Child(at...), self: "request.object", cache: w.Cache}
	if w.Target {
		place.self = "target"
	}
	parsed := place.parse(written, func(source string) *Query { return w.query(w.path.Child(at...), source) })
	for _, variable := range parsed.variables {
		if err := variable.query.err; err != nil {
			w.Errorf(w.path.Child(at...), "%v", err)
			continue
		}
		w.Usage.note(variable.query)
		if path, isPath := variable.query.program.Path(); isPath {
			w.Usage.Roots = append(w.Usage.Roots, Root{Name: path[0], Query: variable.query.text, At: w.path.Child(at...)})
		}
	}
	if parsed.rescans() && !w.inMessage {
		w.Usage.ReadsAll()
	}
	return &Template{text: parsed}
}
