package generate

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// cause is a set of reasons to look at a pair.
type cause uint16

const (
	// These set the rule off: the trigger was written, or was there when the policy was applied.
	created cause = 1 << iota
	updated
	existing
	// due says that it was set off earlier, and that what it made should still be there.
	due
	// changed says that the trigger of something synchronized has changed or gone, and edited that the policy has.
	changed
	edited
	// drifted says that something synchronized may have changed, and sourced that what it was made from has.
	drifted
	sourced
	// review is for whatever may have happened unseen.
	review
	// probe asks only which kinds the rule makes.
	probe

	firing    = created | updated | existing
	repairing = edited | drifted | sourced | review
)

// task is the unfinished work for a pair.
type task struct {
	// taken are the causes that a worker has.
	causes, taken cause
	// before is a mark that all its events lie after. It is zero if a sweep found it.
	before  mark
	failing time.Time
}

func (t *term) enqueue(p pair, causes cause, before mark) {
	if causes == 0 {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.tasks[p.owner] == nil {
		t.tasks[p.owner] = map[ref]*task{}
	}
	waiting := t.tasks[p.owner][p.trigger]
	if waiting == nil {
		waiting = &task{}
		t.tasks[p.owner][p.trigger] = waiting
	}
	const events = created | updated | changed
	if causes&events != 0 && ((waiting.causes|waiting.taken)&events == 0 || before.Version < waiting.before.Version) {
		waiting.before = before
	}
	waiting.causes |= causes
	if causes&^(drifted|sourced|changed) == 0 {
		t.work.Add(p, t.index.pause(p))
	} else {
		t.work.Add(p, 0)
	}
}

// notice turns an event into work. An object can be generated, a source and a trigger, all at once.
func (t *term) notice(ctx context.Context, e event) {
	maker, made := t.index.observe(e)
	if !made && e.object != nil {
		if maker, made = t.makerOf(e.object); made && maker.trigger.name != "" {
			t.index.put(e.key, maker, e.object, t.standingOf(maker, e.key, e.object))
		}
	}
	if made && maker.trigger.name != "" {
		t.enqueue(maker, drifted, mark{})
	}
	for _, reader := range t.index.readersOf(e.key) {
		if reader != maker && t.makes(reader.owner, e.key.resource) {
			t.enqueue(reader, sourced, mark{})
		}
	}
	t.mutex.Lock()
	rules, triggered := t.rules, t.triggeredBy[e.resource]
	t.mutex.Unlock()
	for _, rule := range triggered {
		if home := rule.Policy.Namespace; home == "" || home == e.key.namespace {
			p := pair{ownerOf(rule.Rule), e.key}
			t.enqueue(p, t.causesOf(ctx, rules, rule, p, e.object, e.created), e.before)
		}
	}
}

func (t *term) makes(of owner, resource schema.GroupResource) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	rule := t.tracked[of]
	return rule != nil && slices.ContainsFunc(rule.made(), func(made schema.GroupVersionResource) bool { return made.GroupResource() == resource })
}

// makerOf returns the pair that an object's labels name, if its rule synchronizes and can have made it.
func (t *term) makerOf(object doc.Object) (pair, bool) {
	if doc.Get[any](object, "metadata", "labels", policyLabel) == nil {
		return pair{}, false
	}
	of := claimant(object, t.exists)
	rules, rule := t.find(of)
	if rule == nil || !rule.Synchronize {
		return pair{}, false
	}
	p := pair{of, triggerOf(object, rules.State.Stored.Types)}
	_, listed := rule.resourceOf(p.trigger)
	key := refOf(rules.ResourceOf(kube.KindOf(object)), object)
	return p, listed && t.makes(of, key.resource) && rules.Reach(rule.Rule, kube.KindOf(object), key.namespace) == nil &&
		(of.namespace == "" || of.namespace == p.trigger.namespace)
}

// resourceOf returns a trigger's resource in the version that the rule reads, if it can be listed.
func (r *tracked) resourceOf(key ref) (schema.GroupVersionResource, bool) {
	i := slices.IndexFunc(r.Resources, func(resource schema.GroupVersionResource) bool { return resource.GroupResource() == key.resource })
	if i < 0 {
		return schema.GroupVersionResource{}, false
	}
	return r.Resources[i], true
}

// causesOf returns what follows from a write to a trigger, or from its deletion if object is nil.
func (t *term) causesOf(ctx context.Context, rules *trigger.Rules, rule *tracked, p pair, object doc.Object, isNew bool) (causes cause) {
	_, known := t.index.of(p)
	if object == nil || kube.Terminating(object) {
		// Work that is under way may be about to make something.
		if known || rule.Synchronize && t.isBusy(p) {
			return changed
		}
		return 0
	}
	if !rule.Watched() {
		return 0
	}
	if known && (isNew && rule.EndsWithTrigger || rule.Admits(policy.Update)) {
		causes = changed
	}
	written := historyOf(object)
	switch {
	case isNew && (rule.SeesOwnWrites || !written.generated) && selects(ctx, rules, rule, policy.Create, object):
		return causes | created
	case !isNew && rule.Admits(policy.Update) && (rule.SeesOwnWrites || !written.ownWrite) && selects(ctx, rules, rule, policy.Update, object):
		return causes | updated
	default:
		return causes
	}
}

func (t *term) isBusy(p pair) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.tasks[p.owner][p.trigger] != nil
}

// selects reports whether a rule may apply to an object. It makes none of the rule's look-ups.
func selects(ctx context.Context, rules *trigger.Rules, rule *tracked, operation policy.Operation, object doc.Object) bool {
	request := rules.Request(operation, object)
	return rules.Evaluate(ctx, rule.Rule, trigger.Evaluation{Duty: policy.Select, Request: request}).Decision != policy.NoMatch &&
		!rules.Excluded(ctx, request)
}
