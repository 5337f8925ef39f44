package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// stray is a request in a Namespace that nobody supplied.
type stray struct{ namespace, kind, resource string }

func strayOf(request *policy.Request) stray {
	if request.Namespace == "" || kube.IsNamespace(request.Kind) || request.World.Cluster.Namespace(request.Namespace) != nil {
		return stray{}
	}
	return stray{request.Namespace, request.Kind.Kind, request.Resource.Resource}
}

// concerns reports whether rule may have wanted the Namespace.
func (s stray) concerns(rule *policy.Rule) bool {
	scope := rule.Scope
	return slices.Contains(rule.Reads.Kinds, schema.GroupKind{Kind: "Namespace"}) &&
		(len(scope.Namespaces) == 0 || slices.Contains(scope.Namespaces, s.namespace)) &&
		(scope.AllKinds() || scope.Names(s.kind, s.resource))
}

// UnknownNamespaces warns once of each Namespace that a rule reads and that was not supplied.
// A namespaceSelector finds no labels there, so its rule leaves no record and would go unnoticed.
func UnknownNamespaces(rules []*policy.Rule, checked []Checked) []policy.Diagnostic {
	var warnings []policy.Diagnostic
	seen, warned := map[stray]bool{{}: true}, map[string]bool{}
	for i := range checked {
		s := checked[i].stray
		if seen[s] || warned[s.namespace] {
			continue
		}
		seen[s] = true
		if j := slices.IndexFunc(rules, s.concerns); j >= 0 {
			warned[s.namespace] = true
			warnings = append(warnings, policy.Diagnostic{
				Location: rules[j].Location, Warning: true,
				Message: fmt.Sprintf("%s reads the Namespace %q, which was not supplied and so has no labels; give it with --inventory", rules[j].Policy.ID, s.namespace),
			})
		}
	}
	return warnings
}
