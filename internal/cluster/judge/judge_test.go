package judge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func TestAnObjectsIdentityIsDecodedAtNoCostToARequest(t *testing.T) {
	court := &Court{Durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "durations"}, []string{"executor"})}
	judge := court.NewSet([]*policy.Rule{{
		Policy: &policy.Policy{Source: &policy.Source{}}, Stage: policy.Validate, Evaluator: hanging{},
		Scope: policy.Scope{Kinds: []string{"Pod"}}, Reads: policy.Reads{Fields: doc.Select(doc.Path{"spec", "hostPID"})},
	}}, nil).All
	request := &policy.Request{Kind: schema.GroupVersionKind{Kind: "Pod"}}
	decoded := fmt.Sprint(judge.Fields(request, policy.Validate).Paths())
	for _, field := range []string{"hostPID", "uid", "resourceVersion"} {
		if !strings.Contains(decoded, field) {
			t.Errorf("%s is not among %s", field, decoded)
		}
	}
	if _, read := judge.Rules()[0].Reads.Fields.Field("metadata"); read {
		t.Error("the identity has become part of what the rule reads, and so of its key in the decision cache")
	}
	if count := testing.AllocsPerRun(10, func() { judge.Fields(request, policy.Validate) }); count > 0 {
		t.Errorf("choosing the fields takes %v allocations", count)
	}
}
