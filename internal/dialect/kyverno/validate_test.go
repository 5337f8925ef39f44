package kyverno_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	allow     = policy.Allow
	violation = policy.Violation
	skip      = policy.Skip
	failure   = policy.Error
	noMatch   = policy.NoMatch

	threeContainers = `spec: {containers: [{name: a, image: "a:latest"}, {name: b, image: "b:1"}, {name: c, image: "c:latest"}]}`
)

func TestPatterns(t *testing.T) {
	var scenarios []scenario
	for _, row := range []struct {
		pattern, spec string
		want          policy.Decision
		message       string
	}{
		{`{a: x}`, `{a: z}`, violation, "validation error: rule r failed at path /spec/a/"},
		{`{a: "*"}`, `{a: null}`, violation, "failed at path /spec/"},
		{`{a: "*"}`, `{a: {}}`, allow, "validation rule 'r' passed."},
		{`{(a): x, b: 1}`, `{b: 2}`, skip, "conditional anchor key doesn't exist"},
		{`{(a): [{(b): x}], c: low}`, `{}`, skip, ""},
		{`{(a): x, b: 1}`, `{a: x, b: 2}`, violation, "/spec/b/"},
		{`{(a): x, =(b): 1}`, `{a: z, b: 2}`, skip, ""},
		{`{<(a): x, b: 1}`, `{b: 2}`, violation, "/spec/b/"},
		{`{<(a): x, b: 1}`, `{a: z, b: 2}`, skip, "global anchor mismatch"},
		{`{^(a): [{b: 1}], =(c): 1}`, `{}`, allow, ""},
		{`{^(a): [{b: 1}]}`, `{a: [{b: 2}, {b: 1}]}`, allow, ""},
		{`{^(a): [{b: 1}]}`, `{a: [{b: 2}]}`, violation, "/spec/a/"},
		{`{X(a): "null"}`, `{a: null}`, violation, "/spec/a/"},
		{`{=(a): {X(b): "null"}}`, `{a: null}`, allow, ""},
		{`{a: [{b: 1}, {b: 2}]}`, `{a: [{b: 1}, {b: 1}]}`, allow, ""},
		{`{a: [{b: 1}]}`, `{a: []}`, allow, ""},
		{`{a: [{(b): 1, c: 1}]}`, `{a: [{b: 2}, {b: 1, c: 1}]}`, allow, ""},
		{`{a: [{(b): 1, c: 1}]}`, `{a: [{b: 2}, {b: 3}]}`, skip, ""},
		{`{a: [[1], [2]]}`, `{a: [[1]]}`, failure, "array length mismatch"},
		{`{^(a): [{b: 1}], c: 1}`, `{c: 2}`, failure, "rule r execution error"},
		{`{a: 1, b: {=(c): 1}}`, `{a: 2, b: {c: 2}}`, violation, "/spec/b/c/"},
		{`{a: "<5"}`, `{}`, allow, ""},
		{`{a: "!x"}`, `{}`, violation, ""},
		{`{a: "<=1Gi", b: ">1m", c: "1-10 | x?"}`, `{a: 1024Mi, b: 90s, c: xy}`, allow, ""},
		{`{a: "1!-10"}`, `{a: 10}`, violation, ""},
		{`{a: ">1000680000 & <1000680002"}`, `{a: 1000680001}`, allow, ""},
		{`{a: "<5"}`, `{a: "1e999999999"}`, violation, ""},
		{`{(a): ">1Gi", b: 1}`, `{a: "1e1002", b: 2}`, violation, "/spec/b/"},
		{`{a: x}`, `{a: conditional anchor mismatch}`, violation, ""},
		{`{a: ["x*"]}`, `{a: [xa, zb]}`, violation, "/spec/a/"},
		{`{a: "<{{ request.object.spec.b }}"}`, `{a: 3, b: 2}`, violation, ""},
		{`{"{{ request.object.spec.b }}": 1}`, `{a: 2, b: a}`, violation, "/spec/a/"},
		{`{=(a): "{{ request.object.spec.b }}"}`, `{}`, failure, `variable substitution failed: failed to resolve request.object.spec.b at path /spec/=(a)`},
		{`{a: "$(<=./../b)", b: 2Gi}`, `{a: 3Gi, b: 2Gi}`, violation, "/spec/a/"},
		{`{a: '\$(HOME) \{{x}}'}`, `{a: "$(HOME) {{x}}"}`, allow, ""},
	} {
		scenarios = append(scenarios, scenario{
			name: row.pattern + " on " + row.spec, rule: "validate: {pattern: {spec: " + row.pattern + "}}",
			object: "spec: " + row.spec, want: row.want, message: row.message,
		})
	}
	play(t, scenarios)
}

