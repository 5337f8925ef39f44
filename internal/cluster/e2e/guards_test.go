package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/doc"
)

// quoting returns a classic policy that refuses the object labelled with its name, and quotes what its context entry found.
func (b *testbed) quoting(kind, namespace, name, entry string) doc.Object {
	return b.object(`{apiVersion: kyverno.io/v1, kind: %s, metadata: {namespace: %q, name: %s}, spec: {background: false, rules: [{name: quote,
  match: {any: [{resources: {kinds: [ConfigMap, Secret], selector: {matchLabels: {breaks: %[3]s}}}}]}, context: [{name: found, %s}],
  validate: {failureAction: Enforce, message: "found {{ found }}",
    deny: {conditions: {all: [{key: "{{ length(to_string(found)) }}", operator: GreaterThan, value: 0}]}}}}]}}`, kind, namespace, name, entry)
}

func namespacedPolicies(b *testbed) {
	for namespace, word := range map[string]string{"shop": "our-word", "other": "their-word"} {
		b.enforce(b.object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: words, namespace: %s}, data: {word: %s}}`, namespace, word))
	}
	b.enforce(b.object(`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: everyones},
  spec: {kubernetesResource: {version: v1, resource: configmaps, namespace: other}}}`))
	b.enforce(
		b.quoting("Policy", "shop", "call", `apiCall: {urlPath: "/api/v1/namespaces/{{ request.object.data.in }}/configmaps/words", jmesPath: data.word}`),
		b.quoting("Policy", "shop", "global", `globalReference: {name: everyones, jmesPath: "[].data.word"}`),
		b.object(`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {namespace: shop, name: parameter}, spec: {rules: [{name: quote,
  match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {breaks: parameter}}}}]},
  validate: {failureAction: Enforce, cel: {paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: words, namespace: other, parameterNotFoundAction: Deny},
    expressions: [{expression: "false", messageExpression: "params.data.word"}]}}}]}}`))
	asking := func(name, in string) doc.Object { return doc.Set(configMap("shop", name), doc.Path{"data", "in"}, in) }
	b.denied(asking("call", "shop"), "found our-word")
	b.denied(asking("call", "other"), "different from the policy namespace")
	b.denied(asking("call", "shop/../other"), "different from the policy namespace")
	b.denied(asking("global", ""), "a policy in the namespace shop cannot reach the GlobalContextEntry")
	b.denied(asking("parameter", ""), "a policy in the namespace shop cannot reach ConfigMap objects outside it")
	b.admitted(configMap("other", "global"))
	b.eventually(func() error {
		return contains(b.webhooks("sanmon")["validate-fail"].NamespaceSelector.MatchExpressions, "In [shop]")
	})

	// However much a tenant names, the registration still fits, and other namespaces are not sent for its sake.
	var resources []any
	for i := range 2000 {
		resources = append(resources, fmt.Sprint("resource", i))
	}
	greedy := doc.Set(b.refusing("greedy"), doc.Path{"spec", "matchConstraints", "resourceRules", "0", "resources"}, append(resources, "configmaps"))
	greedy["kind"] = "NamespacedValidatingPolicy"
	b.enforce(doc.Set(greedy, doc.Path{"metadata", "namespace"}, "shop"), b.celPolicy("accounts", "", "serviceaccounts", "false", ""))
	b.denied(configMap("shop", "greedy"), "greedy says no")
	b.denied(b.object(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: other}}`), "accounts says no")
	calls := regexp.MustCompile(`requests_total.*"validate".*`)
	before := calls.FindAllString(b.replica.get("/metrics"), -1)
	b.admitted(configMap("other", "greedy"))
	if after := calls.FindAllString(b.replica.get("/metrics"), -1); len(before) == 0 || !slices.Equal(before, after) {
		b.Errorf("a request that no policy needs changed %v to %v", before, after)
	}
}

func outgoingCalls(b *testbed) {
	var calls atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		calls.Add(1)
		fmt.Fprintf(w, `"a call with the credentials [%s]"`, call.Header.Get("Authorization"))
	}))
	defer service.Close()
	entry := `apiCall: {method: GET, service: {url: %q}}`
	b.enforce(
		b.quoting("ClusterPolicy", "", "allowed", fmt.Sprintf(entry, service.URL)),
		b.quoting("ClusterPolicy", "", "unlisted", fmt.Sprintf(entry, strings.Replace(service.URL, "127.0.0.1", "localhost", 1))))
	b.denied(configMap("shop", "unlisted"), "needs --allow-host localhost")
	if calls.Load() != 0 {
		b.Error("a host that is not allowed was called")
	}
	b.denied(configMap("shop", "allowed"), "found a call with the credentials []")
}

