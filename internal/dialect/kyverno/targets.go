package kyverno

import (
	"cmp"
	"fmt"
	"strings"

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
	if outcome, admitted := r.admit(s); !admitted {
		return outcome
	}
	s.ShowTrigger()
	var changed []policy.Target
	var messages []string
	var firstErr error
	for i := range m.targets {
		s.Target = nil
		objects, err := m.targets[i].find(s, r.policy.Namespace)
		firstErr = cmp.Or(firstErr, err)
		for _, object := range objects {
			if err := s.Context().Err(); err != nil {
				return policy.Failed(err)
			}
			edited, err := m.mutate(s, &m.targets[i], object)
			if firstErr = cmp.Or(firstErr, err); err == nil && !doc.Equal(object, edited) {
				changed, messages = append(changed, policy.Target{Before: object, After: edited}), append(messages, describeMutation(edited))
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

func (t *target) find(s *scope.Scope, confinedTo string) ([]doc.Object, error) {
	wanted, err := t.render(s)
	selector, selectorErr := t.selector.render(s)
	if err = cmp.Or(err, selectorErr); err != nil {
		return nil, fmt.Errorf("failed to substitute variables in target: %w", err)
	}
	kinds := spec.ParseKind(cmp.Or(wanted.APIVersion, "*") + "/" + wanted.Kind)
	if kinds.Subresource != "" && kinds.Subresource != "status" {
		return nil, fmt.Errorf("%w: the subresource %s of a target cannot be read", policy.ErrUnavailable, kinds.Subresource)
	}
	namespace, name := cmp.Or(confinedTo, wanted.Namespace, "*"), cmp.Or(wanted.Name, "*")
	var found []doc.Object
	for _, kind := range kindsMatching(s.Request.World.Cluster.Types(), kinds) {
		if !glob.HasWildcard(namespace + name) {
			object, err := get(s, kind, namespace, name)
			if err != nil {
				return nil, err
			}
			if kube.Namespace(object) == namespace || confinedTo == "" {
				found = append(found, object)
			}
			continue
		}
		objects, err := list(s, kind, confinedTo, selector)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if glob.Match(namespace, kube.Namespace(object)) && glob.Match(name, kube.Name(object)) {
				found = append(found, object)
			}
		}
	}
	return found, nil
}
