package kyvernocel_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/load"
)

func TestRefusals(t *testing.T) {
	for policies, want := range map[string]string{
		validating("evaluation: {mode: Envoy}"):             "the Envoy mode is not supported",
		validating("evaluation: {mode: HTTP}"):              "the HTTP mode is not supported",
		validating(onPods + "validatons: []"):               `unknown field; did you mean "validations"?`,
		validating(onPods + "validationActions: [Enforce]"): `"Enforce" is not one of Deny, Warn, Audit`,
		validating(denies):                                  "at least one resource rule is required",
		requiring("object.spec"):                            "spec.validations[0].expression: must evaluate to bool",
		requiring("[1, 'a'] == []"):                         "expected type 'int' but found 'string'",
		requiring("generator.Apply('x', [])"):               "undeclared reference to 'generator'",
		strings.Replace(requiring("true"), "/v1", "/v7", 1): `"v7" is not one of`,

		validating(onPods + `variables: [{name: a, expression: "true"}], matchConditions: [{name: c, expression: variables.a}]`):    "undefined field 'a'",
		requiring("true") + exceptionTo("ValidatingPolicy", "name: a", `matchConditions: [{name: c, expression: "1 +"}]`):           "test.yaml:4: spec.matchConditions[0]",
		document("NamespacedValidatingPolicy", onPods+`variables: [{name: a, expression: "http.Get('')"}]`):                         "http.* is not allowed in namespaced policies",
		document("NamespacedValidatingPolicy", onPods+`variables: [{name: a, expression: "resource.List('v1', 'pods', 'vault')"}]`): "no matching overload",

		exceptionTo("ValidatingPolicy", "name: a", "evaluationMode: Envoy"):                                "the Envoy mode is not supported",
		document("ImageValidatingPolicy", onPods+`matchImageReferences: [{expression: "object == null"}]`): "can read only ref",

		document("GeneratingPolicy", onPods+"generate: [{}]"):            "exactly one of expression or template",
		document("DeletingPolicy", onPods+`schedule: "61 * * * *"`):      "not in proper cron format",
		mutating(onPods + "evaluation: {admission: {enabled: false}}, "): "disabling both admission and mutateExisting",
	} {
		set, err := load.New(dialect()).Load(corpustest.Parse(t, policies))
		if err == nil || !strings.Contains(err.Error(), want) || len(set.Rules) > 0 {
			t.Errorf("%s\ngave %d rules and %v, want %s", policies, len(set.Rules), err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for policies, want := range map[string]string{
		validating(onPods + "autogen: {podControllers: {controllers: [Deployment]}}"): `did you mean "deployments"?`,
		exceptionTo("ValidatingPolcy", "name: a", ""):                                 `did you mean "ValidatingPolicy"?`,
		validating(denies): "at least one resource rule is required",
	} {
		loader := load.New(dialect())
		loader.Lenient = true
		set, err := loader.Load(corpustest.Parse(t, policies))
		if err != nil || len(set.Warnings) != 1 || !strings.Contains(set.Warnings[0].Message, want) {
			t.Errorf("%s\ngave %v and %v, want %s", policies, set.Warnings, err, want)
		}
	}
}

func TestRulesThatMatchNothing(t *testing.T) {
	for operations, want := range map[string]string{"[Create]": `did you mean "CREATE"?`, "[]": "operations are all given"} {
		policies := validating(strings.Replace(onPods, `["*"]`, operations, 1) + denies)
		set, err := load.New(dialect()).Load(corpustest.Parse(t, policies))
		if err != nil || len(set.Warnings) != 1 || !strings.Contains(set.Warnings[0].Message, want) {
			t.Errorf("%s gave %v and %v, want %s", operations, set.Warnings, err, want)
		}
	}
}
