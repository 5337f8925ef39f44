package validation_test

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

func compile(t *testing.T, text string, tolerant bool) (*validation.Validator, *policy.Build) {
	t.Helper()
	build, source := &policy.Build{}, corpustest.Parse(t, text)[0]
	var spec admissionv1.ValidatingAdmissionPolicySpec
	if !build.Decode(source, nil, &spec) {
		t.Fatal(build.Err())
	}
	compiler := validation.NewCompiler(build, source, cel.Kubernetes(cel.Declarations{Authorizer: true}))
	compiler.Tolerant = tolerant
	compiler.Variables(doc.Path{"variables"}, spec.Variables)
	return compiler.Validator(validation.Spec{
		MatchConditions: spec.MatchConditions, MatchConditionsPath: doc.Path{"matchConditions"},
		Validations: spec.Validations, ValidationsPath: doc.Path{"validations"},
		AuditAnnotations: spec.AuditAnnotations, AuditAnnotationsPath: doc.Path{"auditAnnotations"},
		MessageEnvironment: cel.Kubernetes(cel.Declarations{}), Budget: cel.ExpressionBudget,
	}), build
}

func configMap(t *testing.T) cel.Input {
	namespace := corpustest.Object(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, ownerReferences: [{name: x}]}}")
	object := corpustest.Object(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}")
	object["long"] = strings.Repeat("a", 6000)
	return cel.NewInput(policy.NewRequest(inventory.New(namespace).World(), policy.Create, object))
}

func TestValidate(t *testing.T) {
	const outOfBudget = "validation failed due to running out of cost budget, no further validation rules will be run"
	for name, test := range map[string]struct{ spec, want string }{
		"all validations run": {`validations: [{expression: "false", message: " a "}, {expression: "true"}, {expression: " 1 > 2 "}]`, "a|failed expression: 1 > 2"},
		"message expression":  {`validations: [{expression: "false", message: m, messageExpression: "' ' + object.kind"}]`, "ConfigMap"},
		"unusable messages": {`validations: [{expression: "false", message: failing, messageExpression: "'' + object.gone"}, {expression: "false", message: blank, messageExpression: "' '"},
			{expression: "false", message: lines, messageExpression: "'a\\nb'"}, {expression: "false", message: long, messageExpression: "'' + object.long"}]`, "failing|blank|lines|long"},
		"no authorizer behind a message": {`{variables: [{name: failed, expression: "authorizer.path('/').check('get').errored()"}],
			validations: [{expression: "!variables.failed", message: m, messageExpression: "string(variables.failed)"}]}`, "m"},
		"message over budget fails a pass": {`validations: [{expression: "true", messageExpression: "string(lists.range(3).all(i, object.long.contains(object.long)))"}]`,
			"error: failed messageExpression: " + outOfBudget},
		"budget is shared": {`validations: [{expression: "!object.long.contains(object.long)"}, {expression: "object.long.contains(object.long)"}, {expression: "object.long.contains(object.long)"}]`,
			"error: " + outOfBudget},
		"variables are charged again": {`{variables: [{name: v, expression: "object.long.contains(object.long) && object.long.contains(object.long)"}],
			validations: [{expression: "variables.v", messageExpression: "string(variables.v)"}]}`, "error: failed messageExpression: " + outOfBudget},
		"false condition outweighs an error": {`{matchConditions: [{expression: "object.gone == 1"}, {expression: "false"}], validations: [{expression: "false"}]}`, "unmatched"},
		"failing condition":                  {`matchConditions: [{expression: "object.gone == 1"}]`, "error: expression 'object.gone == 1' resulted in error: no such key: gone|unmatched"},
		"namespace in each group": {`{matchConditions: [{expression: "namespaceObject == null"}], validations: [{expression: "!has(dyn(namespaceObject.metadata).ownerReferences)"}],
			auditAnnotations: [{key: k, valueExpression: "string(dyn(namespaceObject.metadata).ownerReferences[0].name)"}, {key: none, valueExpression: "null"}]}`, "x"},
	} {
		validator, build := compile(t, strings.ReplaceAll(test.spec, "\t", " "), false)
		if err := build.Err(); err != nil {
			t.Fatal(name, err)
		}
		result := validator.Validate(t.Context(), configMap(t))
		got := lines(result)
		if result.Unmatched {
			got = append(got, "unmatched")
		}
		if strings.Join(got, "|") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestFaultsHaveTheirLine(t *testing.T) {
	const spec = "validations:\n- expression: 'false'\n  reason: Forbidden\n  messageExpression: string(authorizer)\n- expression: '1'\n"
	_, build := compile(t, spec, false)
	for _, want := range []string{"test.yaml:4: validations[0].messageExpression: compilation failed", "test.yaml:5: validations[1].expression: must evaluate to bool but got int"} {
		if err := build.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	validator, build := compile(t, spec, true)
	failures := validator.Validate(t.Context(), configMap(t)).Failures
	if build.Failed() || len(failures) != 2 || failures[0].Reason != "Forbidden" || failures[0].Location.Line != 2 ||
		failures[1].Message != "compilation error: must evaluate to bool but got int" {
		t.Errorf("tolerant: %v, %+v", build.Err(), failures)
	}
}

func TestAPassAllocatesNothing(t *testing.T) {
	validator, _ := compile(t, `{variables: [{name: name, expression: object.metadata.name}], validations: [{expression: "variables.name in ['a']", messageExpression: "'bad ' + variables.name"}]}`, false)
	ctx, input := t.Context(), configMap(t)
	if allocations := testing.AllocsPerRun(100, func() { validator.Validate(ctx, input) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
