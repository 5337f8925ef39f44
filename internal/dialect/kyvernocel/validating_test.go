package kyvernocel_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	denies   = `validations: [{expression: "false", message: denied}]`
	broken   = `{name: broken, expression: "object.absent == 1"}`
	never    = `{name: never, expression: "false"}`
	passed   = "allow: success"
	denied   = "violation: denied"
	skipped  = "skip: skip"
	noResult = ""
)

func validating(spec string) string { return document("ValidatingPolicy", spec) }

func requiring(expression string) string {
	return validating(onPods + `validations: [{expression: "` + expression + `", message: denied}]`)
}

func TestValidation(t *testing.T) {
	decideAll(t, []decisionCase{
		{name: "the first failure ends it", want: "violation: CEL expression validation failed at index 1",
			policies: validating(onPods + `validations: [{expression: "true"}, {expression: "false"}, {expression: "object.absent == 1"}]`)},
		{name: "so does the first error", want: "error: error: no such key: absent",
			policies: validating(onPods + `validations: [{expression: "object.absent == 1"}, {expression: "false"}]`)},
		{name: "a broken messageExpression shows", want: "violation: failed to evaluate message expression: no such key: absent",
			policies: validating(onPods + `validations: [{expression: "false", message: unused, messageExpression: "string(object.absent)"}]`)},
		{name: "an empty messageExpression hides message", want: "violation: CEL expression validation failed at index 0",
			policies: validating(onPods + `validations: [{expression: "false", message: unused, messageExpression: "''"}]`)},
		{name: "an unused variable may be broken", want: passed,
			policies: validating(onPods + `variables: [{name: a, expression: object.absent}], validations: [{expression: "true"}]`)},
		{name: "a null audit annotation", policies: validating(onPods + `auditAnnotations: [{key: k, valueExpression: "null"}]`),
			want: "error: failed to load context: failed to convert auditAnnotation 'k' expression: type conversion error from 'null_type' to 'string'"},
		{name: "oldObject is empty on CREATE", policies: requiring("oldObject != null && size(oldObject) == 0 && request.oldObject == null"), want: passed},
		{name: "object is empty on DELETE", policies: requiring("object == {} && oldObject.metadata.name == 'till'"), change: deletion, want: passed},
		{name: "orValue of a plain value", policies: requiring("object.metadata.name.orValue('x') == 'till' && object.?absent.orValue(1) == 1"), want: passed},
		{name: "orValue after a missing key", policies: requiring("object.absent.orValue(1) == 1"), want: "error: error: no such key: absent"},
		{name: "the cost limit", policies: requiring("lists.range(1000).all(a, !lists.range(1000 + a).map(b, 1).exists(b, b == 0))"),
			want: "error: error: operation cancelled: actual cost limit exceeded"},
		{name: "the Namespace", policies: requiring("namespaceObject.metadata.labels.tier == 'gold'"), want: passed},
		{name: "the request's namespace is in the object", policies: requiring("object.metadata.namespace == 'shop'"), want: passed,
			change: func(r *policy.Request) { r.Object = doc.Delete(r.Object, doc.Path{"metadata", "namespace"}) }},

		{name: "a false condition outweighs an error", policies: validating(onPods + `matchConditions: [` + broken + `,` + never + `], ` + denies), want: skipped},
		{name: "a broken condition", policies: validating(onPods + `matchConditions: [` + broken + `], ` + denies), want: "error: failed to load context: no such key: absent"},
		{name: "a broken condition under Ignore", policies: validating(onPods + `failurePolicy: Ignore, matchConditions: [` + broken + `], ` + denies), want: skipped},
		{name: "kube-apiserver sees a null object first", change: deletion, want: skipped,
			policies: validating(onPods + `matchConditions: [{name: c, expression: "object != null"}], ` + denies)},
		{name: "but not in a condition that only Kyverno can evaluate", change: deletion, want: denied,
			policies: validating(onPods + `matchConditions: [{name: c, expression: "object != null && isImage('nginx')"}], ` + denies)},
		{name: "nor one about the Namespace", change: deletion, want: denied,
			policies: validating(onPods + `matchConditions: [{name: c, expression: "namespaceObject != null"}], ` + denies)},
		{name: "nor in front of the CLI", change: fromCLI, want: denied,
			policies: validating(onPods + `matchConditions: [{name: c, expression: "oldObject != null"}], ` + denies)},
	})
}

