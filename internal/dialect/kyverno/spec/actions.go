package spec

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/podsecurity"
)

// Check is what a validation, or one of its loops, demands. One field is set.
type Check struct {
	Pattern    any              `json:"pattern"`
	AnyPattern any              `json:"anyPattern"`
	Deny       *Deny            `json:"deny"`
	ForEach    []ValidationLoop `json:"foreach"`
}

// Deny fails a request for which its conditions hold.
type Deny struct {
	Conditions any `json:"conditions"`
}

// Validation is a rule's validate block.
type Validation struct {
	Check
	Message                 string           `json:"message"`
	FailureAction           string           `json:"failureAction"`
	FailureActionOverrides  []ActionOverride `json:"failureActionOverrides"`
	AllowExistingViolations *bool            `json:"allowExistingViolations"`
	PodSecurity             *PodSecurity     `json:"podSecurity"`
	CEL                     *CEL             `json:"cel"`
	Manifests               *Manifests       `json:"manifests"`
	Assert                  any              `json:"assert"`
}

// Loop is what every foreach has.
type Loop struct {
	List          string         `json:"list"`
	Context       []ContextEntry `json:"context"`
	Preconditions any            `json:"preconditions"`
}

// ValidationLoop is an entry of validate.foreach.
type ValidationLoop struct {
	Loop
	Check
	ElementScope *bool `json:"elementScope"`
}

// PodSecurity applies a Pod Security Standard.
type PodSecurity struct {
	Level   string                  `json:"level"`
	Version string                  `json:"version"`
	Exclude []podsecurity.Exclusion `json:"exclude"`
}

// CEL is validate.cel.
type CEL struct {
	Expressions      []admissionv1.Validation      `json:"expressions"`
	Variables        []admissionv1.Variable        `json:"variables"`
	AuditAnnotations []admissionv1.AuditAnnotation `json:"auditAnnotations"`
	ParamKind        *admissionv1.ParamKind        `json:"paramKind"`
	ParamRef         *admissionv1.ParamRef         `json:"paramRef"`
	Generate         *bool                         `json:"generate"`
}

// Edit is what a mutation, or one of its loops, changes.
type Edit struct {
	PatchStrategicMerge any            `json:"patchStrategicMerge"`
	PatchesJSON6902     string         `json:"patchesJson6902"`
	ForEach             []MutationLoop `json:"foreach"`
}

// Mutation is a rule's mutate block.
type Mutation struct {
	Edit
	Targets                      []Target `json:"targets"`
	MutateExistingOnPolicyUpdate *bool    `json:"mutateExistingOnPolicyUpdate"`
}

// MutationLoop is an entry of mutate.foreach.
type MutationLoop struct {
	Loop
	Edit
	Order string `json:"order"`
}

// Reference names an object.
type Reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// Selection describes existing objects. Its name and namespace may be wildcards.
type Selection struct {
	Reference
	Selector *metav1.LabelSelector `json:"selector"`
}

// Target is an entry of mutate.targets.
type Target struct {
	Selection
	Context       []ContextEntry `json:"context"`
	Preconditions any            `json:"preconditions"`
}

// Blueprint is what a generation, or one of its loops, creates.
type Blueprint struct {
	Reference
	Data      any        `json:"data"`
	Clone     ObjectName `json:"clone"`
	CloneList CloneList  `json:"cloneList"`
}

// ObjectName names an object whose kind is known.
type ObjectName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// CloneList describes the objects to copy.
type CloneList struct {
	Kinds     []string              `json:"kinds"`
	Namespace string                `json:"namespace"`
	Selector  *metav1.LabelSelector `json:"selector"`
}

// Generation is a rule's generate block.
type Generation struct {
	Blueprint
	ForEach                        []GenerationLoop `json:"foreach"`
	Synchronize                    bool             `json:"synchronize"`
	GenerateExisting               *bool            `json:"generateExisting"`
	OrphanDownstreamOnPolicyDelete bool             `json:"orphanDownstreamOnPolicyDelete"`
}

// GenerationLoop is an entry of generate.foreach.
type GenerationLoop struct {
	Loop
	Blueprint
}
