package generate

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// sweeper is one rule's part in a sweep, as things stood when that began.
type sweeper struct {
	*tracked
	demands int
	// triggers and made say what the resource is to the rule.
	triggers, made bool
	// settled is false while the policy is new or edited, and first true if it is the former.
	settled, first bool
	caughtUp       bool
	probes         bool
	since          mark
	// seen is zero until the rule has been caught up with for the first time.
	seen mark
}

// sweep lists a resource once for all the rules that need it, and finds the work that no event will bring.
func (t *term) sweep(ctx context.Context, resource schema.GroupVersionResource) bool {
	rules, sweepers, ready := t.sweepers(resource)
	if !ready || len(sweepers) == 0 {
		return ready
	}
	namespace := sweepers[0].Policy.Namespace
	if slices.ContainsFunc(sweepers, func(s sweeper) bool { return s.Policy.Namespace != namespace }) {
		namespace = ""
	}
	names := &triggerNames{t, map[ref]map[string]string{}}
	err := t.host.Clients.Each(ctx, connect.Query{Resource: resource, Namespace: namespace}, func(object doc.Object) error {
		if err := t.adopt(ctx, resource, object, names); err != nil {
			return err
		}
		for i := range sweepers {
			if s := &sweepers[i]; s.triggers && (s.Policy.Namespace == "" || s.Policy.Namespace == kube.Namespace(object)) {
				p := pair{ownerOf(s.Rule), refOf(resource, object)}
				t.enqueue(p, t.overlooked(ctx, rules, s, p, object), mark{})
			}
		}
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		if ctx.Err() == nil {
			t.host.Failed()
			t.host.Log.Error("a list failed and will be tried again", "error", err)
		}
		return false
	}
	for _, s := range sweepers {
		t.finishSweep(resource, s)
	}
	return true
}

// sweepers is not ready until the resource's stream is, so that no change falls between the two.
func (t *term) sweepers(resource schema.GroupVersionResource) (_ *trigger.Rules, sweepers []sweeper, ready bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if running := t.streams[resource]; running != nil && running.passed.Load() == nil {
		return nil, nil, false
	}
	for _, rule := range t.tracked {
		if r := rule.record; rule.unswept[resource] > 0 {
			sweepers = append(sweepers, sweeper{
				tracked: rule, demands: rule.unswept[resource], triggers: slices.Contains(rule.Resources, resource), made: slices.Contains(rule.made(), resource),
				settled: r.Settled == rule.edition, first: r.First == rule.edition, caughtUp: rule.caughtUp.Has(resource),
				probes: rule.Synchronize && r.Settled == "" && len(r.Makes) == 0, since: r.Since, seen: r.Seen[resource.GroupResource().String()],
			})
		}
	}
	return t.rules, sweepers, true
}

func (t *term) finishSweep(resource schema.GroupVersionResource, s sweeper) {
	if s.made {
		causes := review
		if !s.first && !s.settled {
			causes = edited
		}
		for _, p := range t.index.pairs(ownerOf(s.Rule)) {
			t.enqueue(p, causes, mark{})
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	s.tracked.caughtUp.Insert(resource)
	if s.unswept[resource] == s.demands {
		delete(s.unswept, resource)
	}
	t.saves.Add(s.Key, savePause)
}

// overlooked returns the work for a stored trigger.
func (t *term) overlooked(ctx context.Context, rules *trigger.Rules, s *sweeper, p pair, object doc.Object) (causes cause) {
	if kube.Terminating(object) {
		return 0
	}
	version, written := watch.VersionOf(object), historyOf(object)
	// A policy's resourceVersion need not be comparable with its triggers', so the times must agree.
	isNew := func(since mark) bool { return version > since.Version && !written.created.Before(since.Time) }
	isWritten := func(since mark) bool { return version > since.Version && !written.written.Before(since.Time) }
	if s.Existing && (!s.settled || s.Synchronize && !s.Personal) && !generatedBy(object, s.Rule) && selects(ctx, rules, s.tracked, s.ExistingOperation, object) {
		causes = due
		if !s.settled {
			causes = existing
		}
	}
	if s.probes && selects(ctx, rules, s.tracked, policy.Create, object) {
		causes |= probe
	}
	if !s.Watched() {
		return causes
	}
	missed, from := isWritten(s.since), s.since
	if s.seen.Version > 0 {
		// To remove a field stamps no time on it, so only a write to the status explains a new version away.
		from = mark{s.seen.Version, latest(s.seen.Time, s.since.Time)}
		missed = isWritten(from) || version > from.Version && written.statusWritten.Before(from.Time)
	}
	if missed && !s.caughtUp {
		if isNew(from) {
			causes |= t.causesOf(ctx, rules, s.tracked, p, object, true)
		}
		if causes&created == 0 {
			causes |= t.causesOf(ctx, rules, s.tracked, p, object, false)
		}
		if s.Synchronize && s.Admits(policy.Update) {
			causes |= changed
		}
	}
	if s.Synchronize && causes&(firing|due) == 0 && (isNew(s.since) || isWritten(s.since) && s.Admits(policy.Update)) &&
		(s.SeesOwnWrites || !written.generated) && selects(ctx, rules, s.tracked, policy.Create, object) {
		causes |= due
	}
	return causes
}

// generatedBy keeps a rule that makes the kind that it matches from feeding on itself.
func generatedBy(object doc.Object, rule *trigger.Rule) bool {
	labels := kube.Labels(object)
	return labels.Get(policyLabel) == rule.Policy.Name && labels.Get(ruleLabel) == rule.Name
}

// adopt puts an object into the index if its labels name a synchronizing rule.
func (t *term) adopt(ctx context.Context, resource schema.GroupVersionResource, object doc.Object, names *triggerNames) (err error) {
	p, made := t.makerOf(object)
	if made && p.trigger.name == "" {
		p.trigger.name, err = names.find(ctx, p, kube.Labels(object).Get(triggerPrefix+"uid"))
	}
	// A UID that is not there may be from before a restore, so its object is left alone.
	if key := refOf(resource, object); made && p.trigger.name != "" {
		t.index.put(key, p, object, t.standingOf(p, key, object))
	}
	return err
}

// triggerNames finds triggers by UID, which is all that Kyverno's classic rules note of them.
type triggerNames struct {
	*term
	byUID map[ref]map[string]string
}

func (n *triggerNames) find(ctx context.Context, p pair, uid string) (string, error) {
	_, rule := n.term.find(p.owner)
	if rule == nil {
		return "", nil
	}
	resource, _ := rule.resourceOf(p.trigger)
	all := ref{resource: p.trigger.resource, namespace: p.namespace}
	if n.byUID[all] != nil {
		return n.byUID[all][uid], nil
	}
	names := map[string]string{}
	n.byUID[all] = names
	err := n.host.Clients.Each(ctx, connect.Query{Resource: resource, Namespace: all.namespace}, func(object doc.Object) error {
		names[kube.UID(object)] = kube.Name(object)
		return nil
	})
	// Other rules share the sweep, which must not stop for what one of them may not read.
	if watch.IsRefusal(err) {
		return "", nil
	}
	return names[uid], err
}
