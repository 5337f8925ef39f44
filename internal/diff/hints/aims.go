package hints

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Aim is what one filter of a policy wants of a request all at once, which chance seldom brings together.
type Aim struct {
	// Metadata is the object's, and NamespaceLabels are those of its Namespace.
	Metadata, NamespaceLabels doc.Object
	Username, Group           string
	// ClusterRole is one that the user has.
	ClusterRole string
}

// addAim reads a filter of Kyverno or Gatekeeper, or a native block of match constraints.
func (h *Hints) addAim(filter doc.Object) {
	first := func(values ...any) string {
		for _, value := range values {
			if text := cmp.Or(doc.Get[string](value), doc.Get[string](value, "0")); text != "" {
				return instance(text)
			}
		}
		return ""
	}
	aim := Aim{Metadata: doc.Object{}, ClusterRole: first(filter["clusterRoles"])}
	if subject := doc.Get[doc.Object](filter, "subjects", "0"); subject["kind"] == "ServiceAccount" {
		aim.Username = "system:serviceaccount:" + first(subject["namespace"]) + ":" + first(subject["name"])
	} else if subject["kind"] == "Group" {
		aim.Group = first(subject["name"])
	} else {
		aim.Username = first(subject["name"])
	}
	if resources, ok := filter["resources"].(doc.Object); ok {
		filter = resources
	}
	aim.NamespaceLabels = selected(filter["namespaceSelector"])
	for key, text := range map[string]string{
		"name": first(filter["name"], filter["names"], doc.Get[any](filter, "resourceRules", "0", "resourceNames")), "namespace": first(filter["namespaces"]),
	} {
		if text != "" {
			aim.Metadata[key] = text
		}
	}
	for _, key := range []string{"selector", "labelSelector", "objectSelector"} {
		if labels := selected(filter[key]); len(labels) > 0 {
			aim.Metadata["labels"] = labels
		}
	}
	if len(aim.Metadata)+len(aim.NamespaceLabels)+len(aim.Username+aim.Group+aim.ClusterRole) > 0 {
		h.Aims = append(h.Aims, aim)
	}
}

// selected returns labels that a selector selects.
func selected(selector any) doc.Object {
	labels := doc.Object{}
	for key, value := range doc.Get[doc.Object](selector, "matchLabels") {
		labels[instance(key)] = instance(doc.Get[string](value))
	}
	for _, requirement := range doc.Get[[]any](selector, "matchExpressions") {
		if slices.Contains([]string{"In", "Exists"}, doc.Get[string](requirement, "operator")) {
			labels[doc.Get[string](requirement, "key")] = doc.Get[string](requirement, "values", "0")
		}
	}
	return labels
}

func instance(wildcard string) string {
	return strings.NewReplacer("*", "x", "?", "x").Replace(wildcard)
}
