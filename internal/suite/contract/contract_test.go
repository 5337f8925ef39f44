package contract_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/contract"
)

func TestWhatBreaksAContract(t *testing.T) {
	const (
		operations  = "operations: [CREATE, UPDATE]"
		kinds       = "    kinds:\n"
		noOutage    = "  - {name: evaluator-unavailable, expected: availability-policy, fixture: single}\n"
		oldCase     = "results: [{case: retired, fixture: single, decision: violation}]\n"
		notInSystem = "match:\n  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}\n"
	)
	addCase := func(text string) edit { return edit{contractFile, "", "  - " + text + "\n"} }
	accept := func(text string) edit { return edit{contractFile, "", "acceptedLosses: [" + text + "]\n"} }
	silentRego := edit{gatekeeperFile, `least := "unset" {`, `unused := true {`}
	openWebhook := edit{"gatekeeper/webhook.yaml", "failurePolicy: Fail", "failurePolicy: Ignore"}
	ignore := func(file string) edit { return edit{file, "spec:\n", "spec:\n  failurePolicy: Ignore\n"} }

	for name, test := range map[string]struct {
		edits []edit
		want  failures
	}{
		"nothing":         {nil, nil},
		"no fixture":      {[]edit{addCase("{name: x, expected: allow}")}, everywhere("x", "has no fixture")},
		"a lost fixture":  {[]edit{addCase("{name: x, expected: allow, fixture: gone}")}, everywhere("x", `no fixture "gone"`)},
		"a skip":          {[]edit{{contractFile, "orSkip: true, ", ""}}, everywhere("not-critical", "no rule decided")},
		"another reason":  {[]edit{{contractFile, "reason: too-few-replicas", "reason: few-replicas"}}, everywhere("single", "got too-few-replicas")},
		"another message": {[]edit{{contractFile, "at least 2", "at least 3"}}, everywhere("single", "expected a message")},
		"an error for a violation": {
			[]edit{addCase("{name: x, expected: violation, fixture: single, fault: expression-error}")}, everywhere("x", "got execution-failure"),
		},
		"a violation for an error": {[]edit{addCase("{name: x, expected: execution-failure, fixture: single}")}, everywhere("x", "got violation")},
		"an outage that the request never meets": {
			[]edit{addCase("{name: x, expected: availability-policy, fixture: not-critical}")}, everywhere("x", "got skip"),
		},
		"an error that fails open": {
			[]edit{ignore(vapFile), addCase("{name: x, expected: allow, fixture: redundant, fault: missing-parameter}")},
			failures{
				"vap/x": "got execution-failure", "kyverno/x": "got execution-failure", "gatekeeper/x": "got execution-failure",
				"vap/missing-parameter": "is admitted", "vap/expression-error": "is admitted", "vap/evaluator-unavailable": "fail-closed",
			},
		},
		"Kyverno forgives only an outage": {[]edit{ignore(kyvernoFile)}, failures{"kyverno/evaluator-unavailable": "are admitted"}},
		"Rego's silent allow":             {[]edit{silentRego}, failures{"gatekeeper/missing-parameter": "got allow"}},
		"optional parameters":             {[]edit{{vapFile, "NotFoundAction: Deny", "NotFoundAction: Allow"}}, failures{"vap/missing-parameter": "got skip"}},
		"a webhook that fails open":       {[]edit{openWebhook}, failures{"gatekeeper/evaluator-unavailable": "are admitted"}},
		"the same without a case":         {[]edit{openWebhook, {contractFile, noOutage, ""}}, failures{"gatekeeper/availability": "are admitted"}},
		"a budget to fail open":           {[]edit{{contractFile, "fail-closed", "fail-open"}}, everywhere("evaluator-unavailable", "are denied")},
		"latency":                         {[]edit{{contractFile, "1h", "1ns"}}, everywhere("latency", "the budget is 1ns")},
		"another action":                  {[]edit{{contractFile, "action: deny", "action: warn"}}, everywhere("action", "action is deny")},
		"scans":                           {[]edit{{contractFile, "", "scanExisting: true\n"}}, failures{"vap/scanExisting": "cannot"}},
		"a scan turned off": {
			[]edit{
				{contractFile, "", "scanExisting: true\n"}, accept("{check: scanExisting, implementation: vap, because: Kyverno scans}"),
				{kyvernoFile, "spec:\n", "spec:\n  evaluation: {background: {enabled: false}}\n"},
			},
			failures{"kyverno/scanExisting": "turns that off"},
		},
		"another revision": {
			[]edit{{kyvernoFile, "metadata:\n", "metadata:\n  annotations: {sanmon.dev/revision: r0}\n"}}, failures{"kyverno/revision": "policy at r0"},
		},

		"another parameter value": {[]edit{{contractFile, "minReplicas: 2", "minReplicas: 3"}}, everywhere("parameters", ", not 3")},
		"an unknown parameter":    {[]edit{{contractFile, "minReplicas: 2", "maxReplicas: 2"}}, everywhere("parameters", "no parameter maxReplicas")},
		"a ConfigMap that nothing reads": {
			[]edit{{"vap/other.yaml", "", "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {minReplicas: '9'}}"}}, nil,
		},
		"a case's parameters": {
			[]edit{addCase("{name: x, expected: violation, fixture: redundant, parameters: {minReplicas: 4}}")},
			failures{"vap/x": "got allow", "kyverno/x": "got allow"},
		},

		"an operation more":   {[]edit{{vapFile, operations, "operations: ['*']"}}, failures{"vap/match": "also decides DELETE of deployments.apps"}},
		"an operation wanted": {[]edit{{contractFile, operations, "operations: ['*']"}}, everywhere("match", "does not see DELETE of deployments.apps")},
		"no operations named": {[]edit{{contractFile, "  " + operations + "\n", ""}}, nil},
		"a kind more":         {[]edit{{gatekeeperFile, "kinds: [Deployment]", "kinds: [Deployment, StatefulSet]"}}, failures{"gatekeeper/match": "also decides statefulsets.apps"}},
		"a subresource":       {[]edit{{contractFile, "[deployments]", "[deployments, deployments/scale]"}}, everywhere("match", "UPDATE of deployments.apps/scale")},
		"a misspelt resource": {[]edit{{contractFile, "[deployments]", "[deployment]"}}, everywhere("match", `did you mean "deployments"`)},
		"an unserved version": {[]edit{{contractFile, "apiVersions: [v1]", "apiVersions: [v2]"}}, everywhere("match", "none of the apiGroups")},
		"an object selector that the contract lacks": {
			[]edit{{contractFile, "  objectSelector:\n    matchLabels: {tier: critical}\n", ""}}, everywhere("match", "does not see objects without the label tier"),
		},
		"a wider object selector": {
			[]edit{{vapFile, "matchLabels: {tier: critical}", "matchExpressions: [{key: tier, operator: In, values: [critical, gold]}]"}},
			failures{"vap/match": "also decides objects labelled tier=gold"},
		},
		"an excluded namespace": {
			[]edit{{gatekeeperFile, kinds, "    excludedNamespaces: [kube-*]\n" + kinds}}, failures{"gatekeeper/match": "does not see namespaces named kube-x"},
		},
		"an exclusion that two lack": {
			[]edit{{gatekeeperFile, kinds, "    excludedNamespaces: [kube-system]\n" + kinds}, {contractFile, "match:\n", notInSystem}},
			failures{"vap/match": "also decides namespaces named kube-system", "kyverno/match": "also decides namespaces named kube-system"},
		},

		"a dropped case":         {[]edit{{resultsFile, "", oldCase}}, failures{"/retired": "acceptedLosses"}},
		"an accepted drop":       {[]edit{{resultsFile, "", oldCase}, accept("{case: retired, because: ADR-7}")}, nil},
		"an accepted loss":       {[]edit{silentRego, accept("{case: missing-parameter, implementation: gatekeeper, because: ADR-7}")}, nil},
		"another one's accepted": {[]edit{silentRego, accept("{case: missing-parameter, implementation: vap, because: ADR-7}")}, failures{"gatekeeper/missing-parameter": "got allow"}},
		"another policy in the folder": {
			[]edit{{"kyverno/other.yaml", "", `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: other},
  spec: {rules: [{name: never, match: {any: [{resources: {kinds: [Deployment]}}]}, validate: {deny: {}}}]}}`}}, nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := runExample(t, test.edits...)
			if err != nil {
				t.Fatal(err)
			}
			test.want.check(t, result)
		})
	}
}

