// Package spec holds the documents of the kyverno.io group as they are written,
// and derives the rules for Pod controllers from those for Pods.
package spec

import (
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/podsecurity"
)

// Policy is the spec of a ClusterPolicy or Policy.
type Policy struct {
	Rules                            []Rule                `json:"rules"`
	Admission                        *bool                 `json:"admission"`
	ApplyRules                       string                `json:"applyRules"`
	Background                       *bool                 `json:"background"`
	EmitWarning                      bool                  `json:"emitWarning"`
	FailurePolicy                    string                `json:"failurePolicy"`
	GenerateExisting                 bool                  `json:"generateExisting"`
	GenerateExistingOnPolicyUpdate   *bool                 `json:"generateExistingOnPolicyUpdate"`
	MutateExistingOnPolicyUpdate     bool                  `json:"mutateExistingOnPolicyUpdate"`
	SchemaValidation                 *bool                 `json:"schemaValidation"`
	UseServerSideApply               bool                  `json:"useServerSideApply"`
	ValidationFailureAction          string                `json:"validationFailureAction"`
	ValidationFailureActionOverrides []ActionOverride      `json:"validationFailureActionOverrides"`
	WebhookConfiguration             *WebhookConfiguration `json:"webhookConfiguration"`
	WebhookTimeoutSeconds            *int32                `json:"webhookTimeoutSeconds"`
}

// WebhookConfiguration is how the policy is registered with kube-apiserver.
type WebhookConfiguration struct {
	FailurePolicy   string                       `json:"failurePolicy"`
	MatchConditions []admissionv1.MatchCondition `json:"matchConditions"`
	TimeoutSeconds  *int32                       `json:"timeoutSeconds"`
}

// ActionOverride replaces the failure action in some namespaces.
type ActionOverride struct {
	Action            string                `json:"action"`
	Namespaces        []string              `json:"namespaces"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
}

// Rule is one entry of spec.rules. Conditions are either a list or an object, so they stay trees.
type Rule struct {
	Name                   string                       `json:"name"`
	Match                  Match                        `json:"match"`
	Exclude                *Match                       `json:"exclude"`
	Context                []ContextEntry               `json:"context"`
	Preconditions          any                          `json:"preconditions"`
	CELPreconditions       []admissionv1.MatchCondition `json:"celPreconditions"`
	Validate               *Validation                  `json:"validate"`
	Mutate                 *Mutation                    `json:"mutate"`
	Generate               *Generation                  `json:"generate"`
	VerifyImages           []ImageVerification          `json:"verifyImages"`
	ImageExtractors        map[string][]ImageExtractor  `json:"imageExtractors"`
	ReportProperties       map[string]string            `json:"reportProperties"`
	SkipBackgroundRequests *bool                        `json:"skipBackgroundRequests"`
}

// DropEmptyActions forgets the empty validate, mutate and generate blocks that older
// versions of Kyverno wrote into each rule that they stored.
func (p *Policy) DropEmptyActions() {
	for i := range p.Rules {
		rule := &p.Rules[i]
		rule.Validate, rule.Mutate, rule.Generate = unlessZero(rule.Validate), unlessZero(rule.Mutate), unlessZero(rule.Generate)
		if len(rule.VerifyImages) == 0 {
			rule.VerifyImages = nil
		}
	}
}

func unlessZero[T any](block *T) *T {
	if block == nil || reflect.ValueOf(*block).IsZero() {
		return nil
	}
	return block
}

// Match is a match or exclude block.
type Match struct {
	Filter
	Any []Filter `json:"any"`
	All []Filter `json:"all"`
}

// Filters returns the filters that count: any hides all, which hides the inline one.
func (m *Match) Filters() []Filter {
	switch {
	case m == nil:
		return nil
	case len(m.Any) > 0:
		return m.Any
	case len(m.All) > 0:
		return m.All
	default:
		return []Filter{m.Filter}
	}
}

// Filter describes objects and the users who send them.
type Filter struct {
	Resources    Resources        `json:"resources"`
	Roles        []string         `json:"roles"`
	ClusterRoles []string         `json:"clusterRoles"`
	Subjects     []rbacv1.Subject `json:"subjects"`
}

// NamesUsers reports whether the filter asks who sent the request.
func (f *Filter) NamesUsers() bool { return len(f.Roles)+len(f.ClusterRoles)+len(f.Subjects) > 0 }

// Resources describes objects.
type Resources struct {
	Kinds             []string              `json:"kinds"`
	Name              string                `json:"name"`
	Names             []string              `json:"names"`
	Namespaces        []string              `json:"namespaces"`
	Annotations       map[string]string     `json:"annotations"`
	Selector          *metav1.LabelSelector `json:"selector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	Operations        []string              `json:"operations"`
}

// Empty reports whether r says nothing.
func (r *Resources) Empty() bool {
	return len(r.Kinds)+len(r.Name)+len(r.Names)+len(r.Namespaces)+len(r.Annotations)+len(r.Operations) == 0 &&
		r.Selector == nil && r.NamespaceSelector == nil
}

// Conditions is the object form of a block of conditions.
type Conditions struct {
	Any []Condition `json:"any"`
	All []Condition `json:"all"`
}

// Condition compares a key with a value.
type Condition struct {
	Key      any    `json:"key"`
	Operator string `json:"operator"`
	Value    any    `json:"value"`
	Message  string `json:"message"`
}

// Exception is the spec of a PolicyException.
type Exception struct {
	Background  *bool                   `json:"background"`
	Match       Match                   `json:"match"`
	Conditions  any                     `json:"conditions"`
	Exceptions  []ExceptedRules         `json:"exceptions"`
	PodSecurity []podsecurity.Exclusion `json:"podSecurity"`
}

// ExceptedRules names rules of one policy, which is written namespace/name if it has a namespace.
type ExceptedRules struct {
	PolicyName string   `json:"policyName"`
	RuleNames  []string `json:"ruleNames"`
}

// Cleanup is the spec of a CleanupPolicy or ClusterCleanupPolicy.
type Cleanup struct {
	Match                     Match          `json:"match"`
	Exclude                   *Match         `json:"exclude"`
	Context                   []ContextEntry `json:"context"`
	Conditions                any            `json:"conditions"`
	Schedule                  string         `json:"schedule"`
	DeletionPropagationPolicy string         `json:"deletionPropagationPolicy"`
}
