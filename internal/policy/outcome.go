package policy

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// Decision is what a rule concluded. The engine turns an unset one into an Error.
type Decision string

const (
	// NoMatch says that the rule is not about this request. It leaves no record.
	NoMatch Decision = "no-match"
	// Allow says that the request passed, or that a mutation or generation was applied.
	Allow Decision = "allow"
	// Violation says that the request breaks the rule.
	Violation Decision = "violation"
	// Skip says that the rule matched but a precondition, anchor or exception held
	// it back, or that a mutation changed nothing.
	Skip Decision = "skip"
	// Error says that the rule could not be evaluated.
	Error Decision = "error"
)

// Reason is a stable code for an outcome.
type Reason string

// The reasons of errors, and of the skips that an exception or a scan caused.
const (
	ParameterMissing      Reason = "parameter-missing"
	ExpressionError       Reason = "expression-error"
	DependencyUnavailable Reason = "dependency-unavailable"
	EvaluatorUnavailable  Reason = "evaluator-unavailable"
	BudgetExceeded        Reason = "budget-exceeded"
	Excepted              Reason = "exception"
	UserRequired          Reason = "user-required"
)

// Outcome is one rule's answer to one request. A plain pass allocates nothing.
type Outcome struct {
	Decision Decision
	Reason   Reason
	// Message is what the original engine reports, without the wrapping that its
	// webhook adds. Where that engine reports several failures, they are joined by "; ".
	Message string
	// Findings are the separate failures. They may be left out if there is only Message.
	Findings []Finding
	// Action and FailurePolicy, if set, replace the rule's for this request.
	Action        Action
	FailurePolicy FailurePolicy
	// Status is the metav1.StatusReason that the policy chose for a denial.
	Status string
	// Warn asks for an admission warning beside the action.
	Warn             bool
	AuditAnnotations map[string]string
	// Exceptions has the namespace/name of each that applied. Properties are for a PolicyReport.
	Exceptions []string
	Properties map[string]string
	// Patched is the mutated object; nil if nothing changed.
	Patched   doc.Object
	Generated []doc.Object
	Targets   []Target
}

// Finding is one failure.
type Finding struct {
	Message string
	// Path is the offending field of the object, if known.
	Path doc.Path
	// Location is the clause of the policy that failed, if known.
	Location Location
	// Details is the structured part of a Gatekeeper violation.
	Details any
}

// Target is an existing object that a rule mutates in place of the request's own.
type Target struct {
	Before, After doc.Object
	// Subresource, if set, is what the two are of an object of the kind Parent.
	Subresource string
	Parent      schema.GroupVersionKind
}

var (
	// ErrUnavailable marks a failure of something that a rule depends on.
	ErrUnavailable = errors.New("dependency unavailable")
	// ErrBudget marks an evaluation that was stopped at a limit.
	ErrBudget = errors.New("budget exceeded")
)

// Failed returns the outcome of a rule that err kept from deciding.
func Failed(err error) Outcome {
	reason := ExpressionError
	switch {
	case errors.Is(err, ErrUnavailable):
		reason = DependencyUnavailable
	case errors.Is(err, ErrBudget), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		reason = BudgetExceeded
	}
	return Outcome{Decision: Error, Reason: reason, Message: err.Error()}
}
