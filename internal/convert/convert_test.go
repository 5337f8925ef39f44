package convert_test

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
)

const budget = 250

// Compiling and searching make much garbage on a small heap. The command, too, collects less often.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}

func rule(group, resources, operations string) string {
	return fmt.Sprintf("{apiGroups: ['%s'], apiVersions: ['*'], resources: [%s], operations: [%s]}", group, resources, operations)
}

func vap(match, spec string, bindings ...string) string {
	text := fmt.Sprintf("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {matchConstraints: {%s}, %s}}", match, spec)
	for i, binding := range bindings {
		text += fmt.Sprintf("\n---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b%d}, spec: {policyName: p, %s}}", i, binding)
	}
	return text
}

func validatingPolicy(spec string) string {
	return `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {` + spec +
		`, matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]}}}`
}

// constrained returns a template whose one rule has this body, and a constraint.
func constrained(group, kind, parameters, body string) string {
	return fmt.Sprintf(`apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: example}
spec:
  crd: {spec: {names: {kind: Example}, validation: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package example
      violation[{"msg": "wrong"}] { o := input.review.object; %s }
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Example, metadata: {name: p}, spec: {match: {kinds: [{apiGroups: ['%s'], kinds: [%s]}]}, parameters: {%s}}}`,
		body, group, kind, parameters)
}

func convertAll(t *testing.T, options convert.Options, text string) *convert.Report {
	t.Helper()
	options.Budget, options.Seed = budget, 1
	found, err := convert.Run(t.Context(), corpustest.Parse(t, text), options)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func converted(t *testing.T, options convert.Options, text string) *convert.Result {
	t.Helper()
	result := convertAll(t, options, text).Results[0]
	if result.Status != convert.Converted {
		t.Fatalf("%s\n%s", converttest.Describe(result), result.YAML)
	}
	return result
}

// route is a source, and what is expected of its conversion to each of some targets.
type route struct {
	source string
	to     []form.Target
	// refusal is the name of the one that is expected. Report and output are parts of those texts.
	refusal, report, output string
	release                 uint
}

func (r route) check(t *testing.T) {
	for _, to := range r.to {
		options := convert.Options{Target: to}
		if r.release > 0 {
			options.KubeVersion = version.MajorMinor(1, r.release)
		}
		result := convertAll(t, options, r.source).Results[0]
		report, refusal := converttest.Describe(result), ""
		if i := slices.IndexFunc(result.Findings, convert.Finding.Refuses); i >= 0 {
			refusal = result.Findings[i].Name
		}
		unchecked := refusal == "" && result.Search.Inconclusive != ""
		if refusal != r.refusal || unchecked || !strings.Contains(report, r.report) || !strings.Contains(string(result.YAML), r.output) {
			t.Errorf("to %s: want refusal %q, %q in the report and %q in the output\n%s\n%s", to, r.refusal, r.report, r.output, report, result.YAML)
		}
	}
}

func TestFromVAP(t *testing.T) {
	const deny, hostPID = "validationActions: [Deny]", `validations: [{expression: "!object.spec.?hostPID.orValue(false)"}]`
	const limit = `paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "size(object.spec.containers) < int(params.data.most)"}]`
	const settings = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: team, labels: {limits: 'yes'}}, data: {most: '%d'}}"
	rules := func(rules ...string) string { return "resourceRules: [" + strings.Join(rules, ", ") + "]" }
	pods := rules(rule("", "pods", "CREATE, UPDATE"))
	both, kyverno, gatekeeper := []form.Target{form.KyvernoCEL, form.Gatekeeper}, []form.Target{form.KyvernoCEL}, []form.Target{form.Gatekeeper}
	for name, r := range map[string]route{
		"no autogen": {to: kyverno, output: "controllers: []", source: vap(strings.Replace(pods, "'*'", "v1", 1), hostPID, deny)},
		"conditions on DELETE": {to: kyverno, output: "apiVersions: ['*']", source: vap(strings.Replace(rules(rule("", "pods", "DELETE")), "'*'", "v1", 1),
			`validations: [{expression: "false"}], matchConditions: [{name: kept, expression: "has(oldObject.spec.hostname)"}]`, deny)},
		"null objects": {to: both, source: vap(rules(rule("", "configmaps", "'*'")),
			`validations: [{expression: "object == null ? !has(oldObject.data) : oldObject == null || object.?data == oldObject.?data"}]`, deny)},
		"namespace": {to: both, source: vap(pods, `validations: [{expression: "namespaceObject.metadata.name != 'closed'"}]`, deny)},
		"scale": {to: both, source: vap(rules(rule("apps", "deployments, deployments/scale", "UPDATE")),
			`validations: [{expression: "object.spec.?replicas.orValue(0) < 2"}]`, deny)},
		"exec":   {to: gatekeeper, report: "enableConnectOperations", source: vap(rules(rule("", "pods/exec", "CONNECT")), `validations: [{expression: "false"}]`, deny)},
		"status": {to: gatekeeper, report: "pods/status only if", source: vap(rules(rule("", "pods/status", "UPDATE")), hostPID, deny)},
		"exclusions": {to: both, source: vap(rules(rule("*", "'*'", "CREATE"))+", excludeResourceRules: ["+rule("", "secrets", "CREATE")+"]",
			`validations: [{expression: "has(object.metadata.labels)"}], matchConditions: [{name: people, expression: "request.userInfo.username != 'robot'"}]`, deny)},
		"bindings": {to: both, output: "name: b1", source: vap(pods, hostPID,
			deny+", matchResources: {namespaceSelector: {matchLabels: {tier: live}}}", "validationActions: [Warn], matchResources: {"+rules(rule("", "pods", "UPDATE"))+"}")},
		"selected parameters": {to: both, report: "lost parameter-object", output: "p-loose", source: vap(pods, limit,
			deny+", paramRef: {namespace: team, selector: {matchLabels: {limits: 'yes'}}, parameterNotFoundAction: Deny}") + fmt.Sprintf(settings+settings, "loose", 3, "tight", 2)},
		"parameters of each namespace": {to: gatekeeper, refusal: "parameters", report: "Convert --to kyverno-cel", source: vap(pods, limit,
			deny+", paramRef: {name: limits, parameterNotFoundAction: Allow}")},
		"audit annotations": {to: gatekeeper, report: "lost audit-annotations", source: vap(pods, hostPID+`, auditAnnotations: [{key: a, valueExpression: "'b'"}]`, deny)},
		"fails open":        {to: both, output: "failurePolicy: Ignore", source: vap(pods, `failurePolicy: Ignore, validations: [{expression: "object.spec.hostname == 'a'"}]`, deny)},
		"authorizer": {to: both, refusal: "authorizer", source: vap(pods,
			`validations: [{expression: "authorizer.group('').resource('nodes').check('get').allowed()"}]`, deny)},
		"webhooks": {to: both, refusal: "webhook-configurations", source: vap(rules(rule("admissionregistration.k8s.io", "validatingwebhookconfigurations", "DELETE")),
			`validations: [{expression: "false"}]`, deny)},
		"other versions": {to: gatekeeper, report: "no longer converted to v2", source: vap(strings.Replace(rules(rule("autoscaling", "horizontalpodautoscalers", "CREATE")), "'*'", "v2", 1),
			`validations: [{expression: "object.spec.maxReplicas < 2"}]`, deny)},
		"unbound":         {to: both, refusal: "unbound", source: vap(pods, hostPID)},
		"chart's filters": {to: kyverno, report: "kube-system", source: vap(pods, hostPID, deny)},
	} {
		t.Run(name, r.check)
	}
}

