package bundle_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/bundle"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
)

const (
	limited = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: limited}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: "params != null"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: limited}
spec: {policyName: limited, validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Allow}}
`
	limits  = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: limits}}\n"
	service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}\n"
)

func specOf(t *testing.T, policies, inventory string) bundle.Spec {
	write := func(name, text string) []string {
		file := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return []string{file}
	}
	return bundle.Spec{
		Policies: write("policies.yaml", policies), Inventory: write("inventory.yaml", inventory),
		Reader: &manifest.Reader{}, Loader: load.Standard(load.Options{}),
	}
}

func open(t *testing.T, spec bundle.Spec) *bundle.Bundle {
	t.Helper()
	opened, err := spec.Open()
	if err != nil {
		t.Fatal(err)
	}
	return opened
}

func TestAKindThatIsReadAndNotSuppliedGetsAWarning(t *testing.T) {
	for _, c := range []struct {
		name, policies, inventory string
		warned                    bool
	}{
		{"nothing", limited, "", true},
		{"another kind", limited, service, true},
		{"as inventory", limited, limits, false},
		{"beside the policies", limited + limits, "", false},
	} {
		opened := open(t, specOf(t, c.policies, c.inventory))
		if got := fmt.Sprint(opened.Unsupplied(opened.Rules)); strings.Contains(got, "limited reads ConfigMap") != c.warned {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}

func TestInventoryIsAsAClusterStoresIt(t *testing.T) {
	for raw, want := range map[bool]string{false: "ClusterIP", true: ""} {
		spec := specOf(t, limited, service)
		spec.Namespace, spec.Raw = "shop", raw
		stored, err := open(t, spec).World.Cluster.Get(t.Context(), kube.KindOf(corpustest.Object(t, service)), "shop", "web")
		if err != nil || kube.Namespace(stored) != "shop" || doc.Get[string](stored, "spec", "type") != want {
			t.Errorf("with raw %v: %v, %v", raw, stored, err)
		}
	}
}

func TestOfTheObjectsToDecideOnlyNamespacesExist(t *testing.T) {
	spec := specOf(t, limited, "{apiVersion: v1, kind: Namespace, metadata: {name: old, labels: {from: cluster, kept: yes-it-is}}}")
	for _, name := range []string{"old", "new"} {
		spec.Beside = append(spec.Beside, corpustest.Object(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {from: file}}}"))
	}
	spec.Beside = append(spec.Beside, corpustest.Object(t, limits))
	cluster := open(t, spec).World.Cluster
	for name, want := range map[string]string{"old": "file", "new": "file", "other": ""} {
		if got := kube.Labels(cluster.Namespace(name)).Get("from"); got != want {
			t.Errorf("the Namespace %s is from %q, want %q", name, got, want)
		}
	}
	if !kube.Labels(cluster.Namespace("old")).Has("kept") {
		t.Error("a label that the file does not mention is lost")
	}
	if found, _ := cluster.List(t.Context(), kube.KindOf(corpustest.Object(t, limits)), ""); len(found) > 0 {
		t.Errorf("an object to decide became a parameter: %v", found)
	}
}

func TestOpenReportsEveryFault(t *testing.T) {
	_, err := specOf(t, strings.Replace(limited, "validations:", "validation:", 1), "kind: [").Open()
	for _, want := range []string{"policies.yaml:8: ", "inventory.yaml:1: "} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
