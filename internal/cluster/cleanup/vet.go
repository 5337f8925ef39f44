package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Vet implements [background.Vetter]. As in Kyverno, a cleanup policy that
// could not delete what it names is refused. A deleting policy gets a warning.
func (c *Controller) Vet(ctx context.Context, _ doc.Object, candidate *feed.Object, rules []*policy.Rule) (warnings []string, denial error) {
	rule := rules[0]
	api, err := inspect.Discover(ctx, c.Clients)
	if err != nil || rule.Scope.AllKinds() {
		return nil, err
	}
	// Several groups may have a kind of one name. It is enough that one can be meant.
	obstacles, possible := map[string]error{}, map[string]bool{}
	for _, stored := range api.InScope(rule.Scope) {
		obstacles[stored.Kind] = c.obstacle(ctx, stored, rule.Policy.Namespace, namesIn(candidate.Stored))
		possible[stored.Kind] = possible[stored.Kind] || obstacles[stored.Kind] == nil
	}
	for _, kind := range slices.Sorted(maps.Keys(obstacles)) {
		switch {
		case possible[kind]:
		case rule.Executor == policy.Kyverno:
			denial = errors.Join(denial, obstacles[kind])
		default:
			warnings = append(warnings, obstacles[kind].Error())
		}
	}
	return warnings, denial
}

func (c *Controller) obstacle(ctx context.Context, stored kube.Type, namespace string, names []string) error {
	if namespace != "" && !stored.Namespaced {
		return fmt.Errorf("a policy in a namespace cannot delete the cluster-wide kind %s", stored.Kind)
	}
	resource := inspect.Resource(stored).GroupResource()
	lacking, err := c.lacks(ctx, resource, namespace, "", "list", "delete")
	if lacking == "delete" {
		// The right may be granted name by name.
		for _, name := range names {
			if lacking, err = c.lacks(ctx, resource, namespace, name, "delete"); lacking != "" {
				break
			}
		}
	}
	if err != nil || lacking == "" {
		return err
	}
	return fmt.Errorf("cleanup controller has no permission to %s kind %s; grant it to %s", lacking, stored.Kind, c.User)
}

// namesIn returns the names of objects that a cleanup policy spells out.
func namesIn(stored doc.Object) (names []string) {
	var written spec.Cleanup
	if doc.Into(stored["spec"], &written) == nil {
		for _, filter := range written.Match.Filters() {
			names = append(names, filter.Resources.Names...)
		}
	}
	return names
}

// lacks returns the first of verbs that the controller is not known to have, or "".
func (c *Controller) lacks(ctx context.Context, resource schema.GroupResource, namespace, name string, verbs ...string) (string, error) {
	for _, verb := range verbs {
		if allowed, err := c.Clients.May(ctx, verb, resource, namespace, name); !allowed {
			return verb, err
		}
	}
	return "", nil
}
