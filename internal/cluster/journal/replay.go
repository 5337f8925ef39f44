package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	workers = 4
	// verdictLimit is a little longer than kube-apiserver works on a write. A crowded journal waits less.
	verdictLimit, crowdedVerdictLimit = 40 * time.Second, 12 * time.Second
	crowded                           = sharedSlots / 2
)

// Work is what one rule has to do about a request that has taken effect.
type Work struct {
	Rules *trigger.Rules
	Rule  *trigger.Rule
	trigger.Evaluation
	// Withdrawn says that the rule has ceased to apply to the trigger.
	Withdrawn bool
	// Done is for the handler to note what another attempt must not repeat.
	Done sets.Set[string]
}

// Handler is a controller during one term.
type Handler interface {
	// Handle is called again if it fails, and Failed hears of the first error.
	Handle(ctx context.Context, work Work) error
	Failed(rule *trigger.Rule, subject doc.Object, err error)
	// Age returns how long the oldest of the controller's other work has been due.
	Age() time.Duration
}

// replay is the journal during one term.
type replay struct {
	*Journal
	credited credits
	handler  Handler
	queue    *trigger.Queue[string]
	count    atomic.Int64

	mutex sync.Mutex
	// lines has the unfinished requests about each object, oldest first.
	lines map[string][]*pending
}

// pending is a PendingRequest. Only the worker of its line changes it.
type pending struct {
	entry
	name, uid string
	request   *policy.Request
	fate      fate
	// seen is when the leader first saw it, and failing when its work first failed.
	seen, failing time.Time
	done          map[string]sets.Set[string]
}

