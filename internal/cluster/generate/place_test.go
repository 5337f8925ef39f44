package generate

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

func TestAnAutoscalerKeepsTheReplicasThatARuleLeavesOpen(t *testing.T) {
	deployment := func(writer, spec string) doc.Object {
		return corpustest.Object(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, managedFields: [{"+writer+"}]}, spec: {"+spec+"}}")
	}
	for _, c := range []struct {
		generated, writer string
		want              int64
	}{
		{"", "subresource: scale", 5}, {"replicas: 2", "subresource: scale", 2}, {"", "manager: kubectl-edit", 0},
	} {
		if got := doc.Get[int64](keeping(deployment("", c.generated), deployment(c.writer, "replicas: 5")), "spec", "replicas"); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
