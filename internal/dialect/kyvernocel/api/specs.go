package api

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trigger is how a validating, mutating or generating policy picks its requests,
// and what else those three have in common.
type Trigger struct {
	MatchConstraints *admissionv1.MatchResources   `json:"matchConstraints,omitempty"`
	MatchConditions  []admissionv1.MatchCondition  `json:"matchConditions,omitempty"`
	Variables        []admissionv1.Variable        `json:"variables,omitempty"`
	AuditAnnotations []admissionv1.AuditAnnotation `json:"auditAnnotations,omitempty"`
	Webhook          Webhook                       `json:"webhookConfiguration,omitzero"`
}

// Webhook holds the settings of the webhook that Kyverno registers for a policy.
type Webhook struct {
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`
}

// Switch is a setting written as {enabled: true}.
type Switch struct {
	Enabled *bool `json:"enabled,omitempty"`
}

// Or returns the setting, or fallback if it was left out.
func (s Switch) Or(fallback bool) bool {
	if s.Enabled == nil {
		return fallback
	}
	return *s.Enabled
}

// Evaluation says on what, and when, a policy runs.
type Evaluation struct {
	Mode       string `json:"mode,omitempty"`
	Admission  Switch `json:"admission,omitzero"`
	Background Switch `json:"background,omitzero"`
}

// ValidatingSpec is the spec of a ValidatingPolicy.
type ValidatingSpec struct {
	Trigger
	Validations       []admissionv1.Validation       `json:"validations,omitempty"`
	ValidationActions []admissionv1.ValidationAction `json:"validationActions,omitempty"`
	FailurePolicy     string                         `json:"failurePolicy,omitempty"`
	Evaluation        Evaluation                     `json:"evaluation,omitzero"`
	Autogen           ValidatingAutogen              `json:"autogen,omitzero"`
}

// ValidatingAutogen says what Kyverno derives from a ValidatingPolicy.
type ValidatingAutogen struct {
	PodControllers            PodControllers `json:"podControllers,omitzero"`
	ValidatingAdmissionPolicy Switch         `json:"validatingAdmissionPolicy,omitzero"`
}

// PodControllers names, as resources, the workloads to which a policy for Pods extends.
type PodControllers struct {
	// Controllers left out means all, and an empty list none.
	Controllers []string `json:"controllers,omitzero"`
}

// MutatingSpec is the spec of a MutatingPolicy.
type MutatingSpec struct {
	Trigger
	Mutations              []admissionv1.Mutation       `json:"mutations,omitempty"`
	TargetMatchConstraints TargetConstraints            `json:"targetMatchConstraints,omitzero"`
	TargetMatchConditions  []admissionv1.MatchCondition `json:"targetMatchConditions,omitempty"`
	FailurePolicy          string                       `json:"failurePolicy,omitempty"`
	ReinvocationPolicy     string                       `json:"reinvocationPolicy,omitempty"`
	Evaluation             MutatingEvaluation           `json:"evaluation,omitzero"`
	Autogen                MutatingAutogen              `json:"autogen,omitzero"`
}

// TargetConstraints picks the existing objects to mutate. Expression wins over the rules.
type TargetConstraints struct {
	admissionv1.MatchResources
	Expression string `json:"expression,omitempty"`
}

// IsSet reports whether the policy mutates other objects instead of the request's.
func (t TargetConstraints) IsSet() bool { return t.Expression != "" || len(t.ResourceRules) > 0 }

// MutatingEvaluation is the evaluation field of a MutatingPolicy.
type MutatingEvaluation struct {
	Evaluation
	MutateExisting         Switch `json:"mutateExisting,omitzero"`
	SkipBackgroundRequests *bool  `json:"skipBackgroundRequests,omitempty"`
	// UseServerSideApply lets an apply configuration replace atomic fields.
	UseServerSideApply bool `json:"useServerSideApply,omitempty"`
}

// MutatingAutogen says what Kyverno derives from a MutatingPolicy.
type MutatingAutogen struct {
	PodControllers          PodControllers `json:"podControllers,omitzero"`
	MutatingAdmissionPolicy Switch         `json:"mutatingAdmissionPolicy,omitzero"`
}

// GeneratingSpec is the spec of a GeneratingPolicy.
type GeneratingSpec struct {
	Trigger
	Generate           []Generation         `json:"generate,omitempty"`
	Evaluation         GeneratingEvaluation `json:"evaluation,omitzero"`
	UseServerSideApply bool                 `json:"useServerSideApply,omitempty"`
}

// Generation makes objects, by an expression that calls generator.Apply or from a template.
type Generation struct {
	Expression string    `json:"expression,omitempty"`
	Template   *Template `json:"template,omitempty"`
}

// Template is YAML text. With Interpolate set to "cel", it may hold (( expressions )).
type Template struct {
	Value       string `json:"value"`
	Interpolate string `json:"interpolate,omitempty"`
}

// GeneratingEvaluation is the evaluation field of a GeneratingPolicy.
type GeneratingEvaluation struct {
	Admission                      Switch `json:"admission,omitzero"`
	GenerateExisting               Switch `json:"generateExisting,omitzero"`
	Synchronize                    Switch `json:"synchronize,omitzero"`
	OrphanDownstreamOnPolicyDelete Switch `json:"orphanDownstreamOnPolicyDelete,omitzero"`
	SkipBackgroundRequests         *bool  `json:"skipBackgroundRequests,omitempty"`
}

// DeletingSpec is the spec of a DeletingPolicy.
type DeletingSpec struct {
	MatchConstraints          *admissionv1.MatchResources  `json:"matchConstraints,omitempty"`
	Conditions                []admissionv1.MatchCondition `json:"conditions,omitempty"`
	Variables                 []admissionv1.Variable       `json:"variables,omitempty"`
	Schedule                  string                       `json:"schedule,omitempty"`
	DeletionPropagationPolicy string                       `json:"deletionPropagationPolicy,omitempty"`
}

// ExceptionSpec is the spec of a PolicyException.
type ExceptionSpec struct {
	PolicyRefs      []PolicyRef                  `json:"policyRefs"`
	MatchConditions []admissionv1.MatchCondition `json:"matchConditions,omitempty"`
	// With Images or AllowedValues, an exception exempts nothing by itself: the
	// policy finds them under `exceptions` and decides.
	Images         []string          `json:"images,omitempty"`
	AllowedValues  []string          `json:"allowedValues,omitempty"`
	ReportResult   string            `json:"reportResult,omitempty"`
	ExpiresAt      *metav1.Time      `json:"expiresAt,omitempty"`
	Properties     map[string]string `json:"properties,omitempty"`
	EvaluationMode string            `json:"evaluationMode,omitempty"`
}

// PolicyRef names a policy. It has no namespace, so it covers every namespaced policy of that name.
type PolicyRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}
