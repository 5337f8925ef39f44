package kube

import (
	_ "embed"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

//go:embed builtin.txt
var builtinTable string

// Type is one kind of object, in all its versions.
type Type struct {
	Group      string
	Kind       string
	Resource   string
	Namespaced bool
	// Versions are those served, the preferred one first. A guessed type has none.
	Versions []string
	// Definition is the CustomResourceDefinition, if one was supplied.
	Definition doc.Object
}

// Version returns the entry for one version in the type's definition, or nil.
func (t Type) Version(name string) doc.Object {
	for _, entry := range doc.Get[[]any](t.Definition, "spec", "versions") {
		if version, ok := entry.(doc.Object); ok && version["name"] == name {
			return version
		}
	}
	return nil
}

// Types maps between kinds and resources. It is immutable.
type Types struct {
	all        []Type
	byKind     map[schema.GroupKind]int
	byResource map[schema.GroupResource]int
}

// NewTypes returns the built-in types and those of the CustomResourceDefinitions
// among objects. The kinds of the other objects are added as guesses.
func NewTypes(objects ...doc.Object) *Types {
	types := &Types{byKind: map[schema.GroupKind]int{}, byResource: map[schema.GroupResource]int{}}
	for line := range strings.Lines(builtinTable) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			resource, group, _ := strings.Cut(fields[1], ".")
			types.add(Type{Group: group, Kind: fields[0], Resource: resource, Namespaced: fields[2] == "namespaced", Versions: fields[3:]})
		}
	}
	for _, object := range objects {
		if kind := KindOf(object); kind.Kind == "CustomResourceDefinition" && kind.Group == "apiextensions.k8s.io" {
			types.add(definedBy(object))
		}
	}
	for _, object := range objects {
		kind := KindOf(object).GroupKind()
		if _, known := types.byKind[kind]; !known {
			guessed := guess(kind)
			guessed.Namespaced = guessed.Namespaced || Namespace(object) != ""
			types.add(guessed)
		}
	}
	return types
}

func (t *Types) add(added Type) {
	t.byKind[schema.GroupKind{Group: added.Group, Kind: added.Kind}] = len(t.all)
	t.byResource[schema.GroupResource{Group: added.Group, Resource: added.Resource}] = len(t.all)
	t.all = append(t.all, added)
}

// ForKind returns a kind's type. For an unknown kind it guesses from the name.
func (t *Types) ForKind(kind schema.GroupKind) Type {
	if i, ok := t.byKind[kind]; ok {
		return t.all[i]
	}
	return guess(kind)
}

// ForResource returns a resource's type, if it is known.
func (t *Types) ForResource(resource schema.GroupResource) (Type, bool) {
	i, ok := t.byResource[resource]
	if !ok {
		return Type{}, false
	}
	return t.all[i], true
}

// All yields every known type.
func (t *Types) All() iter.Seq[Type] { return slices.Values(t.all) }

func definedBy(definition doc.Object) Type {
	defined := Type{
		Group:      doc.Get[string](definition, "spec", "group"),
		Kind:       doc.Get[string](definition, "spec", "names", "kind"),
		Resource:   doc.Get[string](definition, "spec", "names", "plural"),
		Namespaced: doc.Get[string](definition, "spec", "scope") != "Cluster",
		Definition: definition,
	}
	for _, version := range doc.Get[[]any](definition, "spec", "versions") {
		defined.Versions = append(defined.Versions, doc.Get[string](version, "name"))
	}
	return defined
}

func guess(kind schema.GroupKind) Type {
	resource := strings.ToLower(kind.Kind)
	hasSuffix := func(suffix string) bool { return strings.HasSuffix(resource, suffix) }
	switch {
	case kind.Group == "constraints.gatekeeper.sh":
		// Gatekeeper makes no plural of a constraint's kind.
	case slices.ContainsFunc([]string{"s", "x", "ch", "sh"}, hasSuffix):
		resource += "es"
	case hasSuffix("y") && !slices.ContainsFunc([]string{"ay", "ey", "oy", "uy"}, hasSuffix):
		resource = strings.TrimSuffix(resource, "y") + "ies"
	default:
		resource += "s"
	}
	clusterScoped := strings.HasPrefix(kind.Kind, "Cluster") && kind.Kind != "Cluster" ||
		strings.HasSuffix(kind.Group, ".gatekeeper.sh") && kind.Kind != "Config" ||
		kind.Group == "policies.kyverno.io" && kind.Kind != "PolicyException" && !strings.HasPrefix(kind.Kind, "Namespaced")
	return Type{Group: kind.Group, Kind: kind.Kind, Resource: resource, Namespaced: !clusterScoped}
}

// GuessKind returns a kind whose guessed resource is the one given.
func GuessKind(resource string) string {
	for _, ending := range [][2]string{{"ies", "y"}, {"sses", "ss"}, {"xes", "x"}, {"ches", "ch"}, {"shes", "sh"}, {"s", ""}} {
		if stem, ok := strings.CutSuffix(resource, ending[0]); ok && stem != "" {
			return strings.ToUpper(stem[:1]) + stem[1:] + ending[1]
		}
	}
	return resource
}
