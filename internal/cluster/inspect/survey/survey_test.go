package survey_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

func compile(t *testing.T, text string) []*policy.Rule {
	t.Helper()
	set, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return set.Rules
}

func classic(rule string) string {
	return `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {background: false, rules: [{name: r, ` + rule + `}]}}`
}

func celSpec(rule, expression string) string {
	return `metadata: {name: p}, spec: {matchConstraints: {resourceRules: [{operations: [CREATE], ` + rule + `}]}, validations: [{expression: "` + expression + `"}]}}`
}

func kyvernoCEL(rule, expression string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, ` + celSpec(rule, expression)
}

func native(rule, expression string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, ` + celSpec(rule, expression) + `
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: p, validationActions: [Deny]}}`
}

func gatekeeper(kinds, code string) string {
	return `{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: k},
  spec: {crd: {spec: {names: {kind: K}}}, targets: [{target: admission.k8s.gatekeeper.sh, ` + code + `}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: K, metadata: {name: p}, spec: {match: {kinds: [` + kinds + `]}}}`
}

func rego(body string) string { return `rego: 'package k violation[{"msg": "no"}] { ` + body + ` }'` }

func TestRulesThatNeedTheUserAreSkipped(t *testing.T) {
	const (
		match     = `match: {any: [{resources: {kinds: [ConfigMap]}}]}, `
		resources = `apiGroups: [""], apiVersions: [v1], resources: [configmaps]`
		kinds     = `{apiGroups: [""], kinds: [ConfigMap]}`
	)
	denyIf := func(key string) string {
		return classic(match + `validate: {deny: {conditions: {all: [{key: "{{ ` + key + ` }}", operator: Equals, value: ann}]}}}`)
	}
	for text, needsUser := range map[string]bool{
		classic(`match: {any: [{resources: {kinds: [ConfigMap]}, subjects: [{kind: User, name: ann}]}]}, validate: {deny: {}}`): true,
		classic(match + `exclude: {any: [{clusterRoles: [admin]}]}, validate: {deny: {}}`):                                      true,
		classic(match + `validate: {cel: {expressions: [{expression: "request.userInfo.username != 'ann'"}]}}`):                 true,
		classic(match + `reportProperties: {by: "{{ request.userInfo.username }}"}, validate: {deny: {}}`):                      false,
		denyIf("request.userInfo.username"):                                   true,
		denyIf("serviceAccountName"):                                          true,
		denyIf("request.object.data.userInfo"):                                false,
		kyvernoCEL(resources, "request.userInfo.username != 'ann'"):           true,
		kyvernoCEL(resources, "object.data.userInfo != 'ann'"):                false,
		native(resources, "request.?userInfo.?username.orValue('') == ''"):    true,
		native(resources, "authorizer.path('/').check('get').allowed()"):      true,
		native(resources, "authorizer.requestResource.check('x').allowed()"):  true,
		gatekeeper(kinds, rego(`input.review.userInfo.username == "ann"`)):    true,
		gatekeeper(kinds, rego(`input.review.object.data.userInfo == "ann"`)): false,
		gatekeeper(kinds, `code: [{engine: K8sNativeValidation, source: {validations: [{expression: "request.userInfo.username != 'ann'"}]}}]`): true,
	} {
		examiner := survey.Examiner{World: inventory.New().World(), Timeout: time.Minute}
		decide := func(kind string) []policy.Result {
			results, err := examiner.By(compile(t, text))(t.Context(), corpustest.Object(t, `{apiVersion: v1, kind: `+kind+`, metadata: {name: a, namespace: b}, data: {userInfo: ann}}`))
			if err != nil {
				t.Fatal(err)
			}
			return results
		}
		want := map[bool]string{true: "skip user-required", false: "violation "}[needsUser]
		if got := decide("ConfigMap"); len(got) != 1 || fmt.Sprint(got[0].Decision, " ", got[0].Reason) != want {
			t.Errorf("%s\ngot %+v, want %s", text, got, want)
		}
		if got := decide("Secret"); len(got) > 0 {
			t.Errorf("%s\nhas %+v for an object that it does not match", text, got)
		}
		if examiner.User.Username = "ann"; decide("ConfigMap")[0].Reason == policy.UserRequired {
			t.Errorf("%s\nis skipped although there is a user", text)
		}
	}
}

func TestAnUnansweredCoreGroupIsAGap(t *testing.T) {
	rules := compile(t, native(`apiGroups: [""], apiVersions: [v1], resources: [services]`, "true"))
	if _, gaps := survey.Kinds(&inspect.API{Unanswered: []string{"v1"}}, rules); len(gaps) != 1 || gaps[0].Group != "" {
		t.Errorf("got the gaps %v, want one for the core group", gaps)
	}
}

func TestKinds(t *testing.T) {
	api := &inspect.API{Unanswered: []string{"down.example/v1"}, Stored: []kube.Type{
		{Kind: "Event", Resource: "events", Namespaced: true, Versions: []string{"v1"}},
		{Kind: "Service", Resource: "services", Namespaced: true, Versions: []string{"v1"}},
		{Group: "autoscaling", Kind: "HorizontalPodAutoscaler", Resource: "horizontalpodautoscalers", Namespaced: true, Versions: []string{"v2", "v1"}},
		{Group: "serving.example", Kind: "Service", Resource: "services", Namespaced: true, Versions: []string{"v1"}},
		{Group: "wgpolicyk8s.io", Kind: "PolicyReport", Resource: "policyreports", Namespaced: true, Versions: []string{"v1alpha2"}},
	}}
	denying := func(resources string) string {
		return classic(`match: {any: [{resources: ` + resources + `}]}, validate: {deny: {}}`)
	}
	narrowed := strings.Replace(native(`apiGroups: [""], apiVersions: [v1], resources: ["*"]`, "true"), "[Deny]",
		`[Deny], matchResources: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}`, 1)
	for text, want := range map[string]string{
		narrowed:                      "/v1/services",
		denying(`{kinds: [Service]}`): "/v1/services serving.example/v1/services",
		denying(`{kinds: [Event]}`):   "/v1/events",
		denying(`{kinds: [autoscaling/v1/HorizontalPodAutoscaler]}`):                    "autoscaling/v1/horizontalpodautoscalers",
		denying(`{kinds: [Service/status]}`):                                            "",
		denying(`{kinds: [Service], operations: [DELETE]}`):                             "",
		gatekeeper(`{apiGroups: [""], kinds: [Service]}`, rego("true")):                 "/v1/services",
		gatekeeper("", rego("true")):                                                    "/v1/services autoscaling/v2/horizontalpodautoscalers serving.example/v1/services down.example?",
		native(`apiGroups: [down.example], apiVersions: [v1], resources: [a]`, "true"):  "down.example?",
		native(`apiGroups: [autoscaling], apiVersions: [v0], resources: ["*"]`, "true"): "autoscaling/v2/horizontalpodautoscalers",
	} {
		kinds, gaps := survey.Kinds(api, compile(t, text))
		var got []string
		for _, kind := range kinds {
			got = append(got, kind.Group+"/"+kind.Listed.Version+"/"+kind.Resource)
		}
		for _, gap := range gaps {
			got = append(got, gap.Group+"?")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\ngot %v, want %s", text, got, want)
		}
	}
}
