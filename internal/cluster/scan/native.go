package scan

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/dialect/native"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// enabledLabel has a policy scanned that has no binding, or that was generated.
const enabledLabel = "reports.kyverno.io/enabled"

// natives follows ValidatingAdmissionPolicies, their bindings and their parameters.
// kube-apiserver enforces them, so only the leader needs them, for its scans.
type natives struct {
	policies, bindings *watch.Mirror
	parameters         watch.Set
	loader             *load.Loader

	contents [2]*watch.Contents
	set      *nativeSet
}

// nativeSet is the native policies at one moment, compiled.
type nativeSet struct {
	rules   []*policy.Rule
	faults  map[string][]string
	mirrors map[watch.Source]*watch.Mirror
	// unread is why there are none, if they may not be listed.
	unread error

	fingerprints []doc.Digest
	types        *kube.Types
}

func followNatives(ctx context.Context, options watch.Options) *natives {
	follow := func(resource string) *watch.Mirror {
		return watch.Start(ctx, watch.Source{Resource: admissionv1.SchemeGroupVersion.WithResource(resource)}, options)
	}
	return &natives{
		policies: follow("validatingadmissionpolicies"), bindings: follow("validatingadmissionpolicybindings"),
		parameters: watch.Set{Options: options}, loader: load.New(&native.Dialect{Unbound: true}),
	}
}

func isLoading(mirror *watch.Mirror) bool { return mirror.Contents() == nil && !mirror.Refused() }

// current returns the same set until a policy, a binding or a kind changes, and nil while they are being listed.
func (n *natives) current(ctx context.Context, types *kube.Types) *nativeSet {
	if isLoading(n.policies) || isLoading(n.bindings) {
		return nil
	}
	if contents := [...]*watch.Contents{n.policies.Contents(), n.bindings.Contents()}; n.set == nil || contents != n.contents || types != n.set.types {
		n.contents = contents
		n.compile(ctx, types)
	}
	for _, mirror := range n.set.mirrors {
		// One that fails must not hold up every other policy's scan.
		if isLoading(mirror) && mirror.Err() == nil {
			return nil
		}
	}
	return n.set
}

func (n *natives) compile(ctx context.Context, types *kube.Types) {
	set := &nativeSet{types: types, faults: map[string][]string{}}
	if n.contents[0] == nil || n.contents[1] == nil {
		set.unread = cmp.Or(n.policies.Err(), n.bindings.Err())
		n.set = set
		return
	}
	var sources []*policy.Source
	var parameters []watch.Source
	for _, stored := range n.contents[0].List("") {
		bindings := slices.DeleteFunc(slices.Clone(n.contents[1].List("")), func(binding doc.Object) bool {
			return doc.Get[string](binding, "spec", "policyName") != kube.Name(stored) || reports.Disabled(binding)
		})
		generated := kube.Annotations(stored).Has(names.GeneratedAnnotation) || feed.IsOwnedByPolicy(stored)
		if reports.Disabled(stored) || (len(bindings) == 0 || generated) && kube.Labels(stored).Get(enabledLabel) != "true" {
			continue
		}
		// A binding's faults are filed under its policy.
		at := policy.Location{File: inspect.Key(stored)}
		for _, object := range append(bindings, stored) {
			sources = append(sources, &policy.Source{Object: object, Location: at})
			set.fingerprints = append(set.fingerprints, feed.NewObject(schema.GroupVersionResource{}, object).Fingerprint)
			parameters = append(parameters, parametersOf(stored, object, types)...)
		}
	}
	if n.set != nil && n.set.unread == nil && n.set.types == types && slices.Equal(n.set.fingerprints, set.fingerprints) {
		return
	}
	compiled, err := n.loader.Load(sources)
	for _, fault := range load.Faults(err) {
		set.faults[fault.Location.File] = append(set.faults[fault.Location.File], fault.Message)
	}
	set.mirrors = n.parameters.Keep(ctx, parameters)
	for _, rule := range compiled.Rules {
		cached := *rule
		cached.Evaluator = withParameters{rule.Evaluator, set.mirrors}
		set.rules = append(set.rules, &cached)
	}
	n.set = set
}

// parametersOf leaves out Secrets, which must pass by what hides them in messages.
func parametersOf(stored, binding doc.Object, types *kube.Types) []watch.Source {
	kind, reference := kube.KindOf(doc.Get[doc.Object](stored, "spec", "paramKind")), doc.Get[doc.Object](binding, "spec", "paramRef")
	known := types.ForKind(kind.GroupKind())
	if reference == nil || !slices.Contains(known.Versions, kind.Version) || kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		return nil
	}
	source := watch.Source{Resource: kind.GroupVersion().WithResource(known.Resource), Name: doc.Get[string](reference, "name")}
	if known.Namespaced {
		source.Namespace = doc.Get[string](reference, "namespace")
	}
	return []watch.Source{source}
}

// withParameters spares kube-apiserver a request for each object and binding.
type withParameters struct {
	policy.Evaluator
	mirrors map[watch.Source]*watch.Mirror
}

func (w withParameters) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	if len(w.mirrors) == 0 {
		return w.Evaluator.Evaluate(ctx, request)
	}
	world := *request.World
	world.Cluster = mirrored{world.Cluster, w.mirrors}
	request = request.WithObject(request.Object)
	request.World = &world
	return w.Evaluator.Evaluate(ctx, request)
}

type mirrored struct {
	policy.Cluster
	mirrors map[watch.Source]*watch.Mirror
}

func (m mirrored) covering(kind schema.GroupVersionKind, namespace, name string) *watch.Contents {
	resource := kind.GroupVersion().WithResource(m.Types().ForKind(kind.GroupKind()).Resource)
	return watch.Covering(m.mirrors, watch.Source{Resource: resource, Namespace: namespace, Name: name})
}

func (m mirrored) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	if contents := m.covering(kind, namespace, name); contents != nil {
		return contents.Get(namespace, name), nil
	}
	return m.Cluster.Get(ctx, kind, namespace, name)
}

func (m mirrored) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	if contents := m.covering(kind, namespace, ""); contents != nil {
		return contents.List(namespace), nil
	}
	return m.Cluster.List(ctx, kind, namespace)
}