func hangingCall(b *testbed) {
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) { <-call.Context().Done() }))
	defer service.Close()
	defer service.CloseClientConnections()
	// Kyverno's order would put this first: it is older, and classic.
	hanging := b.quoting("ClusterPolicy", "", "hangs", fmt.Sprintf(`apiCall: {method: GET, service: {url: %q}}`, service.URL))
	lenient := func(object doc.Object) doc.Object {
		return doc.Set(object, doc.Path{"spec", "failurePolicy"}, "Ignore")
	}
	b.enforce(lenient(hanging), lenient(b.refusing("hangs")))
	path := b.pathOf("validate-ignore") + "?timeout=3s"
	b.ok(contains(b.replica.review(path, configMap("shop", "hangs")), "hangs says no"))

	expression := fmt.Sprintf("object.metadata.labels.breaks != 'limited' || http.Get('%s') == null", service.URL)
	b.enforce(b.celPolicy("limited", "", "configmaps", expression, "webhookConfiguration: {timeoutSeconds: 1}"))
	// The policy's own limit must end the call, since the caller gives up before the webhook's.
	b.replica.client.Timeout = 20 * time.Second
	defer func() { b.replica.client.Timeout = 0 }()
	b.ok(contains(b.replica.review(b.pathOf("validate-fail"), configMap("shop", "limited")), `"allowed":false`))
	b.denied(configMap("shop", "limited"), "deadline exceeded")
}

func secrets(b *testbed) {
	const plain, encoded = "correct-horse", "Y29ycmVjdC1ob3JzZQ=="
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: shop, labels: {breaks: %s}}, data: {password: %s}}`
	b.grant("secrets")
	b.enforce(b.object(secret, "stored", "nothing", encoded),
		b.quoting("ClusterPolicy", "", "own", `variable: {jmesPath: "[request.object.data.password, base64_decode(request.object.data.password)]"}`),
		b.quoting("ClusterPolicy", "", "stored", `apiCall: {urlPath: /api/v1/namespaces/shop/secrets/stored, jmesPath: base64_decode(data.password)}`),
		b.quoting("ClusterPolicy", "", "keys", `apiCall: {urlPath: /api/v1/namespaces/sanmon/secrets/sanmon-tls, jmesPath: "sort(keys(@))"}`))
	b.denied(b.object(secret, "sent", "own", encoded), `found ["[redacted]","[redacted]"]`)
	b.denied(configMap("shop", "keys"), `found ["apiVersion","kind","metadata","type"]`)
	b.denied(configMap("shop", "stored"), "found [redacted]")
	b.enforce(b.object(`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: secrets}, spec: {apiCall: {urlPath: /api/v1/namespaces/shop/secrets}}}`),
		b.quoting("ClusterPolicy", "", "shared", `globalReference: {name: secrets, jmesPath: "items[0].data.password"}`))
	b.denied(configMap("shop", "shared"), "found [redacted]")
	b.eventually(func() error { return contains(b.replica.output("stdout"), `"message":"found [redacted]"`) })
	if logs := b.replica.output("stdout") + b.replica.output("stderr"); strings.Contains(logs, plain) || strings.Contains(logs, encoded) {
		b.Error("a Secret's data is in the logs")
	}
}

func bypass(b *testbed) {
	b.enforce(b.refusing("strict"), b.refusing("untouched"))
	opening := `{apiVersion: sanmon.dev/v1alpha1, kind: Bypass, metadata: {name: %s},
  spec: {reason: an incident, duration: %s, namespaces: [%s], policies: [strict], openedBy: someone-else}}`
	b.ok(contains(b.tryApply(b.object(opening, "endless", "25h", "shop")), "at most 24h"))

	long, brief := b.object(opening, "long", "1h", "shop"), b.object(opening, "brief", "4s", "other")
	b.apply(long, brief)
	b.eventually(func() error { return contains(b.get(long)["status"], "phase:Open") })
	b.enforce(configMap("shop", "strict"))
	b.ok(contains(*b.warning.Load(), "admitted by the bypass long"))
	b.denied(doc.Set(configMap("shop", "untouched"), doc.Path{"metadata", "name"}, "another"), "untouched says no")
	b.denied(configMap("default", "strict"), "strict says no")
	b.ok(contains(b.replica.output("stderr"), `msg="a bypass is open" object=long reason="an incident" openedBy=admin`))

	// Deleting one closes it early, but does not spare it the scan.
	b.remove(long)
	b.eventually(func() error { return contains(b.get(long) == nil, "true") })
	b.ok(contains(b.replica.output("stderr"), `bypass=long resource="ConfigMap shop/sample" policy=strict`))
	b.ok(contains(b.replica.output("stderr"), "bypass=long openedBy=admin objects=1 violations=1"))
	b.denied(doc.Set(configMap("shop", "strict"), doc.Path{"metadata", "name"}, "another"), "strict says no")

	b.eventually(func() error { return contains(b.get(brief)["status"], "phase:Scanned") })
	b.denied(configMap("other", "strict"), "strict says no")
	b.remove(brief)
}
