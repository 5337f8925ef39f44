package trigger

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/policy"
)

func TestAMutatingPolicyForDeletionsWaitsForOne(t *testing.T) {
	for operations, want := range map[string]bool{"[CREATE]": true, "['*']": true, "[DELETE]": false} {
		r := &Rule{Rule: &policy.Rule{HasTargets: true}}
		r.describeCEL(corpustest.Parse(t, "{apiVersion: v1, kind: Spec, matchConstraints: {resourceRules: [{resources: [secrets], operations: "+operations+"}]}}")[0].Object)
		if r.Existing != want {
			t.Errorf("%s: it has a pass: %v", operations, r.Existing)
		}
	}
}
