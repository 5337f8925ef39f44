package engine_test

import (
	"context"
	"fmt"
	"runtime/metrics"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// numbered repeats a text 40 times, in which %[1]d is the count and %[2]d the one before.
func numbered(format string) string { return numberedUpTo(40, format) }

func numberedUpTo(last int, format string) string {
	var text strings.Builder
	for i := range last {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Each policy would take gigabytes, or far more, to decide the object.
func TestGrowthEndsAtALimit(t *testing.T) {
	classic := func(rule string) []*policy.Source {
		return corpustest.Parse(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {validationFailureAction: Enforce, rules: [
			{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, `+rule+`}]}}`)
	}
	// Neither a filter, which swallows other errors, nor a default may turn a limit into a pass.
	query := func(expression string) []*policy.Source {
		return classic(`context: [{name: v, variable: {default: 0, jmesPath: "request.object.spec | (` + expression + `)[?a] || ` + "`0`" + `"}}],
			validate: {deny: {conditions: {all: [{key: "{{ v }}", operator: Equals, value: 1}]}}}`)
	}
	const (
		value = "a value above the limit of 64 MiB"
		patch = "adds more than the limit of 8 MiB"
	)
	type example struct {
		sources []*policy.Source
		want    string
	}
	examples := map[string]example{
		"JMESPath list":      {query("text" + strings.Repeat(" | [@, @]", 60)), value},
		"JMESPath object":    {query("text" + strings.Repeat(" | {a: @, b: @}", 60)), value},
		"JMESPath merge":     {query("@" + strings.Repeat(" | merge({a: @}, {b: @})", 60)), value},
		"JMESPath map":       {query("map(&'" + strings.Repeat("x", 1<<16) + "', list)"), value},
		"JMESPath project":   {query("list[].to_string('" + strings.Repeat("x", 1<<16) + "')"), value},
		"JMESPath join":      {query("join(text, list[].to_string(@))"), value},
		"JMESPath replace":   {query("replace_all(text, 'a', text)"), value},
		"JMESPath regexp":    {query("regex_replace_all('a', text, text)"), value},
		"JMESPath operators": {classic(`validate: {deny: {conditions: {all: [{key: "{{ {{ replace_all(request.object.spec.text, 'a', '((') }} }}", operator: Equals, value: 1}]}}}`), "limit of 10000 operators"},
		"JMESPath variables": {classic(`context: [{name: v0, variable: {jmesPath: request.object.spec.text}}` +
			numbered(`, {name: w%[2]d, variable: {jmesPath: v%[2]d}}, {name: v%[1]d, variable: {jmesPath: "[v%[2]d, w%[2]d]"}}`) + `],
			validate: {deny: {conditions: {all: [{key: "{{ v40 }}", operator: Equals, value: 1}]}}}`), value},
		"Rego members":   {regoPolicy(t, `l := input.review.object.spec.list; x := count([true | l[_]; l[_]]); x < 0`), value},
		"Kyverno copies": {classic(`mutate: {patchesJson6902: "` + numbered(`- {op: copy, from: /spec, path: /spec/c%[1]d%[2]d}\n`) + `"}`), patch},
		"Kyverno merge":  {classic(`mutate: {patchStrategicMerge: {spec: {` + numbered(`c%[1]d%[2]d: "{{ request.object.spec.text }}", `) + `}}}`), patch},
		"CEL copies": {corpustest.Parse(t, `{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: p}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
			mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[`+numbered(`JSONPatch{op: 'copy', from: '/spec', path: '/spec/c%[1]d%[2]d'}, `)+`]"}}]}}`), patch},
	}
	for name, body := range map[string]string{
		"range":   `y := numbers.range(1, 1e10)`,
		"network": `y := net.cidr_expand("10.0.0.0/1")`,
		"replace": `y := replace(s, "a", s)`,
		"concat":  `y := concat(s, split(s, "a"))`,
		"lists":   `l := input.review.object.spec.list; y := [l | l[_]]`,
		"strings": `y := {i: [s] | input.review.object.spec.list[i]}`,
		"nesting": `s0 := s; ` + numberedUpTo(12, `t%[1]d := {s%[2]d}; s%[1]d := {"a": t%[1]d, "b": [s%[2]d]}; `) + `y := [s12 == s11]`,
		"sprintf": `s0 := s; ` + numbered(`s%[1]d := sprintf("%%s%%s%%s", [s%[2]d, s%[2]d, s%[2]d]); `) + `y := s40`,
	} {
		body = `s := input.review.object.spec.text; ` + body + `; x := count(y); x < 0`
		examples["Rego "+name] = example{regoPolicy(t, body), value}
		examples["Rego on OPA "+name] = example{regoPolicy(t, onOPA+"; "+body), value}
	}
	examples["Rego constants"] = example{regoPolicy(t, `s0 := "`+strings.Repeat("x", 1<<16)+`"; `+numberedUpTo(16, `s%[1]d := [s%[2]d, s%[2]d]; `)+`x := s16`), value}
	// A deleting policy has no cost limit. No || may turn the limit of size into a pass.
	deleting := func(variables, condition string) example {
		return example{corpustest.Parse(t, `{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: p}, spec: {schedule: "@daily",
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]},
			variables: [{name: v0, expression: object.spec.text}`+variables+`], conditions: [{name: c, expression: "`+condition+`"}]}}`), value}
	}
	examples["CEL variables"] = deleting(numbered(`, {name: v%[1]d, expression: "variables.v%[2]d + variables.v%[2]d"}`), "size(variables.v40) > 0")
	for name, made := range map[string]string{
		"lists":   "object.spec.list.map(a, object.spec.list).flatten()",
		"strings": "object.spec.list.map(a, {'k': variables.v0 + string(a)})",
		"replace": "variables.v0.replace('a', variables.v0)",
		"regexp":  "regex.replace(variables.v0, 'a', variables.v0)",
		"join":    "object.spec.list.map(a, 'a').join(variables.v0)",
		"format":  "'%s'.format([object.spec.list.map(a, [variables.v0])])",
		"marshal": "json.marshal(object.spec.list.map(a, {'k': variables.v0}))",
		"digits":  "[isQuantity('1e-999999999')]",
	} {
		examples["CEL "+name] = deleting("", "size("+made+") > 0 || true")
	}
	list := make([]any, 20_000)
	for i := range list {
		list[i] = int64(i)
	}
	pod := doc.Set(object("Pod", "a"), doc.Path{"spec"}, doc.Object{"text": strings.Repeat("abcdefgh", 1<<15), "list": list})
	for name, example := range examples {
		t.Run(name, func(t *testing.T) {
			snapshot := engine.New(mustLoad(t, load.Standard(load.Options{}), example.sources...))
			before := allocatedBytes()
			verdict := snapshot.Run(t.Context(), policy.NewRequest(inventory.New().World(), policy.Create, pod))
			if len(verdict.Results) == 0 || !verdict.Results[0].Acted() || verdict.Results[0].Reason != policy.BudgetExceeded || !strings.Contains(verdict.Results[0].Message, example.want) {
				t.Errorf("got %.500q", summary(verdict))
			}
			if spent := (allocatedBytes() - before) >> 20; spent > 1024 {
				t.Errorf("allocated %d MiB in all", spent)
			}
		})
	}
}

type waiter struct{}

func (waiter) Evaluate(ctx context.Context, _ *policy.Request) policy.Outcome {
	<-ctx.Done()
	return policy.Failed(ctx.Err())
}

func TestARequestHasATimeLimitIfItsCallerHasNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endless, started := rule("endless", policy.Validate, nil), time.Now()
		endless.Evaluator = waiter{}
		verdict := run(t.Context(), endless)
		if took := time.Since(started); !verdict.Denied() || verdict.Results[0].Reason != policy.BudgetExceeded || took != 30*time.Second {
			t.Errorf("got %q after %v", summary(verdict), took)
		}
	})
}
