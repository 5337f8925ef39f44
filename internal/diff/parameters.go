package diff

import (
	"slices"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// parameterSet is one way to run both sides. The zero value runs them as written.
type parameterSet struct {
	// invented are the parameters of the constraints that lone templates are given.
	invented doc.Object
	// missing takes the parameters away from constraints, and parameter objects from the inventory.
	missing bool
}

func (p parameterSet) apply(m *member) []*policy.Source {
	sources := slices.Clone(m.sources)
	for i, source := range sources {
		if p.missing && gatekeeper.IsConstraint(source) {
			sources[i] = gatekeeper.WithParameters(source, nil)
		}
	}
	for _, template := range m.templates {
		sources = append(sources, gatekeeper.ConstraintFor(template, p.invented))
	}
	return sources
}

// declaredParameters returns the schema that a template gives its parameters, or nil.
func declaredParameters(template *policy.Source) *schema.Node {
	declared := doc.Get[doc.Object](template.Object, "spec", "crd", "spec", "validation", "openAPIV3Schema")
	if len(doc.Get[doc.Object](declared, "properties")) == 0 {
		return nil
	}
	return schema.FromOpenAPI(doc.Set(declared, doc.Path{"type"}, "object"))
}

// isParameter reports whether object is of a kind from which the member takes settings.
func (m *member) isParameter(object doc.Object) bool {
	kind := kube.KindOf(object)
	return kind.Kind == "ConfigMap" && m.has(func(rule *policy.Rule) bool { return slices.Contains(rule.Reads.Kinds, kind.GroupKind()) }) ||
		slices.ContainsFunc(m.sources, func(source *policy.Source) bool {
			return doc.Get[string](source.Object, "spec", "paramKind", "kind") == kind.Kind
		})
}

func (m *member) hasParameters(shared []doc.Object) bool {
	return slices.ContainsFunc(slices.Concat(shared, m.inventory), m.isParameter) || slices.ContainsFunc(m.sources, func(source *policy.Source) bool {
		return gatekeeper.IsConstraint(source) && len(doc.Get[doc.Object](source.Object, "spec", "parameters")) > 0
	})
}
