package judge

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/policy"
)

type hanging struct{}

func (hanging) Evaluate(ctx context.Context, _ *policy.Request) policy.Outcome {
	<-ctx.Done()
	return policy.Failed(ctx.Err())
}

func TestACallThatHangsLeavesTimeForThoseThatFailOpenAfterIt(t *testing.T) {
	rule := func(stage policy.Stage, onFailure policy.FailurePolicy, namespace, kind string) *policy.Rule {
		return &policy.Rule{
			Policy: &policy.Policy{Namespace: namespace}, Stage: stage, FailurePolicy: onFailure,
			Scope: policy.Scope{Kinds: []string{kind}}, Reads: policy.Reads{Network: true}, Evaluator: hanging{},
		}
	}
	lenient := func() *policy.Rule { return rule(policy.Mutate, policy.Ignore, "", "Pod") }
	for name, c := range map[string]struct {
		first, second *policy.Rule
		takes         time.Duration
	}{
		"one waits":            {lenient(), lenient(), 4 * time.Second},
		"for another kind":     {lenient(), rule(policy.Mutate, policy.Ignore, "", "Service"), 8 * time.Second},
		"on another webhook":   {lenient(), rule(policy.Validate, policy.Ignore, "", "Pod"), 8 * time.Second},
		"a tenant's":           {lenient(), rule(policy.Mutate, policy.Ignore, "shop", "Pod"), 8 * time.Second},
		"the first would deny": {rule(policy.Mutate, policy.Fail, "", "Pod"), lenient(), 8 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
			defer cancel()
			started := time.Now()
			sharingTime(c.first, []*policy.Rule{c.second}).Evaluator.Evaluate(ctx, &policy.Request{Kind: schema.GroupVersionKind{Kind: "Pod"}})
			if took := time.Since(started); took != c.takes {
				t.Errorf("%s: took %s, want %s", name, took, c.takes)
			}
		})
	}
}
