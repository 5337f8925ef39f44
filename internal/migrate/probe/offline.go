package probe

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/policy"
)

// budget is small, since any violation will do and no rare one is wanted.
const budget = 1500

func (s *Search) prepare(ctx context.Context) error {
	var err error
	if s.world, err = replay.World(ctx, s.Census.API, slices.Concat(s.Taking, s.Leaving).Rules(), nil); err != nil {
		return err
	}
	namespaces, err := s.world.Cluster.List(ctx, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, "")
	if err != nil {
		return err
	}
	// Engines commonly leave out the system's namespaces and their own.
	var late []string
	for _, namespace := range namespaces {
		switch name := kube.Name(namespace); {
		case doc.Get[string](namespace, "status", "phase") == "Terminating":
		case strings.HasPrefix(name, "kube-"), slices.Contains([]string{"gatekeeper-system", "kyverno", "sanmon"}, name):
			late = append(late, name)
		default:
			s.namespaces = append(s.namespaces, name)
		}
	}
	s.namespaces = append(s.namespaces, late...)
	return nil
}

// placed returns object in each namespace of the cluster, its own first.
func (s *Search) placed(object doc.Object) (placed []doc.Object) {
	if stored, _ := s.Census.API.Find(kube.KindOf(object).GroupKind()); !stored.Namespaced {
		return []doc.Object{inNamespace(object, "")}
	}
	for _, namespace := range s.namespaces {
		if namespace == kube.Namespace(object) {
			placed = slices.Insert(placed, 0, object)
		} else {
			placed = append(placed, inNamespace(object, namespace))
		}
	}
	return placed
}

func inNamespace(object doc.Object, namespace string) doc.Object {
	if namespace == "" {
		return doc.Delete(object, doc.Path{"metadata", "namespace"})
	}
	return doc.Set(object, doc.Path{"metadata", "namespace"}, namespace)
}

// decide returns a result for which rules would refuse to create object, or else whether one of them looked at it and allowed it.
func (s *Search) decide(ctx context.Context, rules []*policy.Rule, object doc.Object) (refusal *policy.Result, allowed bool) {
	if applied, _, err := defaults.Apply(object, s.world.Cluster.Types()); err == nil {
		object = applied
	}
	request := policy.NewRequest(s.world, policy.Create, object)
	request.Options = admission.Options(policy.Create)
	for _, result := range engine.New(rules).Run(ctx, request, policy.Validate).Results {
		switch {
		case result.Decision == policy.Error && result.Rule.Reads.Network:
			// No call is made from here, so only the cluster can tell.
		case result.Blocks() && (refusal == nil || result.Decision == policy.Violation):
			refusal = &result
		case result.Decision == policy.Allow:
			allowed = true
		}
	}
	return refusal, allowed && refusal == nil
}

// offenders makes up objects that an implementation refuses, as witnesses of how it differs from a policy that admits everything.
func (s *Search) offenders(ctx context.Context, i *census.Implementation) []doc.Object {
	return s.witnesses(ctx, census.Side{i}, schema.GroupResource{Group: "sanmon.dev", Resource: "probes"}, "true", "")
}

// neighbours returns a few stored objects of the kind and in the namespace of another, redacted, since probes are saved.
func (s *Search) neighbours(ctx context.Context, like doc.Object) (objects []doc.Object) {
	stored, _ := s.Census.API.Find(kube.KindOf(like).GroupKind())
	list, err := s.Census.API.Dynamic.Resource(kube.KindOf(like).GroupVersion().WithResource(stored.Resource)).Namespace(kube.Namespace(like)).List(ctx, metav1.ListOptions{Limit: 3})
	if err != nil {
		// Made-up objects will do.
		return nil
	}
	for _, item := range list.Items {
		objects = append(objects, evidence.NewRedactor().Object(census.Manifest(item.Object)))
	}
	return objects
}

// innocents makes up objects that a side admits, as witnesses of how it differs from a policy that refuses the whole kind.
func (s *Search) innocents(ctx context.Context, side census.Side, like doc.Object) []doc.Object {
	stored, _ := s.Census.API.Find(kube.KindOf(like).GroupKind())
	return s.witnesses(ctx, side, schema.GroupResource{Group: stored.Group, Resource: stored.Resource}, "false", kube.Namespace(like))
}

func (s *Search) witnesses(ctx context.Context, side census.Side, resource schema.GroupResource, verdict, namespace string) (objects []doc.Object) {
	parameters, err := s.Census.Parameters(ctx, side)
	if err != nil {
		s.err = err
		return nil
	}
	constant := doc.Object{"apiVersion": "admissionregistration.k8s.io/v1", "kind": action.PolicyKind, "metadata": doc.Object{"name": "sanmon.probe"}, "spec": doc.Object{
		"matchConstraints": doc.Object{"resourceRules": []any{doc.Object{
			"apiGroups": []any{resource.Group}, "apiVersions": []any{"*"}, "resources": []any{resource.Resource}, "operations": []any{"CREATE"},
		}}},
		"validations": []any{doc.Object{"expression": verdict}},
	}}
	found, err := diff.Compare(ctx, diff.Side{Sources: census.Sources(slices.Concat(side.Objects(), parameters))}, diff.Side{Sources: census.Sources([]doc.Object{constant})},
		diff.Options{Seed: 1, Budget: budget, Namespace: namespace})
	if err != nil {
		// A policy that Sanmon cannot load has no probes.
		return nil
	}
	for _, difference := range found.Differences() {
		if witness := difference.Witness; witness != nil && witness.SubResource == "" && !witness.OfflineOnly {
			objects = append(objects, witness.Object)
		}
	}
	return objects
}