func TestMatching(t *testing.T) {
	const unnamed = `{apiVersion: v1, kind: Pod, metadata: {generateName: web-7-, namespace: shop}}`
	named := strings.Replace(podRule, "}", ", resourceNames: [web]}", 1)
	unlabelled := validating(`matchConstraints: {resourceRules: [` + podRule + `], objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}, ` + denies)
	elsewhere := strings.Replace(pod, "shop", "lobby", 1)
	decideAll(t, []decisionCase{
		{name: "a name covers a generateName", policies: validating(`matchConstraints: {resourceRules: [` + named + `]}, ` + denies), object: unnamed, want: denied},
		{name: "in an exclusion too", object: unnamed, want: noResult,
			policies: validating(`matchConstraints: {resourceRules: [` + podRule + `], excludeResourceRules: [` + named + `]}, ` + denies)},
		{name: "a subresource", policies: validating(onPods + denies), change: func(r *policy.Request) { r.SubResource = "status" }, want: noResult},
		{name: "a negative selector", policies: unlabelled, want: noResult},
		{name: "a negative selector in the CLI", policies: unlabelled, change: fromCLI, want: denied},
		{name: "a namespaced policy at home", policies: document("NamespacedValidatingPolicy", onAll+denies), want: denied},
		{name: "a namespaced policy elsewhere", policies: document("NamespacedValidatingPolicy", onAll+denies), object: elsewhere, want: noResult},
		{name: "a namespaced policy and a Node", policies: document("NamespacedValidatingPolicy", onAll+denies), object: `{apiVersion: v1, kind: Node, metadata: {name: one}}`, want: noResult},
	})
}

func TestAutogen(t *testing.T) {
	inner := requiring("object.metadata.labels.app == 'inner' && object.spec.containers[0].name == 'main' && object.metadata.namespace == 'shop'")
	limited := func(controllers string) string {
		return validating(onPods + `autogen: {podControllers: {controllers: ` + controllers + `}}, ` + denies)
	}
	decideAll(t, []decisionCase{
		{name: "all but the namespace is read from the template", policies: inner, object: deployment, want: passed},
		{name: "of a CronJob too", policies: inner, object: cronJob, want: passed},
		{name: "messages are rewritten", object: deployment, want: "violation: see object.spec.template.spec.x",
			policies: validating(onPods + `validations: [{expression: "false", message: see object.spec.x}]`)},
		{name: "no ReplicationController", policies: inner, object: `{apiVersion: v1, kind: ReplicationController, metadata: {name: r}}`, want: noResult},
		{name: "a listed controller", policies: limited("[cronjobs]"), object: cronJob, want: denied},
		{name: "an unlisted controller", policies: limited("[cronjobs]"), object: deployment, want: noResult},
		{name: "an empty list", policies: limited("[]"), object: deployment, want: noResult},
		{name: "two rules", policies: validating(`matchConstraints: {resourceRules: [` + podRule + `,` + podRule + `]}, ` + denies), object: deployment, want: noResult},
		{name: "the namespaceSelector is kept", object: deployment, want: noResult,
			policies: validating(`matchConstraints: {resourceRules: [` + podRule + `], namespaceSelector: {matchLabels: {tier: tin}}}, ` + denies)},
	})
}

