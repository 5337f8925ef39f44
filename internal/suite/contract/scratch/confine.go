package scratch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/doc"
)

// narrow adds a requirement to the label selector under key.
func narrow(holder doc.Object, key, label string, values ...string) doc.Object {
	path := doc.Path{key, "matchExpressions"}
	return doc.Set(holder, path, append(slices.Clip(doc.Get[[]any](holder, path...)), doc.Object{"key": label, "operator": "In", "values": doc.List(values)}))
}

// confineResources narrows the match of a native policy, a Kyverno CEL policy or a webhook, whose rules are under key.
// A namespace selector lets every cluster-scoped object through, so the rules must leave those out.
func (p place) confineResources(match doc.Object, key string) doc.Object {
	rules := slices.DeleteFunc(slices.Clone(doc.Get[[]any](match, key)), func(rule any) bool { return doc.Get[string](rule, "scope") == "Cluster" })
	if p.byLabel || len(rules) == 0 {
		return narrow(match, "objectSelector", Label, p.tag)
	}
	match = edit(doc.Set(match, doc.Path{key}, rules), doc.Path{key}, func(rule doc.Object) doc.Object { return doc.Set(rule, doc.Path{"scope"}, "Namespaced") })
	return narrow(match, "namespaceSelector", corev1.LabelMetadataName, p.scratchNames()...)
}

// confineNames leaves only scratch namespaces in a match's list of them.
func (p place) confineNames(match doc.Object) doc.Object {
	listed, names := doc.Get[[]any](match, "namespaces"), p.scratchNames()
	if len(listed) > 0 {
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(listed, any(name)) })
	}
	if len(names) == 0 {
		// An empty list would mean all.
		names = []string{p.name("none")}
	}
	return doc.Set(match, doc.Path{"namespaces"}, doc.List(names))
}

func (p place) confineConstraint(constraint doc.Object) doc.Object {
	path := doc.Path{"spec", "match"}
	match := doc.Get[doc.Object](constraint, path...)
	if p.byLabel || match["scope"] == "Cluster" {
		return doc.Set(constraint, path, narrow(match, "labelSelector", Label, p.tag))
	}
	return doc.Set(constraint, path, doc.Set(p.confineNames(match), doc.Path{"scope"}, "Namespaced"))
}

func (p place) confineRule(rule doc.Object) doc.Object {
	confine := func(filter doc.Object) doc.Object {
		resources := doc.Get[doc.Object](filter, "resources")
		if p.byLabel {
			return doc.Set(filter, doc.Path{"resources"}, narrow(resources, "selector", Label, p.tag))
		}
		return doc.Set(filter, doc.Path{"resources"}, p.confineNames(resources))
	}
	match := doc.Get[doc.Object](rule, "match")
	if len(doc.Get[[]any](match, "any"))+len(doc.Get[[]any](match, "all")) == 0 {
		return doc.Set(rule, doc.Path{"match"}, confine(match))
	}
	return doc.Set(rule, doc.Path{"match"}, edit(edit(match, doc.Path{"any"}, confine), doc.Path{"all"}, confine))
}