func TestConditions(t *testing.T) {
	var scenarios []scenario
	for _, row := range []struct {
		key, operator, value string
		holds                bool
	}{
		{`null`, "Equals", `a`, false},
		{`null`, "NotEquals", `a`, false},
		{`abc`, "Equals", `"a*"`, true},
		{`"a*"`, "Equals", `abc`, false},
		{`1Gi`, "Equals", `1024Mi`, true},
		{`90s`, "Equals", `90`, true},
		{`5`, "Equals", `"5"`, true},
		{`"5"`, "Equals", `5`, false},
		{`9007199254740993`, "GreaterThan", `9007199254740992`, true},
		{`"*"`, "AnyIn", `[a]`, true},
		{`[a, b]`, "AllIn", `[a]`, false},
		{`[a, b]`, "AnyNotIn", `[a]`, true},
		{`[a, b]`, "AllNotIn", `[a]`, false},
		{`[]`, "AllIn", `[a]`, true},
		{`a`, "AnyNotIn", `null`, false},
		{`b`, "AnyIn", `'["a","b"]'`, true},
		{`[5, 50]`, "AllIn", `1-10`, false},
		{`[a, b]`, "NotIn", `[a]`, true},
		{`[1]`, "In", `["1"]`, true},
		{`1.10.0`, "GreaterThan", `1.9.0`, true},
		{`500m`, "LessThan", `1Gi`, true},
		{`"1e1002"`, "GreaterThan", `2Gi`, true},
		{`"1e-999999999"`, "LessThan", `1m`, true},
		{`"12e45678"`, "Equals", `"12e45679"`, false},
		{`2h`, "DurationGreaterThan", `3600`, true},
	} {
		s := scenario{name: fmt.Sprint(row), rule: denyIf(`"{{ request.object.spec.k }}"`, row.operator, `"{{ request.object.spec.v }}"`), want: allow}
		if s.object = fmt.Sprintf("spec: {k: %s, v: %s}", row.key, row.value); row.holds {
			s.want = violation
		}
		scenarios = append(scenarios, s)
	}
	const yes, no, broken = `{key: 1, operator: Equals, value: 1, message: "so {{ request.name }}"}`, `{key: 1, operator: Equals, value: 2}`, `{key: "{{ request.x }}", operator: Equals, value: 2}`
	play(t, append(scenarios,
		scenario{name: "an empty any is false", rule: `validate: {deny: {conditions: {any: []}}}`, want: allow},
		scenario{name: "no conditions are true", rule: `validate: {deny: {}}`, want: violation, message: "validation error: rule r failed"},
		scenario{name: "all is evaluated after any failed", rule: `validate: {deny: {conditions: {any: [` + no + `], all: [` + broken + `]}}}`, want: failure},
		scenario{name: "a plain list, with messages", rule: `validate: {message: stop, deny: {conditions: [` + yes + `]}}`, want: violation, message: "stop; so web"},
		scenario{name: "preconditions", rule: "preconditions: {all: [" + no + "]}\n" + says("x"), want: skip, message: "preconditions not met"},
		scenario{name: "a large number in a regular expression", rule: denyIf(`"{{ regex_match('^1000680001$', request.object.spec.a) }}"`, "Equals", "true"), object: "spec: {a: 1000680001}", want: violation},
		scenario{name: "text that is no version", rule: denyIf(`"{{ semver_compare('nightly', '<3.0.0') }}"`, "Equals", "false"), want: failure},
	))
}

