package registration

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Whoever may write a namespaced policy must not be able to make a configuration too large to store.
const (
	maxTenantBytes     = 200 << 10
	maxExpressionBytes = 50 << 10
	// bytesPerRule is what a rule takes beside its names.
	bytesPerRule = 150
)

// forRules returns the webhook on which rules decide.
func (o Options) forRules(route Route, rules []*policy.Rule, types *kube.Types) hook {
	var shared, tenants []coverage.Target
	var named, tenantNamespaces []string
	everywhere, timeout := false, o.Timeout
	for _, rule := range rules {
		targets := slices.DeleteFunc(coverage.Of(rule, types), o.Exempt.Covers)
		if rule.Policy.Namespace == "" {
			// The webhook is shared, so a tenant has no say in how long it is waited for.
			shared, timeout = append(shared, targets...), max(timeout, coverage.Timeout(rule))
		} else {
			tenants, tenantNamespaces = append(tenants, targets...), append(tenantNamespaces, rule.Policy.Namespace)
		}
		namespaces := coverage.Namespaces(rule)
		named, everywhere = append(named, namespaces...), everywhere || len(namespaces) == 0
	}
	tenants = bounded(tenants)
	targets := slices.Concat(shared, tenants)

	h := o.newHook(strings.ReplaceAll(route.Path()[1:], "/", "-"), route.Path(), merge(targets)...)
	h.FailurePolicy, h.SideEffects = new(admissionv1.FailurePolicyType(route.OnFailure)), new(admissionv1.SideEffectClassNoneOnDryRun)
	h.TimeoutSeconds = new(int32(timeout / time.Second))
	h.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{byName(metav1.LabelSelectorOpNotIn, o.Exempt.Namespaces)}
	named = slices.DeleteFunc(named, func(name string) bool { return validation.IsDNS1123Label(name) != nil })
	if !everywhere && len(named) > 0 {
		h.NamespaceSelector.MatchExpressions = append(h.NamespaceSelector.MatchExpressions, byName(metav1.LabelSelectorOpIn, named))
	}
	h.MatchConditions = slices.Concat(o.notExempt(targets), onlyForTenants(shared, tenants, tenantNamespaces))
	return h
}

// bounded returns targets or, if they take too much room, all that is in a namespace.
func bounded(targets []coverage.Target) []coverage.Target {
	size := 0
	for _, rule := range merge(targets) {
		size += bytesPerRule + len(rule.APIGroups[0]) + len(rule.APIVersions[0]) + len(rule.Resources[0])
	}
	if size <= maxTenantBytes {
		return targets
	}
	all := schema.GroupVersionResource{Group: coverage.All, Version: coverage.All, Resource: coverage.All}
	return []coverage.Target{{GroupVersionResource: all, Subresource: coverage.All, Operation: coverage.All, Scope: admissionv1.NamespacedScope}}
}

// notExempt takes the exempt resources out of wildcards, which rules cannot do.
func (o Options) notExempt(targets []coverage.Target) []admissionv1.MatchCondition {
	var exempt []string
	for _, resource := range o.Exempt.Resources {
		if slices.ContainsFunc(targets, func(t coverage.Target) bool { return t.Includes(resource) }) {
			exempt = append(exempt, resource.Group+"/"+resource.Resource)
		}
	}
	if exempt == nil {
		return nil
	}
	return []admissionv1.MatchCondition{{Name: "not-exempt", Expression: fmt.Sprintf(
		`!(request.resource.group + "/" + request.resource.resource in %s) || has(request.subResource) && !(request.subResource in ["", "status"])`, celList(exempt))}}
}

// onlyForTenants keeps the resources that only namespaced policies name from being sent for other namespaces.
func onlyForTenants(shared, tenants []coverage.Target, namespaces []string) []admissionv1.MatchCondition {
	resources := map[string]bool{}
	for _, target := range shared {
		resources[target.Resource] = true
	}
	if len(shared) == 0 || resources[coverage.All] || !slices.ContainsFunc(tenants, func(t coverage.Target) bool { return !resources[t.Resource] }) {
		return nil
	}
	expression := fmt.Sprintf("request.resource.resource in %s || has(request.namespace) && request.namespace in %s",
		celList(slices.Collect(maps.Keys(resources))), celList(namespaces))
	if len(expression) > maxExpressionBytes {
		return nil
	}
	return []admissionv1.MatchCondition{{Name: "needed-here", Expression: expression}}
}

func celList(texts []string) string {
	var quoted []string
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		quoted = append(quoted, strconv.Quote(text))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// merge returns one rule for each resource, in a fixed order. kube-apiserver
// refuses a rule in which a wildcard overlaps another entry, so they are not joined further.
func merge(targets []coverage.Target) (rules []admissionv1.RuleWithOperations) {
	operations := map[coverage.Target][]admissionv1.OperationType{}
	for _, target := range targets {
		operation := admissionv1.OperationType(target.Operation)
		target.Operation = ""
		operations[target] = append(operations[target], operation)
	}
	for _, target := range slices.SortedFunc(maps.Keys(operations), func(a, b coverage.Target) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Subresource, b.Subresource),
			cmp.Compare(a.Version, b.Version), cmp.Compare(a.Scope, b.Scope))
	}) {
		resource := strings.TrimSuffix(target.Resource+"/"+target.Subresource, "/")
		listed := slices.Compact(slices.Sorted(slices.Values(operations[target])))
		if listed[0] == admissionv1.OperationAll {
			listed = listed[:1]
		}
		rule := newRule(target.Group, []string{resource}, listed...)
		rule.APIVersions, rule.Scope = []string{target.Version}, &target.Scope
		rules = append(rules, rule)
	}
	return rules
}
