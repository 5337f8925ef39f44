package catalog

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// narrowing returns the fields, of any language, that take requests away from those for a policy's kinds.
func narrowing() []string {
	return strings.Fields(`selector labelSelector objectSelector namespaceSelector annotations name names resourceNames subjects roles clusterRoles
		scope source matchPolicy operations exclude excludeResourceRules excludedNamespaces namespaces`)
}

// widenings returns variants of reduced documents that match ever more: without unknown
// fields in the policy's match, then also without one known field, and at last with its kinds alone.
func widenings(reduced []doc.Object) (variants [][]doc.Object) {
	if reduced == nil {
		return nil
	}
	spec, group := reduced[0]["spec"], kube.KindOf(reduced[0]).Group
	// Without kinds, Gatekeeper's policies are about everything, and a slip would stop the whole cluster.
	if group != feed.KyvernoGroup && group != feed.KyvernoCELGroup && doc.Get[any](spec, "match", "kinds") == nil && doc.Get[any](spec, "applyTo") == nil {
		return nil
	}
	choices := [][]string{narrowing()}
	for i := range narrowing() {
		choices = append(choices, slices.Delete(narrowing(), i, i+1))
	}
	for _, kept := range append(choices, nil) {
		wider := reduced[0]
		paths := []doc.Path{{"spec", "match"}, {"spec", "matchConstraints"}}
		for i := range doc.Get[[]any](spec, "rules") {
			rule := doc.Path{"spec", "rules"}.Index(i)
			// Less of an exclusion would exclude more, so it stays or goes as a whole.
			if paths = append(paths, rule.Child("match")); !slices.Contains(kept, "exclude") {
				wider = doc.Delete(wider, rule.Child("exclude"))
			}
		}
		for _, path := range paths {
			if match, found := doc.Lookup(wider, path...); found {
				wider = doc.Set(wider, path, widen(match, kept))
			}
		}
		variants = append(variants, append([]doc.Object{wider}, reduced[1:]...))
	}
	return variants
}

// widen returns a match with only the fields that name kinds, and those kept.
func widen(match any, kept []string) any {
	if list, isList := match.([]any); isList {
		widened := make([]any, len(list))
		for i, entry := range list {
			widened[i] = widen(entry, kept)
		}
		return widened
	}
	widened := pick(match, append([]string{"kinds", "apiGroups", "apiVersions", "resources"}, kept...)...)
	for _, key := range []string{"any", "all", "resourceRules"} {
		if nested, found := doc.Lookup(match, key); found {
			widened[key] = widen(nested, kept)
		}
	}
	if resources, isClassic := widened["resources"].(doc.Object); isClassic {
		widened["resources"] = widen(resources, kept)
	} else if widened["resources"] != nil && widened["operations"] == nil {
		widened["operations"] = []any{"CREATE", "UPDATE"}
	}
	return widened
}
