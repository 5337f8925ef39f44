package scope

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Entry is a compiled context entry.
type Entry struct {
	name   string
	source source
	clause *policy.Clause
}

type source interface {
	load(s *Scope, name string) (any, error)
}

type binding struct {
	entry          *Entry
	tried, defined bool
	value          any
	err            error
}

// Define adds entries, which are loaded when a query first mentions them.
func (s *Scope) Define(entries []Entry) {
	for i := range entries {
		s.bindings = append(s.bindings, binding{entry: &entries[i]})
	}
}

// Bind defines a variable until the scope is [Scope.Reset].
func (s *Scope) Bind(name string, value any) {
	s.bindings = append(s.bindings, binding{entry: &Entry{name: name}, tried: true, defined: true, value: value})
}

func (s *Scope) loadMentioned(query *template.Query) error {
	limit := len(s.bindings)
	if s.loadable >= 0 {
		limit = s.loadable
	}
	for i := range limit {
		b := &s.bindings[i]
		if b.tried && b.err == nil || !query.Mentions(b.entry.name) {
			continue
		}
		if !b.tried {
			s.load(i)
		}
		if b.err != nil {
			return b.err
		}
	}
	return nil
}

func (s *Scope) load(i int) {
	b := &s.bindings[i]
	b.tried = true
	_, isVariable := b.entry.source.(*variable)
	if _, isSupplied := s.supplied[b.entry.name]; isSupplied && !isVariable {
		return
	}
	outer := s.loadable
	s.loadable = i
	value, err := b.entry.source.load(s, b.entry.name)
	if s.loadable = outer; b.entry.clause != nil {
		b.entry.clause.NoteValue(value, err)
	}
	// Kyverno's CLI passes over an entry for which it has no source.
	if !s.CLI() || !errors.Is(err, policy.ErrUnavailable) {
		b.value, b.defined, b.err = value, err == nil, err
	}
}

// unaddressed is the error of an entry whose address holds a variable that fails. Kyverno's
// CLI, which as a rule has no source for the entry, would not have substituted it.
func (s *Scope) unaddressed(field string, err error) error {
	if s.CLI() {
		err = fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
	}
	return fmt.Errorf("failed to substitute variables in %s: %w", field, err)
}

// Apply evaluates a jmesPath field, which may be nil, on data.
func (s *Scope) Apply(expression *template.Expression, data any) (any, error) {
	if expression == nil {
		return data, nil
	}
	query, err := expression.Resolve(s)
	if err != nil {
		return nil, err
	}
	return query.Eval(&s.env, data)
}

// Compiler compiles the context entries of one rule.
type Compiler struct {
	*template.Compiler
	// Namespace is the policy's, to which its look-ups are confined.
	Namespace string
	// Reads gathers what the entries look up, and Names their names.
	Reads policy.Reads
	Names []string
}

// Entries compiles the list at path.
func (c *Compiler) Entries(path doc.Path, written []spec.ContextEntry) []Entry {
	entries := make([]Entry, len(written))
	for i, entry := range written {
		if entry.Name == "" {
			c.Errorf(path.Index(i), "name is required")
		}
		entries[i] = Entry{name: entry.Name, source: c.source(path.Index(i), entry)}
		entries[i].clause = c.Build.Trace.Declare(policy.Clause{Role: policy.Variable, Source: c.Source, Path: path.Index(i), Text: entry.Name})
		c.Names = append(c.Names, entry.Name)
	}
	return entries
}

// LooksUp notes that the rule reads objects of kinds.
func (c *Compiler) LooksUp(kinds ...schema.GroupKind) {
	c.Reads.Inventory = true
	for _, kind := range kinds {
		if !slices.Contains(c.Reads.Kinds, kind) {
			c.Reads.Kinds = append(c.Reads.Kinds, kind)
		}
	}
}

