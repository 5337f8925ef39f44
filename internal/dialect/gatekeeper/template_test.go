package gatekeeper_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const denied = "violation deny: "

func TestRego(t *testing.T) {
	c := constraint("")
	show := func(expression string) string { return regoShowing(expression) + c }
	check(t, []example{
		{"object is the old one on DELETE", scene{policies: show("input.review.object == input.review.oldObject"), operation: policy.Delete}, denied + "true"},
		{
			"DELETE needs the old object",
			scene{policies: show("1"), operation: policy.Delete, adjust: func(r *policy.Request) { r.OldObject = nil }},
			"error deny: the request has no object...",
		},
		{"absent parameters", scene{policies: show("input.parameters")}, denied + "{}"},
		{
			"numbers",
			scene{policies: regoShowing("[input.review.object.spec.size, input.parameters.size, set()]") + constraint("parameters: {size: 1000000}")},
			denied + "[1e+06, 1000000, set()]",
		},
		{"the header", scene{policies: show("[input.review.userInfo.username, input.review.operation, input.review.resource.resource]")}, denied + `["alice", "CREATE", "pods"]`},
		{"a Namespace is in none", scene{policies: show(`object.get(input.review, "namespace", "none")`), object: shop}, denied + "none"},
		{"the Namespace", scene{policies: show("input.review.namespaceObject.metadata.labels.zone")}, denied + "eu"},
		{"no Namespace", scene{policies: show("input.review.namespaceObject"), object: role}, denied + "{}"},
		{
			"an unknown Namespace",
			scene{policies: show("input.review.namespaceObject.metadata.labels.zone"), object: strayPod},
			`error deny: dependency unavailable: input.review.namespaceObject needs the Namespace "unknown"...`,
		},
		{"gator's review", scene{policies: show("[input.review.operation, input.review.namespaceObject]"), object: strayPod, adjust: inGator}, denied + `["", {}]`},
		{
			"inventory",
			scene{policies: show(`[data.inventory.namespace.shop["apps/v1"].Deployment.Web.kind, data.inventory.cluster.v1.Namespace.shop.kind]`) + "---\n" + deployment},
			denied + `["Deployment", "Namespace"]`,
		},
		{"violations are a set", scene{policies: regoTemplate(always+"\n"+always+"\n"+`violation[{"note": "x"}] { true }`) + c}, hit},
		{"a built-in error is undefined", scene{policies: regoTemplate(`violation[{"msg": "hit"}] { to_number(input.review.name) }`) + c}, "allow"},
		{"a missing field", scene{policies: regoTemplate(`violation[{"msg": "hit"}] { not input.review.object.x == "a" }`) + c}, hit},
		{"a missing argument", scene{policies: regoTemplate(`violation[{"msg": "hit"}] { not startswith(input.review.object.x, "a") }`) + c}, "allow"},
		{
			"a conflict is an error, with the constraint's action",
			scene{policies: regoTemplate("v := 1\nv := input.review.name\n"+`violation[{"msg": "hit"}] { v }`) + constraint("enforcementAction: warn")},
			"error warn: template:3: eval_conflict_error...",
		},
		{
			"v1 with a library",
			scene{policies: template("", `code: [{engine: Rego, source: {version: v1, libs: ["package lib.words\nword := \"hit\""], `+
				regoField(`violation contains {"msg": data.lib.words.word} if true`)+"}}]") + c},
			hit,
		},
	})

	findings := scene{policies: regoTemplate(always+"\n"+`violation[{"msg": "more", "details": {"n": 1}}] { true }`) + c}.run(t).Results[0].Findings
	if len(findings) != 2 || !doc.Equal(findings[0].Details, doc.Object{}) || !doc.Equal(findings[1].Details, doc.Object{"n": int64(1)}) {
		t.Errorf("findings are %+v", findings)
	}
}

