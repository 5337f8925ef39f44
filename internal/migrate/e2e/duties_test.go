package e2e_test

import (
	"path/filepath"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
)

// A namespaced policy with autogen, an exception and a mutation, which convert splits into a policy for each rule.
func TestTheRestNeedsNewOwners(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "rest")
	const id = "rest/pods"
	old := b.read("mixed.yaml")
	b.apply(old...)
	bad := doc.Set(b.deployment("bad", ""), doc.Path{"spec", "template", "spec", "hostNetwork"}, true)
	b.awaitDenial(bad, "shared: ")
	// This is another policy, whatever its id begins with.
	b.apply(doc.Object{
		"apiVersion": old[0]["apiVersion"], "kind": "Policy", "spec": doc.Object{"rules": []any{doc.Object{
			"name": "r", "match": doc.Object{"resources": doc.Object{"kinds": []any{"Service"}}}, "mutate": doc.Object{"patchStrategicMerge": doc.Object{"metadata": doc.Object{"labels": doc.Object{"a": "b"}}}},
		}}},
		"metadata": doc.Object{"name": "other", "namespace": "rest", "annotations": doc.Object{"sanmon.dev/policy-id": id + "-other"}},
	})
	b.migrate(0, []string{"freeze"}, "FROZEN    "+id)
	b.sanmon(0, "convert", b.copy("mixed.yaml"), "--to", "kyverno-cel", "--out", "new", "--budget", "200")
	converted := must((&manifest.Reader{}).Read(filepath.Join(b.work, "new"))).Objects()
	find := func(kind string) doc.Object {
		return converted[slices.IndexFunc(converted, func(object doc.Object) bool { return object["kind"] == kind })]
	}
	b.migrate(0, []string{"shadow", id, "--new", "new", "--apply"}, "create NamespacedValidatingPolicy rest/pods-pinned", "pods-isolated", "pods-tier changes the cluster")
	b.migrate(0, []string{"cutover", id, "--apply", "--skip-gate", "contract,diff,shadow,scans", "--because", "a test"}, "PASSED    probe", "is the only denier")
	b.awaitDenial(bad, "pods-isolated")

	b.delete(find("PolicyException"))
	b.migrate(1, []string{"retire", id, "--apply"}, "the mutation of kyverno/pods has no new owner", "denies what an exception of the old policy allows")
	b.apply(find("PolicyException"), find("NamespacedMutatingPolicy"))
	b.migrate(0, []string{"verify", id}, "kyverno-cel/pods-tier has it", "1 exception would allow")

	b.apply(doc.Set(old[2], doc.Path{"spec", "versions"}, append(
		[]any{doc.Set(doc.Get[doc.Object](old[2], "spec", "versions", "0"), doc.Path{"storage"}, false)},
		doc.Set(doc.Get[doc.Object](old[2], "spec", "versions", "0"), doc.Path{"name"}, "v1"))))
	b.migrate(0, []string{"rollback", id}, "samples.rest.kyverno.io are now stored as v1")

	// What a rule synchronizes would go with the policy.
	generate := doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "name": "made", "namespace": "rest", "synchronize": true, "data": doc.Object{"data": doc.Object{"a": "b"}}}
	rule := doc.Object{"name": "make", "match": doc.Object{"any": []any{doc.Object{"resources": doc.Object{"kinds": []any{"Service"}}}}}, "generate": generate}
	addRule := func(rule doc.Object) {
		b.apply(doc.Set(old[0], doc.Path{"spec", "rules"}, append(slices.Clone(doc.Get[[]any](old[0], "spec", "rules")), rule)))
	}
	b.apply(doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"name": "made", "namespace": "rest", "labels": doc.Object{"generate.kyverno.io/policy-name": "pods"}}})
	addRule(rule)
	b.migrate(1, []string{"retire", id}, "ConfigMap rest/made may be deleted with kyverno/pods", "first turn on its orphanDownstreamOnPolicyDelete")
}
