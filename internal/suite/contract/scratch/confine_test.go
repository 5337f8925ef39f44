package scratch

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// everything denies every request in each language, and leaves out the namespace shop-test.
const everything = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: vap}, spec: {validations: [{expression: "false"}],
  matchConstraints: {resourceRules: [&all {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"]}, {<<: *all, scope: Cluster}],
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [shop-test]}]}}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: vap}, spec: {policyName: vap, validationActions: [Audit]}}
---
{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: cel}, spec: {validationActions: [Audit], validations: [{expression: "false"}],
  matchConditions: [{name: a, expression: "request.?namespace.orValue('') != 'shop-test'"}],
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"]}]}}}
---
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: classic}, spec: {rules: [
  {name: a, match: {any: [{resources: {kinds: [Pod], namespaces: ["shop*"]}}, {resources: {kinds: [ClusterRole, Namespace]}}]},
    exclude: {any: [{resources: {namespaces: ["*-test"]}}]}, validate: {deny: {}}}]}}
---
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: never}, spec: {crd: {spec: {names: {kind: Never}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: "package never\nviolation[{\"msg\": \"no\"}] { true }"}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Never, metadata: {name: never}, spec: {enforcementAction: dryrun, match: {excludedNamespaces: [shop-test]}}}
`

func subject(apiVersion, kind, namespace string, labels doc.Object) doc.Object {
	return doc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": doc.Object{"name": "web", "namespace": namespace, "labels": labels}}
}

// decisions returns how many rules of the documents come to each decision about object.
func decisions(t *testing.T, documents []doc.Object, object doc.Object) map[policy.Decision]int {
	t.Helper()
	var sources []*policy.Source
	for _, document := range documents {
		sources = append(sources, &policy.Source{Object: document})
	}
	set, err := load.Standard(load.Options{}).Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	counts := map[policy.Decision]int{}
	for _, result := range engine.New(set.Rules).Run(t.Context(), policy.NewRequest(inventory.New().World(), policy.Create, object)).Results {
		counts[result.Decision]++
	}
	return counts
}

func copies(p place, originals []doc.Object, rewrite func(doc.Object) doc.Object) (documents []doc.Object) {
	for _, original := range originals {
		documents = append(documents, p.policy(audible(rewrite(original), false)))
	}
	return documents
}

func unchanged(object doc.Object) doc.Object { return object }

func TestCopiesSeeOnlyTheirPlace(t *testing.T) {
	originals := manifest.Batch{Sources: corpustest.Parse(t, everything)}.Objects()
	inNamespaces := place{tag: "testabc", namespaces: map[string]string{"shop": "sanmon-0-testabc", "shop-test": "sanmon-1-testabc"}}
	byLabel := inNamespaces
	byLabel.byLabel = true
	role := func(labels doc.Object) doc.Object {
		return subject("rbac.authorization.k8s.io/v1", "ClusterRole", "", labels)
	}
	for name, c := range map[string]struct {
		place   place
		rewrite func(doc.Object) doc.Object
		object  doc.Object
		want    map[policy.Decision]int
	}{
		"inside":             {inNamespaces, unchanged, subject("v1", "Pod", "sanmon-0-testabc", nil), map[policy.Decision]int{policy.Violation: 4}},
		"broken":             {inNamespaces, Break, subject("v1", "Pod", "sanmon-0-testabc", nil), map[policy.Decision]int{policy.Error: 4}},
		"silenced":           {inNamespaces, Silence, subject("v1", "Pod", "sanmon-0-testabc", nil), map[policy.Decision]int{policy.Allow: 4}},
		"still left out":     {inNamespaces, unchanged, subject("v1", "Pod", "sanmon-1-testabc", nil), nil},
		"the real namespace": {inNamespaces, unchanged, subject("v1", "Pod", "shop", nil), nil},
		"no namespace":       {inNamespaces, unchanged, role(nil), nil},
		"a Namespace":        {inNamespaces, unchanged, subject("v1", "Namespace", "", nil), nil},
		"labelled":           {byLabel, unchanged, role(doc.Object{Label: "testabc"}), map[policy.Decision]int{policy.Violation: 4}},
		"another test's":     {byLabel, unchanged, role(doc.Object{Label: "testxyz"}), nil},
		"unlabelled":         {byLabel, unchanged, subject("v1", "Pod", "shop", nil), nil},
	} {
		got := decisions(t, copies(c.place, originals, c.rewrite), c.object)
		if delete(got, policy.Skip); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestLibraryCopiesLoadAndSeeNothingOutside(t *testing.T) {
	p := place{tag: "testabc", namespaces: map[string]string{"default": "sanmon-0-testabc"}}
	for _, library := range []string{"kyverno-library/pod-security", "kyverno-library/pod-security-vpol", "gatekeeper-library/library/general/requiredlabels"} {
		set, err := load.Standard(load.Options{}).Load(slices.DeleteFunc(corpustest.Read(t, corpustest.Path(t, "corpus", filepath.FromSlash(library))), func(source *policy.Source) bool {
			return source.Object["kind"] == "Test" || source.Object["kind"] == "Suite"
		}))
		if err != nil || len(set.Rules) == 0 {
			t.Fatal(library, err)
		}
		documents := copies(p, manifest.Batch{Sources: set.Sources(func(*policy.Rule) bool { return true })}.Objects(), Break)
		if got := decisions(t, documents, subject("v1", "Pod", "sanmon-0-testabc", nil)); got[policy.Error] == 0 {
			t.Errorf("%s: no copy sees a Pod in its namespace: %v", library, got)
		}
		for _, object := range []doc.Object{subject("v1", "Pod", "default", nil), subject("apps/v1", "Deployment", "default", nil), subject("v1", "Namespace", "", nil)} {
			if got := decisions(t, documents, object); len(got) > 0 {
				t.Errorf("%s: a copy sees a %s outside: %v", library, object["kind"], got)
			}
		}
	}
}
