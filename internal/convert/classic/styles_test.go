package classic_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
)

const policyHead = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n background: false\n rules:\n"

func TestStyles(t *testing.T) {
	text, err := os.ReadFile("testdata/styles.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range strings.Split(string(text), "\n- name: ")[1:] {
		name, body, _ := strings.Cut(rule, "\n")
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(body, "  match:") {
				body += "\n  match: {any: [{resources: {kinds: [Pod]}}]}"
			}
			source := policyHead + strings.ReplaceAll(" - name: r\n"+body, "\n", "\n ")
			result := converttest.Text(t, form.KyvernoCEL, *budget, source)
			if refusal := regexp.MustCompile(`#! (\S+)`).FindStringSubmatch(body); refusal != nil {
				before, _, _ := strings.Cut(source, "# here")
				line := 1 + strings.Count(before, "\n")
				if !slices.ContainsFunc(result.Findings, func(f convert.Finding) bool { return f.Refuses() && f.Name == refusal[1] && f.At.Line == line }) {
					t.Errorf("want the refusal %s at line %d, got\n%s", refusal[1], line, converttest.Describe(result))
				}
				return
			}
			if result.Status != convert.Converted {
				t.Fatalf("%s\n%s", converttest.Describe(result), result.YAML)
			}
			t.Logf("%s\n%s", converttest.Describe(result), result.YAML)
			for _, wanted := range regexp.MustCompile(`#= (.+)`).FindAllStringSubmatch(body, -1) {
				if !strings.Contains(strings.Join(strings.Fields(string(result.YAML)), " "), wanted[1]) {
					t.Errorf("the output lacks %s", wanted[1])
				}
			}
		})
	}
}

func TestExceptions(t *testing.T) {
	const source = policyHead + `
 - name: r
   match: {any: [{resources: {kinds: [Pod]}}]}
   validate: {failureAction: Enforce, podSecurity: {level: baseline, version: latest}}
 - name: team
   match: {any: [{resources: {kinds: [Pod]}}]}
   validate: {failureAction: Enforce, pattern: {metadata: {labels: {team: "?*"}}}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: tools, namespace: rules}
spec:
  exceptions: [{policyName: p, ruleNames: [team, autogen-team]}]
  match: {any: [{resources: {kinds: [Pod, Deployment], namespaces: ["tools-*"], names: ["debug*"]}}]}
  conditions: {any: [{key: "{{ request.object.metadata.labels.ticket }}", operator: Equals, value: "OPS-*"}]}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: agents, namespace: rules}
spec:
  exceptions: [{policyName: p, ruleNames: ["*r"]}]
  match: {any: [{resources: {namespaces: [agents]}}]}
  podSecurity: [{controlName: Host Namespaces}]
`
	for to, wanted := range map[form.Target]string{form.KyvernoCEL: "kind: PolicyException", form.VAP: "startsWith('tools-')"} {
		if output := converttest.YAML(t, to, *budget, source); !strings.Contains(output, wanted) || !strings.Contains(output, "variables.agents") {
			t.Errorf("the output for %s lacks an exception:\n%s", to, output)
		}
	}
}