// Replay hands the requests to handler until ctx ends, those about one object in order.
func (j *Journal) Replay(ctx context.Context, handler Handler) {
	r := &replay{Journal: j, handler: handler, queue: trigger.NewQueue[string](), lines: map[string][]*pending{}, credited: newCredits()}
	j.replay.Store(r)
	defer j.replay.Store(nil)
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { r.queue.Run(ctx, workers, r.advance) })

	var changed watch.Signal
	options := j.host.Watching
	options.Changed = changed.Notify
	mirror := watch.Start(ctx, watch.Source{Resource: resource(), Namespace: j.host.Namespace, Labels: controllerLabel + "=" + string(j.host.Name)}, options)
	for known := sets.New[string](); ctx.Err() == nil; {
		next := changed.Next()
		if contents := mirror.Contents(); contents != nil {
			known = r.take(contents.List(j.host.Namespace), known)
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
}

// take lines up the stored requests that are not among known, and returns the UIDs of all.
func (r *replay) take(stored []doc.Object, known sets.Set[string]) sets.Set[string] {
	r.count.Store(int64(len(stored)))
	slices.SortFunc(stored, func(a, b doc.Object) int { return cmp.Compare(watch.VersionOf(a), watch.VersionOf(b)) })
	all := sets.New[string]()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, object := range stored {
		p := &pending{name: kube.Name(object), uid: kube.UID(object), seen: time.Now(), done: map[string]sets.Set[string]{}}
		all.Insert(p.uid)
		if known.Has(p.uid) {
			continue
		}
		var err error
		line := p.uid
		if p.entry, p.request, err = decode(object); err != nil {
			r.host.Log.Error("a PendingRequest cannot be read, and is dropped", "name", p.name, "error", err)
			r.lost.Inc()
			p.fate = rejected
		} else {
			line = p.request.Resource.GroupResource().String() + "/" + p.request.Namespace + "/" + cmp.Or(p.request.Name, kube.Name(p.request.Subject()))
		}
		r.lines[line] = append(r.lines[line], p)
		r.queue.Add(line, 0)
	}
	return all
}

// advance reports whether a line is empty.
func (r *replay) advance(ctx context.Context, key string) bool {
	r.mutex.Lock()
	line := slices.Clone(r.lines[key])
	r.mutex.Unlock()
	rules, _ := r.Rules()
	if rules == nil {
		return false
	}
	for _, p := range line {
		r.confirm(ctx, rules, p)
	}
	finished := map[*pending]bool{}
	for i, p := range line {
		if p.fate == happened && slices.ContainsFunc(line[i+1:], p.isRepeatedBy) {
			p.fate = rejected
		}
		if p.fate == happened && !r.carryOut(ctx, rules, p, slices.ContainsFunc(line[i+1:], p.isOvertakenBy)) {
			break
		}
		finished[p] = p.fate != unseen && r.remove(ctx, p)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.lines[key] = slices.DeleteFunc(r.lines[key], func(p *pending) bool { return finished[p] }); len(r.lines[key]) > 0 {
		return false
	}
	delete(r.lines, key)
	return true
}

// isRepeatedBy reports whether two requests made the same deletion, which only the later can have done.
func (p *pending) isRepeatedBy(later *pending) bool {
	return p.isOvertakenBy(later) && p.request.Operation == policy.Delete && later.request.Operation == policy.Delete &&
		kube.UID(p.request.OldObject) == kube.UID(later.request.OldObject) &&
		kube.Terminating(p.request.OldObject) == kube.Terminating(later.request.OldObject)
}

// isOvertakenBy reports whether a later request has work for one of p's rules.
func (p *pending) isOvertakenBy(later *pending) bool {
	return later.fate == happened && slices.ContainsFunc(p.Rules, func(c claim) bool {
		return slices.ContainsFunc(later.Rules, func(other claim) bool { return other.ID == c.ID })
	})
}

func (r *replay) confirm(ctx context.Context, rules *trigger.Rules, p *pending) {
	if p.fate != unseen {
		return
	}
	limit := verdictLimit
	if r.count.Load() > crowded {
		limit = crowdedVerdictLimit
	}
	overdue := time.Since(p.seen) > limit
	found, object, err := newTrace(r.host, p.request).fate(ctx, p.Update)
	switch {
	case err != nil:
		if r.givesUp(ctx, p, rules.Find(p.Rules[0].ID), err, false) {
			p.fate = rejected
		}
	case found == happened:
		p.fate, p.request.Object, p.failing = happened, object, time.Time{}
		p.Rules = r.credited.take(p.entry, kube.UID(object))
	case found == rejected, overdue:
		p.fate = rejected
	}
}

// carryOut reports whether nothing more is to be done for p.
func (r *replay) carryOut(ctx context.Context, rules *trigger.Rules, p *pending, overtaken bool) bool {
	p.Rules = slices.DeleteFunc(p.Rules, func(c claim) bool {
		rule := rules.Find(c.ID)
		if rule == nil || kube.UID(rule.Policy.Source.Object) != c.PolicyUID {
			// The replica that took the request may have loaded a new policy before the leader.
			return time.Since(p.seen) > crowdedVerdictLimit
		}
		if p.done[c.ID] == nil {
			p.done[c.ID] = sets.New[string]()
		}
		work := Work{Rules: rules, Rule: rule, Evaluation: trigger.Evaluation{Duty: policy.Resume, Request: p.request}, Withdrawn: c.Finding == withdrawn, Done: p.done[c.ID]}
		if c.Finding == undecided {
			work.Duty = policy.CarryOut
		}
		err := r.handler.Handle(ctx, work)
		return err == nil || r.givesUp(ctx, p, rule, err, overtaken)
	})
	return len(p.Rules) == 0
}

// givesUp reports a failure. Failing work must not fill the journal, nor be done after that of a later request.
func (r *replay) givesUp(ctx context.Context, p *pending, rule *trigger.Rule, err error, overtaken bool) bool {
	if ctx.Err() != nil || errors.Is(err, trigger.ErrOutdated) {
		return false
	}
	r.host.Failed()
	first := p.failing.IsZero()
	if first {
		p.failing = time.Now()
	}
	if first && rule != nil {
		r.handler.Failed(rule, p.request.Subject(), err)
	}
	if first || !overtaken && r.count.Load() <= crowded && !trigger.Hopeless(err, p.failing) {
		return false
	}
	r.lost.Inc()
	r.host.Log.Error("the work for a request is given up", "trigger", trigger.Describe(p.request.Subject()), "operation", p.request.Operation, "error", err)
	return true
}

func (r *replay) remove(ctx context.Context, p *pending) bool {
	err := r.host.Clients.Dynamic.Resource(resource()).Namespace(r.host.Namespace).Delete(ctx, p.name, *metav1.NewPreconditionDeleteOptions(p.uid))
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}