func TestFromKyvernoCEL(t *testing.T) {
	const hostPID = `validations: [{expression: "!object.spec.?hostPID.orValue(false)"}]`
	const exception = "\n---\n{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: agents, namespace: a}, spec: {policyRefs: [{kind: ValidatingPolicy, name: p}], %s}}"
	for name, r := range map[string]route{
		"autogen":       {output: "object.spec.jobTemplate.spec.template.spec", report: "lost scans", source: validatingPolicy(hostPID)},
		"old object":    {source: validatingPolicy(`validations: [{expression: "oldObject != null && !has(object.spec.hostname)"}]`)},
		"exception":     {output: "except-agents", source: validatingPolicy(hostPID) + fmt.Sprintf(exception, `matchConditions: [{name: a, expression: "object.metadata.name == 'agent'"}]`)},
		"images":        {refusal: "exceptions", source: validatingPolicy(hostPID) + fmt.Sprintf(exception, "images: [agent]")},
		"namespaced":    {output: "kubernetes.io/metadata.name: shop", source: strings.Replace(validatingPolicy(hostPID), "ValidatingPolicy, metadata: {", "NamespacedValidatingPolicy, metadata: {namespace: shop, ", 1)},
		"look-up":       {refusal: "inventory", source: validatingPolicy(`validations: [{expression: "resource.Get('v1', 'secrets', 'a', 'b').type == 'Opaque'"}]`)},
		"late function": {report: "only from 1.35 on", source: validatingPolicy(`validations: [{expression: "size(object.spec.containers.map(c, c.image).distinct()) > 1"}]`)},
		"early release": {release: 34, refusal: "kube-version", source: validatingPolicy(`validations: [{expression: "size([1].distinct()) > 1"}]`)},
	} {
		r.to = []form.Target{form.VAP}
		t.Run(name, r.check)
	}
}

