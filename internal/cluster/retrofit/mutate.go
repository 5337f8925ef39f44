package retrofit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/cluster/events"
	"sanmon.dev/sanmon/internal/cluster/journal"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Failed implements [journal.Handler].
func (c *Controller) Failed(rule *trigger.Rule, subject doc.Object, err error) {
	c.host.Log.Warn("a rule could not mutate", "rule", rule.ID, "trigger", trigger.Describe(subject), "error", err)
	c.host.Events.Failed(events.Mutate, rule.Rule, subject, err)
}

// Handle implements [journal.Handler]. A patch may append, so no target gets it twice.
func (c *Controller) Handle(ctx context.Context, work journal.Work) error {
	outcome := work.Rules.Evaluate(ctx, work.Rule, work.Evaluation)
	outcome.Targets = slices.DeleteFunc(outcome.Targets, func(target policy.Target) bool { return c.spares(ctx, work, target.Before) })
	if len(outcome.Targets) > 0 {
		if err := work.Rules.Confirm(ctx, work.Rule); err != nil {
			return err
		}
	}
	err := trigger.ErrorOf(outcome)
	for _, target := range outcome.Targets {
		key := trigger.Describe(target.Before) + "/" + kube.UID(target.Before) + "/" + target.Subresource
		if work.Done.Has(key) {
			continue
		}
		failure := c.write(ctx, work, target)
		if err = trigger.Worse(failure, err); failure == nil {
			work.Done.Insert(key)
		}
	}
	work.Rules.Report(work.Rule, work.Request, outcome, err)
	return err
}

// spares reports whether a target is out of every policy's sight. Kyverno's exclusions hold for a MutatingPolicy's, but not a classic rule's.
func (c *Controller) spares(ctx context.Context, work journal.Work, target doc.Object) bool {
	return kube.Namespace(target) == c.host.Namespace || !work.Rule.Classic() && work.Rules.Excluded(ctx, work.Rules.Request(policy.Update, target))
}

// write replaces the very version that the rule has seen, whatever the patch has made of its identity.
func (c *Controller) write(ctx context.Context, work journal.Work, target policy.Target) error {
	kind, after := cmp.Or(target.Parent, kube.KindOf(target.Before)), target.After
	if err := work.Rules.Reach(work.Rule, kind, kube.Namespace(target.Before)); err != nil {
		return err
	}
	// An expression can make up a target.
	if !trigger.IsStep(target.Subresource) || kube.UID(target.Before) == "" || kube.ResourceVersion(target.Before) == "" {
		return trigger.Refusal(fmt.Errorf("%s is not a stored object", trigger.Describe(target.Before)))
	}
	for _, path := range []doc.Path{{"apiVersion"}, {"kind"}, {"metadata", "namespace"}, {"metadata", "name"}, {"metadata", "uid"}, {"metadata", "resourceVersion"}} {
		after = doc.Set(after, path, doc.Get[string](target.Before, path...))
	}
	var subresource []string
	if target.Subresource != "" {
		subresource = []string{target.Subresource}
	}
	stored, err := c.host.Clients.Dynamic.Resource(work.Rules.ResourceOf(kind)).Namespace(kube.Namespace(target.Before)).
		Update(ctx, &unstructured.Unstructured{Object: after}, metav1.UpdateOptions{FieldManager: trigger.MutateManager}, subresource...)
	if err == nil {
		c.host.Events.Mutated(work.Rule.Rule, stored.Object)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return trigger.WriteError("updating", target.Before, err)
}
