package classic_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

func TestBothSidesDeny(t *testing.T) {
	for name, c := range map[string]struct{ context, key, value, user string }{
		"a looked-up wildcard of unknown type": {
			context: `{name: hosts, apiCall: {urlPath: /apis/acme.io/v1/routes, jmesPath: "items[].spec.host"}}`, key: "{{ request.object.spec.host }}", value: `"{{ hosts }}"`,
		},
		"a looked-up value that would end a quotation": {
			context: `{name: paths, apiCall: {urlPath: /apis/acme.io/v1/routes, jmesPath: "items[].spec.path"}}`, key: "{{ request.object.spec.path }}", value: `"{{ paths }}"`,
		},
		"a service account's name up to a colon": {key: "{{ serviceAccountName }}", value: "[b]", user: "system:serviceaccount:a:b:c"},
	} {
		t.Run(name, func(t *testing.T) {
			converted := translate(t, form.KyvernoCEL, corpustest.Parse(t, policyHead+` - {name: r, match: {any: [{resources: {kinds: [acme.io/v1/Route]}}]},
    context: [`+c.context+`], validate: {deny: {conditions: [{key: "`+c.key+`", operator: AnyIn, value: `+c.value+`}]}}}`)[0])
			routes := manifest.Batch{Sources: corpustest.Parse(t, `{apiVersion: acme.io/v1, kind: Route, metadata: {name: a, namespace: a}, spec: {host: "*.acme.io", path: '\Ea\Q*'}}
---
{apiVersion: acme.io/v1, kind: Route, metadata: {name: b, namespace: a}, spec: {host: shop.acme.io, path: '\Ea\Qb'}}`)}.Objects()
			request := policy.NewRequest(inventory.New(routes[0]).World(), policy.Create, routes[1])
			request.User.Username = c.user
			if w := converted.decide(t, request); w.Old.Decision != policy.Violation || w.New.Decision != policy.Violation {
				t.Errorf("source %v, output %v\n%s", w.Old, w.New, converted.checks())
			}
		})
	}
}
