package gatekeeper_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	hit  = "violation deny: hit"
	miss = "no match"
)

func TestMatch(t *testing.T) {
	const (
		generated = `{apiVersion: v1, kind: Pod, metadata: {generateName: web-x, namespace: shop}}`
		scale     = `{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: web, namespace: shop}}`
		inEurope  = `namespaceSelector: {matchLabels: {zone: eu}}`
		inAmerica = `namespaceSelector: {matchLabels: {zone: us}}`
	)
	var examples []example
	for _, c := range []struct{ match, object, want string }{
		{``, pod, hit},
		{`kinds: [{}]`, pod, hit},
		{`kinds: [{apiGroups: [apps]}]`, pod, miss},
		{`kinds: [{kinds: [Service]}, {apiGroups: [""], kinds: ["*"]}]`, pod, hit},
		{`kinds: [{kinds: [Pod], apiGroups: [apps]}, {kinds: [Service], apiGroups: [""]}]`, pod, miss},
		{`kinds: [{kinds: [Deployment]}]`, scale, miss},
		{`kinds: [{kinds: [Scale]}]`, scale, hit},
		{`scope: Cluster`, pod, miss},
		{`scope: Cluster`, shop, hit},
		{`scope: Namespaced`, shop, miss},
		{`scope: Namespaced`, role, miss},
		{`namespaces: [shop]`, pod, hit},
		{`namespaces: [bank, "*op"]`, pod, hit},
		{`namespaces: [sho]`, pod, miss},
		{`namespaces: [bank]`, shop, miss},
		{`namespaces: [bank]`, role, hit},
		{`excludedNamespaces: ["*ho*"]`, pod, miss},
		{`excludedNamespaces: ["sh*"]`, shop, miss},
		{`excludedNamespaces: ["*"]`, role, hit},
		{`labelSelector: {matchLabels: {tier: front}}`, pod, hit},
		{`labelSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}`, pod, miss},
		{`name: web`, pod, hit},
		{`name: "web-*"`, generated, hit},
		{`name: web-x`, generated, miss},
		{`name: "*x"`, generated, miss},
		{`source: Generated`, pod, miss},
		{`source: Original`, pod, hit},
		{inEurope, pod, hit},
		{inAmerica, pod, miss},
		{inAmerica, shop, miss},
		{inAmerica, role, hit},
		{inEurope, strayPod, `error deny: dependency unavailable: match.namespaceSelector needs the Namespace "unknown", which is not known; supply it with --inventory`},
		{inEurope + `, name: other`, strayPod, miss},
		{`namespaceSelector: {}`, strayPod, hit},
		{`namespaces: [unknown]`, strayPod, hit},
	} {
		examples = append(examples, example{c.match, scene{policies: regoTemplate(always) + constraint("match: {"+c.match+"}"), object: c.object}, c.want})
	}
	labelled := regoTemplate(always) + constraint(`match: {labelSelector: {matchLabels: {tier: front}}}`)
	check(t, append(examples, []example{
		{"only the old object", scene{policies: labelled, operation: policy.Update, object: generated, old: pod}, hit},
		{"neither object", scene{policies: labelled, operation: policy.Update, object: generated, old: generated}, miss},
		{
			"on DELETE, no other",
			scene{policies: labelled, operation: policy.Delete, old: generated, adjust: func(r *policy.Request) { r.Object = corpustest.Object(t, pod) }},
			miss,
		},
		{"the deleted object", scene{policies: labelled, operation: policy.Delete}, hit},
		{
			"gator's words for a missing Namespace",
			scene{policies: regoTemplate(always) + constraint("match: {"+inEurope+"}"), object: strayPod, adjust: inGator},
			"error deny: unable to match constraints: error matching the requested object: web...",
		},
	}...))
}

