// Package retrofit is the controller mutate-existing: it carries out the rules that change objects which are already stored.
//
// A mutation answers a request, even one that changes nothing, so triggers come through the journal.
// The passes over what exists follow from the policies alone, and every new leader makes them again.
package retrofit

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/journal"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Controller is a [background.Controller].
type Controller struct {
	*journal.Journal
	trigger.Vetter
	host *background.Host
}

// New returns a controller that only hears requests until it leads.
func New(host *background.Host) *Controller {
	return &Controller{Journal: journal.New(host), Vetter: trigger.Vetter{Host: host}, host: host}
}

// term is the controller during one time as the leader.
type term struct {
	*Controller
	// queue has the keys of policies, so that a policy's rules run in order.
	queue *trigger.Queue[string]

	mutex  sync.Mutex
	passes map[string]*pass
}

// pass is a run of one policy over what exists. Only its worker changes it.
type pass struct {
	// done has what each rule has done for each trigger. It is nil for one that is finished.
	done    map[[2]string]sets.Set[string]
	failing time.Time
}

// Lead implements [background.Controller].
func (c *Controller) Lead(ctx context.Context) {
	t := &term{Controller: c, queue: trigger.NewQueue[string](), passes: map[string]*pass{}}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { t.queue.Run(ctx, 2, t.run) })
	group.Go(func() { c.Replay(ctx, t) })

	editions := map[string]string{}
	for resync := time.Tick(trigger.ResyncInterval); ctx.Err() == nil; {
		rules, newer := c.Rules()
		if rules != nil {
			editions = t.schedule(rules, editions)
		}
		select {
		case <-ctx.Done():
		case <-newer:
		case <-resync:
			editions = map[string]string{}
		}
	}
}

// Age implements [journal.Handler].
func (t *term) Age() time.Duration { return t.queue.Age() }

// schedule starts a pass for each policy whose edition is not among passed, and returns the editions of all.
func (t *term) schedule(rules *trigger.Rules, passed map[string]string) map[string]string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	editions := map[string]string{}
	for _, rule := range rules.All {
		if !rule.Existing || editions[rule.Key] != "" {
			continue
		}
		if editions[rule.Key] = trigger.Edition(rule.Policy.Source.Object); editions[rule.Key] != passed[rule.Key] {
			t.passes[rule.Key] = &pass{done: map[[2]string]sets.Set[string]{}}
			t.queue.Add(rule.Key, 0)
		}
	}
	return editions
}

// run reports whether a policy's pass is over.
func (t *term) run(ctx context.Context, key string) bool {
	t.mutex.Lock()
	p := t.passes[key]
	t.mutex.Unlock()
	if p == nil {
		return true
	}
	rules, _ := t.Rules()
	over, first := true, p.failing.IsZero()
	for _, rule := range rules.All {
		if rule.Key != key || !rule.Existing {
			continue
		}
		subject, err := t.runRule(ctx, p, rules, rule)
		if err == nil || ctx.Err() != nil || errors.Is(err, trigger.ErrOutdated) {
			over = over && err == nil
			continue
		}
		t.host.Failed()
		if first {
			p.failing = time.Now()
			t.Failed(rule, subject, err)
		}
		over = over && trigger.Hopeless(err, p.failing)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if over && t.passes[key] == p {
		delete(t.passes, key)
	}
	return over
}

// runRule goes on after a trigger that fails, and returns one that did.
func (t *term) runRule(ctx context.Context, p *pass, rules *trigger.Rules, rule *trigger.Rule) (failed doc.Object, worst error) {
	attempt := func(request *policy.Request) {
		key := [2]string{rule.ID, kube.UID(request.Object)}
		done, begun := p.done[key]
		if !begun {
			done = sets.New[string]()
		} else if done == nil {
			return
		}
		err := t.Handle(ctx, journal.Work{Rules: rules, Rule: rule, Evaluation: trigger.Evaluation{Duty: policy.CarryOut, Request: request}, Done: done})
		if err != nil {
			p.done[key], failed, worst = done, request.Object, trigger.Worse(err, worst)
		} else if done.Len() > 0 {
			p.done[key] = nil
		}
	}
	if rule.Untriggered {
		attempt(&policy.Request{Operation: rule.ExistingOperation, Namespace: rule.Policy.Namespace})
		return failed, worst
	}
	for _, resource := range rule.Resources {
		err := t.host.Clients.Each(ctx, connect.Query{Resource: resource, Namespace: rule.Policy.Namespace}, func(object doc.Object) error {
			if request := rules.Request(rule.ExistingOperation, object); !rules.Excluded(ctx, request) {
				attempt(request)
			}
			return ctx.Err()
		})
		if !apierrors.IsNotFound(err) {
			worst = trigger.Worse(worst, err)
		}
	}
	return failed, worst
}