func TestExceptions(t *testing.T) {
	base := validating(onPods + `validations: [{expression: "false", messageExpression: "'allowed: ' + (exceptions.allowedImages + exceptions.allowedValues).join(' ')"}]`)
	exception := func(name, spec string) string {
		return exceptionTo("ValidatingPolicy", "namespace: x, name: "+name, spec)
	}
	const exempt, applies = "skip: rule is skipped due to policy exception: x/a", "violation: allowed: "
	decideAll(t, []decisionCase{
		{name: "exempt", policies: base + exception("a", ""), want: exempt},
		{name: "before match conditions", policies: validating(onPods+`matchConditions: [`+broken+`]`) + exception("a", ""), want: exempt},
		{name: "its conditions", policies: base + exception("a", "matchConditions: ["+never+"]"), want: applies},
		{name: "to another kind", policies: base + exceptionTo("MutatingPolicy", "name: a", ""), want: applies},
		{name: "values are shown to the policy", policies: base + exception("a", "images: [i]") + exception("b", "allowedValues: [v]"), want: applies + "i v"},
		{name: "broken", policies: base + exception("a", "matchConditions: ["+broken+"]"), want: "error: failed to load context: no such key: absent"},
		{name: "broken after one that exempts", policies: base + exception("a", "") + exception("b", "matchConditions: ["+broken+"]"), want: exempt},
		{name: "expired", policies: base + exception("a", `expiresAt: "2030-03-04T05:06:06Z"`), want: applies},
		{name: "not yet expired", policies: base + exception("a", `expiresAt: "2030-03-04T05:06:08Z"`), want: exempt},
		{name: "the first says how to report", policies: base + exception("a", "") + exception("b", "reportResult: pass"), want: exempt + ", x/b"},
		{name: "unless another has priority", want: "allow: rule is passed due to policy exception: x/a, x/b",
			policies: base + exception("a", "") + exception(`b, labels: {polex.kyverno.io/priority: "2"}`, "reportResult: pass")},
	})
}

func TestActions(t *testing.T) {
	for spec, want := range map[string]struct {
		action        policy.Action
		blocks, warns bool
	}{
		denies:                                  {policy.ActionDeny, true, false},
		denies + ", validationActions: [Audit]": {policy.ActionObserve, false, false},
		denies + ", validationActions: [Audit,Warn]":                               {policy.ActionWarn, false, false},
		denies + ", validationActions: [Warn, Deny]":                               {policy.ActionDeny, true, true},
		denies + ", evaluation: {admission: {enabled: false}}":                     {policy.ActionObserve, false, false},
		`failurePolicy: Ignore, validations: [{expression: "object.absent == 1"}]`: {policy.ActionDeny, true, false},
	} {
		result := run(t, validating(onPods+spec), creation(t, pod)).Results[0]
		if result.Action != want.action || result.Blocks() != want.blocks || result.Warn != want.warns {
			t.Errorf("%s: action %s, blocks %v, warns %v; want %+v", spec, result.Action, result.Blocks(), result.Warn, want)
		}
	}
}

func TestExhaustiveAddsFindingsOnly(t *testing.T) {
	verdict := decisionCase{
		policies: validating(onPods + `auditAnnotations: [{key: k, valueExpression: string(object.kind)}], validations: [
			{expression: "false", message: one}, {expression: "object.absent == 1"}, {expression: "false", message: two}]`),
		change: func(r *policy.Request) { r.Exhaustive = true },
		want:   "violation: one",
	}.decide(t)
	result := verdict.Results[0]
	if len(result.Findings) != 2 || result.Findings[1].Message != "two" || result.Findings[1].Location.Line != 3 || result.AuditAnnotations["k"] != "Pod" {
		t.Errorf("findings %+v, annotations %v", result.Findings, result.AuditAnnotations)
	}
}

func TestPayloads(t *testing.T) {
	inJSONMode := validating(`evaluation: {mode: JSON}, validations: [{expression: "object.?size.orValue(9) < 3", message: denied}]`)
	payload := func(r *policy.Request) { *r = *kyvernocel.NewPayloadRequest(r.World, doc.Object{"size": int64(2)}) }
	decideAll(t, []decisionCase{
		{name: "a payload", policies: inJSONMode, change: payload, want: passed},
		{name: "there is nothing else", change: payload, want: passed,
			policies: validating(`evaluation: {mode: JSON}, validations: [{expression: "request == null && oldObject == null && namespaceObject == null"}]`)},
		{name: "an object is no payload", policies: inJSONMode, want: noResult},
		{name: "except to the CLI", policies: inJSONMode, change: fromCLI, want: denied},
		{name: "a payload is no object", policies: validating(onAll + denies), change: payload, want: noResult},
		{name: "deleting", change: payload, want: "violation: resource matched",
			policies: document("DeletingPolicy", onPods+`schedule: "@daily", conditions: [{name: c, expression: "object.size == 2"}]`)},
	})
}

