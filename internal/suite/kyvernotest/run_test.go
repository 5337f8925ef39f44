package kyvernotest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

// run returns the status of each case, and all that was said about the run.
func run(t *testing.T, test string, options kyvernotest.Options) (statuses, said string) {
	t.Helper()
	folder := t.TempDir()
	file := filepath.Join(folder, kyvernotest.FileName)
	archive, err := txtar.ParseFile("testdata/files.txtar")
	if err == nil {
		err = txtar.Write(archive, folder)
	}
	if err == nil {
		err = os.WriteFile(file, []byte(test), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	result, err := kyvernotest.Run(t.Context(), file, options)
	if err != nil {
		return "error", err.Error()
	}
	for _, c := range result.Cases {
		statuses, said = statuses+" "+string(c.Status), said+fmt.Sprintf("%s/%s: %s\n", c.Expected, c.Actual, c.Message)
	}
	return strings.TrimSpace(statuses), said + fmt.Sprint(result.Warnings)
}

func TestRun(t *testing.T) {
	with := func(policies, fields string, results ...string) string {
		return fmt.Sprintf("policies: [%s]\nresources: [pods.yaml]\n%s\nresults: [{%s}]", policies, fields, strings.Join(results, "}, {"))
	}
	team := func(result string) string { return with("team.yaml", "", "policy: team, "+result) }
	stamp := func(fields string) string {
		return with("stamp.yaml", "", "policy: stamp, resources: [bad], result: pass, "+fields)
	}
	lookup := func(rule, fields, result string) string {
		return with("lookups.yaml", fields, "policy: lookups, resources: [bad], rule: "+rule+", result: "+result)
	}
	const service = "apiCallResponses: [{url: 'https://service.invalid/a', response: {body: {count: 1}}}]"
	for name, test := range map[string]struct{ file, statuses, said string }{
		"met":                       {team("rule: label, resources: [shop/bad], result: fail"), "pass", ""},
		"not met":                   {team("resources: [good, bad], result: pass"), "pass fail", "pass/fail: validation error: no team"},
		"by specification":          {team("resourceSpecs: [{version: v1, kind: Pod, namespace: shop, name: bad}], result: fail"), "pass", ""},
		"unknown rule":              {team("rule: lable, resources: [bad], result: skip"), "vacuous", `no rule "lable"; did you mean "label"?`},
		"unknown resource":          {team("resources: [bad, goood], result: fail"), "vacuous pass", `did you mean "good"?`},
		"unknown policy":            {with("team.yaml", "", "policy: teams, resources: [bad], result: fail"), "fail", `no policy "teams"`},
		"never matched":             {team("resources: [web], result: fail"), "vacuous", "does not match"},
		"must not match":            {team("resources: [web, bad], result: skip"), "pass fail", ""},
		"namesake of another kind":  {"{policies: [team.yaml], resources: [pods.yaml, namesakes.yaml], results: [{policy: team, kind: Deployment, rule: autogen-label, resources: [web], result: pass}]}", "pass", ""},
		"nothing to clone":          {with("effects.yaml", "", "policy: effects, rule: copy, resources: [web], result: pass"), "vacuous", "no cloneSourceResource"},
		"no result":                 {team("resources: [bad]"), "error", "kyverno-test.yaml:4: results[0]: result is missing"},
		"misspelt result":           {team("result: fial"), "error", `did you mean "fail"?`},
		"misspelt field":            {team("result: fail, operaton: DELETE"), "error", `did you mean "operation"?`},
		"missing file":              {with("absent.yaml", "", "policy: team, result: pass"), "error", "absent.yaml"},
		"broken policy":             {with("broken.yaml", "", "policy: broken, result: pass"), "error", "broken.yaml:1"},
		"broken but unused policy":  {with("broken.yaml, team.yaml", "", "policy: team, resources: [good], result: pass"), "pass", "broken.yaml:1"},
		"exception":                 {with("team.yaml", "exceptions: [exception.yaml]", "policy: team, resources: [bad], result: skip"), "pass", ""},
		"exception among policies":  {with("team.yaml, exception.yaml", "", "policy: team, resources: [bad], result: fail"), "pass", "counts only if"},
		"validation after mutation": {with("team.yaml, stamp.yaml", "", "policy: team, resources: [bad], result: pass"), "pass", ""},
		"patched":                   {stamp("patchedResources: stamped.yaml"), "pass", ""},
		"patched otherwise":         {stamp("patchedResources: misstamped.yaml"), "fail", "-    team: other\n+    team: none"},
		"not in the patched file":   {stamp("patchedResources: secret.yaml"), "vacuous", "not found in manifest"},
		"required in that file":     {stamp("patchedResources: secret.yaml, failOnMissingResources: true"), "fail", "not found in manifest"},
		"cloned": {with("effects.yaml", "",
			"policy: effects, rule: copy, resources: [web], result: pass, cloneSourceResource: secret.yaml, generatedResource: secrets-after.yaml",
			"policy: effects, rule: copy, resources: [web], result: pass, generatedResources: [secret.yaml]"), "pass fail", ""},
		"target": {with("effects.yaml", "targetResources: [secret.yaml]",
			"policy: effects, rule: touch, resources: [vault/key], result: pass, patchedResources: secrets-after.yaml",
			"policy: effects, rule: touch, resources: [vault/key], result: pass, patchedResources: secret.yaml"), "pass fail", "by: web"},
		"no cluster to call":   {lookup("api", "targetResources: [secret.yaml]", "pass"), "pass", ""},
		"no ConfigMap to read": {lookup("configmap", "", "pass"), "pass", ""},
		"cluster resources":    {lookup("api", "clusterResources: [cluster.yaml]", "fail"), "pass", ""},
		"canned API path":      {lookup("api", "apiCallResponses: [{urlPath: /api/v1/secrets, response: {body: {items: [1]}}}]", "fail"), "pass", ""},
		"canned refusal":       {lookup("api", "apiCallResponses: [{urlPath: /api/v1/secrets, response: {statusCode: 403, body: {}}}]", "error"), "pass", ""},
		"canned service":       {lookup("service", service, "fail"), "pass", ""},
		"canned without URL":   {lookup("service", "apiCallResponses: [{response: {body: {}}}]", "fail"), "error", "exactly one of url and urlPath"},
		"rule values":          {lookup("api", "values: {policies: [{name: lookups, rules: [{name: api, values: {found: 1}}]}]}", "fail"), "pass", ""},
		"global context":       {lookup("global", "globalContextEntries: [{name: secrets, resourceFiles: [secret.yaml], projections: [{name: count, path: length(@)}]}]", "fail"), "pass", ""},
		"user, operation and Namespace": {
			lookup("who", "userInfo: intern.yaml\nvalues: {namespaceSelector: [{name: shop, labels: {tier: prod}}]}", "fail, operation: DELETE"), "pass", "",
		},
		"CEL ignores rule":   {with("cel.yaml", service, "policy: cel, rule: any, resources: [web], result: pass"), "pass", ""},
		"CEL does not match": {with("cel.yaml", service, "policy: cel, resources: [good], result: pass"), "fail", "does not match"},
		"JSON payload":       {with("cel.yaml", "jsonPayload: ./data/payload.json", "policy: json, resources: [data/payload.json], result: fail"), "pass", ""},
		"any binding denies": {with("native.yaml", "paramResources: [secrets-after.yaml]", "policy: native, resources: [good], result: fail"), "pass", ""},
		"beyond constraints": {with("native.yaml", "paramResources: [secrets-after.yaml]", "policy: native, resources: [web], result: fail"), "pass", "a cluster would not check it"},
		"authorization":      {with("cel.yaml", "envoyPayloads: [a.json]", "policy: cel, result: pass"), "error", "not supported"},
		"older schema": {
			"name: old\npolicies: [team.yaml]\nresources: [namesakes.yaml]\nresults:\n" +
				"- {policy: team, rule: label, resource: web, kind: Pod, status: fail}\n- {policy: team, rule: label, resource: web, kind: Deployment, result: pass}",
			"pass pass", "",
		},
		"checks": {
			"policies: [team.yaml]\nresources: [pods.yaml]\nchecks:\n- {match: {resource: {metadata: {name: bad}}}, assert: {status: fail, \"(contains(message, 'no team'))\": true}}\n" +
				"- {match: {rule: {name: label}}, error: {status: fail}}\n- {match: {policy: {kind: Policy}}, assert: {status: pass}}",
			"pass pass fail vacuous", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if statuses, said := run(t, test.file, kyvernotest.Options{}); statuses != test.statuses || !strings.Contains(said, test.said) {
				t.Errorf("got %s, want %s with %q:\n%s", statuses, test.statuses, test.said, said)
			}
		})
	}
}

func TestSelectors(t *testing.T) {
	const file = "policies: [team.yaml]\nresources: [pods.yaml]\nresults: [{policy: team, resources: [good, bad], result: pass}, {policy: other, result: pass}]"
	if statuses, said := run(t, file, kyvernotest.Options{Policies: []string{"t*"}, Resources: []string{"go*"}}); statuses != "pass skipped" {
		t.Errorf("got %s: %s", statuses, said)
	}
}
