// Package kyvernocel compiles the policies of policies.kyverno.io.
//
// They look like ValidatingAdmissionPolicies but run differently: there are no
// bindings and no shared budget, the first failure ends the evaluation, and an
// absent object is an empty map.
package kyvernocel

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type dialect struct{ environments environments }

// New returns the dialect.
func New() policy.Dialect { return dialect{newEnvironments()} }

// NewPayloadRequest returns a request about plain JSON, which is one with no kind.
// Only ValidatingPolicies in JSON mode and DeletingPolicies match it.
func NewPayloadRequest(world *policy.World, payload doc.Object) *policy.Request {
	return &policy.Request{Object: payload, World: world}
}

func isPayload(request *policy.Request) bool { return request.Kind.Kind == "" }

// WithImageData supplies what image.GetMetadata answers, by the reference as the policy spells it.
func WithImageData(ctx context.Context, images map[string]doc.Object) context.Context {
	return library.WithImageData(ctx, images)
}

func (dialect) Claims(kind schema.GroupVersionKind) bool {
	family, _ := api.Family(kind.Kind)
	return kind.Group == api.Group && (kind.Kind == api.ExceptionKind || slices.Contains(policyKinds(), family))
}

func policyKinds() []string {
	return []string{api.ValidatingKind, api.MutatingKind, api.GeneratingKind, api.DeletingKind, api.ImageValidatingKind}
}

// Units gives each policy its exceptions. An exception is also a unit by itself, so
// that it is checked even if its policy is absent.
func (d dialect) Units(sources []*policy.Source, _ *policy.Build) []policy.Unit {
	exceptions := map[api.PolicyRef][]*policy.Source{}
	for _, source := range sources {
		if kube.KindOf(source.Object).Kind != api.ExceptionKind {
			continue
		}
		for _, reference := range doc.Get[[]any](source.Object, "spec", "policyRefs") {
			key := api.PolicyRef{Kind: doc.Get[string](reference, "kind"), Name: doc.Get[string](reference, "name")}
			if !slices.Contains(exceptions[key], source) {
				exceptions[key] = append(exceptions[key], source)
			}
		}
	}
	units := make([]policy.Unit, len(sources))
	for i, source := range sources {
		own := exceptions[api.PolicyRef{Kind: kube.KindOf(source.Object).Kind, Name: kube.Name(source.Object)}]
		units[i] = policy.Unit{
			Sources: append([]*policy.Source{source}, own...),
			Compile: func(build *policy.Build) []*policy.Rule { return d.compile(build, source, own) },
		}
	}
	return units
}

func (d dialect) compile(build *policy.Build, source *policy.Source, exceptions []*policy.Source) []*policy.Rule {
	kind := kube.KindOf(source.Object)
	build.OneOf(source, doc.Path{"apiVersion"}, kind.Version, api.Versions()...)
	u := newUnit(build, source, exceptions, d.environments)
	switch family, _ := api.Family(kind.Kind); family {
	case api.ValidatingKind:
		return u.validatingRules()
	case api.MutatingKind:
		return u.mutatingRules()
	case api.GeneratingKind:
		return u.generatingRules()
	case api.DeletingKind:
		return u.deletingRules()
	case api.ImageValidatingKind:
		return u.imageRules()
	default:
		decodeException(build, source)
	}
	return nil
}
