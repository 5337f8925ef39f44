package form

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
)

// ResourceRule returns a rule without a scope or names.
func ResourceRule(operations []admissionv1.OperationType, groups, versions []string, resources ...string) admissionv1.NamedRuleWithOperations {
	return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: operations, Rule: admissionv1.Rule{APIGroups: groups, APIVersions: versions, Resources: resources},
	}}
}

// HasOperation reports whether a rule's operations include one.
func HasOperation(operations []admissionv1.OperationType, operation admissionv1.OperationType) bool {
	return slices.Contains(operations, operation) || slices.Contains(operations, admissionv1.OperationAll)
}

// Sees reports whether one of the scope's rules has an operation.
func (s Scope) Sees(operation admissionv1.OperationType) bool {
	return slices.ContainsFunc(s.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool { return HasOperation(rule.Operations, operation) })
}

// HasAutogen reports whether Kyverno would extend a CEL policy of this scope to controllers.
func (s Scope) HasAutogen() bool { return len(api.PodControllers{}.Workloads(&s.MatchResources)) > 0 }
