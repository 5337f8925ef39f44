// Package scan decides the objects that a cluster already holds: all of them from time to time and
// when policies or what they read change, and each one when it changes itself. It holds none in memory.
package scan

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/flowcontrol"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// tick gathers a burst of changes into one scan.
	tick = 250 * time.Millisecond
	// A scan that is not periodic waits for twice as long as the last one took, up to maxRest.
	maxRest = time.Minute
	// Changes to anything but policies bring staleBurst scans, and then one each stalePause.
	staleBurst, stalePause = 10, time.Minute
	// A scan that failed is repeated after firstRetry, and then ever more rarely.
	firstRetry = 2 * time.Second
	// A scan runs for firstPatience whatever changes. After one was given up the next gets twice as long, so that some scan ends.
	firstPatience = time.Minute
	// recountPause is how often reports are counted anew while there is no room for more.
	recountPause = 5 * time.Minute
)

// Options are the flags of scans.
type Options struct {
	Interval time.Duration
	// StatusLimit is how many violations a constraint's status lists.
	StatusLimit int
	Store       reports.Options
}

// Controller is a [background.Controller] and a [background.Witness].
type Controller struct {
	*background.Host
	Options
	// address is where this replica takes other replicas' results.
	address func() (string, error)
	metrics *metrics
}

// New returns the controller of a replica.
func New(host *background.Host, options Options, address func() (string, error)) *Controller {
	return &Controller{Host: host, Options: options, address: address, metrics: newMetrics(host.Metrics)}
}

// Hear implements [background.Witness]. Nothing that it starts can fail or delay the request.
func (c *Controller) Hear(_ context.Context, _ *background.State, _ registration.Route, request *policy.Request, verdict *engine.Verdict) error {
	c.Events.Admitted(request, verdict.Results)
	c.Reports.Admitted(request, verdict.Results)
	return nil
}

// term is one replica's time as the leader.
type term struct {
	*Controller
	policies  *policies
	store     *reports.Store
	followers *followers
	statuses  statuses

	// last is what the last scan went by.
	last           *plan
	inputs         inputs
	finished       time.Time
	took, patience time.Duration
	// listed is when the reports were last listed, and withheld how many had not been written when they were last counted.
	listed   time.Time
	withheld int
	// stale says that a scan would find something new although no policy has changed.
	stale  bool
	budget flowcontrol.PassiveRateLimiter
	// retry is how long to wait after a scan that failed, and 0 after one that did not.
	retry time.Duration
	// logged are the gaps of the last scan.
	logged map[string]bool
}

// Lead implements [background.Controller].
func (c *Controller) Lead(ctx context.Context) {
	t := &term{
		Controller: c, policies: followPolicies(ctx, c.Host), patience: firstPatience,
		budget: flowcontrol.NewTokenBucketPassiveRateLimiter(float32(1/stalePause.Seconds()), staleBurst),
	}
	t.store = &reports.Store{Options: c.Store, Clients: c.Clients, Writes: c.metrics.writes}
	t.store.Keeps, t.store.IsAbsent = t.policies.keeping.keeps, t.policies.keeping.isAbsent
	t.followers = newFollowers(c, t.store)
	c.Reports.Lead(t.store)
	c.metrics.store.Store(t.store)
	var announcing sync.WaitGroup
	announcing.Go(func() { c.announce(ctx) })
	for ticks := time.Tick(tick); ctx.Err() == nil; {
		t.step(ctx)
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
	c.Reports.Lead(nil)
	announcing.Wait()
	t.followers.running.Wait()
	c.metrics.reset()
}

// announce tells other replicas where to send their results.
func (c *Controller) announce(ctx context.Context) {
	for pause := firstRetry; ; pause = min(2*pause, stalePause) {
		address, err := c.address()
		if err == nil {
			err = scanstate.Announce(ctx, c.Clients, c.Namespace, address)
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		c.Failed()
		c.Log.Error("other replicas cannot be told where to send their results", "error", err)
		if !watch.Sleep(ctx, pause) {
			return
		}
	}
}

func (t *term) step(ctx context.Context) {
	state, _ := t.State()
	if state == nil {
		return
	}
	if current := t.policies.plan(ctx, state); current != nil && t.isDue(current) {
		started := time.Now()
		t.last, t.inputs, t.stale = current, t.policies.inputs(), false
		err := t.scan(ctx, current)
		t.finished, t.took = time.Now(), time.Since(started)
		t.retry = min(max(2*t.retry, firstRetry), t.Interval)
		if err == nil || ctx.Err() != nil {
			t.retry = 0
		} else {
			t.Failed()
			t.Log.Error("a scan is not complete and will be repeated", "after", t.retry, "error", err)
		}
	}
	t.recount(ctx)
	state, _ = t.State()
	if err := t.statuses.write(ctx, t.Clients, state.Stored); err != nil && ctx.Err() == nil {
		t.Failed()
		t.Log.Error("a constraint's status cannot be written", "error", err)
		t.stale = true
	}
}

// recount finds the room that the garbage collector has made, by removing reports on kinds that no scan follows.
func (t *term) recount(ctx context.Context) {
	before, withheld := t.store.Counts()
	if withheld == 0 || withheld == t.withheld || time.Since(t.listed) < recountPause {
		return
	}
	t.listed, t.withheld = time.Now(), withheld
	if err := t.store.Load(ctx); err != nil && ctx.Err() == nil {
		t.Failed()
		t.Log.Error("the reports cannot be counted", "error", err)
	} else if after, _ := t.store.Counts(); after < before {
		t.stale = true
	}
}

func (t *term) isDue(current *plan) bool {
	rested := time.Since(t.finished)
	if t.last == nil || rested >= t.Interval {
		return true
	}
	if !t.stale {
		now := t.policies.inputs()
		t.stale, t.inputs = t.followers.takeStale() || now.differFrom(t.inputs), now
	}
	return rested >= min(2*t.took, maxRest) && (current != t.last || t.retry > 0 && rested >= t.retry || t.stale && t.budget.TryAccept())
}
