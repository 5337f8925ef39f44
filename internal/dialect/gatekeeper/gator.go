package gatekeeper

import (
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// NewGatorRequest returns the request that gator makes of an object: it has no operation, resource or user.
func NewGatorRequest(world *policy.World, object doc.Object) *policy.Request {
	request := bareRequest(world, object)
	request.Origin = policy.Gator
	return request
}

// GatorViolation is a finding as gator reports it.
type GatorViolation struct {
	Message string
	// Metadata holds the details of a finding in Rego.
	Metadata doc.Object
	// Constraint has its defaults filled in.
	Constraint doc.Object
	// Action is the enforcementAction, and ScopedActions are gator's own if that is "scoped".
	Action        string
	ScopedActions []string
}

// GatorViolations returns what gator reports for a result. It counts the errors of
// a constraint as violations, unless their failure policy ignores them.
func GatorViolations(result *policy.Result) []GatorViolation {
	c, isConstraint := result.Rule.Evaluator.(*constraint)
	if !isConstraint || !result.Acted() {
		return nil
	}
	enforcement := c.enforcement[target.Gator]
	shared := GatorViolation{Constraint: c.stored, Action: enforcement.names[0]}
	if doc.Get[string](c.stored, "spec", "enforcementAction") == scopedName {
		shared.Action, shared.ScopedActions = scopedName, enforcement.names
	}
	// The actions differ if an expansion template has overridden the constraint's.
	if result.Action != enforcement.action {
		shared.Action = string(result.Action)
		if result.Action == policy.ActionObserve {
			shared.Action = dryRunAction
		}
	}
	var violations []GatorViolation
	for _, finding := range result.Failures() {
		shared.Message = finding.Message
		if result.Rule.Executor == policy.GatekeeperRego && result.Reason != policy.DependencyUnavailable {
			shared.Metadata = doc.Object{"details": finding.Details}
		}
		violations = append(violations, shared)
	}
	return violations
}

// gatorMatchError has the words that suites assert on when a namespaceSelector lacks its Namespace.
type gatorMatchError struct{ objectName string }

func (e gatorMatchError) Error() string {
	return "unable to match constraints: error matching the requested object: " + e.objectName +
		" :failed to run Match criteria: namespace selector for namespace-scoped object but missing Namespace"
}

func (gatorMatchError) Unwrap() error { return policy.ErrUnavailable }
