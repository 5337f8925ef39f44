package validation_test

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/celtest"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

var rounds = flag.Uint64("rounds", 60, "the number of policies to compare with kube-apiserver's validator")

// goValue matches the ends of the few errors that show a Go type or print a map.
var goValue = regexp.MustCompile(`(invalid qualifier type|got '|range type|non-optional value|invalid input|not optional|no such key: [\[{]).*`)

func generatePolicy(g *celtest.Generator) (variables []admissionv1.Variable, spec validation.Spec) {
	for i := range 1 + g.IntN(3) {
		name := fmt.Sprint("v", i)
		variables = append(variables, admissionv1.Variable{Name: name, Expression: g.Any(1 + g.IntN(2))})
		g.Variables = append(g.Variables, name, name)
	}
	useVariable := func() string { return "variables." + g.Variables[g.IntN(len(g.Variables))] }
	if g.IntN(4) == 0 {
		spec.MatchConditions = []admissionv1.MatchCondition{{Expression: g.Bool(1) + " == true"}, {Expression: g.Bool(0) + " != false"}}
	}
	for range 1 + g.IntN(3) {
		spec.Validations = append(spec.Validations, admissionv1.Validation{
			Expression:        fmt.Sprintf("(dyn(%s) != 1 || true) && %s", useVariable(), g.Bool(2)),
			MessageExpression: fmt.Sprintf("(dyn(%s) != 1 || true ? 'm' : '') + %s", useVariable(), g.Text(1)),
		})
	}
	if g.IntN(4) == 0 {
		spec.AuditAnnotations = []admissionv1.AuditAnnotation{{Key: "key", ValueExpression: "'' + " + g.Text(2)}}
	}
	return variables, spec
}

func apiserverValidator(t *testing.T, variables []admissionv1.Variable, spec validation.Spec) validating.Validator {
	compiler, err := admissioncel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		t.Fatal(err)
	}
	declarations := admissioncel.OptionalVariableDeclarations{HasParams: true}
	for _, v := range variables {
		compiler.CompileAndStoreVariable(&validating.Variable{Name: v.Name, Expression: v.Expression}, declarations, environment.StoredExpressions)
	}
	var conditions, checks, messages, annotations []admissioncel.ExpressionAccessor
	for _, condition := range spec.MatchConditions {
		conditions = append(conditions, &matchconditions.MatchCondition{Expression: condition.Expression})
	}
	for _, v := range spec.Validations {
		checks = append(checks, &validating.ValidationCondition{Expression: v.Expression})
		messages = append(messages, &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression})
	}
	for _, audit := range spec.AuditAnnotations {
		annotations = append(annotations, &validating.AuditAnnotationCondition{Key: audit.Key, ValueExpression: audit.ValueExpression})
	}
	compile := func(expressions []admissioncel.ExpressionAccessor) admissioncel.ConditionEvaluator {
		return compiler.CompileCondition(expressions, declarations, environment.StoredExpressions)
	}
	return validating.NewValidator(compile(checks), matchconditions.NewMatcher(compile(conditions), nil, "", "", ""), compile(annotations), compile(messages), nil, nil)
}

func apiserverLines(t *testing.T, validator validating.Validator, object, params doc.Object, budget int) (lines []string) {
	subject := &unstructured.Unstructured{Object: object}
	attributes := &admission.VersionedAttributes{
		Attributes:      admission.NewAttributesRecord(subject, nil, schema.GroupVersionKind{}, "", "", schema.GroupVersionResource{}, "", admission.Create, nil, false, nil),
		VersionedObject: admission.NewLazyObject(subject),
	}
	result := validator.Validate(t.Context(), schema.GroupVersionResource{}, attributes, &unstructured.Unstructured{Object: params}, nil, int64(budget), nil)
	for _, decision := range result.Decisions {
		if decision.Action == validating.ActionDeny {
			lines = append(lines, line(decision.Evaluation == validating.EvalError, decision.Message))
		}
	}
	for _, annotation := range result.AuditAnnotations {
		if annotation.Action != validating.AuditAnnotationActionExclude {
			lines = append(lines, line(annotation.Error != "", cmp.Or(annotation.Error, annotation.Value)))
		}
	}
	return lines
}

func lines(result validation.Result) (lines []string) {
	for _, failure := range result.Failures {
		lines = append(lines, line(failure.Err != nil, failure.Message))
	}
	for _, annotation := range result.Annotations {
		if annotation.Err != nil {
			annotation.Value = annotation.Err.Error()
		}
		lines = append(lines, line(annotation.Err != nil, annotation.Value))
	}
	return lines
}

func line(isError bool, text string) string {
	if isError {
		return "error: " + goValue.ReplaceAllString(text, "$1")
	}
	return text
}

// The budgets are tried one by one up to what a policy needs, so an error of one unit of cost shows.
func TestAgreesWithAPIServerAtEveryBudget(t *testing.T) {
	verdicts := map[string]bool{}
	for seed := range *rounds {
		generator := celtest.New(seed)
		variables, spec := generatePolicy(generator)
		compiler := validation.NewCompiler(&policy.Build{}, &policy.Source{}, cel.Kubernetes(cel.Declarations{Params: true}))
		compiler.Variables(nil, variables)
		validator := compiler.Validator(spec)
		if strings.Contains(fmt.Sprint(compiler.Build.Err()), "internal error") {
			// kube-apiserver's compiler would panic.
			continue
		}
		reference := apiserverValidator(t, variables, spec)
		object, params := generator.Object(), generator.Object()
		input := cel.Input{Request: &policy.Request{Operation: policy.Create}, Object: object, Params: params}
		ample := apiserverLines(t, reference, object, params, int(cel.EvaluationBudget))
		for budget, spare := 1, 3; spare > 0 && budget < 300; budget++ {
			want := apiserverLines(t, reference, object, params, budget)
			got := lines(validator.WithBudget(cel.Budget(budget)).Validate(t.Context(), input))
			// kube-apiserver visits a map in random order, of which ours is one.
			for retry := 0; retry < 2000 && !slices.Equal(got, want); retry++ {
				want = apiserverLines(t, reference, object, params, budget)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, budget %d: %+v\n%+v\n got %q\nwant %q", seed, budget, variables, spec, got, want)
			}
			if verdicts[fmt.Sprint(want)] = true; slices.Equal(want, ample) {
				spare--
			}
		}
	}
	if len(verdicts) < int(*rounds) {
		t.Errorf("saw only %d different verdicts", len(verdicts))
	}
}
