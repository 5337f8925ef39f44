package census

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Side is the implementations that together are one form of a policy: a rewrite may have split it.
type Side []*Implementation

// Sources wraps objects for a loader. Each one's file is its name.
func Sources(objects []doc.Object) []*policy.Source {
	sources := make([]*policy.Source, len(objects))
	for i, object := range objects {
		sources[i] = &policy.Source{Object: object, Location: policy.Location{File: ResourceOf(object).String()}}
	}
	return sources
}

// Load compiles objects. With an error it still returns all implementations, some without rules.
func Load(objects []doc.Object) (Side, error) {
	set, err := load.Standard(load.Options{}).Load(Sources(objects))
	return Group(objects, set.Rules), err
}

// Where returns the implementations that have a property.
func (s Side) Where(property func(*Implementation) bool) Side {
	return slices.DeleteFunc(slices.Clone(s), func(i *Implementation) bool { return !property(i) })
}

// Named returns the implementations whose main object is among resources.
func (s Side) Named(resources []report.Resource) Side {
	stubs := collect(resources, func(resource report.Resource) []doc.Object { return []doc.Object{Stub(resource)} })
	return s.Where(func(i *Implementation) bool { return Find(stubs, i.Main) != nil })
}

// Without returns the implementations that other lacks.
func (s Side) Without(other Side) Side {
	return s.Where(func(i *Implementation) bool { return Find(other.Own(), i.Main) == nil })
}

// Denies reports whether any is set to deny.
func (s Side) Denies() bool { return slices.ContainsFunc(s, (*Implementation).Denies) }

// Validates reports whether any has an action.
func (s Side) Validates() bool { return slices.ContainsFunc(s, (*Implementation).Validates) }

// Own returns the policies, each before its bindings.
func (s Side) Own() []doc.Object { return collect(s, (*Implementation).Own) }

// Rules returns those of all.
func (s Side) Rules() []*policy.Rule {
	return collect(s, func(i *Implementation) []*policy.Rule { return i.Rules })
}

// Exceptions returns those of all.
func (s Side) Exceptions() []doc.Object {
	return Distinct(collect(s, func(i *Implementation) []doc.Object { return i.Exceptions }))
}

// Generated returns what engines made of all.
func (s Side) Generated() []doc.Object {
	return Distinct(collect(s, func(i *Implementation) []doc.Object { return i.Generated }))
}

// Templates returns those of the constraints.
func (s Side) Templates() []doc.Object {
	return Distinct(collect(s.Where(func(i *Implementation) bool { return i.Template != nil }), func(i *Implementation) []doc.Object { return []doc.Object{i.Template} }))
}

// Objects returns all but the generated ones, in an order in which they can be created.
func (s Side) Objects() []doc.Object { return slices.Concat(s.Templates(), s.Own(), s.Exceptions()) }

// Resources names the main objects.
func (s Side) Resources() []report.Resource {
	return collect(s, func(i *Implementation) []report.Resource { return []report.Resource{ResourceOf(i.Main)} })
}

// Revision joins the revisions, if they differ.
func (s Side) Revision() string {
	return strings.Join(slices.Compact(collect(s, func(i *Implementation) []string { return []string{i.Revision} })), "+")
}

// Writers names who writes the policies and bindings.
func (s Side) Writers() []string {
	return slices.Compact(slices.Sorted(slices.Values(collect(s.Own(), owner.Writers))))
}

func (s Side) String() string {
	return cmp.Or(strings.Join(collect(s, func(i *Implementation) []string { return []string{i.String()} }), " + "), "none")
}

// Distinct returns the first object of each kind and name.
func Distinct(objects []doc.Object) (distinct []doc.Object) {
	for _, object := range objects {
		if Find(distinct, object) == nil {
			distinct = append(distinct, object)
		}
	}
	return distinct
}

func collect[S ~[]T, T, U any](all S, parts func(T) []U) (joined []U) {
	for _, each := range all {
		joined = append(joined, parts(each)...)
	}
	return joined
}