func TestBadInputIsLocated(t *testing.T) {
	for want, e := range map[string]edit{
		`policy.yaml:16: budgets.latancy: unknown field; did you mean "latency"?`:  {contractFile, "latency:", "latancy:"},
		`policy.yaml:2: version: contract version 2 is not supported`:              {contractFile, "version: 1", "version: 2\nnovelty: true"},
		`policy.yaml:22: cases[0].expected: "alow" is not one of`:                  {contractFile, "expected: allow", "expected: alow"},
		`policy.yaml:22: cases[0].fixture: expected a path or an object`:           {contractFile, "fixture: redundant", "fixture: [redundant]"},
		`policy.yaml:22: not a Kubernetes object: it has no kind`:                  {contractFile, "fixture: redundant", "fixture: {apiVersion: v1}"},
		`policy.yaml:24: cases[2].name: "single" is also the name`:                 {contractFile, "scaled-down", "single"},
		`policy.yaml:24: cases[2].oldObject: its kind, namespace or name differs`:  {contractFile, "oldObject: redundant", "oldObject: not-critical"},
		`policy.yaml:24: cases[2].oldObject: there is no file "gone"`:              {contractFile, "oldObject: redundant", "oldObject: gone"},
		`policy.yaml:16: budgets.latency: "soon" is not a positive duration`:       {contractFile, "1h", "soon"},
		`policy.yaml:29: acceptedLosses[0].because: this is required`:              {contractFile, "", "acceptedLosses: [{case: single}]"},
		`acceptedLosses[0].implementation: "vapp" is not one of`:                   {contractFile, "", "acceptedLosses: [{case: single, implementation: vapp, because: x}]"},
		`policy.yaml:29: implementations.a.path: unknown field; did you mean`:      {contractFile, "", "implementations: {a: {path: ../vap}}"},
		`policy.yaml:29: the implementation a has no policy that runs`:             {contractFile, "", "implementations: {a: ../fixtures}"},
		`policy.yaml:22: cases[0].fixture: expected one object, found 2`:           {"fixtures/redundant.yaml", "", "---\n{apiVersion: v1, kind: Pod}"},
		`results.yaml:1: results[0].decision: allow contradicts the contract`:      {resultsFile, "", "results: [{case: single, decision: allow}]"},
		`results.yaml:1: results[0].reasn: unknown field; did you mean "reason"?`:  {resultsFile, "", "results: [{case: single, reasn: x}]"},
		`results.yaml:1: revision: these are the results of r0`:                    {resultsFile, "", "revision: r0"},
		`results.yaml has no results for "replica-floor"; did you mean "replica-f`: {resultsFile, "", "policyId: replica-flor"},
	} {
		if _, err := runExample(t, e); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestIdleAcceptanceWarns(t *testing.T) {
	result, err := runExample(t, edit{contractFile, "", "acceptedLosses: [{case: single, because: once it failed}]"})
	if err != nil || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0].Message, "remove it") {
		t.Errorf("got %v, %v", result.Warnings, err)
	}
}