func (c *Compiler) source(path doc.Path, entry spec.ContextEntry) source {
	var sources []source
	if entry.Variable != nil {
		sources = append(sources, c.variable(path.Child("variable"), entry.Variable))
	}
	if entry.ConfigMap != nil {
		sources = append(sources, c.configMap(path.Child("configMap"), entry.ConfigMap))
	}
	if entry.APICall != nil {
		sources = append(sources, c.apiCall(path.Child("apiCall"), entry.APICall))
	}
	if reference, at := entry.GlobalReference, path.Child("globalReference"); reference != nil {
		c.LooksUp()
		sources = append(sources, &globalReference{c.Tree(at.Child("name"), reference.Name), c.Expression(at.Child("jmesPath"), reference.JMESPath, false)})
	}
	if entry.ImageRegistry != nil {
		sources = append(sources, c.imageRegistry(path.Child("imageRegistry"), entry.ImageRegistry))
	}
	if len(sources) != 1 {
		c.Errorf(path, "exactly one of variable, configMap, apiCall, globalReference and imageRegistry is required")
		return nil
	}
	return sources[0]
}

type variable struct {
	value, fallback *template.Template
	query           *template.Expression
	written         string
}

func (c *Compiler) variable(path doc.Path, written *spec.Variable) source {
	compiled := &variable{query: c.Expression(path.Child("jmesPath"), written.JMESPath, written.Value == nil), written: written.JMESPath}
	if written.Value != nil {
		compiled.value = c.Tree(path.Child("value"), written.Value)
	}
	if written.Default != nil {
		compiled.fallback = c.Tree(path.Child("default"), written.Default)
	}
	return compiled
}

func (v *variable) load(s *Scope, name string) (any, error) {
	var value, fallback any
	var query *template.Query
	var err error
	if v.query != nil {
		query, err = v.query.Resolve(s)
	}
	if err == nil && v.fallback != nil {
		fallback, err = v.fallback.Render(s)
	}
	if err == nil && v.value != nil {
		value, err = v.value.Render(s)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("failed to substitute variables in context entry %s %s: %w", name, v.written, err)
	case query == nil:
	case v.value != nil:
		value, err = query.Eval(&s.env, value)
	default:
		value, err = s.Search(query)
	}
	if err != nil && (fallback == nil || Fatal(err)) {
		return nil, fmt.Errorf("failed to apply jmespath %s to variable <nil>: %w", v.written, err)
	}
	if err != nil || value == nil && v.value == nil {
		value = fallback
	}
	if value == nil {
		return nil, fmt.Errorf("failed to add context entry for variable %s since it evaluated to nil", name)
	}
	return value, nil
}

type configMap struct {
	name, namespace *template.Template
	confinedTo      string
}

func (c *Compiler) configMap(path doc.Path, written *spec.ObjectName) source {
	if written.Name == "" {
		c.Errorf(path, "name is required")
	}
	c.LooksUp(schema.GroupKind{Kind: "ConfigMap"})
	return &configMap{c.Tree(path.Child("name"), written.Name), c.Tree(path.Child("namespace"), written.Namespace), c.Namespace}
}

func (m *configMap) load(s *Scope, entry string) (any, error) {
	object, err := m.get(s)
	if err != nil {
		return nil, fmt.Errorf("failed to retrieve config map for context entry %s: %w", entry, err)
	}
	return doc.Object{"data": object["data"], "metadata": object["metadata"]}, nil
}

func (m *configMap) get(s *Scope) (doc.Object, error) {
	name, err := m.name.RenderText(s)
	if err != nil {
		return nil, s.unaddressed("configMap.name", err)
	}
	namespace, err := m.namespace.RenderText(s)
	if err != nil {
		return nil, s.unaddressed("configMap.namespace", err)
	}
	if namespace = cmp.Or(namespace, m.confinedTo, "default"); m.confinedTo != "" && namespace != m.confinedTo {
		return nil, fmt.Errorf("configMap namespace %q is different from policy namespace %q", namespace, m.confinedTo)
	}
	object, err := s.Request.World.Cluster.Get(s.Context(), schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, namespace, name)
	if err == nil && object == nil {
		err = fmt.Errorf("configmaps %q not found", name)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to get configmap %s/%s : %w", namespace, name, err)
	}
	return object, nil
}

type globalReference struct {
	name  *template.Template
	query *template.Expression
}

func (g *globalReference) load(s *Scope, entry string) (any, error) {
	var data any
	reference, err := g.name.RenderText(s)
	if err == nil {
		name, projection, _ := strings.Cut(reference, ".")
		data, err = s.Request.World.Globals.Get(s.Context(), name, projection)
	}
	if err == nil {
		data, err = s.Apply(g.query, data)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to load global context entry %s for context entry %s: %w", reference, entry, err)
	}
	return data, nil
}