func TestAnEndedContextIsAnErrorThatIgnoreForgives(t *testing.T) {
	slow := `"lists.range(300).all(a, lists.range(300).all(b, a + b >= object.spec.containers.size() - 1))"`
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, spec := range []string{`validations: [{expression: ` + slow + `}]`, `matchConditions: [{name: c, expression: ` + slow + `}]`} {
		rule := compile(t, corpustest.Parse(t, validating(onPods+"failurePolicy: Ignore, "+spec)))[0]
		result := policy.NewResult(rule, rule.Evaluator.Evaluate(ctx, creation(t, pod)))
		if result.Reason != policy.BudgetExceeded || result.Blocks() {
			t.Errorf("%s: %+v", spec, result.Outcome)
		}
	}
}

func TestALookUpThatIgnoreForgivesIsStillAnError(t *testing.T) {
	policies := validating(onPods + `failurePolicy: Ignore, matchConditions: [{name: c, expression: "globalContext.Get('absent') == 1"}], ` + denies)
	if result := run(t, policies, creation(t, pod)).Results[0]; result.Reason != policy.DependencyUnavailable || result.Blocks() {
		t.Errorf("got %+v", result.Outcome)
	}
}

func TestReads(t *testing.T) {
	for _, expression := range []string{
		"object.spec.containers[0].image == 'till:4'",
		"request.object.spec.containers[0].image == 'till:4'",
		"json.marshal(dyn(request)).contains('till:4')",
		"object.?spec.orValue({}).?containers.orValue([]).exists(c, c.image == 'till:4')",
		"object.?absent.orValue(object.spec).containers[0].image == 'till:4'",
		"listObjToMap(object.spec.containers, object.spec.containers, 'name', 'image').main == 'till:4'",
	} {
		fields := compile(t, corpustest.Parse(t, requiring(expression)))[0].Reads.Fields
		decisionCase{policies: requiring(expression), want: passed, change: func(r *policy.Request) {
			r.Object = doc.Get[doc.Object](fields.Apply(r.Object))
		}}.decide(t)
	}
	reads := compile(t, corpustest.Parse(t, requiring("resource.List('apps/v1', 'deployments', namespaceObject.metadata.name) == {}")))[0].Reads
	var kinds []string
	for _, kind := range reads.Kinds {
		kinds = append(kinds, kind.String())
	}
	if !reads.Inventory || reads.Network || !slices.Equal(kinds, []string{"Namespace", "Deployment.apps"}) {
		t.Errorf("reads = %+v", reads)
	}
}

// A missing parameter is an error only for the objects that get as far as reading it.
func TestAParameterInAConfigMap(t *testing.T) {
	owned := func(configMap string) string {
		return validating(onPods + `variables: [
			{name: owner, expression: "object.metadata.?annotations[?'owner'].orValue('')"},
			{name: suffix, expression: "resource.Get('v1', 'configmaps', 'shop', '` + configMap + `').data.k"}], validations: [
			{expression: "variables.owner != ''", message: no owner},
			{expression: "variables.owner.endsWith(string(variables.suffix))", messageExpression: "'must end with ' + string(variables.suffix)"}]`)
	}
	ownedBy := func(owner string) string {
		return strings.Replace(pod, "uid: u1", "annotations: {owner: "+owner+"}", 1)
	}
	decideAll(t, []decisionCase{
		{name: "good", policies: owned("a"), object: ownedBy("someone"), want: passed},
		{name: "no owner", policies: owned("a"), want: "violation: no owner"},
		{name: "wrong suffix", policies: owned("a"), object: ownedBy("nobody"), want: "violation: must end with one"},
		{name: "no parameter", policies: owned("gone"), object: ownedBy("someone"), want: "error: error: no such key: data"},
		{name: "no parameter and no owner", policies: owned("gone"), want: "violation: no owner"},
		{name: "an empty document before the object", policies: owned("a"), object: "---\n# off\n---\n" + pod, want: "violation: no owner"},
	})
}
