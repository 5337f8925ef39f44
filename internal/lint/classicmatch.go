package lint

import (
	"cmp"
	"slices"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func kindSelector(at doc.Path, written string) selector {
	parsed := classic.ParseKind(written)
	s := selector{at: at, name: cmp.Or(parsed.Kind, written), subresource: parsed.Subresource}
	if parsed.Group != "*" {
		s.groups = []string{parsed.Group}
	}
	if parsed.Version != "*" {
		s.versions = []string{parsed.Version}
	}
	return s
}

// filters returns the paths of the filters in a match or exclude block, and whether all must hold.
func (d *document) filters(block doc.Path) (paths []doc.Path, all bool) {
	if paths = d.entries(block.Child("any")); len(paths) > 0 {
		return paths, false
	}
	if paths = d.entries(block.Child("all")); len(paths) > 0 || d.get(block) == nil {
		return paths, true
	}
	return []doc.Path{block}, true
}

func (d *document) kindsOf(filter doc.Path) (selectors []selector) {
	for _, entry := range d.entries(filter.Child("resources", "kinds")) {
		selectors = append(selectors, kindSelector(entry, d.text(entry)))
	}
	return selectors
}

// matchedOperations returns those that the match of the rule at path lets through.
func (d *document) matchedOperations(path doc.Path) []string {
	filters, all := d.filters(path.Child("match"))
	return slices.DeleteFunc([]string{"CREATE", "UPDATE", "DELETE", "CONNECT"}, func(operation string) bool {
		return all == slices.ContainsFunc(filters, func(filter doc.Path) bool {
			return all != lists(d.texts(filter.Child("resources", "operations")), operation)
		})
	})
}

// checkMatch looks at the match and exclude below path, and returns what they are about.
func (d *document) checkMatch(path doc.Path) subject {
	filters, all := d.filters(path.Child("match"))
	exclusions, excludesByAll := d.filters(path.Child("exclude"))
	var selectors []selector
	for i, filter := range filters {
		selectors = append(selectors, d.kindsOf(filter)...)
		if d.checkFilter(filter, len(path) > 1); len(path) > 1 {
			d.checkConnect(filter.Child("resources", "operations"), d.kindsOf(filter))
		}
		for _, earlier := range filters[:i] {
			for _, field := range []string{"kinds", "operations", "namespaces", "names"} {
				if all && !overlap(d.namesIn(earlier, field), d.namesIn(filter, field)) {
					d.report(NeverMatches, filter, "all of these filters must hold, but their "+field+" have nothing in common", "Write any in place of all.")
				}
			}
		}
	}
	for _, exclusion := range exclusions {
		d.checkSelectors(d.kindsOf(exclusion))
		isLeft := func(filter doc.Path) bool { return !d.excludes(exclusion, filter) }
		if len(filters) > 0 && (!excludesByAll || len(exclusions) == 1) && !slices.ContainsFunc(filters, isLeft) {
			d.report(NeverMatches, exclusion, "this excludes all that the rule matches", "Put what must hold together into one filter, or under all.")
		}
	}
	for _, entry := range selectors {
		// Only a version can stand before a kind on its own.
		if entry.subresource != "" && entry.subresource != "*" && entry.subresource[0] < 'a' {
			d.report(UnknownKind, entry.at, "Kyverno reads "+quote(d.text(entry.at))+" as a kind and its subresource", "Write group/version/Kind, or the kind alone.")
		}
	}
	s := d.checkSelectors(selectors)
	for _, exclusion := range exclusions {
		if selector := exclusion.Child("resources", "namespaceSelector"); len(path) > 1 && d.get(selector) != nil && slices.Contains(s.kinds(), "Namespace") {
			d.report(MatchQuirk, selector, "in Kyverno a namespaceSelector never excludes a Namespace", "Exclude Namespaces with selector.")
		}
	}
	return s
}

// namesIn returns a list of a filter's resources. Kinds lose their group and version.
func (d *document) namesIn(filter doc.Path, field string) []string {
	names := d.texts(filter.Child("resources", field))
	for i, name := range names {
		if field == "kinds" {
			names[i] = classic.ParseKind(name).Kind
		}
	}
	return names
}

// excludes reports whether exclusion holds wherever filter does.
func (d *document) excludes(exclusion, filter doc.Path) bool {
	asks := false
	for key, value := range doc.Get[doc.Object](d.get(exclusion)) {
		if key != "resources" && !doc.Equal(value, d.get(filter.Child(key))) {
			return false
		}
	}
	for key, value := range doc.Get[doc.Object](d.get(exclusion), "resources") {
		wide, narrow := d.texts(exclusion.Child("resources", key)), d.texts(filter.Child("resources", key))
		if !doc.Equal(value, d.get(filter.Child("resources", key))) && (len(wide) == 0 || !covers(wide, narrow)) {
			return false
		}
		asks = true
	}
	return asks
}

func (d *document) checkFilter(filter doc.Path, ofRule bool) {
	resources, s := filter.Child("resources"), d.resolve(d.kindsOf(filter))
	namespaces, own := d.texts(resources.Child("namespaces")), cmp.Or(kube.Namespace(d.Object), "default")
	d.checkLabelSelectors(resources, "selector", "namespaceSelector")
	switch confined := d.kind == "Policy" || d.kind == "CleanupPolicy"; {
	case confined && s.only(func(known kube.Type) bool { return !known.Namespaced }):
		d.report(NeverMatches, resources.Child("kinds"), "a "+d.kind+" sees only the objects of its namespace, and these kinds are in none", "Make it a Cluster"+d.kind+".")
	case confined && kube.Namespace(d.Object) != "" && !lists(namespaces, own):
		d.report(NeverMatches, resources.Child("namespaces"), "a "+d.kind+" sees only its own namespace, "+own, "Make it a Cluster"+d.kind+", or move it.")
	case !lists(namespaces, "") && s.only(isClusterWide):
		d.report(NeverMatches, resources.Child("namespaces"), "these kinds are in no namespace", "Remove namespaces.")
	case ofRule && d.get(resources.Child("namespaceSelector")) != nil && slices.Contains(s.kinds(), "Namespace"):
		d.report(MatchQuirk, resources.Child("namespaceSelector"), "in Kyverno a namespaceSelector never matches a Namespace", "Match Namespaces with selector, in a filter of their own.")
	}
}
