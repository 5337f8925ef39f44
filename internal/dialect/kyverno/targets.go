package kyverno

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// targetMutator is the mutate block of a rule that changes other objects than the request's.
type targetMutator struct {
	targets []target
	edit    edit
}

type target struct {
	reference
	selector labelSelector
	gate
}

func (c *ruleCompiler) targets(path doc.Path, change edit) action {
	mutator := &targetMutator{edit: change}
	for i, written := range c.written.Mutate.Targets {
		at := path.Index(i)
		if written.Kind == "" {
			c.Errorf(at, "kind is required")
		}
		c.confine(at, written.Namespace)
		c.looksUp(written.APIVersion, written.Kind)
		mutator.targets = append(mutator.targets, target{
			c.reference(at, written.Reference), c.labelSelector(at.Child("selector"), written.Selector),
			compileGate(c.Compiler, at, written.Context, written.Preconditions),
		})
	}
	return mutator
}

// apply gives one outcome for all targets: an error if any had one, with those that could be changed.
func (m *targetMutator) apply(r *rule, s *scope.Scope) policy.Outcome {
	if outcome, triggered := r.triggered(s); !triggered {
		return outcome
	}
	s.ShowTrigger()
	var changed []policy.Target
	var messages []string
	var firstErr error
	for i := range m.targets {
		s.Target = nil
		found, err := m.targets[i].find(s, r.policy.Namespace)
		firstErr = cmp.Or(firstErr, err)
		for _, next := range found {
			if err := s.Context().Err(); err != nil {
				return policy.Failed(err)
			}
			next.After, err = m.mutate(s, &m.targets[i], next.Before)
			if firstErr = cmp.Or(firstErr, err); err == nil && !doc.Equal(next.Before, next.After) {
				changed, messages = append(changed, next), append(messages, describeMutation(next.After))
			}
		}
	}
	outcome := allowed(strings.Join(messages, "; "))
	if firstErr != nil {
		outcome = policy.Failed(firstErr)
	} else if len(changed) == 0 {
		outcome = skipped("no patches applied")
	}
	outcome.Targets = changed
	return outcome
}

func (m *targetMutator) mutate(s *scope.Scope, t *target, object doc.Object) (doc.Object, error) {
	defer s.Reset(s.Mark())
	s.Target = object
	if holds, _, err := t.holds(s); err != nil {
		return nil, fmt.Errorf("failed to evaluate preconditions: %w", err)
	} else if !holds {
		return object, nil
	}
	return m.edit.apply(s, object)
}

func (t *target) find(s *scope.Scope, confinedTo string) ([]policy.Target, error) {
	wanted, err := t.render(s)
	selector, selectorErr := t.selector.render(s)
	if err = cmp.Or(err, selectorErr); err != nil {
		return nil, fmt.Errorf("failed to substitute variables in target: %w", err)
	}
	kinds := spec.ParseKind(cmp.Or(wanted.APIVersion, "*") + "/" + wanted.Kind)
	namespace, name := cmp.Or(confinedTo, wanted.Namespace, "*"), cmp.Or(wanted.Name, "*")
	var found []policy.Target
	for _, kind := range kindsMatching(s.Request.World.Cluster.Types(), kinds) {
		objects, err := matching(s, kind, namespace, name, selector)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if confinedTo != "" && kube.Namespace(object) != confinedTo {
				continue
			}
			next, err := subresourceOf(s, object, kinds.Subresource)
			if err != nil {
				return nil, err
			}
			found = append(found, next)
		}
	}
	return found, nil
}

// matching returns the objects whose namespace and name match two patterns. One that is named outright must exist.
func matching(s *scope.Scope, kind schema.GroupVersionKind, namespace, name string, selector *filter.Selector) ([]doc.Object, error) {
	if !glob.HasWildcard(namespace + name) {
		object, err := get(s, kind, namespace, name)
		return []doc.Object{object}, err
	}
	within := namespace
	if glob.HasWildcard(namespace) {
		within = ""
	}
	objects, err := list(s, kind, within, selector)
	return slices.DeleteFunc(slices.Clone(objects), func(object doc.Object) bool {
		return !glob.Match(namespace, kube.Namespace(object)) || !glob.Match(name, kube.Name(object))
	}), err
}

// subresourceOf returns the target that a subresource of object is, or object itself.
func subresourceOf(s *scope.Scope, object doc.Object, subresource string) (policy.Target, error) {
	kind := kube.KindOf(object)
	switch {
	case subresource == "":
		return policy.Target{Before: object}, nil
	case subresource == "status":
		return policy.Target{Before: object, Subresource: subresource, Parent: kind}, nil
	case s.Request.Duty == policy.Preview:
		return policy.Target{}, fmt.Errorf("%w: the subresource %s of a target cannot be read", policy.ErrUnavailable, subresource)
	}
	cluster, address := s.Request.World.Cluster, path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		address = path.Join("/api", kind.Version)
	}
	if namespace := kube.Namespace(object); namespace != "" {
		address = path.Join(address, "namespaces", namespace)
	}
	address = path.Join(address, cluster.Types().ForKind(kind.GroupKind()).Resource, kube.Name(object), subresource)
	answer, err := cluster.Call(s.Context(), http.MethodGet, address, nil)
	return policy.Target{Before: doc.Get[doc.Object](answer), Subresource: subresource, Parent: kind}, err
}
