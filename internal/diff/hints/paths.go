package hints

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/schema"
)

// element is the step from a list to its elements.
const element = "[]"

// pathFinder collects what is needed to guess the schema of a kind whose CRD nobody supplied.
type pathFinder struct {
	code     []string
	patterns []doc.Object
	// bindings are pairs of a name and the code whose value it has.
	bindings [][2]string
}

func (f *pathFinder) structure(key string, object doc.Object, literal bool) {
	if literal && (key == "pattern" || key == "anyPattern" || key == "patchStrategicMerge") {
		f.patterns = append(f.patterns, object)
	}
	name := doc.Get[string](object, "name")
	for _, code := range []string{doc.Get[string](object, "expression"), doc.Get[string](object, "variable", "jmesPath")} {
		if name != "" && code != "" {
			f.bindings = append(f.bindings, [2]string{name, code})
		}
	}
	if list := doc.Get[string](object, "list"); list != "" {
		f.bindings = append(f.bindings, [2]string{"element", list + element})
		f.code = append(f.code, list+element)
	}
}

const chainPattern = `[A-Za-z_]\w*(?:\.orValue\([^)]*\)|\.\??[A-Za-z_]\w*\b|\."[^"]+"|\[[^\[\]]*\])*`

var (
	chain = lazyregexp.New(chainPattern)
	step  = lazyregexp.New(`^\w+|\.orValue\([^)]*\)|\.\??\w+|\."[^"]+"|\[[^\[\]]*\]`)
	// The ways in which CEL and Rego name a value or the elements of a list.
	macro      = lazyregexp.New(`(` + chainPattern + `)\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)`)
	assignment = lazyregexp.New(`(\w+)\s*:?=\s*(` + chainPattern + `)`)
	membership = lazyregexp.New(`(\w+) in (` + chainPattern + `)`)
)

// Schema returns the shape that the documents expect of the object, as far as their text shows it.
func (h *Hints) Schema() *schema.Node {
	root := h.paths.schemaBelow("object", "oldObject", "anyObject")
	loosen(root)
	return root
}

// ParameterSchema is [Hints.Schema] for the parameters.
func (h *Hints) ParameterSchema() *schema.Node {
	parameters := h.paths
	parameters.patterns = nil
	return parameters.schemaBelow("parameters", "params")
}

func (f pathFinder) schemaBelow(roots ...string) *schema.Node {
	named := map[string][]doc.Path{}
	for _, root := range roots {
		named[root] = []doc.Path{{}}
	}
	bindings := slices.Clone(f.bindings)
	for _, code := range f.code {
		for _, found := range macro().FindAllStringSubmatch(code, -1) {
			bindings = append(bindings, [2]string{found[2], found[1] + element})
		}
		for _, found := range assignment().FindAllStringSubmatch(code, -1) {
			bindings = append(bindings, [2]string{found[1], found[2]})
		}
		for _, found := range membership().FindAllStringSubmatch(code, -1) {
			bindings = append(bindings, [2]string{found[1], found[2] + element})
		}
	}
	// Names are defined by other names, in any order; three rounds follow nearly all of them.
	const rounds, maxMeanings = 3, 4
	root := &schema.Node{}
	for range rounds {
		for _, binding := range bindings {
			for _, path := range pathsIn(binding[1], named) {
				known := named[binding[0]]
				if len(known) < maxMeanings && !slices.Contains(roots, binding[0]) &&
					!slices.ContainsFunc(known, func(p doc.Path) bool { return slices.Equal(p, path) }) {
					named[binding[0]] = append(known, path)
					insert(root, path)
				}
			}
		}
	}
	for _, code := range f.code {
		for _, path := range pathsIn(code, named) {
			insert(root, path)
		}
	}
	for _, pattern := range f.patterns {
		insertPattern(root, nil, pattern)
	}
	return root
}

// loosen lets what is iterated, but never looked into, be anything: it may as well be a map.
func loosen(node *schema.Node) {
	if node.Element != nil && node.Element.Form == schema.Any {
		*node = schema.Node{}
	} else if node.Element != nil {
		loosen(node.Element)
	}
	for _, field := range node.Fields {
		loosen(field)
	}
}

// pathsIn returns the paths of the chains in code that start at a known name.
func pathsIn(code string, named map[string][]doc.Path) []doc.Path {
	var paths []doc.Path
	for _, at := range chain().FindAllStringIndex(code, -1) {
		steps, filters := stepsOf(code[at[0]:at[1]])
		if strings.HasPrefix(code[at[1]:], "(") && len(steps) > 0 {
			steps = steps[:len(steps)-1]
		}
		// request.object, input.review.object and variables.name have the name in their first three steps.
		start := slices.IndexFunc(steps[:min(3, len(steps))], func(name string) bool { return named[name] != nil })
		if start < 0 {
			continue
		}
		for _, base := range named[steps[start]] {
			paths = append(paths, base.Child(steps[start+1:]...))
			for i, filter := range filters[:len(steps)] {
				for _, field := range chain().FindAllString(literal().ReplaceAllString(filter, ""), -1) {
					if below, _ := stepsOf(field); i > start {
						paths = append(paths, base.Child(steps[start+1:i+1]...).Child(below...))
					}
				}
			}
		}
	}
	return paths
}

// stepsOf splits a chain. Beside each step it gives the JMESPath filter that stands there, if any.
func stepsOf(chain string) (steps doc.Path, filters []string) {
	for _, written := range step().FindAllString(chain, -1) {
		key, filter := strings.Trim(written, `.?[]`), ""
		switch {
		case strings.HasPrefix(written, ".orValue("):
			continue
		case key != "" && literal().FindString(key) == key && strings.ContainsAny(key[:1], `"'`):
			key = unquote(key)
		case strings.HasPrefix(written, "[?"):
			key, filter = element, key
		case written[0] == '[':
			key = element
		}
		if key != element || len(steps) == 0 || steps[len(steps)-1] != element {
			steps, filters = append(steps, key), append(filters, filter)
		}
	}
	return steps, filters
}

func insertPattern(root *schema.Node, at doc.Path, pattern any) {
	switch pattern := pattern.(type) {
	case doc.Object:
		for key, below := range pattern {
			insertPattern(root, at.Child(withoutAnchor(key)), below)
		}
	case []any:
		for _, below := range pattern {
			insertPattern(root, at.Child(element), below)
		}
	}
	insert(root, at)
}

// insert adds a path. What is used both as a list and as an object is a list of objects.
func insert(node *schema.Node, path doc.Path) {
	for i, key := range path {
		if i > 0 && key == element && path[i-1] == element {
			continue
		}
		if key == element && node.Form != schema.List {
			*node = schema.Node{Form: schema.List, Element: &schema.Node{Form: node.Form, Fields: node.Fields}}
		}
		if node.Form == schema.List {
			node = node.Element
		}
		if key == element {
			continue
		}
		if node.Fields == nil {
			node.Form, node.Fields = schema.Object, map[string]*schema.Node{}
		}
		if node.Fields[key] == nil {
			node.Fields[key] = &schema.Node{}
		}
		node = node.Fields[key]
	}
}
