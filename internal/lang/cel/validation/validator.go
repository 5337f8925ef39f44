package validation

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// Validator is a compiled policy. It is safe for concurrent use.
type Validator struct {
	conditions  Conditions
	checks      []check
	annotations []annotation
	budget      cel.Budget
	// explains says that some check has a message expression.
	explains bool
}

type check struct {
	program        *cel.Program
	messageProgram *cel.Program
	message        string
	reason         metav1.StatusReason
	location       policy.Location
}

type annotation struct {
	key     string
	program *cel.Program
}

// Result is all that a policy says about one input. The zero value is a pass.
// The failure policy is left to the caller.
type Result struct {
	// Unmatched says that the match conditions did not hold. If that is because
	// they could not be evaluated, the error is the only failure.
	Unmatched bool
	// Failures are in the order of the validations. An exhausted budget is the only one.
	Failures []Failure
	// Annotations leaves out those whose value is null or blank.
	Annotations []Annotation
}

// Failure is a validation that did not hold, or something that could not be evaluated.
type Failure struct {
	// Message is what kube-apiserver reports. For an error it is the error's text.
	Message string
	// Err is nil for a violation. Otherwise the failure policy applies, and policy.Failed gives the reason.
	Err error
	// Reason is set for a violation.
	Reason metav1.StatusReason
	// Index is the validation's, or -1 if the failure is not of one validation.
	Index    int
	Location policy.Location
}

// Annotation is an audit annotation, or the error that it ran into.
type Annotation struct {
	Key, Value string
	Err        error
}

// Validate evaluates the policy as kube-apiserver does. A pass allocates nothing of its own.
func (v *Validator) Validate(ctx context.Context, input cel.Input) Result {
	matches, err := v.conditions.Match(ctx, input)
	if err != nil {
		return Result{Unmatched: true, Failures: []Failure{failed(-1, err)}}
	}
	if !matches {
		return Result{Unmatched: true}
	}
	activation := cel.Start(ctx, input, v.budget)
	defer activation.Release()
	var result Result
	if result.Failures, err = v.check(activation); err == nil {
		if v.explains {
			result.Failures = v.explain(activation, result.Failures)
		}
		result.Annotations, err = v.annotate(activation)
	}
	if err != nil {
		return Result{Failures: []Failure{failed(-1, err)}}
	}
	return result
}

func failed(index int, err error) Failure {
	return Failure{Message: err.Error(), Err: err, Index: index}
}

func (v *Validator) check(activation *cel.Activation) ([]Failure, error) {
	var failures []Failure
	for i := range v.checks {
		check := &v.checks[i]
		value, err := activation.Eval(check.program)
		if held, _ := value.Bool(); held {
			continue
		}
		if errors.Is(err, cel.ErrOutOfBudget) {
			return nil, err
		}
		failure := Failure{Message: check.message, Reason: check.reason, Index: i}
		if err != nil {
			failure = failed(i, err)
		} else if failure.Message == "" {
			failure.Message = "failed expression: " + strings.TrimSpace(check.program.Source())
		}
		failure.Location = check.location
		failures = append(failures, failure)
	}
	return failures, nil
}

// explain gives violations the text of their message expressions. Those of passing
// validations count too: if they exhaust the budget, every validation fails.
func (v *Validator) explain(activation *cel.Activation, failures []Failure) []Failure {
	activation.Continue()
	for i := range v.checks {
		program := v.checks[i].messageProgram
		if program == nil {
			continue
		}
		if !word(activation, program, find(failures, i)) {
			return v.failAll(failures, fmt.Errorf("failed messageExpression: %w", cel.ErrOutOfBudget))
		}
	}
	return failures
}

// word evaluates a message for a failure, which may be nil, and reports whether the budget holds.
func word(activation *cel.Activation, message *cel.Program, failure *Failure) bool {
	if failure == nil || failure.Err != nil {
		return activation.Afford(message)
	}
	value, err := activation.Try(message)
	if text, usable := usableMessage(value); usable {
		failure.Message = text
	}
	return !errors.Is(err, cel.ErrOutOfBudget)
}

func usableMessage(value cel.Value) (string, bool) {
	message, _ := value.Text()
	message = strings.TrimSpace(message)
	return message, message != "" && len(message) <= celconfig.MaxEvaluatedMessageExpressionSizeBytes && !strings.Contains(message, "\n")
}

// failAll fails with err every validation that has no error of its own.
func (v *Validator) failAll(failures []Failure, err error) []Failure {
	all := make([]Failure, len(v.checks))
	for i := range all {
		all[i] = failed(i, err)
		all[i].Location = v.checks[i].location
		if own := find(failures, i); own != nil && own.Err != nil {
			all[i] = *own
		}
	}
	return all
}

func find(failures []Failure, index int) *Failure {
	for i := range failures {
		if failures[i].Index == index {
			return &failures[i]
		}
	}
	return nil
}

func (v *Validator) annotate(activation *cel.Activation) ([]Annotation, error) {
	if len(v.annotations) == 0 {
		return nil, nil
	}
	activation.Input.WholeNamespace, activation.Input.NoAuthorizer = true, true
	activation.Restart(v.budget)
	var annotations []Annotation
	for _, audit := range v.annotations {
		value, err := activation.Eval(audit.program)
		if errors.Is(err, cel.ErrOutOfBudget) {
			return nil, err
		}
		text, isText := value.Text()
		if err == nil && !isText && !value.IsNull() {
			err = fmt.Errorf("valueExpression '%v' resulted in unsupported return type: %v. Return type must be either string or null.",
				audit.program.Source(), value.Ref().Type())
		}
		if text = strings.TrimSpace(text); text != "" || err != nil {
			annotations = append(annotations, Annotation{Key: audit.key, Value: text, Err: err})
		}
	}
	return annotations, nil
}