func TestEnforcement(t *testing.T) {
	const scopes = `scopedEnforcementActions: [
	  {action: warn, enforcementPoints: [{name: validation.gatekeeper.sh}]}, {action: deny, enforcementPoints: [{name: gator.gatekeeper.sh}]}]`
	with := func(spec string) string { return regoTemplate(always) + constraint(spec) }
	onUpdate := template("", regoField(always)+", operations: [UPDATE]") + constraint("")
	check(t, []example{
		{"warn", scene{policies: with("enforcementAction: warn")}, "violation warn: hit"},
		{"dryrun", scene{policies: with("enforcementAction: dryrun")}, "violation observe: hit"},
		{"an unknown action admits", scene{policies: with("enforcementAction: ticket")}, "violation observe: hit"},
		{"so does an empty one", scene{policies: with(`enforcementAction: ""`)}, "violation observe: hit"},
		{"scopes need the action scoped", scene{policies: with(scopes)}, hit},
		{"the webhook's scope", scene{policies: with("enforcementAction: scoped, " + scopes)}, "violation warn: hit"},
		{"gator's scope", scene{policies: with("enforcementAction: scoped, " + scopes), adjust: inGator}, hit},
		{"an unlisted point", scene{policies: with("enforcementAction: scoped, " + scopes), adjust: inAudit}, miss},
		{"another operation", scene{policies: onUpdate}, miss},
		{"the template's operation", scene{policies: onUpdate, operation: policy.Update}, hit},
		{"operations do not bind gator", scene{policies: onUpdate, adjust: inGator}, hit},
		{"nor the audit", scene{policies: onUpdate, adjust: inAudit}, hit},
	})

	both := scene{policies: with(`enforcementAction: scoped, scopedEnforcementActions: [
	  {action: warn, enforcementPoints: [{name: "*"}]}, {action: deny, enforcementPoints: [{name: "*"}]}]`)}.run(t)
	if !both.Denied() || !both.Results[0].Warn {
		t.Errorf("want a denial with a warning, got %+v", both.Results)
	}
}

func TestExemptions(t *testing.T) {
	const optedOut = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {admission.gatekeeper.sh/ignore: 'yes'}}}"
	validation := regoTemplate(always) + constraint("")
	label := document("mutations.gatekeeper.sh/v1", "AssignMetadata", "m", "location: metadata.labels.a, parameters: {assign: {value: b}}")
	excluding := func(name, process string) string {
		return document("config.gatekeeper.sh/v1alpha1", "Config", name, `match: [{excludedNamespaces: ["sh*"], processes: ["`+process+`"]}]`)
	}
	check(t, []example{
		{"webhook", scene{policies: validation + label + excluding("config", "webhook")}, "allow"},
		{"mutation-webhook", scene{policies: validation + label + excluding("config", "mutation-webhook")}, hit},
		{"every process", scene{policies: validation + label + excluding("config", "*")}, miss},
		{"the Namespace itself", scene{policies: validation + excluding("config", "*"), object: shop}, miss},
		{"another namespace", scene{policies: validation + excluding("config", "*"), object: strayPod}, hit},
		{"audit, on admission", scene{policies: validation + excluding("config", "audit")}, hit},
		{"audit", scene{policies: validation + excluding("config", "audit"), adjust: inAudit}, miss},
		{"gator has none", scene{policies: validation + excluding("config", "*"), adjust: inGator}, hit},
		{"a Config of another name", scene{policies: validation + excluding("other", "*")}, hit},
		{"the label alone", scene{policies: validation + optedOut}, hit},
		{"the permission alone", scene{policies: validation, options: gatekeeper.Options{ExemptNamespaces: []string{"shop"}}}, hit},
		{"label and permission", scene{policies: validation + optedOut, options: gatekeeper.Options{ExemptNamespaces: []string{"shop"}}}, miss},
		{"Gatekeeper's account", scene{policies: validation + label, adjust: func(r *policy.Request) {
			r.User.Username = "system:serviceaccount:gatekeeper-system:gatekeeper-admin"
		}}, miss},
		{"Gatekeeper's kinds are not mutated", scene{policies: label, object: constraint("")}, miss},
	})
}