// The template tells in its message what it was given.
const echoTemplate = `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: echo}
spec:
  crd: {spec: {names: {kind: Echo}, validation: {openAPIV3Schema: {type: object, properties: {count: {type: integer}}}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package echo
        violation[{"msg": msg}] {
          r := input.review
          msg := sprintf("%v %v by %v, was %v, restarts %v, count %v, secrets %v", [
            r.operation, object.get(r, "subResource", "-"), object.get(r.userInfo, "groups", []),
            object.get(r, ["oldObject", "metadata", "labels", "age"], "-"), object.get(r.object, ["spec", "restartPolicy"], "-"),
            object.get(input, ["parameters", "count"], "-"), [name | data.inventory.namespace[_].v1.Secret[name]]])
        }
`

func TestWrittenContractReachesTheRules(t *testing.T) {
	template := filepath.Join(t.TempDir(), "template.yaml")
	write(t, template, echoTemplate)
	pod := corpustest.Object(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}")
	review := doc.Object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": doc.Object{"operation": "DELETE", "oldObject": pod}}
	text, err := yaml.Marshal(contract.Contract{
		PolicyID: "x", Implementations: map[string]contract.Implementation{"new": {Paths: []string{template}, Engine: "rego"}},
		Cases: []contract.Case{
			{Name: "plain", Expected: contract.Violation, Fixture: contract.Object{Inline: pod}, Message: "CREATE - by [], was -, restarts -, count -, secrets []"},
			{Name: "review", Expected: contract.Violation, Fixture: contract.Object{Inline: review}, Message: "DELETE - by []"},
			{
				Name: "full", Expected: contract.Violation, Fixture: contract.Object{Inline: pod}, Operation: policy.Update, SubResource: "ephemeralcontainers",
				OldObject: contract.Object{Inline: doc.Set(pod, doc.Path{"metadata", "labels", "age"}, "old")},
				User:      authenticationv1.UserInfo{Username: "u", Groups: []string{"g"}}, Parameters: doc.Object{"count": int64(7)}, Defaults: true,
				Inventory: []contract.Object{{Inline: corpustest.Object(t, "{apiVersion: v1, kind: Secret, metadata: {name: s}}")}},
				Message:   `UPDATE ephemeralcontainers by ["g"], was old, restarts Always, count 7, secrets ["s"]`,
			},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	failures{}.check(t, runText(t, string(text)))
}

func TestSavedContractIgnoresTheFolderAbove(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS(filepath.Join(corpustest.Root(), "examples", "replica-floor"))); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(root, "witnesses", "contract.yaml")
	write(t, filepath.Join(root, resultsFile), "results: [{case: another, decision: allow}]")
	write(t, path, "{policyId: replica-floor, implementations: {new: [../vap]}, cases: [{name: w, expected: violation, fixture: ../fixtures/single.yaml}]}")
	result, err := contract.Run(t.Context(), path, contract.Options{})
	if err != nil {
		t.Fatal(err)
	}
	failures{}.check(t, result)
}
