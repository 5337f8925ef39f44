package kube_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/kube"
)

func TestKindsWithoutADefinitionAreGuessed(t *testing.T) {
	for _, c := range []struct {
		kind, resource string
		namespaced     bool
	}{
		{"Gateway.example.com", "gateways", true},
		{"ClusterIssuer.example.com", "clusterissuers", false},
		{"RequiredLabels.constraints.gatekeeper.sh", "requiredlabels", false},
		{"ValidatingPolicy.policies.kyverno.io", "validatingpolicies", false},
		{"NamespacedValidatingPolicy.policies.kyverno.io", "namespacedvalidatingpolicies", true},
		{"PolicyException.policies.kyverno.io", "policyexceptions", true},
	} {
		if got := kube.NewTypes().ForKind(schema.ParseGroupKind(c.kind)); got.Resource != c.resource || got.Namespaced != c.namespaced {
			t.Errorf("%s: got %+v", c.kind, got)
		}
	}
}
