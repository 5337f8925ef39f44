package scratch

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

// maxStem leaves room for the tag in a name of 63 characters, and for what engines add.
const maxStem = 36

// place is where one copy lives.
type place struct {
	// tag is in the name of everything, and is the value of [Label].
	tag string
	// namespaces has the scratch namespace for each that the contract names.
	namespaces map[string]string
	// byLabel confines the copy to objects with the label, for requests that are in no namespace.
	byLabel bool
}

func (p place) scratchNames() []string { return slices.Sorted(maps.Values(p.namespaces)) }

// home is the scratch namespace for what has none of its own.
func (p place) home() string { return p.scratchNames()[0] }

func (p place) name(original string) string {
	if len(original) > maxStem {
		digest := doc.Hash(original)
		original = original[:maxStem-4] + hex.EncodeToString(digest[:2])
	}
	return original + "-" + p.tag
}

func (p place) kind(original string) string { return original[:min(len(original), maxStem)] + p.tag }

// restore takes the scratch names out of a message.
func (p place) restore(text string) string {
	for original, scratch := range p.namespaces {
		text = strings.ReplaceAll(text, scratch, original)
	}
	return strings.ReplaceAll(text, "-"+p.tag, "")
}

// policy returns the copy of a policy, a binding, a template, a constraint or an exception. It matches nothing outside the place.
func (p place) policy(original doc.Object) doc.Object {
	kind := doc.Get[string](original, "kind")
	// A namespace's name in quotes means something else in a template, which serves many constraints.
	spec := doc.Get[doc.Object](original, "spec")
	if kind != template {
		spec = doc.Get[doc.Object](p.relocate(spec, ""))
	}
	policy := doc.Object{"apiVersion": original["apiVersion"], "kind": kind, "metadata": doc.Object{"name": p.name(kube.Name(original))}, "spec": spec}
	for key, value := range kube.Annotations(original) {
		if strings.HasPrefix(key, "pod-policies.kyverno.io/") {
			policy = doc.Set(policy, doc.Path{"metadata", "annotations", key}, value)
		}
	}
	if kind == exception || kind == "Policy" || kind == "NamespacedValidatingPolicy" {
		policy = doc.Set(policy, doc.Path{"metadata", "namespace"}, p.namespaceOf(original))
	}
	rename := func(key string) func(doc.Object) doc.Object {
		return func(holder doc.Object) doc.Object {
			namespace, name, namespaced := strings.Cut(doc.Get[string](holder, key), "/")
			if namespaced {
				return doc.Set(holder, doc.Path{key}, p.namespaces[namespace]+"/"+p.name(name))
			}
			return doc.Set(holder, doc.Path{key}, p.name(namespace))
		}
	}
	switch {
	case kind == template:
		names := doc.Path{"spec", "crd", "spec", "names"}
		renamed := p.kind(doc.Get[string](policy, names.Child("kind")...))
		return doc.Set(doc.Set(policy, names, doc.Object{"kind": renamed}), doc.Path{"metadata", "name"}, strings.ToLower(renamed))
	case kind == nativeBinding:
		return doc.Set(policy, doc.Path{"spec"}, rename("policyName")(spec))
	case kind == exception:
		return edit(edit(policy, doc.Path{"spec", "exceptions"}, rename("policyName")), doc.Path{"spec", "policyRefs"}, rename("name"))
	case isConstraint(policy):
		policy["kind"] = p.kind(kind)
		return p.confineConstraint(policy)
	case kind == "ClusterPolicy":
		return edit(policy, doc.Path{"spec", "rules"}, p.confineRule)
	case kind == nativePolicy, kind == "ValidatingPolicy":
		// A native policy that cannot be configured denies whatever it matches, whatever its bindings say.
		return doc.Set(policy, doc.Path{"spec", "matchConstraints"}, p.confineResources(doc.Get[doc.Object](spec, "matchConstraints"), "resourceRules"))
	default:
		return policy
	}
}

func (p place) namespaceOf(object doc.Object) string {
	return cmp.Or(p.namespaces[cmp.Or(kube.Namespace(object), corev1.NamespaceDefault)], p.home())
}

// relocate makes a policy say of each scratch namespace what it says of the original.
func (p place) relocate(value any, key string) any {
	aboutNamespaces := strings.Contains(strings.ToLower(key), "namespace") || key == corev1.LabelMetadataName
	switch value := value.(type) {
	case doc.Object:
		moved := make(doc.Object, len(value))
		for name, field := range value {
			if name == "values" && value["key"] == corev1.LabelMetadataName {
				moved[name] = p.relocate(field, corev1.LabelMetadataName)
			} else {
				moved[name] = p.relocate(field, name)
			}
		}
		return moved
	case []any:
		moved := make([]any, len(value))
		for i, element := range value {
			moved[i] = p.relocate(element, key)
		}
		for _, original := range slices.Sorted(maps.Keys(p.namespaces)) {
			if aboutNamespaces && slices.ContainsFunc(value, func(pattern any) bool {
				text, isText := pattern.(string)
				return isText && text != original && glob.Compile(text).Match(original)
			}) {
				moved = append(moved, p.namespaces[original])
			}
		}
		return moved
	case string:
		if scratch := p.namespaces[value]; aboutNamespaces && scratch != "" {
			return scratch
		}
		for original, scratch := range p.namespaces {
			value = strings.ReplaceAll(value, "/namespaces/"+original+"/", "/namespaces/"+scratch+"/")
			// The word default has many meanings.
			if original != corev1.NamespaceDefault || strings.Contains(value, "namespace") || strings.Contains(value, "resource.") {
				value = strings.NewReplacer("'"+original+"'", "'"+scratch+"'", `"`+original+`"`, `"`+scratch+`"`).Replace(value)
			}
		}
		return value
	default:
		return value
	}
}
