// Package coverage works out which requests kube-apiserver must send for a rule to be enforced.
package coverage

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// All is the wildcard of a webhook's rules.
const All = "*"

// maxCombinations keeps a short policy from multiplying into millions of targets.
const maxCombinations = 32

// Target is one kind of request. Group, Version, Resource and Subresource may be [All].
type Target struct {
	schema.GroupVersionResource
	Subresource string
	Operation   policy.Operation
	Scope       admissionv1.ScopeType
}

// Of returns the targets of a rule that was compiled from a stored object.
func Of(rule *policy.Rule, types *kube.Types) []Target {
	c := &collector{types: types, scope: admissionv1.AllScopes}
	if rule.Policy.Namespace != "" {
		c.scope = admissionv1.NamespacedScope
	}
	written := rule.Policy.Source.Object["spec"]
	switch rule.Executor {
	case policy.Kyverno:
		c.classic(rule, written)
	case policy.KyvernoCEL, policy.VAP:
		c.resourceRules(rule, written)
	default:
		c.gatekeeper(rule, written)
	}
	return slices.DeleteFunc(c.targets, func(t Target) bool {
		// kube-apiserver would refuse the whole configuration for one such entry.
		return t.Version == "" || t.Resource == "" || rule.Stage == policy.Mutate && t.Operation == policy.Delete
	})
}

func allOperations() []policy.Operation {
	return []policy.Operation{policy.Create, policy.Update, policy.Delete, policy.Connect}
}

type collector struct {
	types   *kube.Types
	scope   admissionv1.ScopeType
	targets []Target
}

func (c *collector) add(resource schema.GroupVersionResource, subresource string, operations []policy.Operation) {
	for _, operation := range allOperations() {
		if slices.Contains(operations, operation) || slices.Contains(operations, All) {
			c.targets = append(c.targets, Target{resource, subresource, operation, c.scope})
		}
	}
}

// resolve returns the resources of a kind whose group and name may hold wildcards. For a kind that
// is not defined yet it guesses, so that the first object is not admitted ahead of the registration.
func (c *collector) resolve(group, kind string) (resources []schema.GroupResource) {
	if kind == All {
		return []schema.GroupResource{{Group: widened(group), Resource: All}}
	}
	groupIsKnown := false
	for known := range c.types.All() {
		if glob.Match(group, known.Group) {
			groupIsKnown = true
			if glob.Match(kind, known.Kind) {
				resources = append(resources, schema.GroupResource{Group: known.Group, Resource: known.Resource})
			}
		}
	}
	switch {
	case resources != nil:
		return resources
	case !groupIsKnown && !glob.HasWildcard(group):
		return []schema.GroupResource{{Group: group, Resource: All}}
	case glob.HasWildcard(kind) || kind == "":
		return nil
	default:
		return []schema.GroupResource{{Group: widened(group), Resource: c.types.ForKind(schema.GroupKind{Kind: kind}).Resource}}
	}
}

func widened(pattern string) string {
	if glob.HasWildcard(pattern) {
		return All
	}
	return pattern
}

func (c *collector) classic(rule *policy.Rule, written any) {
	defaults := allOperations()
	if rule.Stage == policy.Mutate {
		defaults = []policy.Operation{policy.Create, policy.Update}
	}
	operations := or(rule.Scope.Operations, defaults)
	named := false
	candidates := doc.Get[[]any](written, "rules")
	if rule.Stage == policy.Cleanup {
		candidates = []any{written}
	}
	for _, candidate := range candidates {
		var match spec.Match
		if doc.Get[string](candidate, "name") != rule.Name || doc.Into(doc.Get[any](candidate, "match"), &match) != nil {
			continue
		}
		for _, filter := range match.Filters() {
			if rule.Stage == policy.Cleanup {
				filter.Resources.Operations = nil
			}
			for _, kind := range filter.Resources.Kinds {
				named = true
				c.classicKind(spec.ParseKind(kind), or(operationsOf(filter.Resources.Operations), operations))
			}
		}
	}
	if !named || strings.HasPrefix(rule.Name, spec.AutogenPrefix) {
		for _, kind := range or(rule.Scope.Kinds, []string{All}) {
			c.classicKind(spec.ParseKind(kind), operations)
		}
	}
}

func (c *collector) classicKind(kind spec.KindSelector, operations []policy.Operation) {
	for _, resource := range c.resolve(kind.Group, kind.Kind) {
		c.add(resource.WithVersion(widened(kind.Version)), widened(kind.Subresource), operations)
		// A container that is added to a running Pod must meet the rules about Pods.
		if kind.Subresource == "" && glob.Match(kind.Group, "") && glob.Match(kind.Kind, "Pod") && (resource.Resource == "pods" || resource.Resource == All) {
			c.add(schema.GroupVersionResource{Version: All, Resource: "pods"}, "ephemeralcontainers", operations)
		}
	}
}

// resourceRules covers a CEL policy as written or, for one of its autogen variants, the controllers in its scope.
func (c *collector) resourceRules(rule *policy.Rule, written any) {
	var rules []admissionv1.NamedRuleWithOperations
	_ = doc.Into(doc.Get[any](written, "matchConstraints", "resourceRules"), &rules) // They have compiled.
	inScope, named := sets.New(rule.Scope.Resources...), sets.New[string]()
	for _, entry := range rules {
		own, operations := *c, operationsOf(entry.Operations)
		if rule.Stage == policy.Cleanup {
			operations = allOperations()
		}
		own.targets = nil
		if c.scope == admissionv1.AllScopes && entry.Scope != nil &&
			(*entry.Scope == admissionv1.ClusterScope || *entry.Scope == admissionv1.NamespacedScope) {
			own.scope = *entry.Scope
		}
		if len(entry.APIGroups)*len(entry.APIVersions) > maxCombinations {
			entry.APIGroups, entry.APIVersions = []string{All}, []string{All}
		}
		for _, text := range entry.Resources {
			resource, subresource, _ := strings.Cut(text, "/")
			for _, resource := range within(inScope, resource) {
				named.Insert(resource)
				for _, group := range entry.APIGroups {
					for _, version := range entry.APIVersions {
						own.add(schema.GroupVersionResource{Group: group, Version: version, Resource: resource}, subresource, operations)
					}
				}
			}
		}
		c.targets = append(c.targets, own.targets...)
	}
	for resource := range inScope.Difference(named) {
		for _, group := range []string{"apps", "batch"} {
			if _, known := c.types.ForResource(schema.GroupResource{Group: group, Resource: resource}); known {
				c.add(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, "", or(rule.Scope.Operations, allOperations()))
			}
		}
	}
}

// within returns what is left of a resource, or of the wildcard, in a scope that a binding may have narrowed. The empty scope has all.
func within(scope sets.Set[string], resource string) []string {
	switch {
	case len(scope) == 0 || scope.Has(resource):
		return []string{resource}
	case resource == All:
		return sets.List(scope)
	default:
		return nil
	}
}

func operationsOf[Word ~string](words []Word) (operations []policy.Operation) {
	for _, word := range words {
		operations = append(operations, policy.Operation(word))
	}
	return operations
}

func or[T any](list, fallback []T) []T {
	if len(list) == 0 {
		return fallback
	}
	return list
}
