package generate

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// retireRules deletes what goes with the rules that a policy no longer has, and then drops their records.
func (t *term) retireRules(ctx context.Context, key string) error {
	t.mutex.Lock()
	rules, c := t.rules, t.checkpoints[key]
	var gone []record
	var was checkpoint
	// A policy that does not compile has not lost its rules.
	if c != nil && (rules.Stored(key) == nil || rules.State.Compiled.Faults[key] == nil) {
		was.Policy = c.Policy
		for _, r := range c.Rules {
			if t.tracked[c.owner(r)] == nil {
				gone = append(gone, *r)
			}
		}
	}
	t.mutex.Unlock()
	for _, r := range gone {
		if r.Removes {
			if err := t.retire(ctx, rules, &was, &r); err != nil {
				return err
			}
		}
		t.mutex.Lock()
		c.Rules = slices.DeleteFunc(c.Rules, func(other *record) bool { return other.Name == r.Name && t.tracked[c.owner(other)] == nil })
		t.mutex.Unlock()
	}
	return nil
}

func (t *term) retire(ctx context.Context, rules *trigger.Rules, c *checkpoint, r *record) error {
	resource := schema.GroupVersionResource(c.Policy.GroupVersionResource)
	// Uninstalling Kyverno's chart deletes its definitions, and so every policy. Nobody means that to delete what they made.
	definition, err := t.host.Clients.Get(ctx, feed.Definitions(), "", resource.GroupResource().String())
	if definition == nil || kube.Terminating(definition) || kube.UID(definition) != c.Policy.Definition {
		return err
	}
	current, err := t.host.Clients.Get(ctx, resource, c.Policy.Namespace, c.Policy.Name)
	if err != nil {
		return err
	}
	if loaded := rules.Stored(c.Policy.Key); current != nil && (loaded == nil || trigger.Edition(loaded.Stored) != trigger.Edition(current)) {
		return trigger.ErrOutdated
	}
	// Work that began under the rule must end first.
	for i := range t.turns {
		t.turns[i].Lock()
		t.turns[i].Unlock() //nolint:staticcheck // It only waits.
	}
	retired := c.owner(r)
	for _, made := range r.resources() {
		err = errors.Join(err, t.eachLabelled(ctx, made, retired.namespace, policyLabel+"="+retired.policy, func(object doc.Object) error {
			p, key := pair{retired, triggerOf(object, rules.State.Stored.Types)}, refOf(made, object)
			// A GeneratingPolicy leaves its copies behind.
			if t.standingOf(p, key, object) != sealed || t.exists(retired) || retired.rule == "" && kube.Labels(object).Has(sourceLabel) {
				return nil
			}
			return t.delete(ctx, made, key, kube.UID(object))
		}))
	}
	return err
}

// eachLabelled goes on after an object that fails, and returns the first error.
func (t *term) eachLabelled(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string, use func(doc.Object) error) (first error) {
	err := t.host.Clients.Each(ctx, connect.Query{Resource: resource, Namespace: namespace, Labels: selector}, func(object doc.Object) error {
		if err := use(object); first == nil {
			first = err
		}
		return nil
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(first, err)
}

// delete spares another object that has since taken the name.
func (t *term) delete(ctx context.Context, resource schema.GroupVersionResource, key ref, uid string) error {
	options := metav1.NewPreconditionDeleteOptions(uid)
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	err := t.host.Clients.Dynamic.Resource(resource).Namespace(key.namespace).Delete(ctx, key.name, *options)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
