package kyverno_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

const settingsMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: lab, labels: {shared: "true"}}, data: {colour: green}}`

// reveal is a rule that puts a variable into its message, and is in error if it cannot.
func reveal(entries, variable string) string {
	return "context: [" + entries + "]\npreconditions: [{key: \"x" + variable + "\", operator: NotEquals, value: ''}]\n" + says("<"+variable+">")
}

func TestVariables(t *testing.T) {
	play(t, []scenario{
		{name: "a missing key", rule: reveal("", "{{ request.object.x }}"), want: failure, message: `JMESPath query failed: Unknown key "x" in path`},
		{name: "a field of null", rule: reveal("", "{{ request.oldObject.x }}"), want: violation, message: "<null>"},
		{name: "the CLI has no old object", rule: reveal("", "{{ request.oldObject.x }}"), prepare: fromCLI, want: failure},
		{name: "embedded as JSON", rule: reveal("", "{{ request.object.spec }}{{ request.name }}"), object: `spec: {a: [1]}`, want: violation, message: `<{"a":[1]}web>`},
		{name: "nested", rule: reveal("", "{{ request.object.spec.{{ request.name }} }}"), object: `spec: {web: 7}`, want: violation, message: "<7>"},
		{name: "scanned again", rule: reveal("", "{{ request.object.spec.a }}"), object: `spec: {a: "{{ request.object.spec.b }}", b: 1}`, want: violation, message: "<1>"},
		{name: "shallow", rule: reveal("", "{{- request.object.spec.a }}"), object: `spec: {a: "{{ b }}"}`, want: violation, message: "<{{ b }}>"},
		{name: "a text that refers to itself", rule: reveal("", "{{ request.object.spec.a }}"), object: `spec: {a: "x{{ request.object.spec.a }}"}`, want: failure, message: "budget exceeded"},
		{name: "the old object on DELETE", rule: reveal("", "{{ request.object.metadata.name }}"), prepare: deleting, want: violation, message: "<web>"},
		{name: "a service account", rule: reveal("", "{{ serviceAccountNamespace }}/{{ serviceAccountName }}"), prepare: sentBy("system:serviceaccount:shop:bot"), want: violation, message: "<shop/bot>"},
		{name: "images", rule: reveal("", "{{ images.containers.a }}"), object: `spec: {containers: [{name: a, image: nginx}]}`, want: violation,
			message: `{"jsonPointer":"/spec/containers/0/image","name":"nginx","path":"nginx","reference":"docker.io/nginx:latest","referenceWithTag":"docker.io/nginx:latest","registry":"docker.io","tag":"latest"}`},
		{name: "an image with a digest", rule: reveal("", "{{ images.containers.a.[registry, path, tag] }}"), want: violation, message: `["r.io:5000","a/b",null]`,
			object: `spec: {containers: [{name: a, image: "r.io:5000/a/b@sha256:` + strings.Repeat("a", 64) + `"}]}`},
		{name: "a bad image", rule: reveal("", "{{ images.containers || '' }}"), object: `spec: {containers: [{name: a, image: "A B"}]}`, want: failure, message: "invalid image"},
	})
}

func TestContextEntries(t *testing.T) {
	const fromMap, inShop = `{name: cm, configMap: {name: settings, namespace: lab}}`, `{kind: Policy, metadata: {namespace: shop}}`
	const listed = `{name: names, apiCall: {urlPath: /api/v1/namespaces/lab/configmaps, jmesPath: "items[].metadata.name"}}`
	supplied := &kyverno.Inputs{Policies: []kyverno.PolicyValues{{Name: "p", Rules: []scope.RuleValues{{Name: "r", Values: map[string]any{`cm.data."a.b"`: "red"}}}}}}
	play(t, []scenario{
		{name: "an entry that nobody mentions", rule: reveal(fromMap, "{{ request.name }}"), want: violation},
		{name: "a null variable", rule: reveal(`{name: v, variable: {jmesPath: request.oldObject}}`, "{{ v || 'x' }}"), want: failure, message: "evaluated to nil"},
		{name: "a default", rule: reveal(`{name: v, variable: {jmesPath: request.x, default: 3}}`, "{{ v }}"), want: violation, message: "<3>"},
		{name: "a query on a value", rule: reveal(`{name: v, variable: {value: {web: 4}, jmesPath: "{{ request.name }}"}}`, "{{ v }}"), want: violation, message: "<4>"},
		{name: "redefined", rule: reveal(`{name: v, variable: {value: 1}}, {name: v, variable: {jmesPath: "add(v, v)"}}`, "{{ v }}"), want: violation, message: "<2>"},
		{name: "a ConfigMap", rule: reveal(fromMap, "{{ cm.data.colour }}"), others: settingsMap, want: violation, message: "<green>"},
		{name: "a missing ConfigMap", rule: reveal(fromMap, "{{ cm.data.colour || 'x' }}"), want: failure, message: "not found"},
		{name: "another namespace's ConfigMap", header: inShop, rule: reveal(fromMap, "{{ cm.data.colour }}"), others: settingsMap, want: failure, message: "different from policy namespace"},
		{name: "a supplied ConfigMap", rule: reveal(fromMap, "{{ cm.data }}"), inputs: supplied, want: violation, message: `{"a.b":"red"}`},
		{name: "an API call", rule: reveal(listed, "{{ names }}"), others: settingsMap, want: violation, message: `["settings"]`},
		{name: "an API call to another namespace", header: inShop, rule: reveal(listed, "{{ names }}"), want: failure, message: "different from the policy namespace"},
		{name: "an API call's default", rule: reveal(`{name: v, apiCall: {urlPath: /api/v1/namespaces/lab/configmaps/x, jmesPath: data, default: none}}`, "{{ v }}"), want: violation, message: "<none>"},
		{name: "no default for a call that needs a cluster", rule: reveal(`{name: v, apiCall: {urlPath: /api/v1/pods, method: POST, default: none}}`, "{{ v }}"), want: failure, message: "needs a cluster"},
		{name: "nor for a host that is not allowed", rule: reveal(`{name: v, apiCall: {service: {url: "https://shop.invalid"}, default: none}}`, "{{ v }}"), want: failure, message: "needs --allow-host"},
		{name: "an image registry", rule: reveal(`{name: v, imageRegistry: {reference: a}}`, "{{ v }}"), want: failure, message: "needs --registry", inspect: func(t *testing.T, result policy.Result) {
			if result.Reason != policy.DependencyUnavailable {
				t.Errorf("the reason is %s", result.Reason)
			}
		}},
		{name: "the CLI passes over it", rule: reveal(`{name: v, imageRegistry: {reference: a}}`, "{{ v || 'none' }}"), prepare: fromCLI, want: violation, message: "<none>"},
		{name: "and over an address that it cannot work out", rule: reveal(`{name: v, apiCall: {urlPath: "/{{ request.name }}"}}`, "{{ v || 'none' }}"), prepare: fromCLI, want: violation, message: "<none>"},
		{name: "values change the object", rule: `validate: {pattern: {spec: {a: 1}}}`, inputs: &kyverno.Inputs{GlobalValues: map[string]any{"request.object.spec.a": int64(1)}}, want: allow},
		{name: "supplied roles", rule: "exclude: {clusterRoles: [admin]}\n" + says("x"), inputs: &kyverno.Inputs{ClusterRoles: []string{"admin"}}, want: noMatch},
		{name: "a global reference", rule: reveal(`{name: v, globalReference: {name: maps, jmesPath: "[].data.colour"}}`, "{{ v }}"), want: violation, message: `["green"]`,
			others:  settingsMap + "\n---\n" + `{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: maps}, spec: {kubernetesResource: {version: v1, resource: configmaps}}}`,
			prepare: func(request *policy.Request) { request.World.Globals = globalcontext.New(request.World) }},
	})
}

func TestServiceCall(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Tenant") != "shop" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.Copy(w, r.Body)
	}))
	defer server.Close()
	call := func(tenant string) string {
		return reveal(`{name: v, apiCall: {method: POST, data: [{key: who, value: "{{ request.name }}"}], jmesPath: who, service: {url: "`+server.URL+`", headers: [{key: Tenant, value: "`+tenant+`"}]}}}`, "{{ v }}")
	}
	online := func(request *policy.Request) {
		request.World.Network = outbound.New([]string{server.Listener.Addr().String()})
	}
	play(t, []scenario{
		{name: "answered", rule: call("{{ request.namespace }}"), prepare: online, want: violation, message: "<web>"},
		{name: "refused", rule: call("lab"), prepare: online, want: failure, message: "HTTP 403"},
		{name: "a name that may not be resolved", rule: denyIf(`"{{ is_external_url('https://shop.invalid') || 'no' }}"`, "Equals", "true"), want: failure, message: "needs --allow-host shop.invalid"},
		{name: "offline", rule: call("shop"), want: failure, message: "dependency unavailable"},
	})
}

// TestOwnerPolicy is a policy whose parameter may be missing: only a decision that needs it is in error.
func TestOwnerPolicy(t *testing.T) {
	const owner = "request.object.metadata.annotations.owner || ''"
	const rule = `
context: [{name: params, configMap: {name: settings, namespace: lab}}]
validate:
  message: "owner must end with {{ params.data.colour }}"
  deny:
    conditions:
      all:
        - {key: "{{ ` + owner + ` }}", operator: NotEquals, value: ""}
        - {key: "{{ ends_with(` + owner + `, params.data.colour) }}", operator: Equals, value: false}`
	const good, bad = `metadata: {annotations: {owner: evergreen}}`, `metadata: {annotations: {owner: red}}`
	play(t, []scenario{
		{name: "good", rule: rule, others: settingsMap, object: good, want: allow},
		{name: "bad", rule: rule, others: settingsMap, object: bad, want: violation, message: "owner must end with green"},
		{name: "no owner, no parameter", rule: rule, want: allow},
		{name: "good, no parameter", rule: rule, object: good, want: failure, message: "failed to check deny conditions: failed to substitute variables in condition key: failed to resolve ends_with("},
	})
}
