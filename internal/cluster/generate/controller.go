// Package generate carries out generate rules and GeneratingPolicies.
//
// Most need no admission request: the leader watches their triggers, their sources and what they
// have made, and one Checkpoint for each policy says how far it has come. The rest go through the journal.
package generate

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/journal"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/kube"
)

const workers = 4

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
	work   *trigger.Queue[pair]
	sweeps *trigger.Queue[schema.GroupVersionResource]
	saves  *trigger.Queue[string]
	index  *index
	group  sync.WaitGroup
	// firstRan is when the controller first ran in this cluster. What was written earlier sets off no rule.
	firstRan time.Time
	// secret is the key of the seals: the UID of the root Checkpoint, which tenants cannot read.
	secret string
	// turns keep the journal's workers and the queue's from one pair at once.
	turns [64]sync.Mutex
	seed  maphash.Seed

	// mutex guards what follows, and what that points to. It is never held during a call.
	mutex       sync.Mutex
	rules       *trigger.Rules
	tracked     map[owner]*tracked
	triggeredBy map[schema.GroupVersionResource][]*tracked
	streams     map[schema.GroupVersionResource]*stream
	checkpoints map[string]*checkpoint
	tasks       map[owner]map[ref]*task
}

// tracked is a rule in force. An edit makes a new one, with the same record.
type tracked struct {
	*trigger.Rule
	edition string
	record  *record
	// unswept counts the demands for a sweep of each resource, and caughtUp has those that this term has swept.
	unswept  map[schema.GroupVersionResource]int
	caughtUp sets.Set[schema.GroupVersionResource]
}

// Lead implements [background.Controller].
func (c *Controller) Lead(ctx context.Context) {
	t := &term{
		Controller: c, work: trigger.NewQueue[pair](), sweeps: trigger.NewQueue[schema.GroupVersionResource](), saves: trigger.NewQueue[string](),
		index: newIndex(), seed: maphash.MakeSeed(), streams: map[schema.GroupVersionResource]*stream{}, tasks: map[owner]map[ref]*task{},
	}
	defer t.group.Wait()
	t.group.Go(func() { t.work.Run(ctx, workers, t.attend) })
	t.group.Go(func() { t.sweeps.Run(ctx, 2, t.sweep) })
	t.group.Go(func() { t.saves.Run(ctx, 2, t.save) })
	t.loadCheckpoints(ctx)

	for resync := time.Tick(trigger.ResyncInterval); ctx.Err() == nil; {
		rules, newer := c.Rules()
		if earlier := t.rules; rules != earlier {
			t.track(ctx, rules)
			if earlier == nil {
				t.group.Go(func() { c.Replay(ctx, t) })
			}
		}
		select {
		case <-ctx.Done():
		case <-newer:
		case <-resync:
			t.resync()
		}
	}
}

// Age implements [journal.Handler].
func (t *term) Age() time.Duration { return max(t.work.Age(), t.sweeps.Age(), t.saves.Age()) }

// track brings the term up to date with the policies.
func (t *term) track(ctx context.Context, rules *trigger.Rules) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	earlier := t.tracked
	t.rules, t.tracked, t.triggeredBy = rules, map[owner]*tracked{}, map[schema.GroupVersionResource][]*tracked{}
	for _, rule := range rules.All {
		next := earlier[ownerOf(rule)]
		if next == nil || next.Rule != rule {
			next = t.newTracked(rule, next)
		}
		t.tracked[ownerOf(rule)] = next
		if rule.Watched() || rule.Synchronize && rule.OnAdmission {
			for _, resource := range rule.Resources {
				t.triggeredBy[resource] = append(t.triggeredBy[resource], next)
			}
		}
	}
	for of, rule := range earlier {
		if next := t.tracked[of]; rule.Synchronize && (next == nil || !next.Synchronize) {
			for _, p := range t.index.pairs(of) {
				t.index.forget(p)
			}
		}
	}
	for key, c := range t.checkpoints {
		if slices.ContainsFunc(c.Rules, func(r *record) bool { return t.tracked[c.owner(r)] == nil }) {
			// A policy that is deleted only to be replaced should not take along what it has made.
			t.saves.Add(key, savePause)
		}
	}
	t.keepStreams(ctx)
}

func (t *term) newTracked(rule *trigger.Rule, earlier *tracked) *tracked {
	next := &tracked{
		Rule: rule, edition: trigger.Edition(rule.Policy.Source.Object), record: t.recordFor(rule),
		unswept: map[schema.GroupVersionResource]int{}, caughtUp: sets.New[schema.GroupVersionResource](),
	}
	if earlier != nil && earlier.Selection == rule.Selection {
		next.caughtUp = earlier.caughtUp
	}
	for _, kind := range rule.Makes {
		if known := t.types().ForKind(kind.GroupKind()); rule.Synchronize && slices.Contains(known.Versions, kind.Version) {
			next.record.learn(t.rules.ResourceOf(kind))
		}
	}
	t.demandSweeps(next)
	t.saves.Add(rule.Key, 0)
	return next
}

func (t *term) types() *kube.Types { return t.rules.State.Stored.Types }

// demandSweeps has the rule's triggers and all that it has made looked at.
func (t *term) demandSweeps(rule *tracked) {
	resources := rule.made()
	if rule.Watched() || rule.Existing || rule.Synchronize {
		resources = append(resources, rule.Resources...)
	}
	for _, resource := range resources {
		rule.unswept[resource]++
		t.sweeps.Add(resource, 0)
	}
}

// made returns the resources in which the rule keeps objects synchronized.
func (r *tracked) made() []schema.GroupVersionResource {
	if !r.Synchronize {
		return nil
	}
	return r.record.resources()
}

// resync catches what no watch tells of: a change in what a rule looks up, or a permission that it had lacked.
func (t *term) resync() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, rule := range t.tracked {
		if rule.Synchronize {
			t.demandSweeps(rule)
		}
	}
}

// keepStreams follows exactly the resources that the rules need.
func (t *term) keepStreams(ctx context.Context) {
	needed := sets.New(slices.Collect(maps.Keys(t.triggeredBy))...)
	for _, rule := range t.tracked {
		needed.Insert(rule.made()...)
	}
	for resource, running := range t.streams {
		if !needed.Has(resource) {
			running.stop()
			delete(t.streams, resource)
		}
	}
	for resource := range needed {
		if t.streams[resource] == nil {
			following, stop := context.WithCancel(ctx)
			started := &stream{host: t.host, resource: resource, notice: t.notice, listed: func() { t.sweeps.Add(resource, 0) }, stop: stop}
			t.streams[resource] = started
			t.group.Go(func() { started.run(following) })
		}
	}
}

// learn starts to follow a resource once a synchronizing rule has made an object of it.
func (t *term) learn(ctx context.Context, rule *tracked, resource schema.GroupVersionResource) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if current := t.tracked[ownerOf(rule.Rule)]; current != nil && current.Synchronize && current.record.learn(resource) {
		current.unswept[resource]++
		t.keepStreams(ctx)
		t.sweeps.Add(resource, 0)
		t.saves.Add(rule.Key, 0)
	}
}

// find returns the rules in force, and among them an owner's or nil.
func (t *term) find(of owner) (*trigger.Rules, *tracked) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.rules, t.tracked[of]
}

func (t *term) exists(of owner) bool {
	_, rule := t.find(of)
	return rule != nil
}

func (t *term) turn(p pair) *sync.Mutex {
	return &t.turns[maphash.Comparable(t.seed, p)%uint64(len(t.turns))]
}