func TestAnyPatternAndLabels(t *testing.T) {
	play(t, []scenario{
		{name: "one passes", rule: `validate: {anyPattern: [{spec: {a: 1}}, {spec: {a: 2}}]}`, object: `spec: {a: 2}`, want: allow, message: "anyPattern[1] passed"},
		{name: "all skip", rule: `validate: {anyPattern: [{spec: {(a): 1}}, {spec: {(b): 2}}]}`, object: `spec: {}`, want: skip},
		{name: "one skips, one fails", rule: `validate: {message: Bad, anyPattern: [{spec: {(a): 1}}, {spec: {b: 2}}]}`, object: `spec: {}`, want: violation, message: "validation error: Bad. rule r[1] failed at path /spec/b/"},
		{name: "a wildcard key finds the bad label", rule: `validate: {pattern: {metadata: {annotations: {"=(x.io/*)": ok}}}}`, object: `metadata: {annotations: {x.io/a: ok, x.io/b: bad, x.io/c: ok}}`, want: violation, message: "/x.io/b/"},
		{name: "a wildcard key with a variable", rule: `validate: {pattern: {metadata: {labels: {"X({{ request.name }}/*)": "null"}}}}`, object: `metadata: {labels: {web/a: b}}`, want: violation},
		{name: "null labels", rule: `validate: {pattern: {metadata: {=(labels): {X(a): "null"}}}}`, object: `metadata: {labels: null}`, prepare: fromCLI, want: allow},
		{name: "a null that a custom resource keeps", rule: "match: {resources: {kinds: [Widget]}}\nvalidate: {pattern: {=(spec): {a: 1}}}", object: `{apiVersion: x.io/v1, kind: Widget, spec: null}`, want: violation},
		{name: "a wildcard key finds none", rule: `validate: {pattern: {metadata: {labels: {"x.io/*": "?*"}}}}`, object: `metadata: {labels: {a: b}}`, want: violation},
		{name: "the request's namespace is written in", rule: `validate: {pattern: {metadata: {namespace: lab}}}`, prepare: func(r *policy.Request) { r.Namespace = "lab" }, want: allow},
		{name: "no pattern on DELETE", rule: `validate: {pattern: {spec: {a: 1}}}`, prepare: deleting, want: noMatch},
	})
}

func findsAt(paths ...string) func(*testing.T, policy.Result) {
	return func(t *testing.T, result policy.Result) {
		t.Helper()
		var got []string
		for _, finding := range result.Findings {
			got = append(got, finding.Path.String())
		}
		if !slices.Equal(got, paths) {
			t.Errorf("findings are at %q, want %q", got, paths)
		}
	}
}

