package generate

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/cluster/events"
	"sanmon.dev/sanmon/internal/cluster/journal"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// attend does a pair's task, and reports whether that is over.
func (t *term) attend(ctx context.Context, p pair) bool {
	t.mutex.Lock()
	waiting := t.tasks[p.owner][p.trigger]
	if waiting == nil {
		t.mutex.Unlock()
		return true
	}
	// What a changed trigger has made cannot be removed until it has been found.
	var held cause
	rule := t.tracked[p.owner]
	if rule != nil && !rule.caughtUp.HasAll(rule.made()...) {
		held = waiting.causes & changed
	}
	causes := waiting.causes &^ held
	// An update may come before the sweep for an edit has found its pair.
	if rule != nil && causes&updated != 0 && rule.edition != rule.record.First && rule.edition != rule.record.Settled {
		causes |= edited
	}
	waiting.causes, waiting.taken = held, causes
	t.mutex.Unlock()

	j, err := t.withJob(p, func(j *job) error { return j.reconcile(ctx, causes) })
	over := err == nil
	if !over && ctx.Err() == nil && !errors.Is(err, trigger.ErrOutdated) {
		t.host.Failed()
		if waiting.failing.IsZero() {
			waiting.failing = time.Now()
			t.Failed(j.rule.Rule, j.trigger, err)
		}
		over = trigger.Hopeless(err, waiting.failing)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	waiting.taken = 0
	if !over {
		waiting.causes |= causes
		return false
	}
	waiting.failing = time.Time{}
	if waiting.causes == 0 {
		if delete(t.tasks[p.owner], p.trigger); len(t.tasks[p.owner]) == 0 {
			delete(t.tasks, p.owner)
		}
	}
	if j.rule != nil && causes&(firing|changed|edited|probe) != 0 {
		t.saves.Add(j.rule.Key, savePause)
	}
	return held == 0
}

// withJob waits for a pair's turn. It does nothing if the rule is gone.
func (t *term) withJob(p pair, work func(*job) error) (*job, error) {
	turn := t.turn(p)
	turn.Lock()
	defer turn.Unlock()
	j := &job{term: t, pair: p}
	if j.rules, j.rule = t.find(p.owner); j.rule == nil {
		return j, nil
	}
	j.members, _ = t.index.of(p)
	_, listed := j.rule.resourceOf(p.trigger)
	j.follows = j.rule.Synchronize && listed
	err := work(j)
	if err == nil {
		t.index.settle(j.members)
	}
	return j, err
}

// Failed implements [journal.Handler].
func (t *term) Failed(rule *trigger.Rule, subject doc.Object, err error) {
	t.host.Log.Warn("a rule could not generate", "rule", rule.ID, "trigger", trigger.Describe(subject), "error", err)
	t.host.Events.Failed(events.Generate, rule.Rule, subject, err)
}

// Handle implements [journal.Handler].
func (t *term) Handle(ctx context.Context, work journal.Work) error {
	subject := work.Request.Subject()
	p := pair{ownerOf(work.Rule), refOf(work.Rules.ResourceOf(kube.KindOf(subject)), subject)}
	j, err := t.withJob(p, func(j *job) error {
		j.trigger = subject
		if work.Withdrawn {
			return j.withdraw(ctx)
		}
		j.follows = j.follows && work.Request.Operation != policy.Delete
		j.event, j.fired, j.prunes = work.Request.UID, true, !j.rule.Classic() && work.Request.Operation == policy.Update
		return j.generate(ctx, work.Evaluation)
	})
	if j.rule == nil {
		return trigger.ErrOutdated
	}
	// The trigger may have gone while the request waited.
	if err == nil && j.follows && j.rule.EndsWithTrigger {
		t.enqueue(p, changed, mark{})
	}
	return err
}

// reconcile brings what a pair has made into line with its stored trigger.
func (j *job) reconcile(ctx context.Context, causes cause) (err error) {
	if causes = j.stillCalledFor(causes); causes == 0 {
		return nil
	}
	resource, listed := j.rule.resourceOf(j.pair.trigger)
	if !listed {
		j.index.forget(j.pair)
		return nil
	}
	if j.trigger, err = j.host.Clients.Get(ctx, resource, j.pair.trigger.namespace, j.pair.trigger.name); err != nil {
		return err
	}
	if j.trigger == nil || kube.Terminating(j.trigger) {
		if j.rule.EndsWithTrigger {
			return j.withdraw(ctx)
		}
		j.index.forget(j.pair)
		return nil
	}
	j.fired, j.edited, j.drifted = causes&firing != 0, causes&edited != 0, causes&drifted != 0
	j.prunes = !j.rule.Classic() && causes&(updated|changed|edited) != 0
	j.event = j.eventOf(causes)
	defer func() {
		if j.wrote && !j.fired {
			j.index.repaired(j.pair)
		}
	}()
	if causes&probe != 0 {
		j.probe(ctx)
	}
	if causes&^probe == 0 {
		return nil
	}
	for _, operation := range j.operationsFor(causes) {
		asked := trigger.Evaluation{Duty: policy.Decide, Request: j.rules.Request(operation, j.trigger)}
		if !trigger.Declines(j.rules.Evaluate(ctx, j.rule.Rule, asked)) {
			asked.Duty = policy.CarryOut
			if !j.fired && j.rule.Personal && !j.needsNoRequest(ctx) {
				if j.drifted {
					j.Failed(j.rule.Rule, j.trigger, errors.New("what it made from a request has changed, and cannot be put back without that request"))
				}
				return nil
			}
			return j.generate(ctx, asked)
		}
	}
	if j.rule.Watched() && (causes&changed != 0 || j.edited && !j.rule.Classic()) {
		return j.withdraw(ctx)
	}
	return nil
}

// needsNoRequest reports whether the rule makes the same for two requests that have only the trigger in common.
func (j *job) needsNoRequest(ctx context.Context) bool {
	plain, other := j.rules.Request(j.rule.storedOperation(), j.trigger), j.rules.Request(j.rule.storedOperation(), j.trigger)
	other.UID, other.OldObject, other.Options = "other", doc.Object{"metadata": doc.Object{}}, doc.Object{}
	other.User = admission.Impersonate(names.User("other", "other"), nil)
	if j.rule.Admits(policy.Update) {
		other.Operation = policy.Update
	}
	made := func(request *policy.Request) policy.Outcome {
		return j.rules.Evaluate(ctx, j.rule.Rule, trigger.Evaluation{Duty: policy.Resume, Request: request})
	}
	first, second := made(plain), made(other)
	return first.Decision == second.Decision && doc.Equal(doc.List(first.Generated), doc.List(second.Generated))
}

// stillCalledFor drops the causes that have lapsed, such as the echo of the controller's own write.
func (j *job) stillCalledFor(causes cause) cause {
	if !j.rule.Synchronize {
		return causes & firing
	}
	hasDrifted := false
	for _, m := range j.members {
		hasDrifted = hasDrifted || m.gone || m.seen != m.wanted
	}
	if !hasDrifted {
		causes &^= drifted
	}
	return causes
}

// operationsFor returns those as which the trigger is put to the rule, until one applies.
func (j *job) operationsFor(causes cause) (operations []policy.Operation) {
	if causes&existing != 0 || causes&due != 0 && !j.rule.Watched() {
		operations = append(operations, j.rule.ExistingOperation)
	}
	if !j.rule.Watched() {
		// Whether the rule applied was up to a request, so labels, which anyone can write, are no proof that it did.
		if causes&repairing != 0 && j.index.isVouched(j.pair) {
			operations = append(operations, j.rule.storedOperation())
		}
		return operations
	}
	// What the rule has never been set off for is not brought into line.
	if _, known := j.index.of(j.pair); causes&(created|due) != 0 || known && causes&updated == 0 {
		operations = append(operations, policy.Create)
	}
	if j.rule.Admits(policy.Update) && (causes&updated != 0 || len(j.members) > 0) {
		operations = append(operations, policy.Update)
	}
	if causes&updated != 0 && len(j.members) > 0 {
		operations = append(operations, policy.Create)
	}
	return operations
}

// storedOperation returns the operation as which a stored trigger is shown to a rule that is set off by requests.
func (r *tracked) storedOperation() policy.Operation {
	if r.Admits(policy.Create) {
		return policy.Create
	}
	return policy.Update
}

// eventOf returns what tells a repeat of this work from new work. It is empty if any earlier work will do.
func (j *job) eventOf(causes cause) string {
	if causes&(created|updated) == 0 {
		return ""
	}
	digest := fingerprint(j.trigger)
	if !j.rule.Admits(policy.Update) {
		digest = doc.Hash(kube.UID(j.trigger))
	}
	return hex.EncodeToString(digest[:8])
}

// probe learns which kinds the rule makes, so that those that Kyverno made for it are found.
func (j *job) probe(ctx context.Context) {
	j.mutex.Lock()
	learnt := len(j.rule.record.Makes) > 0
	j.mutex.Unlock()
	if learnt {
		return
	}
	asked := trigger.Evaluation{Duty: policy.CarryOut, Request: j.rules.Request(policy.Create, j.trigger)}
	for _, object := range j.rules.Evaluate(ctx, j.rule.Rule, asked).Generated {
		if j.rules.Reach(j.rule.Rule, kube.KindOf(object), kube.Namespace(object)) == nil {
			j.learn(ctx, j.rule, j.rules.ResourceOf(kube.KindOf(object)))
		}
	}
}
