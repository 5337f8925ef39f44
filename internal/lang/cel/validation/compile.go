// Package validation is the part of a ValidatingAdmissionPolicy that other policy
// kinds borrow: match conditions, variables, validations and audit annotations.
package validation

import (
	"cmp"
	"strings"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// Compiler compiles the expressions of one policy document, and reports their
// faults to Build with file and line. What it returns is never nil.
type Compiler struct {
	// Compiler tells, afterwards, what the expressions read.
	*cel.Compiler
	Build  *policy.Build
	Source *policy.Source
	// Tolerant makes an expression that does not compile a warning at load time and
	// an error when it is evaluated, for the engines that accept such a policy.
	Tolerant bool
}

// NewCompiler returns a compiler for the expressions in source.
func NewCompiler(build *policy.Build, source *policy.Source, environment *cel.Environment) *Compiler {
	return &Compiler{Compiler: cel.NewCompiler(environment, build.Probe), Build: build, Source: source}
}

// In returns a compiler for another environment that shares c's variables and reads.
func (c *Compiler) In(environment *cel.Environment) *Compiler {
	other := *c
	other.Compiler = c.Compiler.In(environment)
	return &other
}

// Expression compiles the expression that stands at path.
func (c *Compiler) Expression(path doc.Path, expression string, wanted ...*celgo.Type) *cel.Program {
	program, err := c.Compile(expression, wanted...)
	c.report(path, err)
	c.trace(path, program)
	return program
}

// Variables declares the list of variables at path for all that is compiled after it.
func (c *Compiler) Variables(path doc.Path, variables []admissionv1.Variable) {
	for i, variable := range variables {
		c.report(path.Index(i).Child("expression"), c.Variable(variable.Name, variable.Expression))
		c.traceVariable(path.Index(i), variable.Name)
	}
}

// Conditions compiles the list of match conditions at path.
func (c *Compiler) Conditions(path doc.Path, conditions []admissionv1.MatchCondition) Conditions {
	compiled := make(Conditions, len(conditions))
	for i, condition := range conditions {
		compiled[i] = c.Expression(path.Index(i).Child("expression"), condition.Expression, celgo.BoolType)
	}
	return compiled
}

func (c *Compiler) report(path doc.Path, err error) {
	switch {
	case err == nil:
	case c.Tolerant:
		c.Build.Warnf(c.Source, path, "%v", err)
	default:
		c.Build.Errorf(c.Source, path, "%v", err)
	}
}

// Spec is the lists of a policy, each with the path at which it stands in the source.
// Its variables are declared first, with [Compiler.Variables].
type Spec struct {
	MatchConditions      []admissionv1.MatchCondition
	MatchConditionsPath  doc.Path
	Validations          []admissionv1.Validation
	ValidationsPath      doc.Path
	AuditAnnotations     []admissionv1.AuditAnnotation
	AuditAnnotationsPath doc.Path
	// MessageEnvironment is for message expressions, if it differs from the compiler's:
	// kube-apiserver declares no authorizer there.
	MessageEnvironment *cel.Environment
	// Budget is for the validations and their messages together, and again for the
	// audit annotations. Zero means [cel.EvaluationBudget].
	Budget cel.Budget
}

// Validator compiles a policy, in a [cel.Kubernetes] environment.
func (c *Compiler) Validator(spec Spec) *Validator {
	validator := &Validator{
		conditions: c.Conditions(spec.MatchConditionsPath, spec.MatchConditions),
		budget:     cmp.Or(spec.Budget, cel.EvaluationBudget),
	}
	messages := c
	if spec.MessageEnvironment != nil {
		messages = c.In(spec.MessageEnvironment)
	}
	for i, validation := range spec.Validations {
		path := spec.ValidationsPath.Index(i)
		compiled := check{
			program:  c.Expression(path.Child("expression"), validation.Expression, celgo.BoolType),
			message:  strings.TrimSpace(validation.Message),
			reason:   metav1.StatusReasonInvalid,
			location: c.Source.At(path.Child("expression")),
		}
		if validation.Reason != nil {
			compiled.reason = *validation.Reason
		}
		if validation.MessageExpression != "" {
			validator.explains = true
			compiled.messageProgram = messages.Expression(path.Child("messageExpression"), validation.MessageExpression, celgo.StringType)
		}
		validator.checks = append(validator.checks, compiled)
	}
	for i, audit := range spec.AuditAnnotations {
		path := spec.AuditAnnotationsPath.Index(i).Child("valueExpression")
		program := c.Expression(path, audit.ValueExpression, celgo.StringType, celgo.NullType)
		validator.annotations = append(validator.annotations, annotation{key: audit.Key, program: program})
	}
	return validator
}