func TestLoopsAndFindings(t *testing.T) {
	const containers = `list: request.object.spec.containers`
	play(t, []scenario{
		{name: "every container of a pattern", rule: `validate: {pattern: {spec: {containers: [{image: "!*:latest"}]}}}`, object: threeContainers,
			want: violation, message: "/spec/containers/0/image/", inspect: findsAt("spec.containers[0].image", "spec.containers[2].image")},
		{name: "the nearest alternative", rule: `validate: {anyPattern: [{spec: {containers: [{name: z}]}}, {spec: {containers: [{image: "*:latest"}]}}]}`, object: threeContainers,
			want: violation, inspect: findsAt("spec.containers[1].image")},
		{name: "every element of a loop", rule: `validate: {foreach: [{list: "request.object.spec.[initContainers, containers][]", pattern: {image: "!*:latest"}}]}`, object: threeContainers,
			want: violation, message: "validation failure: validation error: rule r failed at path /image/", inspect: findsAt("spec.containers[0].image", "spec.containers[2].image")},
		{name: "nested loops", rule: `validate: {message: "{{ element0.name }} {{ elementIndex1 }}", foreach: [{` + containers + `, foreach: [{list: element.args, deny: {conditions: [{key: "{{ element }}", operator: Equals, value: bad}]}}]}]}`,
			object: `spec: {containers: [{name: a, args: [ok, bad]}]}`, want: violation, message: "validation failure: validation failure: a 1", inspect: findsAt("spec.containers[0].args[1]")},
		{name: "a missing list", rule: `validate: {foreach: [{list: request.object.spec.volumes, deny: {}}]}`, object: threeContainers, want: noMatch},
		{name: "a broken list", rule: `validate: {foreach: [{list: "length(request.object.spec.a)", deny: {}}]}`, object: `spec: {a: 1}`, want: failure, message: "failed to evaluate list"},
		{name: "a broken precondition", rule: `validate: {foreach: [{` + containers + `, preconditions: {all: [{key: "{{ element.x }}", operator: Equals, value: 1}]}, deny: {}}]}`, object: threeContainers, want: noMatch},
		{name: "a precondition that cannot be known", rule: `validate: {foreach: [{` + containers + `, context: [{name: data, imageRegistry: {reference: x}}], preconditions: {all: [{key: "{{ data.x }}", operator: Equals, value: 1}]}, deny: {}}]}`,
			object: threeContainers, want: failure, message: "needs --registry"},
		{name: "elementScope off", rule: `validate: {foreach: [{` + containers + `, elementScope: false, pattern: {metadata: {name: web}}}]}`, object: threeContainers, want: allow},
		{name: "a loop's context is its element's", rule: `validate: {message: "{{ own }}", foreach: [{` + containers + `, context: [{name: own, variable: {jmesPath: element.name}}], deny: {conditions: [{key: "{{ own }}", operator: Equals, value: c}]}}]}`,
			object: threeContainers, want: violation, message: ": c"},
	})
}

func acts(action policy.Action, blocks bool) func(*testing.T, policy.Result) {
	return func(t *testing.T, result policy.Result) {
		t.Helper()
		if result.Action != action || result.Blocks() != blocks {
			t.Errorf("action is %s and blocks is %v, want %s and %v", result.Action, result.Blocks(), action, blocks)
		}
	}
}

