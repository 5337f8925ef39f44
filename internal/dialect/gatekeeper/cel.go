package gatekeeper

import (
	"cmp"
	"context"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

const reservedPrefix = "gatekeeper_internal_"

type celSource struct {
	Validations   []admissionv1.Validation `json:"validations"`
	Variables     []admissionv1.Variable   `json:"variables"`
	FailurePolicy policy.FailurePolicy     `json:"failurePolicy"`
	// Gatekeeper reads this field in the singular, and ignores the plural that a VAP has.
	MatchConditions        []admissionv1.MatchCondition `json:"matchCondition"`
	IgnoredMatchConditions []any                        `json:"matchConditions"`
	GenerateVAP            bool                         `json:"generateVAP"`
}

// givenVariables are those that every template can use without declaring them.
func givenVariables() []admissionv1.Variable {
	return []admissionv1.Variable{
		{Name: "anyObject", Expression: `object == null && request.operation == "DELETE" ? oldObject : object`},
		{Name: "params", Expression: `has(params.spec) && has(params.spec.parameters) ? params.spec.parameters : null`},
	}
}

// compileCEL compiles the code at path. It returns nil if that has the wrong shape.
func (d *dialect) compileCEL(build *policy.Build, source *policy.Source, path doc.Path) *logic {
	var code celSource
	if !decodeCode(build, source, path, &code) {
		return nil
	}
	code.check(build, source, path)
	compiler := newCELCompiler(build, source, path)
	compiler.Variables(path.Child("variables"), code.Variables)
	// Only variables can see params, which is the whole constraint.
	validator := compiler.In(cel.Kubernetes(cel.Declarations{})).Validator(validation.Spec{
		MatchConditions: code.MatchConditions, MatchConditionsPath: path.Child("matchCondition"),
		Validations: code.Validations, ValidationsPath: path.Child("validations"),
		Budget: cel.ExpressionBudget,
	})
	failurePolicy := cmp.Or(code.FailurePolicy, d.CELFailurePolicy)
	compiled := &logic{
		executor: policy.GatekeeperCEL, location: source.At(path), failurePolicy: failurePolicy,
		reads: policy.Reads{Fields: compiler.Fields(), User: compiler.ReadsUser()},
	}
	if compiler.Mentions("namespaceObject") {
		compiled.namespaceReader = "namespaceObject"
	}
	compiled.bind = func(constraint doc.Object) judge {
		return func(ctx context.Context, request *policy.Request) policy.Outcome {
			input := cel.NewInput(shownToCEL(request))
			input.Params, input.NoAuthorizer = constraint, true
			if request.Operation == policy.Delete {
				input.Object = nil
			}
			return celOutcome(validator.Validate(ctx, input), failurePolicy)
		}
	}
	return compiled
}

// newCELCompiler returns a compiler that has the given variables. Gatekeeper accepts
// a template whose expressions do not compile, and fails them when they run.
func newCELCompiler(build *policy.Build, source *policy.Source, path doc.Path) *validation.Compiler {
	// The branches of the given variables are not the author's, so the probe does not hear of them.
	authored := false
	var probe policy.Probe
	if build.Probe != nil {
		probe = func(condition string) func(bool) {
			if !authored {
				return func(bool) {}
			}
			return build.Probe(condition)
		}
	}
	compiler := &validation.Compiler{
		Compiler: cel.NewCompiler(cel.Kubernetes(cel.Declarations{Params: true}), probe), Build: build, Source: source, Tolerant: true,
	}
	compiler.Variables(path, givenVariables())
	authored = true
	return compiler
}

func (code celSource) check(build *policy.Build, source *policy.Source, path doc.Path) {
	build.OneOf(source, path.Child("failurePolicy"), string(code.FailurePolicy), string(policy.Fail), string(policy.Ignore))
	if len(code.Validations) == 0 {
		build.Warnf(source, path, "there are no validations, so the template allows everything")
	}
	if len(code.IgnoredMatchConditions) > 0 {
		build.Warnf(source, path.Child("matchConditions"), `this has no effect, as in Gatekeeper, which reads "matchCondition"`)
	}
	for i, variable := range code.Variables {
		if variable.Name == "anyObject" || variable.Name == "params" || strings.HasPrefix(variable.Name, reservedPrefix) {
			build.Errorf(source, path.Child("variables").Index(i), "the name %s is reserved", variable.Name)
		}
	}
	for i, condition := range code.MatchConditions {
		if strings.HasPrefix(condition.Name, reservedPrefix) {
			build.Errorf(source, path.Child("matchCondition").Index(i), "the name %s is reserved", condition.Name)
		}
	}
}

// celOutcome is a violation if any validation was false, and otherwise an error if any failed.
func celOutcome(result validation.Result, failurePolicy policy.FailurePolicy) policy.Outcome {
	if len(result.Failures) == 0 && result.Unmatched {
		return policy.Outcome{Decision: policy.Skip}
	}
	if len(result.Failures) == 0 {
		return policy.Outcome{Decision: policy.Allow}
	}
	var all, violations []policy.Finding
	for _, failure := range result.Failures {
		all = append(all, policy.Finding{Message: failure.Message, Location: failure.Location})
		if failure.Err == nil {
			violations = append(violations, all[len(all)-1])
		}
	}
	if violations != nil && failurePolicy == policy.Ignore {
		return violation(violations)
	}
	outcome := violation(all)
	if violations == nil {
		outcome.Decision, outcome.Reason = policy.Error, policy.Failed(result.Failures[0].Err).Reason
	}
	return outcome
}
