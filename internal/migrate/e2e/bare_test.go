package e2e_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install/installtest"
)

// These steps spoil a kube-apiserver and need one that no engine serves, so they have their own.
func TestWithoutSanmon(t *testing.T) {
	t.Parallel()
	plane := controlplane.ForTest(t)
	installtest.Kubeconfig(t, plane)
	own := &cluster{plane: plane, admin: must(connect.New(plane.Config))}
	for _, step := range []struct {
		namespace string
		run       func(*testbed)
	}{{"engine", retireEngine}, {"frozen", frozenParameters}} {
		t.Run(step.namespace, func(t *testing.T) {
			b := &testbed{T: t, cluster: own, namespace: step.namespace, work: t.TempDir()}
			b.ok(plane.CreateNamespace(t.Context(), b.namespace, nil))
			step.run(b)
		})
	}
}

func helmRelease(namespace, text string) doc.Object {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(writer.Write([]byte(text)))
	writer.Close()
	return doc.Object{"apiVersion": "v1", "kind": "Secret", "stringData": doc.Object{"release": base64.StdEncoding.EncodeToString(packed.Bytes())}, "metadata": doc.Object{
		"name": "release.v1", "namespace": namespace, "labels": doc.Object{"owner": "helm", "status": "deployed", "name": "kyverno"},
	}}
}

func retireEngine(b *testbed) {
	installation, classic := b.read("kyverno-installation.yaml", "ADDRESS", freeAddress()), b.read("classic.yaml")[0]
	b.applyAs("helm", installation...)
	b.apply(classic, helmRelease(b.namespace, `{"chart": {"metadata": {"version": "3.9.0"}}, "config": {"replicas": 3, "password": "hunter22"}}`))
	b.migrate(0, []string{"freeze"})
	exported := func(name string) string {
		return string(must(os.ReadFile(filepath.Join(b.work, ".sanmon", "freeze", name))))
	}
	b.ok(contains(exported("helm/engine.kyverno.yaml"), "replicas: 3", "password: redacted", "version: 3.9.0"))
	b.ok(contains(exported("webhooks.yaml")+exported("policies.yaml")+exported("freeze.json")+exported("metrics.txt"),
		"validate.kyverno.svc-ignore", "failureAction: Enforce", `"name": "clusterpolicies.kyverno.io"`, `"kubectl"`))
	b.migrate(0, []string{"status"}, "DENY kyverno/engine", "scan kyverno")

	all := []string{"retire", "--engine", "kyverno", "--apply", "--watch", "0s", "--skip-gate", "all", "--because", "a test"}
	b.migrate(1, all, "only kyverno denies for kyverno/engine")
	b.apply(b.read("classic.yaml", "Enforce", "Audit")...)
	b.migrate(1, []string{"status"}, "no denier")
	b.migrate(1, []string{"retire", "--engine", "--apply"}, "CLOSED    policies", "kyverno is the only scanner of kyverno/engine", "CLOSED    helm")
	b.delete(classic)

	b.killAfterEachWrite([]string{"retire", "--engine", "--apply", "--watch", "0s", "--skip-gate", "helm", "--because", "a test"}, 5, "kyverno is retired")
	b.isGone(installation[2], installation[4], installation[5])
	b.has(installation[0], "0", "spec", "replicas")
	b.has(installation[3], "[map[kind:ServiceAccount name:other]]", "subjects")
	b.migrate(0, all, "ServiceAccount engine/kyverno has lost its rights", "LEFT      Secret engine/kyverno-tls", "LEFT      CustomResourceDefinition clusterpolicies.kyverno.io")
	b.ok(contains(string(must(os.ReadFile(filepath.Join(b.work, ".sanmon", "engines", "kyverno.yaml")))), "replicas: 3", "validate.kyverno.svc-ignore"))
}

// frozenParameters goes from one native policy to another, with no more rights than the printed role has.
func frozenParameters(b *testbed) {
	first := b.read("vap.yaml")
	b.apply(first...)
	b.awaitDenial(b.deployment("bad", ""), "no-owner")
	b.delete(first[2])
	b.eventually(func() error { return b.try(b.deployment("bad", "")) })
	// kube-apiserver has now stopped its watch of ConfigMaps for good.
	b.enforce("kubectl", b.read("vap.yaml", "params.data.domain", "string('@example.com')", "  paramKind", "  #", "  paramRef", "  #")[1:])

	var role []doc.Object
	for _, source := range corpustest.Parse(b.T, b.sanmon(0, "migrate", "role", "--ttl", "1h")) {
		role = append(role, source.Object)
	}
	b.apply(role...)
	b.ok(contains(role[2], "cleanup.kyverno.io/ttl", "sanmon.dev/expires"))
	asRole := "--kubeconfig=" + installtest.AccountKubeconfig(b.T, b.plane, "kube-system", "sanmon-migration")
	b.migrate(0, b.step("shadow", "--apply", asRole, "--new", b.copy("vap.yaml", "{name: NAME}", "{name: next}", "policyName: NAME", "policyName: next")))
	b.migrate(1, b.step("cutover", "--apply", asRole, "--skip-gate", "contract,diff,shadow", "--because", "a test"),
		"CLOSED    parameters  kube-apiserver does not see new or edited ConfigMaps", "PASSED    probe")
	b.migrate(0, b.ungated("cutover", asRole), "vap/next is the only denier")
	b.migrate(0, b.step("verify", asRole), "has its rights until")
	b.migrate(0, b.step("retire", "--apply", "--watch", "0s", asRole))
	b.migrate(1, b.step("verify"), "ClusterRoleBinding sanmon-migration still grants")
	b.delete(role[2])
	b.migrate(0, b.step("verify"), "access reviews confirm")
}