func TestCEL(t *testing.T) {
	const (
		failing = `{expression: "false", message: one}`
		broken  = `{expression: "object.absent == 1"}`
	)
	c := constraint("")
	show := func(expression string) string { return celShowing(expression) + c }
	both := template("", regoField(always)+", "+celField("validations: ["+failing+"]")) + c
	// Two expressions of this cost fit a VAP's budget, but not Gatekeeper's.
	digits := "[0,1,2,3,4,5,6,7,8,9]"
	costly := `{expression: "` + strings.Repeat(digits+".all(i, ", 4) + "object.kind.size() > 0" + `))))"},`
	check(t, []example{
		{"CEL wins", scene{policies: both}, denied + "one"},
		{"unless Rego is asked for", scene{policies: both, options: gatekeeper.Options{Engine: gatekeeper.Rego}}, hit},
		{"the only half runs", scene{policies: show("1"), options: gatekeeper.Options{Engine: gatekeeper.Rego}}, denied + "1"},
		{"DELETE", scene{policies: show(`object == null && variables.anyObject.metadata.name == "web"`), operation: policy.Delete}, denied + "true"},
		{"absent parameters", scene{policies: show("variables.params == null")}, denied + "true"},
		{"parameters", scene{policies: celShowing("variables.params.n + 1") + constraint("parameters: {'n': 1}")}, denied + "2"},
		{"the Namespace", scene{policies: show("namespaceObject.metadata.labels.zone")}, denied + "eu"},
		{"the Namespace in gator", scene{policies: show("namespaceObject.metadata.labels.zone"), adjust: inGator}, denied + "eu"},
		{"an unknown Namespace", scene{policies: show("namespaceObject == null"), object: strayPod}, "error deny: dependency unavailable: namespaceObject needs..."},
		{"requestKind is kind", scene{policies: show("request.requestKind.kind"), adjust: inGator}, denied + "Pod"},
		{"every failure", scene{policies: celTemplate(`validations: [`+failing+`, {expression: "1 > 2"}]`) + c}, denied + "one; failed expression: 1 > 2"},
		{"an error", scene{policies: celTemplate("validations: ["+broken+"]") + c}, "error deny: expression 'object.absent == 1' resulted in error: no such key: absent"},
		{"an ignored error hides no violation", scene{policies: celTemplate("failurePolicy: Ignore, validations: ["+broken+", "+failing+"]") + c}, denied + "one"},
		{"no authorizer", scene{policies: celTemplate(`validations: [{expression: "authorizer.path('/').check('get').allowed()"}]`) + c}, "error deny: compilation error..."},
		{"matchCondition", scene{policies: celTemplate(`matchCondition: [{name: m, expression: "false"}], validations: [`+failing+"]") + c}, "skip"},
		{"matchConditions is not read", scene{policies: celTemplate(`matchConditions: [{name: m, expression: "false"}], validations: [`+failing+"]") + c}, denied + "one"},
		{"within the budget", scene{policies: celTemplate("validations: ["+costly+"]") + c}, "allow"},
		{"over the budget", scene{policies: celTemplate("validations: ["+strings.Repeat(costly, 16)+"]") + c}, "error deny: validation failed due to running out of cost budget..."},
	})

	for failurePolicy, want := range map[policy.FailurePolicy]bool{"": true, policy.Ignore: false} {
		verdict := scene{policies: celTemplate("validations: ["+broken+"]") + c, options: gatekeeper.Options{CELFailurePolicy: failurePolicy}}.run(t)
		if verdict.Denied() != want {
			t.Errorf("with the default failure policy %q, denied is %v", failurePolicy, !want)
		}
	}
}

func TestParameterDefaults(t *testing.T) {
	with := func(schema, spec string) scene {
		return scene{policies: template("openAPIV3Schema: {type: object, "+schema+"}", regoField(`violation[{"msg": sprintf("%v", [input.parameters])}] { true }`)) + constraint(spec)}
	}
	const most = "properties: {most: {type: integer, default: 1}}"
	check(t, []example{
		{"filled in", with(most, "parameters: {}"), denied + `{"most": 1}`},
		{"overridden", with(most, "parameters: {most: 0}"), denied + `{"most": 0}`},
		{"in place of null", with(most, "parameters: {most: null}"), denied + `{"most": 1}`},
		{"before required is checked", with(most+", required: [most]", "parameters: {}"), denied + `{"most": 1}`},
		{"not without parameters", with(most, ""), denied + "{}"},
		{"unless those have a default", with(most+", default: {}", ""), denied + `{"most": 1}`},
	})
}

