package kyvernocel

import (
	"context"

	celgo "github.com/google/cel-go/cel"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// environments holds one environment for each kind. None is built before it is used.
type environments map[environmentKey]*cel.Environment

type environmentKey struct {
	// family is a cluster-wide kind, or the JSON mode of a ValidatingPolicy.
	family     string
	namespaced bool
}

func newEnvironments() environments {
	globals := newGlobals()
	all := environments{}
	for _, family := range policyKinds() {
		for _, namespaced := range []bool{false, true} {
			all[environmentKey{family, namespaced}] = cel.NewEnvironment(cel.Extension{
				Globals:   globals,
				Effects:   library.Effects(),
				CostLimit: family == api.ValidatingKind || family == api.MutatingKind,
				Options: func() []celgo.EnvOption {
					options := library.Options(library.Profile{Namespaced: namespaced, Generating: family == api.GeneratingKind})
					if family == api.MutatingKind {
						options = append(options, cel.PatchTypes())
					}
					return options
				},
			})
		}
	}
	addImageEnvironments(all)
	noRequest := cel.Extension{Globals: map[string]cel.Global{"request": func(context.Context, *cel.Input) any { return nil }}}
	for _, namespaced := range []bool{false, true} {
		all[environmentKey{api.JSONMode, namespaced}] = all[environmentKey{api.ValidatingKind, namespaced}].Extend(noRequest)
	}
	return all
}

// extras is what Kyverno's own variables need to know of an evaluation. A rule has one
// that all requests share, and copies it only for a request that has more to tell.
type extras struct {
	namespace string
	// allowed is what the matching exceptions allow, or nil.
	allowed  doc.Object
	generate func(namespace string, objects []doc.Object) error
	images   *imageRun
}

func extrasOf(input *cel.Input) extras {
	if own, ok := input.Extra.(*extras); ok {
		return *own
	}
	return extras{}
}

func newGlobals() map[string]cel.Global {
	nothingAllowed := library.Allowed(nil, nil)
	globals := map[string]cel.Global{library.Exceptions: func(_ context.Context, input *cel.Input) any {
		if allowed := extrasOf(input).allowed; allowed != nil {
			return allowed
		}
		return nothingAllowed
	}}
	for _, name := range []string{library.Resource, library.HTTP, library.GlobalContext, library.Image, library.Generator, library.Time} {
		globals[name] = func(ctx context.Context, input *cel.Input) any {
			own := extrasOf(input)
			host := &library.Host{Context: ctx, World: input.Request.World, Origin: input.Request.Origin, Namespace: own.namespace, Generate: own.generate, Request: input.Request}
			if own.images != nil {
				host.Access = own.images.access
			}
			return host.Variable(name)
		}
	}
	return globals
}

// newInput returns a request as Kyverno shows it to a policy. An absent object
// stays a nil doc.Object, which reads as an empty map and not as null.
func newInput(request *policy.Request, own *extras) cel.Input {
	input := *policy.Memo(request, inputKey{}, func(request *policy.Request) *cel.Input {
		return &cel.Input{
			Request: request, Object: placed(request, request.Object), OldObject: placed(request, request.OldObject),
			Namespace: namespaceOf, WholeNamespace: true, WholeRequest: true,
		}
	})
	input.Extra = own
	return input
}

type inputKey struct{}

// namespaceOf differs from kube-apiserver's: a Namespace that exists is in itself.
func namespaceOf(request *policy.Request) doc.Object {
	if request.Namespace == "" {
		return nil
	}
	// Offline, the world may already have the Namespace as this request will leave it.
	if kube.IsNamespace(request.Kind) && request.OldObject != nil && request.Origin == policy.Admission {
		return request.OldObject
	}
	return request.World.Cluster.Namespace(request.Namespace)
}

// placed returns object with the request's namespace, as Kyverno's webhook does.
func placed(request *policy.Request, object doc.Object) doc.Object {
	if object == nil || request.Namespace == "" || request.Origin == policy.KyvernoCLI ||
		kube.IsNamespace(request.Kind) || kube.Namespace(object) == request.Namespace {
		return object
	}
	return doc.Set(object, doc.Path{"metadata", "namespace"}, request.Namespace)
}