func TestActions(t *testing.T) {
	const enforce, wantsOne, bad, good = "validationFailureAction: Enforce", `validate: {pattern: {spec: {a: 1}}}`, `spec: {a: 2}`, `spec: {a: 1}`
	broken := denyIf(`"{{ request.x }}"`, "Equals", "1")
	const (
		shop       = `{kind: Namespace, metadata: {name: shop, namespace: null}}`
		auditsShop = `{match: {resources: {kinds: [Namespace]}}, validate: {allowExistingViolations: false, deny: {}, failureActionOverrides: [{action: Audit, namespaces: [shop]}]}}`
		auditFirst = `spec: {applyRules: One, rules: [{name: a, match: {resources: {kinds: [Pod]}}, validate: {pattern: {kind: Pod}}},
  {name: b, match: {resources: {kinds: [Pod]}}, validate: {failureAction: Enforce, deny: {}}}]}`
	)
	play(t, []scenario{
		{name: "audit by default", rule: says("x"), want: violation, inspect: acts(policy.ActionObserve, false)},
		{name: "empty blocks of an exported policy", rule: "mutate: {}\ngenerate: {clone: {}, cloneList: {}}\nexclude: {resources: {}}\n" + says("x"), want: violation},
		{name: "emitWarning", rule: says("x"), settings: "emitWarning: true", want: violation, inspect: acts(policy.ActionWarn, false)},
		{name: "the rule's action wins", rule: `validate: {failureAction: Audit, deny: {}}`, settings: enforce, want: violation, inspect: acts(policy.ActionObserve, false)},
		{name: "admission off", rule: says("x"), settings: enforce + "\nadmission: false", want: violation, inspect: acts(policy.ActionObserve, false)},
		{name: "the first override wins", others: `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}`, want: violation, inspect: acts(policy.ActionDeny, true),
			rule: `validate: {deny: {}, failureActionOverrides: [{action: Audit, namespaces: [lab]}, {action: Enforce, namespaceSelector: {matchLabels: {tier: gold}}}, {action: Audit, namespaces: ["s*"]}]}`},
		{name: "enforcing needs the name and the selector", want: violation, inspect: acts(policy.ActionObserve, false),
			rule: `validate: {deny: {}, failureActionOverrides: [{action: Enforce, namespaces: [shop], namespaceSelector: {matchLabels: {tier: gold}}}]}`},
		{name: "auditing needs one of them", settings: enforce, want: violation, inspect: acts(policy.ActionObserve, false),
			rule: `validate: {deny: {}, failureActionOverrides: [{action: Audit, namespaces: [shop], namespaceSelector: {matchLabels: {tier: gold}}}]}`},
		{name: "no override for a new Namespace", rule: auditsShop, settings: enforce, object: shop, want: violation, inspect: acts(policy.ActionDeny, true)},
		{name: "but for one that exists", rule: auditsShop, settings: enforce, object: shop, old: shop, want: violation, inspect: acts(policy.ActionObserve, false)},
		{name: "an error blocks", rule: broken, settings: enforce, want: failure, inspect: acts(policy.ActionDeny, true)},
		{name: "unless it is ignored", rule: broken, settings: enforce + "\nwebhookConfiguration: {failurePolicy: Ignore}", want: failure, inspect: acts(policy.ActionDeny, false)},
		{name: "an old violation", rule: wantsOne, settings: enforce, object: bad, old: bad, want: skip, message: "pre-existing violations"},
		{name: "a new violation", rule: wantsOne, settings: enforce, object: bad, old: good, want: violation},
		{name: "properties are the new object's", rule: `reportProperties: {a: "is {{ request.object.spec.a }}"}` + "\n" + wantsOne, settings: enforce, object: bad, old: good, want: violation,
			inspect: func(t *testing.T, result policy.Result) {
				if result.Properties["a"] != "is 2" {
					t.Errorf("got %v", result.Properties)
				}
			}},
		{name: "a message that reads the images", rule: says("from {{ images.containers.a.registry }}"), object: `spec: {containers: [{name: a, image: lab.test/a}]}`, want: violation, message: "from lab.test"},
		{name: "match conditions that read the user", rule: says("x"), want: violation,
			settings: `webhookConfiguration: {matchConditions: [{name: a, expression: "request.userInfo.username == 'ann'"}]}`, prepare: sentBy("ann"),
			inspect: func(t *testing.T, result policy.Result) {
				if !result.Rule.Reads.User {
					t.Error("a scan would run the rule without a user")
				}
			}},
		{name: "an old violation under audit", rule: wantsOne, object: bad, old: bad, want: violation},
		{name: "an old violation that is not allowed", rule: `validate: {allowExistingViolations: false, pattern: {spec: {a: 1}}}`, settings: enforce, object: bad, old: bad, want: violation},
		{name: "an old violation behind preconditions", rule: "preconditions: {all: []}\n" + wantsOne, settings: enforce, object: bad, old: bad, want: violation},
		{name: "a new violation through a variable", rule: "context: [{name: a, variable: {jmesPath: request.object.spec.a}}]\n" + denyIf(`"{{ a }}"`, "Equals", "2"), settings: enforce, object: bad, old: good, want: violation},
		{name: "applyRules One", want: allow, header: `spec: {applyRules: One, rules: [{name: a, match: {resources: {kinds: [Pod]}}, validate: {pattern: {kind: Pod}}}, {name: b, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]}`},
		{name: "an audit does not use up applyRules One", header: auditFirst, want: violation, inspect: acts(policy.ActionDeny, true)},
		{name: "except in the CLI", header: auditFirst, prepare: fromCLI, want: allow},
		{name: "match conditions", rule: says("x"), settings: `webhookConfiguration: {matchConditions: [{name: a, expression: "object.spec.a == 1"}]}`, object: bad, want: noMatch},
	})
}

