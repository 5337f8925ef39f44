// Package contract runs policy contracts: what a team agrees that a policy does,
// checked against each of its implementations, whatever their language.
package contract

import (
	"encoding/json"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Version is the newest version of the format. A contract that names none has version 1.
const Version = 1

// Contract is a contract file. Users store it, so a key never changes its meaning within a version.
// Its paths are relative to the file.
type Contract struct {
	Version  int    `json:"version,omitempty"`
	PolicyID string `json:"policyId"`
	Revision string `json:"revision,omitempty"`
	// Implementations are by default the folders beside the contract's that are named after an engine.
	Implementations map[string]Implementation `json:"implementations,omitempty"`

	Match      *Match     `json:"match,omitempty"`
	Parameters doc.Object `json:"parameters,omitempty"`
	// Action is what every implementation must do about a violation.
	Action policy.Action `json:"action,omitempty"`
	// ScanExisting demands that each implementation's engine also checks objects that already exist.
	ScanExisting bool    `json:"scanExisting,omitempty"`
	Budgets      Budgets `json:"budgets,omitzero"`

	ExceptionOwner   string `json:"exceptionOwner,omitempty"`
	RollbackSwitch   string `json:"rollbackSwitch,omitempty"`
	EvidenceLocation string `json:"evidenceLocation,omitempty"`

	// Inventory and Defaults hold for every case.
	Inventory      []Object       `json:"inventory,omitempty"`
	Defaults       bool           `json:"defaults,omitempty"`
	Cases          []Case         `json:"cases"`
	AcceptedLosses []AcceptedLoss `json:"acceptedLosses,omitempty"`
}

// Implementation is one way in which the policy is written. A file may give its paths alone.
type Implementation struct {
	Paths []string `json:"paths"`
	// Engine is rego or cel, to pick that half of a Gatekeeper template that has both.
	Engine string `json:"engine,omitempty"`
}

// Match is the requests that the policy is about. Operations that are left out are not compared.
type Match struct {
	APIGroups         []string              `json:"apiGroups,omitempty"`
	APIVersions       []string              `json:"apiVersions,omitempty"`
	Resources         []string              `json:"resources,omitempty"`
	Operations        []policy.Operation    `json:"operations,omitempty"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	ObjectSelector    *metav1.LabelSelector `json:"objectSelector,omitempty"`
}

// Budgets are the limits within which every implementation must stay.
type Budgets struct {
	// Latency is a duration, such as 5ms.
	Latency      string       `json:"latency,omitempty"`
	Availability Availability `json:"availability,omitempty"`
}

// Availability says what becomes of requests while the evaluator does not answer.
type Availability string

// The values of [Budgets.Availability].
const (
	FailClosed Availability = "fail-closed"
	FailOpen   Availability = "fail-open"
)

// Case is one request and what must come of it.
type Case struct {
	Name     string      `json:"name"`
	Expected Expectation `json:"expected"`
	// OrSkip lets a request that no rule decides count as allowed.
	OrSkip bool          `json:"orSkip,omitempty"`
	Reason policy.Reason `json:"reason,omitempty"`
	// Message is text that the message must contain.
	Message string `json:"message,omitempty"`
	// Admitted, if set, is whether the request must get through.
	Admitted *bool `json:"admitted,omitempty"`

	// Fixture is an object or an AdmissionReview. On DELETE it is the object that is deleted.
	Fixture     Object                    `json:"fixture,omitzero"`
	Operation   policy.Operation          `json:"operation,omitempty"`
	SubResource string                    `json:"subResource,omitempty"`
	OldObject   Object                    `json:"oldObject,omitzero"`
	User        authenticationv1.UserInfo `json:"user,omitzero"`
	Inventory   []Object                  `json:"inventory,omitempty"`
	// Parameters, unless nil, replace those of Gatekeeper constraints.
	Parameters doc.Object `json:"parameters,omitzero"`
	// Defaults gives the objects kube-apiserver's defaults.
	Defaults bool  `json:"defaults,omitempty"`
	Fault    Fault `json:"fault,omitempty"`
}

// Expectation is the kind of outcome that a case demands.
type Expectation string

// The values of [Case.Expected].
const (
	Allow              Expectation = "allow"
	Violation          Expectation = "violation"
	ExecutionFailure   Expectation = "execution-failure"
	AvailabilityPolicy Expectation = "availability-policy"
)

// Fault is a failure that is injected for one case.
type Fault string

// The values of [Case.Fault].
const (
	NoFault              Fault = "none"
	MissingParameter     Fault = "missing-parameter"
	ExpressionError      Fault = "expression-error"
	EvaluatorUnavailable Fault = "evaluator-unavailable"
)

// AcceptedLoss records the decision to do without a case, or without one of the checks beside the cases.
type AcceptedLoss struct {
	Case  string `json:"case,omitempty"`
	Check Check  `json:"check,omitempty"`
	// Implementation is by default all of them.
	Implementation string `json:"implementation,omitempty"`
	Because        string `json:"because"`
}

// Check names a check beside the cases, by the key that asks for it.
type Check string

// The values of [AcceptedLoss.Check].
const (
	CheckRevision     Check = "revision"
	CheckMatch        Check = "match"
	CheckParameters   Check = "parameters"
	CheckAction       Check = "action"
	CheckScanExisting Check = "scanExisting"
	CheckLatency      Check = "latency"
	CheckAvailability Check = "availability"
)

// CheckHealth is the first check in a cluster. Its loss cannot be accepted.
const CheckHealth Check = "health"

// Object is a Kubernetes object in a file or, if Inline is set, in the contract itself.
type Object struct {
	Path   string
	Inline doc.Object
}

// IsZero reports whether there is neither a path nor an object.
func (o Object) IsZero() bool { return o.Path == "" && o.Inline == nil }

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) {
	if o.Inline != nil {
		return json.Marshal(o.Inline)
	}
	return json.Marshal(o.Path)
}

// UnmarshalJSON implements [json.Unmarshaler]. Another type of value is left for the reader, which knows its line.
func (o *Object) UnmarshalJSON(data []byte) error {
	value, err := doc.Decode(string(data))
	o.Path, o.Inline = doc.Get[string](value), doc.Get[doc.Object](value)
	return err
}
