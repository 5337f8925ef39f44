package coverage_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

func classic(resources, action string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: a},
  spec: {rules: [{name: a, match: {any: [{resources: %s}]}, %s}]}}`, resources, action)
}

func validating(kinds string) string {
	return classic("{operations: [CREATE], kinds: "+kinds+"}", "validate: {deny: {}}")
}

func cel(rule, more string) string {
	return fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: a},
  spec: {matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], %s}]}, validations: [{expression: "true"}], %s}}`, rule, more)
}

func constraint(kinds, operations string) string {
	return fmt.Sprintf(`{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: a}, spec: {crd: {spec: {names: {kind: A}}},
  targets: [{target: admission.k8s.gatekeeper.sh, operations: %s, rego: 'package a violation[{"msg": "no"}] { true }'}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: a}, spec: {match: {kinds: %s}}}`, operations, kinds)
}

func TestTargets(t *testing.T) {
	for _, c := range []struct{ policy, operations, targets string }{
		{validating("[Pod]"), "CREATE", "*/pods */pods/ephemeralcontainers */replicationcontrollers apps/*/daemonsets apps/*/deployments " +
			"apps/*/replicasets apps/*/statefulsets batch/*/cronjobs batch/*/jobs"},
		{validating("[apps/v1/Deployment/scale, Pod/exec]"), "CREATE", "*/pods/exec apps/v1/deployments/scale"},
		{validating("[Widget, example.com/v1/Mouse]"), "CREATE", "*/*/widgets example.com/v1/*"},
		{validating(`["*RoleBinding"]`), "CREATE", "rbac.authorization.k8s.io/*/clusterrolebindings rbac.authorization.k8s.io/*/rolebindings"},
		{classic("{kinds: [Secret]}", "validate: {deny: {}}"), "CONNECT CREATE DELETE UPDATE", "*/secrets"},
		{classic("{kinds: [Secret]}", "mutate: {patchStrategicMerge: {type: a}}"), "CREATE UPDATE", "*/secrets"},
		{cel("apiVersions: [v1], resources: [pods]", "autogen: {podControllers: {controllers: [jobs]}}"), "CREATE", "batch/v1/jobs v1/pods"},
		{cel(`apiVersions: [v1, ""], resources: [secrets, "*/status"]`, ""), "CREATE", "v1/*/status v1/secrets"},
		{cel("apiVersions: [v1], resources: [secrets]", "evaluation: {admission: {enabled: false}}"), "", ""},
		{constraint(`[{apiGroups: [""], kinds: [Pod]}]`, "[]"), "CREATE UPDATE", "*/pods */pods/ephemeralcontainers */pods/resize"},
		{constraint(`[{kinds: [PodExecOptions]}]`, "[CONNECT]"), "CONNECT", "*/pods/exec"},
		{constraint(`[{apiGroups: [batch]}]`, "[DELETE]"), "DELETE", "batch/*/*"},
	} {
		compiled := compile(t, c.policy)
		var operations, targets []string
		for _, rule := range compiled.Rules {
			for _, target := range coverage.Of(rule, kube.NewTypes()) {
				operations = append(operations, string(target.Operation))
				targets = append(targets, strings.Trim(strings.Join([]string{target.Group, target.Version, target.Resource, target.Subresource}, "/"), "/"))
			}
		}
		if len(compiled.Faults) > 0 || asSet(operations) != c.operations || asSet(targets) != c.targets {
			t.Errorf("%s\ngot  %s on %s %v\nwant %s on %s", c.policy, asSet(operations), asSet(targets), compiled.Faults, c.operations, c.targets)
		}
	}
}

func asSet(words []string) string {
	slices.Sort(words)
	return strings.Join(slices.Compact(words), " ")
}

func compile(t *testing.T, text string) *catalog.Catalog {
	var objects []*feed.Object
	for _, source := range corpustest.Parse(t, text) {
		objects = append(objects, feed.NewObject(schema.GroupVersionResource{}, source.Object))
	}
	return catalog.NewCompiler(catalog.Options{Controllers: names.Controllers(), GatekeeperOperations: []policy.Operation{policy.Create, policy.Update}}).Compile(objects)
}

func TestWhatExclusionsHide(t *testing.T) {
	exempt := coverage.NewExempt("sanmon", []string{"kube-system"}, []string{"nodes"})
	within := func(kinds, namespaces string) string {
		return constraint(fmt.Sprintf(`[{apiGroups: [""], kinds: %s}], namespaces: %s`, kinds, namespaces), "[]")
	}
	for text, want := range map[string]string{
		validating("[Node]"):         "no policy is enforced on nodes",
		validating("[Node, Secret]"): "",
		validating("[Node/proxy]"):   "",
		validating(`["*"]`):          "",
		strings.NewReplacer("ClusterPolicy", "Policy", "{name: a}", "{name: a, namespace: sanmon}").Replace(validating(`["*"]`)): "no policy is enforced in the namespace sanmon",
		within("[Pod]", "[kube-system]"):                   "no policy is enforced in the namespace kube-system",
		within("[Pod]", "[kube-system, shop]"):             "",
		within("[Pod]", "[kube-*]"):                        "",
		within("[Pod, PersistentVolume]", "[kube-system]"): "",
	} {
		if got, _, _ := strings.Cut(exempt.Hides(compile(t, text).Rules[0], kube.NewTypes()), ";"); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

// A cleanup lists the kinds that it covers for CREATE.
func TestCleanupIgnoresOperations(t *testing.T) {
	compiled := compile(t, `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: a},
  spec: {schedule: "0 * * * *", match: {any: [{resources: {kinds: [Secret], operations: [DELETE]}}]}}}`)
	targets := coverage.Of(compiled.Background[0], kube.NewTypes())
	if !slices.ContainsFunc(targets, func(target coverage.Target) bool {
		return target.Resource == "secrets" && target.Operation == policy.Create
	}) {
		t.Errorf("got %v", targets)
	}
}
