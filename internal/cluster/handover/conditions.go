package handover

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

// matchConditions are the parts of a constraint's match that no binding can say. Excluded are the Config's namespaces.
func matchConditions(excluded []string) []admissionv1.MatchCondition {
	const (
		match = "params.?spec.?match"
		// A Namespace is in itself, and what is in none passes every list.
		place = `[request.kind.group == "" && request.kind.kind == "Namespace" ? string((object == null ? oldObject : object).metadata.name) : request.?namespace.orValue("")]`
	)
	lists := func(field, value string) string {
		return fmt.Sprintf(`(size(entry.?%[1]s.orValue([])) == 0 || entry.%[1]s.exists(listed, listed == "*" || listed == %s))`, field, value)
	}
	among := func(patterns string) string { return patterns + ".exists(pattern, " + fits("place") + ")" }
	kinds, namespaces := match+".?kinds.orValue([])", match+".?namespaces.orValue([])"
	conditions := []admissionv1.MatchCondition{{
		Name: "gatekeeper_internal_match_kinds",
		Expression: fmt.Sprintf("size(%[1]s) == 0 || %[1]s.exists(entry, %s && %s)",
			kinds, lists("kinds", "request.kind.kind"), lists("apiGroups", "request.kind.group")),
	}, {
		Name: "gatekeeper_internal_match_namespaces",
		Expression: fmt.Sprintf(`%s.all(place, place == "" || (size(%s) == 0 || %s) && !%s)`,
			place, namespaces, among(namespaces), among(match+".?excludedNamespaces.orValue([])")),
	}, {
		Name: "gatekeeper_internal_match_name",
		Expression: fmt.Sprintf(`[%s.?name.orValue("")].all(pattern, pattern == "" || %s || pattern.endsWith("*") && %s)`, match,
			fits(`(object == null ? oldObject : object).?metadata.?name.orValue("")`), fits(`(object == null ? oldObject : object).?metadata.?generateName.orValue("")`)),
	}}
	if excluded != nil {
		conditions = append(conditions, admissionv1.MatchCondition{
			Name: "gatekeeper_internal_match_global_excluded_namespaces", Expression: fmt.Sprintf("%s.all(place, !%s)", place, among(celList(excluded))),
		})
	}
	return conditions
}

// fits is an expression for whether text matches the variable pattern, which can have a * at either end.
func fits(text string) string {
	return fmt.Sprintf(`%s.matches("^" + pattern.replace(".", "[.]").replace("*", ".*") + "$")`, text)
}
