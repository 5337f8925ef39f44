package kyvernotest

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// widen decides a resource again that a bound native policy did not match, this time
// without the policy's matchConstraints. Kyverno never looks at them when there is a
// binding and no cluster, and test files have come to rely on that.
func (s *session) widen(ctx context.Context, e expectation, of *subject, response kyvernorun.Response) kyvernorun.Response {
	isNative := response.Executor == policy.VAP || response.Executor == policy.MAP
	if !isNative || len(response.Answers) > 0 || of.role != resource || e.Result == kyvernorun.Skip || s.setup.Cluster != nil {
		return response
	}
	bindings := slices.DeleteFunc(slices.Clone(s.sources), func(source *policy.Source) bool {
		return kube.KindOf(source.Object).Kind != response.Policy.Kind+"Binding" || doc.Get[string](source.Object, "spec", "policyName") != response.Policy.Name
	})
	if len(bindings) == 0 {
		return response
	}
	all, wide := []any{"*"}, *response.Policy.Source
	wide.Object = doc.Set(wide.Object, doc.Path{"spec", "matchConstraints"}, doc.Object{"resourceRules": []any{
		doc.Object{"apiGroups": all, "apiVersions": all, "resources": all, "operations": []any{"CREATE"}},
	}})
	policies, _ := kyvernorun.Compile(append(bindings, &wide), s.options.Trace) // Its faults have been reported.
	for _, widened := range policies.Runner(s.setup).Resource(ctx, response.Resource, e.Operation) {
		if len(widened.Answers) > 0 {
			s.reader.Warn(e.location, "the matchConstraints of "+e.Policy+" leave "+of.label()+" out, so a cluster would not check it; Kyverno's tests ignore them")
			return widened
		}
	}
	return response
}