func TestFromRego(t *testing.T) {
	all, native := []form.Target{form.VAP, form.KyvernoCEL, form.Gatekeeper}, []form.Target{form.VAP}
	for name, r := range map[string]route{
		"null for no rules": {to: all, source: constrained("rbac.authorization.k8s.io", "Role", "", `o.rules[_].verbs[_] == "*"`)},
		// An Ingress has a list of that name.
		"custom kind":      {to: all[:2], output: "insecure", source: constrained("example.com", "Widget", "", `o.spec.tls.insecure`)},
		"any kind":         {to: native, output: "insecure", source: constrained("*", "'*'", "", `not o.spec.tls.insecure`)},
		"constant needed":  {to: native, output: `^registry\.example/[^/]*$`, source: constrained("", "Pod", "globs: [registry.example/*]", `glob.match(input.parameters.globs[_], ["/"], o.spec.containers[_].image)`)},
		"listed operation": {to: native, output: "DELETE", source: constrained("", "Secret", "guarded: [DELETE]", `input.review.operation == input.parameters.guarded[_]`)},
		"hidden operation": {to: native, refusal: "difference", report: "spec.targets", source: constrained("", "Secret", "", `startswith(input.review.operation, "D")`)},
		"early release":    {to: native, release: 30, source: constrained("example.com", "Widget", "", `o.spec.ports[_]`)},
	} {
		t.Run(name, r.check)
	}
}

func TestKeepsWhatOnlyTheGeneratedPolicyEnforced(t *testing.T) {
	route{to: []form.Target{form.VAP, form.KyvernoCEL}, output: "validationActions: [Deny]", source: `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: example}
spec:
  crd: {spec: {names: {kind: Example}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    code: [{engine: K8sNativeValidation, source: {validations: [{expression: "!has(variables.anyObject.spec.hostname)"}]}}]
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Example
metadata: {name: p}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}
  enforcementAction: scoped
  scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: vap.k8s.io}]}]
`}.check(t)
}

func TestOutputsDoNotReplaceEachOther(t *testing.T) {
	const check = `validations: [{expression: "has(object.spec.hostname)"}]`
	local := strings.Replace(validatingPolicy(check), "ValidatingPolicy, metadata: {", "NamespacedValidatingPolicy, metadata: {namespace: shop, ", 1)
	global := strings.Replace(validatingPolicy(check), "name: p", "name: shop-p", 1)
	results := convertAll(t, convert.Options{Target: form.VAP}, local+"\n---\n"+global).Results
	if report := converttest.Describe(results[1]); results[0].Status != convert.Converted || !strings.Contains(report, "cannot keep name-clash") {
		t.Error(report)
	}
}

func TestTheKindDecidesWhetherAPolicyIsNamespaced(t *testing.T) {
	const (
		secrets = "match: {any: [{resources: {kinds: [Secret]}}]}"
		classic = "{apiVersion: kyverno.io/v1, kind: %s, metadata: {name: p%s}, spec: {rules: [{name: r, " + secrets + ", mutate: {patchStrategicMerge: {type: a}}}]}}"
		check   = `validations: [{expression: "has(object.spec.hostname)"}]`
	)
	stamped := func(source string) string {
		return strings.Replace(source, "{name: p}", "{name: p, namespace: shop}", 1)
	}
	for name, c := range map[string]struct {
		to                form.Target
		source, namespace string
	}{
		"Policy":                     {form.KyvernoCEL, fmt.Sprintf(classic, "Policy", ""), "default"},
		"ClusterPolicy":              {form.KyvernoCEL, fmt.Sprintf(classic, "ClusterPolicy", ", namespace: shop"), ""},
		"CleanupPolicy":              {form.KyvernoCEL, "{apiVersion: kyverno.io/v2, kind: CleanupPolicy, metadata: {name: p}, spec: {schedule: '* * * * *', " + secrets + "}}", "default"},
		"ValidatingPolicy":           {form.VAP, stamped(validatingPolicy(check)), ""},
		"NamespacedValidatingPolicy": {form.VAP, strings.Replace(validatingPolicy(check), "kind: ", "kind: Namespaced", 1), "default"},
		"ValidatingAdmissionPolicy":  {form.KyvernoCEL, stamped(vap("resourceRules: ["+rule("", "pods", "CREATE")+"]", check, "validationActions: [Deny]")), ""},
	} {
		t.Run(name, func(t *testing.T) {
			if got := converted(t, convert.Options{Target: c.to}, c.source).Policies[0].Namespace; got != c.namespace {
				t.Errorf("the output is confined to %q, want %q", got, c.namespace)
			}
		})
	}
}

func TestShadowsCannotDeny(t *testing.T) {
	source := constrained("", "Pod", "", "o.spec.hostPID")
	for to, wanted := range map[form.Target][]string{
		form.VAP:        {"validationActions: [Audit]", "failurePolicy: Ignore"},
		form.KyvernoCEL: {"validationActions: [Audit]", "failurePolicy: Ignore"},
		form.Gatekeeper: {"enforcementAction: dryrun", "name: exampleshadow", "\nkind: ExampleShadow"},
	} {
		output := string(converted(t, convert.Options{Target: to, Observe: true}, source).YAML)
		if slices.ContainsFunc(wanted, func(part string) bool { return !strings.Contains(output, part) }) {
			t.Errorf("want %q in\n%s", wanted, output)
		}
	}
}
