package gatekeeper

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// IsConstraint reports whether source is a constraint, of any template.
func IsConstraint(source *policy.Source) bool {
	return kube.KindOf(source.Object).Group == ConstraintGroup
}

// IsLoneTemplate reports whether source is a template that has no constraint among all.
func IsLoneTemplate(source *policy.Source, all []*policy.Source) bool {
	kind := doc.Get[string](source.Object, templateKindPath()...)
	return kube.KindOf(source.Object).Group == TemplateGroup && !slices.ContainsFunc(all, func(other *policy.Source) bool {
		return IsConstraint(other) && kube.KindOf(other.Object).Kind == kind
	})
}

// ConstraintFor makes up a constraint that matches everything, and has the template's name and policy id.
func ConstraintFor(template *policy.Source, parameters doc.Object) *policy.Source {
	return WithParameters(&policy.Source{Location: template.Location, Object: doc.Object{
		"apiVersion": ConstraintGroup + "/v1beta1", "kind": doc.Get[string](template.Object, templateKindPath()...), "spec": doc.Object{},
		"metadata": doc.Object{"name": kube.Name(template.Object), "annotations": doc.Object{policy.IDAnnotation: policy.NewPolicy(template).ID}},
	}}, parameters)
}

// WithParameters returns a copy of constraint with other parameters, or with none if they are nil.
func WithParameters(constraint *policy.Source, parameters doc.Object) *policy.Source {
	path, edited := doc.Path{"spec", "parameters"}, *constraint
	if edited.Object = doc.Delete(edited.Object, path); parameters != nil {
		edited.Object = doc.Set(edited.Object, path, parameters)
	}
	return &edited
}
