package scan

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/cluster/judge"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// A watch that fails is tried again after firstPause, and then ever more rarely, up to lastPause.
const firstPause, lastPause = 500 * time.Millisecond, time.Minute

// subject is what the latest scan decides, and how.
type subject struct {
	*survey.Survey
	kinds  []*survey.Kind
	judges *judge.Set
}

// followers watch the scanned kinds and decide each object that changes, without keeping it.
type followers struct {
	*Controller
	store   *reports.Store
	stops   map[schema.GroupVersionResource]context.CancelFunc
	running sync.WaitGroup

	// deciding keeps a result of earlier policies from being written once a scan has begun.
	deciding sync.RWMutex
	subject  *subject
	// missed says that some change was not followed.
	missed atomic.Bool

	// found is [audit.violating] of the last scan, and changed the same for the objects that have changed.
	mutex          sync.Mutex
	found, changed map[string]uint64
}

func newFollowers(c *Controller, store *reports.Store) *followers {
	return &followers{Controller: c, store: store, stops: map[schema.GroupVersionResource]context.CancelFunc{}, changed: map[string]uint64{}}
}

// follow begins a scan. No change to its kinds is missed after it returns.
func (f *followers) follow(ctx context.Context, next *subject) {
	f.deciding.Lock()
	f.subject = next
	f.store.Begin()
	f.deciding.Unlock()
	for resource, stop := range f.stops {
		if next.kindOf(resource) == nil {
			stop()
			delete(f.stops, resource)
		}
	}
	for _, kind := range next.kinds {
		if f.stops[kind.Listed] == nil {
			watching, stop := context.WithCancel(ctx)
			version, _ := watch.Head(watching, f.Clients.Dynamic.Resource(kind.Listed)) // The scan reports the same failure.
			f.stops[kind.Listed] = stop
			f.running.Go(func() { f.run(watching, kind.Listed, version) })
		}
	}
}

func (s *subject) kindOf(resource schema.GroupVersionResource) *survey.Kind {
	if i := slices.IndexFunc(s.kinds, func(kind *survey.Kind) bool { return kind.Listed == resource }); i >= 0 {
		return s.kinds[i]
	}
	return nil
}

// run follows a resource from a version, or from whenever it can be listed if that is "".
func (f *followers) run(ctx context.Context, resource schema.GroupVersionResource, version string) {
	client := f.Clients.Dynamic.Resource(resource)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		var err error
		if version == "" {
			if version, err = watch.Head(ctx, client); err == nil {
				f.missed.Store(true)
			}
		} else {
			version, err = watch.Changes(ctx, client, version, func(change apiwatch.EventType, object doc.Object) {
				if change != apiwatch.Bookmark {
					f.decide(ctx, resource, object, change == apiwatch.Deleted)
				}
			})
		}
		switch {
		case err == nil:
			pause = firstPause
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			version = ""
		case version != "" && watch.IsRefusal(err):
			version = f.poll(ctx, resource, version)
		}
		if !watch.Sleep(ctx, pause) {
			return
		}
	}
}

// poll stands in for a watch that is not allowed. It sees no deletions, and returns "" if listing is not allowed either.
func (f *followers) poll(ctx context.Context, resource schema.GroupVersionResource, version string) string {
	err := f.Clients.Each(ctx, connect.Query{Resource: resource}, func(object doc.Object) error {
		f.decide(ctx, resource, object, false)
		return nil
	})
	if watch.IsRefusal(err) {
		f.missed.Store(true)
		return ""
	}
	return version
}

func (f *followers) decide(ctx context.Context, resource schema.GroupVersionResource, stored doc.Object, deleted bool) {
	f.deciding.RLock()
	defer f.deciding.RUnlock()
	kind, object := f.subject.kindOf(resource), report.ResourceOf(stored)
	if kind == nil {
		return
	}
	var results []policy.Result
	var fresh []*policy.Result
	var err error
	if deleted {
		err = f.store.Deleted(ctx, object)
	} else if results, err = f.subject.Decide(ctx, kind, stored); err == nil {
		fresh, err = f.store.Changed(ctx, object, results)
	}
	for _, result := range fresh {
		f.Events.Scanned(object, result)
		f.subject.judges.Record(ctx, result, object)
	}
	if err != nil && ctx.Err() == nil {
		// The next scan does this again, and logs why if it fails too.
		f.Failed()
		f.missed.Store(true)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.changed[object.Clone().UID] = violationsDigest(results)
}

// audited takes what constraints' statuses now show.
func (f *followers) audited(violating map[string]uint64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.found = violating
}

// takeStale reports, between scans, whether only another can make up for what has changed since it was last asked.
func (f *followers) takeStale() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	stale := f.missed.Swap(false)
	for uid, digest := range f.changed {
		stale = stale || f.found[uid] != digest
	}
	clear(f.changed)
	return stale
}
