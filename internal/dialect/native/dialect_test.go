package native_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/native"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: {a: x}}`
	anything  = `matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]}`
)

func TestUnboundPolicyAndOrphanBindingOnlyWarn(t *testing.T) {
	text := vap(anyConfigMap, alwaysTrue) + strings.Replace(vapBinding(`validationActions: [Deny]`), "policyName: p", "policyName: q", 1)
	set, err := load.New(native.New()).Load(corpustest.Parse(t, text))
	warnings := fmt.Sprint(set.Warnings)
	if err != nil || len(set.Rules) != 0 || !strings.Contains(warnings, "no ValidatingAdmissionPolicyBinding names it") ||
		!strings.Contains(warnings, `there is no ValidatingAdmissionPolicy "q"; did you mean "p"?`) {
		t.Errorf("got %d rules, %v, %s", len(set.Rules), err, warnings)
	}
}

func TestEachBindingIsARule(t *testing.T) {
	second := strings.Replace(vapBinding(`validationActions: [Audit, Warn]`, `paramRef: {name: a, parameterNotFoundAction: Allow}`,
		`matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop, zone: indoor}}}`), "name: p}", "name: second}", 1)
	text := vap(anyConfigMap, alwaysTrue, `paramKind: {apiVersion: v1, kind: Secret}`) + vapBinding(`validationActions: [Deny]`) + second
	var got []string
	for _, rule := range loadOffline(t, corpustest.Parse(t, text)).rules {
		got = append(got, fmt.Sprintln(rule.Name, rule.Action, rule.Scope.Resources, rule.Scope.Namespaces, rule.Reads.Kinds))
	}
	if want := []string{"p deny [configmaps] [] []\n", "second warn [configmaps] [shop] [Namespace Secret]\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReviewsAndPoliciesAreExempt(t *testing.T) {
	loaded := loadOffline(t, corpustest.Parse(t, vap(anything, `validations: [{expression: "false"}]`)+vapBinding(`validationActions: [Deny]`)))
	for kind, denied := range map[string]bool{
		"authentication.k8s.io/v1 TokenReview":                           false,
		"authorization.k8s.io/v1 SubjectAccessReview":                    false,
		"admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy":      false,
		"admissionregistration.k8s.io/v1 MutatingAdmissionPolicyBinding": false,
		"admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration": true,
	} {
		version, name, _ := strings.Cut(kind, " ")
		if verdict := loaded.Run(t.Context(), loaded.creation(t, doc.Object{"apiVersion": version, "kind": name})); verdict.Denied() != denied {
			t.Errorf("%s: denied is %v", kind, !denied)
		}
	}
}

func TestAuditAnnotations(t *testing.T) {
	loaded := loadOffline(t, corpustest.Parse(t, vap(anyConfigMap, `validations: [{expression: "true"}, {expression: "false", message: noted}]`,
		`auditAnnotations: [{key: long, valueExpression: "string(object.data.a)"}, {key: none, valueExpression: "null"}]`)+vapBinding(`validationActions: [Audit]`)))
	object := doc.Set(corpustest.Object(t, configMap), doc.Path{"data", "a"}, strings.Repeat("x", 11<<10))
	got := loaded.Run(t.Context(), loaded.creation(t, object)).Results[0].AuditAnnotations
	if !maps.Equal(got, map[string]string{
		"p/long": strings.Repeat("x", 10<<10),
		"validation.policy.admission.k8s.io/validation_failure": `[{"message":"noted","policy":"p","binding":"p","expressionIndex":1,"validationActions":["Audit"]}]`,
	}) {
		t.Errorf("got %v", got)
	}
}

func TestDeletion(t *testing.T) {
	loaded := loadOffline(t, corpustest.Parse(t, vap(anyConfigMap, `validations: [{expression: "object != null", messageExpression: "'keep ' + oldObject.metadata.name"}]`)+
		vapBinding(`validationActions: [Deny]`)+mutating(anyConfigMap, `reinvocationPolicy: Never`, noPatch)+mutatingBinding()))
	verdict := loaded.Run(t.Context(), policy.NewRequest(loaded.world, policy.Delete, corpustest.Object(t, configMap)))
	if got := summary(verdict); got != "skip\nviolation deny keep a" {
		t.Errorf("got %q", got)
	}
}

func TestMutationKeepsFieldsOfANewerServer(t *testing.T) {
	loaded := loadOffline(t, corpustest.Parse(t, mutatingBinding()+mutating(anyConfigMap, `reinvocationPolicy: Never`,
		`mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/b', value: 'new'}]"}}]`)))
	object := doc.Set(corpustest.Object(t, configMap), doc.Path{"novelty"}, true)
	if got := loaded.Run(t.Context(), policy.NewRequest(loaded.world, policy.Create, object)).Object; !doc.Equal(got, doc.Set(object, doc.Path{"data", "b"}, "new")) {
		t.Errorf("got %v", got)
	}
}

func TestOnlyAPolicyThatRanIsReinvoked(t *testing.T) {
	set := func(data string) string {
		return `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: ` + data + `}"}}]`
	}
	later := strings.NewReplacer("name: p", "name: q", "Name: p", "Name: q").Replace(
		mutating(anyConfigMap, `reinvocationPolicy: Never`, set("{'b': 'new'}")) + mutatingBinding())
	for condition, want := range map[string]string{"true": "new", "has(object.data.b)": "x"} {
		loaded := loadOffline(t, corpustest.Parse(t, later+mutatingBinding()+mutating(anyConfigMap, `reinvocationPolicy: IfNeeded`,
			`matchConditions: [{name: a, expression: "`+condition+`"}]`, set("{'a': object.data.?b.orValue('x')}"))))
		verdict := loaded.Run(t.Context(), loaded.creation(t, corpustest.Object(t, configMap)))
		if got := doc.Get[string](verdict.Object, "data", "a"); got != want {
			t.Errorf("under the condition %s got %q, want %q", condition, got, want)
		}
	}
}

func TestAsKyvernoCLI(t *testing.T) {
	const params = "---\n{apiVersion: v1, kind: Secret, metadata: {name: one, namespace: far}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: two}}\n"
	withParams := func(expression string) string {
		return params + vap(anyConfigMap, `paramKind: {apiVersion: v1, kind: Secret}`, `validations: [{expression: "`+expression+`"}]`)
	}
	for text, want := range map[string]string{
		vap(anyConfigMap, `validations: [{expression: "false", message: unbound}]`):                                                           "violation deny unbound",
		mutating(anyConfigMap, noPatch):                                                                                                       "allow",
		withParams("params.metadata.namespace == 'far'") + vapBinding(`paramRef: {name: one}`):                                                "allow",
		withParams("size(params.items) == 2") + vapBinding(`paramRef: {selector: {}}`):                                                        "allow",
		vap(anyConfigMap, alwaysTrue, `variables: [{name: a, expression: "false"}]`, `matchConditions: [{name: a, expression: variables.a}]`): "skip match conditions aren't met",
	} {
		loader := load.New(&native.Dialect{Unbound: true})
		loader.Lenient = true
		loaded := loadWith(t, loader, corpustest.Parse(t, text))
		request := policy.NewRequest(loaded.world, policy.Create, corpustest.Object(t, configMap))
		request.Origin = policy.KyvernoCLI
		if got := summary(loaded.Run(t.Context(), request)); got != want {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
}

func BenchmarkPassingPolicy(b *testing.B) {
	loaded := loadOffline(b, corpustest.Parse(b, "---\n"+configMap+"\n"+
		vap(anyConfigMap, `paramKind: {apiVersion: v1, kind: ConfigMap}`, `validations: [{expression: "object.data.a == params.data.a"}]`)+
		vapBinding(`validationActions: [Deny]`, `paramRef: {name: a, parameterNotFoundAction: Deny}`)))
	request, ctx := loaded.creation(b, corpustest.Object(b, configMap)), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		if outcome := loaded.rules[0].Evaluator.Evaluate(ctx, request); outcome.Decision != policy.Allow {
			b.Fatal(outcome)
		}
	}
}