func TestDiagnostics(t *testing.T) {
	const ports = `openAPIV3Schema: {type: object, properties: {ports: {type: array, items: {type: object, properties: {number: {type: integer}}}}}}`
	sound, typed, c := regoTemplate(always), template(ports, regoField(always)), constraint("")
	beta := func(text string) string { return strings.Replace(text, "sh/v1\n", "sh/v1beta1\n", 1) }
	ruled := func(rule string) string {
		return template(`openAPIV3Schema: {type: object, x-kubernetes-validations: [{rule: "`+rule+`", message: out of order}], properties: `+
			`{least: {type: integer}, most: {type: integer, default: 2}, tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}}}`, regoField(always))
	}
	untyped := template("openAPIV3Schema: {properties: {a: {}}}", regoField(always))
	block := strings.Replace(template("", "x"), "targets: [{target: admission.k8s.gatekeeper.sh, x}]", `targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package check
      violation[{"msg": "hit"}] {
        nonsense(1)
      }`, 1)
	for _, c := range []struct{ name, policies, want string }{
		{"no template", c, "error test.yaml:3: kind: no ConstraintTemplate defines the kind Check"},
		{"no constraint", sound, "warning test.yaml:2: ConstraintTemplate check has no constraint"},
		{"a broken template with no constraint", regoTemplate("violation["), "error test.yaml:"},
		{"the line within Rego", block + c, "error test.yaml:12: spec.targets[0].rego: "},
		{"v1 syntax in v0", regoTemplate(`violation contains {"msg": "hit"} if true`) + c, "error test.yaml:"},
		{"http.send", regoShowing(`http.send({})`) + c, "error test.yaml:"},
		{"a template's name", strings.Replace(sound, "name: check", "name: other", 1) + c, "error test.yaml:4: metadata.name: "},
		{"no code", template("", "libs: []") + c, "error test.yaml:7: spec.targets[0]: the target needs rego"},
		{"a wrong target", strings.Replace(sound, "admission.k8s", "k8s", 1) + c, "error test.yaml:7: spec.targets[0].target: "},
		{"CEL that does not compile", celTemplate(`validations: [{expression: "1 +"}]`) + c, "warning test.yaml:7: spec.targets[0].code[0].source.validations[0].expression: "},
		{"a reserved variable", celTemplate(`variables: [{name: params, expression: "1"}]`) + c, "error test.yaml:7: spec.targets[0].code[0].source.variables[0]: "},
		{"a parameter's type", typed + constraint("parameters: {ports: [\n {number: 1},\n {number: x}]}"), "error test.yaml:14: spec.parameters.ports[1].number: "},
		{"a misspelt parameter", typed + constraint("parameters: {ports: [{numbr: 1}]}"), `error test.yaml:12: spec.parameters.ports[0].numbr: unknown field: the template's schema does not declare it; did you mean "number"?`},
		{"v1 has no parameters without a schema", template("", regoField(always)) + constraint("parameters: {a: 1}"), "error test.yaml:12: spec.parameters: unknown field"},
		{"v1beta1 has any", beta(template("", regoField(always))) + constraint("parameters: {a: 1}"), ""},
		{"v1 needs types", untyped + c, "error test.yaml:6: spec.crd.spec.validation.openAPIV3Schema."},
		{"v1beta1 does not", beta(untyped) + constraint("parameters: {b: 1}"), ""},
		{"but checks those it has", beta(typed) + constraint("parameters: {ports: 1}"), "error test.yaml:12: spec.parameters.ports: "},
		{"a misspelt match", sound + constraint("match: {namespace: [a]}"), `error test.yaml:12: spec.match.namespace: unknown field; did you mean "namespaces"?`},
		{"a match beside the spec", sound + c + "match: {}", "error test.yaml:13: match: unknown field"},
		{"a blank entry", sound + constraint("match: {kinds: [{kinds: [null]}]}"), "error test.yaml:12: spec.match.kinds[0].kinds[0]: "},
		{"an inner wildcard", sound + constraint(`match: {name: "a*b"}`), "error test.yaml:12: spec.match.name: "},
		{"a selector", sound + constraint("match: {labelSelector: {matchExpressions: [{key: a, operator: In}]}}"), "error test.yaml:12: spec.match.labelSelector: "},
		{"an action", sound + constraint("enforcementAction: Deny"), `error test.yaml:12: spec.enforcementAction: "Deny" is not one of deny, warn and dryrun, so violations would be admitted; did you mean "deny"?`},
		{"an action of one's own", sound + constraint("enforcementAction: ticket"), `warning test.yaml:12: spec.enforcementAction: "ticket" is not one of`},
		{
			"an enforcement point", sound + constraint("enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: validating.gatekeeper.sh}]}]"),
			"error test.yaml:12: spec.scopedEnforcementActions[0].enforcementPoints[0]: ",
		},
		{"a rule of the schema that holds", ruled("self.least <= self.most") + constraint("parameters: {least: 1}"), ""},
		{"one that fails", ruled("self.least <= self.most") + constraint("parameters: {least: 3}"), `error test.yaml:12: spec.parameters: Invalid value: out of order`},
		{"one that does not compile", ruled("self.last <= self.most") + constraint("parameters: {least: 1}"), "error test.yaml:12: spec.parameters: "},
		{"a set with a repeat", ruled("true") + constraint("parameters: {tags: [a, a]}"), "error test.yaml:12: spec.parameters.tags[1]: Duplicate value"},
		{
			"a misspelt keyword", template("openAPIV3Schema: {type: object, properties: {a: {type: integer, maximun: 1}}}", regoField(always)) + c,
			`warning test.yaml:6: spec.crd.spec.validation.openAPIV3Schema.properties.a.maximun: unknown keyword, which has no effect; did you mean "maximum"?`,
		},
		{"scoped without scopes", sound + constraint("enforcementAction: scoped"), "error test.yaml:12: spec.scopedEnforcementActions: "},
		{"an expansion of itself", expansion("a", "Pod", "Pod", ""), "error test.yaml:5: spec.generatedGVK: "},
		{"an expansion cycle", expansion("a", "A", "B", "") + expansion("b", "B", "A", ""), "warning test.yaml:5: spec.generatedGVK: the template forms an expansion cycle"},
	} {
		t.Run(c.name, func(t *testing.T) {
			set, err := load.New(gatekeeper.New(gatekeeper.Options{})).Load(corpustest.Parse(t, c.policies))
			got := ""
			if err != nil {
				got = "error " + err.Error()
			} else if len(set.Warnings) > 0 {
				got = "warning " + set.Warnings[0].Error()
			}
			if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestReloadCompilesOnlyWhatChanged(t *testing.T) {
	loader := load.New(gatekeeper.New(gatekeeper.Options{}))
	other := document("constraints.gatekeeper.sh/v1beta1", "Check", "d", "")
	exclusion := document("config.gatekeeper.sh/v1alpha1", "Config", "config", "")
	var revisions []string
	for i, step := range []struct {
		policies string
		compiled int
	}{
		{regoTemplate(always) + constraint("") + other, 2},
		{regoTemplate(always) + constraint("enforcementAction: warn") + other, 1},
		{regoShowing("1") + constraint("enforcementAction: warn") + other, 2},
		{regoShowing("1") + constraint("enforcementAction: warn") + other + exclusion, 2},
	} {
		set, err := loader.Load(corpustest.Parse(t, step.policies))
		if err != nil || set.Compiled != step.compiled || len(set.Rules) != 2 || set.Rules[1].Policy.ID != "d" {
			t.Fatalf("load %d: %+v, %v", i, set, err)
		}
		revisions = append(revisions, set.Rules[1].Policy.Revision)
	}
	if revisions[0] != revisions[1] || revisions[1] == revisions[2] {
		t.Errorf("a revision must follow the template and no other constraint: %v", revisions)
	}
}

func TestProbeHearsOnlyOfTheAuthorsConditions(t *testing.T) {
	var conditions []string
	loader := load.New(gatekeeper.New(gatekeeper.Options{}))
	loader.Probe = func(*policy.Source) policy.Probe {
		return func(condition string) func(bool) {
			conditions = append(conditions, condition)
			return func(bool) {}
		}
	}
	if _, err := loader.Load(corpustest.Parse(t, celTemplate(`validations: [{expression: "object.a == 1 || object.b == 2"}]`)+constraint(""))); err != nil {
		t.Fatal(err)
	}
	if all := strings.Join(conditions, "\n"); !strings.Contains(all, "object.b == 2") || strings.Contains(all, "DELETE") {
		t.Errorf("the probe heard of %q", conditions)
	}
}