func TestCELAndPodSecurity(t *testing.T) {
	const limit = `validate: {cel: {paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: limits, parameterNotFoundAction: Deny}, expressions: [{expression: "object.spec.a <= int(params.data.a)"}]}}`
	const baseline, privileged = `validate: {podSecurity: {level: baseline, version: latest}}`, `spec: {containers: [{name: a, image: a, securityContext: {privileged: true}}]}`
	play(t, []scenario{
		{name: "the rule's message", rule: `validate: {message: small, cel: {expressions: [{expression: "object.spec.a.orValue(0) < 2"}]}}`, object: `spec: {a: 2}`, want: violation, message: "small"},
		{name: "celPreconditions", rule: `{celPreconditions: [{name: a, expression: "false"}], validate: {cel: {expressions: [{expression: "false"}]}}}`, want: skip},
		{name: "an error blocks whatever the failure policy", rule: `validate: {failureAction: Enforce, cel: {expressions: [{expression: "object.x"}]}}`, settings: "failurePolicy: Ignore", want: failure, inspect: acts(policy.ActionDeny, true)},
		{name: "the CLI calls it a failure", rule: `validate: {cel: {expressions: [{expression: "object.x == 1"}]}}`, prepare: fromCLI, want: violation},
		{name: "parameters", rule: limit, others: `{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {a: "1"}}`, object: `spec: {a: 2}`, want: violation},
		{name: "no parameters", rule: limit, want: failure, message: "not found"},
		{name: "a standard", rule: baseline, object: privileged, want: violation, message: `violates PodSecurity "baseline:latest"`, inspect: findsAt("spec.containers[0].securityContext.privileged")},
		{name: "an exception for the control", rule: baseline, object: privileged, others: exception(`podSecurity: [{controlName: Privileged Containers, images: ["*"]}]`), want: skip},
		{name: "an exception for another", rule: baseline, object: privileged, others: exception(`podSecurity: [{controlName: Host Namespaces}]`), want: violation},
	})
}

func TestRulesStopWithTheContext(t *testing.T) {
	s := scenario{rule: `validate: {foreach: [{list: request.object.spec.containers, pattern: {name: "*"}}]}`, object: threeContainers}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := compile(t, s.sources(t))[0].Evaluator.Evaluate(ctx, s.request(t, nil)); got.Reason != policy.BudgetExceeded {
		t.Errorf("got %s %s", got.Decision, got.Reason)
	}
}

func TestProbeSeesBranches(t *testing.T) {
	held := map[string]bool{}
	s := scenario{rule: "preconditions: [{key: a, operator: Equals, value: a}]\nvalidate: {pattern: {spec: {=(a): x}}}", object: `spec: {a: z}`}
	rules := build(s.sources(t), &policy.Build{Probe: func(condition string) func(bool) { return func(value bool) { held[condition] = value } }})
	rules[0].Evaluator.Evaluate(t.Context(), s.request(t, nil))
	if got := fmt.Sprint(held); got != "map[a Equals a:true spec.=(a): is present:true spec.=(a): x:false]" {
		t.Errorf("got %s", got)
	}
}

// TestReadsAreSound decides generated objects whole, and with only the fields that each rule claims to read.
func TestReadsAreSound(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(7, 7))}
	world := cliRequest(doc.Object{}).World
	for range 1500 {
		written := clusterPolicy("p", g.validateRule())
		rules := compile(t, []*policy.Source{{Object: written}})
		snapshot := engine.New(rules)
		for range 12 {
			widget, operation := g.widget("w1"), policy.Operation(g.text("CREATE", "CREATE", "UPDATE", "DELETE"))
			whole := withOperation(policy.NewRequest(world, policy.Create, widget), operation)
			whole.Exhaustive = true
			want := rules[0].Evaluator.Evaluate(t.Context(), whole)
			got := policy.Outcome{Decision: noMatch}
			for _, result := range snapshot.Run(t.Context(), withOperation(policy.NewRequest(world, policy.Create, selected(rules[0].Reads.Fields, widget)), operation)).Results {
				got = result.Outcome
			}
			if got.Decision != want.Decision || got.Message != want.Message {
				t.Fatalf("%s\n%s %s\ngot %s %q, want %s %q", encode(written), operation, encode(widget), got.Decision, got.Message, want.Decision, want.Message)
			}
		}
	}
}
