package kyvernocel_test

import (
	"strconv"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func TestGeneration(t *testing.T) {
	const generated = "allow: policy evaluated successfully"
	generating := func(kind, expression string) string {
		return document(kind+"GeneratingPolicy", onPods+`generate: [{expression: "`+expression+`"}]`)
	}
	rendering := func(kind, text string) string {
		return document(kind+"GeneratingPolicy", onPods+`generate: [{template: {interpolate: cel, value: `+strconv.Quote(text)+`}}]`)
	}
	const quota = "[{'apiVersion': 'v1', 'kind': 'ResourceQuota', 'metadata': {'name': 'q'}, 'spec': {'pods': 3}}]"
	const role = "[{'apiVersion': 'rbac.authorization.k8s.io/v1', 'kind': 'ClusterRole', 'metadata': {'name': 'r'}}]"
	clone := generating("", "generator.Apply('shop', [resource.Get('v1', 'configmaps', 'vault', 'c')])")
	for _, c := range []struct {
		decisionCase
		path, value string
	}{
		{decisionCase{name: "data", policies: generating("", "generator.Apply('x', "+quota+")"), change: fromCLI, want: generated},
			"0", "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: x}, spec: {pods: 3}}"},
		{decisionCase{name: "a clone", policies: clone, want: generated}, "0.metadata", `{name: c, namespace: shop, annotations: {note: kept}, labels: {
			app.kubernetes.io/managed-by: kyverno, generate.kyverno.io/policy-name: p, generate.kyverno.io/source-uid: u9,
			generate.kyverno.io/trigger-name: till, generate.kyverno.io/trigger-namespace: shop, generate.kyverno.io/trigger-uid: u1,
			generate.kyverno.io/trigger-kind: Pod, generate.kyverno.io/trigger-group: "", generate.kyverno.io/trigger-version: v1}}`},
		{decisionCase{name: "a list", policies: generating("", "generator.apply('x', [resource.List('v1', 'configmaps', 'shop')])"), want: generated}, "1.data", "{k: two}"},
		{decisionCase{name: "cluster-scoped", policies: generating("", "generator.Apply('x', "+role+")"), want: generated}, "0.metadata.namespace", "null"},
		{decisionCase{name: "a dry run", policies: clone, change: dryRun, want: noResult}, "0", "null"},
		{decisionCase{name: "an exception", policies: clone + exceptionTo("GeneratingPolicy", "name: a", ""), want: "skip: rule is skipped due to policy exception: a"}, "0", "null"},
		{decisionCase{name: "namespaced", policies: generating("Namespaced", "generator.Apply("+quota+")"), want: generated}, "0.metadata.namespace", "shop"},
		{decisionCase{name: "namespaced, and cluster-scoped", policies: generating("Namespaced", "generator.Apply("+role+")"),
			want: `error: failed to evaluate policy: failed to generate resources: cross-scope generation denied: a policy scoped to namespace "shop" cannot generate cluster-scoped resource rbac.authorization.k8s.io/v1/ClusterRole`}, "0", "null"},
		{decisionCase{name: "a template", policies: rendering("", "{apiVersion: v1, kind: Secret, metadata: {name: '(( object.metadata.name ))-key'}}"), want: generated}, "0.metadata.name", "till-key"},
		{decisionCase{name: "namespaced, and a template for elsewhere", policies: rendering("Namespaced", "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: vault}}"),
			want: `error: failed to evaluate policy: cross-namespace generation denied: a policy in namespace "shop" cannot generate resources into namespace "vault"`}, "0", "null"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var objects []doc.Object
			for _, result := range c.decide(t).Results {
				objects = append(objects, result.Generated...)
			}
			wantAt(t, doc.List(objects), c.path, c.value)
		})
	}
}

func TestDeletion(t *testing.T) {
	deleting := func(expression string) string {
		return document("DeletingPolicy", `schedule: "0 0 L * *", variables: [{name: app, expression: object.metadata.labels.app}],
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]},
			conditions: [{name: c, expression: "`+expression+`"}]`)
	}
	excluding := func(operations string) string {
		return strings.Replace(deleting("true"), "{resourceRules:", `{excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: `+operations+`}], resourceRules:`, 1)
	}
	excepted := deleting("true") + exceptionTo("DeletingPolicy", "name: a", "")
	decideAll(t, []decisionCase{
		{name: "deleted", policies: deleting("variables.app == 'till' && namespaceObject.metadata.labels.tier == 'gold'"), want: "violation: resource matched"},
		{name: "kept", policies: deleting("variables.app == 'other'"), want: "allow: resource did not match"},
		{name: "broken", policies: deleting("object.absent == 1"), want: "error: no such key: absent"},
		{name: "excluded", policies: excluding("[CREATE]"), want: noResult},
		{name: "excluded for DELETE", policies: excluding("[DELETE]"), want: noResult},
		{name: "excluded without operations", policies: excluding("[]"), want: noResult},
		{name: "no autogen", policies: deleting("true"), object: deployment, want: noResult},
		{name: "an exception", policies: excepted, want: "skip: rule is skipped due to policy exception: a"},
		{name: "an exception in the CLI", policies: excepted, change: fromCLI, want: "allow: resource did not match"},
	})
}
