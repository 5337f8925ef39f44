package generate

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// lastRelist is also how often a resource is listed that may not be watched, unless that takes long.
	firstRelist, lastRelist = 100 * time.Millisecond, 2 * time.Second
	// markSlack covers the time between the stamp on a write and its being stored.
	markSlack = time.Minute
)

// mark is a point in the history of a resource.
type mark struct {
	Version uint64    `json:"resourceVersion,string"`
	Time    time.Time `json:"time"`
}

// event is a change to an object, other than to its status.
type event struct {
	resource schema.GroupVersionResource
	key      ref
	uid      string
	// object is nil if it was deleted.
	object  doc.Object
	created bool
	// before is a mark that the change lies after.
	before mark
}

// stream tells of the changes to a resource. Unlike a [watch.Mirror] it keeps no objects, only their fingerprints.
type stream struct {
	host     *background.Host
	resource schema.GroupVersionResource
	notice   func(context.Context, event)
	// listed is called once the stream will miss no further change.
	listed func()
	stop   context.CancelFunc

	// passed is nil until the first list. Every change before it has been told of.
	passed  atomic.Pointer[mark]
	known   map[ref]glimpse
	written time.Time
}

type glimpse struct {
	uid         string
	version     uint64
	fingerprint doc.Digest
}

func (s *stream) run(ctx context.Context) {
	s.known = map[ref]glimpse{}
	for pause, reported := firstRelist, ""; ctx.Err() == nil; pause = min(2*pause, lastRelist) {
		started := time.Now()
		version, err := s.list(ctx)
		listing := time.Since(started)
		for err == nil && ctx.Err() == nil {
			if version, err = s.watch(ctx, version); err == nil {
				pause, reported = firstRelist, ""
				time.Sleep(firstRelist)
			}
		}
		if apierrors.IsNotFound(err) && s.passed.Load() == nil {
			// Kubernetes has the kind, but this cluster does not serve it.
			s.pass("")
		} else if ctx.Err() == nil && !apierrors.IsResourceExpired(err) && !apierrors.IsNotFound(err) {
			s.host.Watching.Failed()
			if err.Error() != reported {
				s.host.Log.Warn("cannot watch", "objects", s.resource.GroupResource(), "error", err)
			}
			reported = err.Error()
		}
		watch.Sleep(ctx, wait.Jitter(max(pause, 10*listing), 0.2))
	}
}

// list returns a resourceVersion from before it began.
func (s *stream) list(ctx context.Context) (string, error) {
	head, err := watch.Head(ctx, s.host.Clients.Dynamic.Resource(s.resource))
	if err != nil {
		return "", err
	}
	present, written := map[ref]bool{}, s.written
	if err := s.host.Clients.Each(ctx, connect.Query{Resource: s.resource}, func(object doc.Object) error {
		present[refOf(s.resource, object)] = true
		s.stored(ctx, object)
		return nil
	}); err != nil {
		s.written = written
		return "", err
	}
	for key, last := range s.known {
		if !present[key] {
			s.deleted(ctx, key, last.uid)
		}
	}
	s.pass(head)
	return head, nil
}

// watch returns the resourceVersion from which to go on.
func (s *stream) watch(ctx context.Context, version string) (string, error) {
	return watch.Changes(ctx, s.host.Clients.Dynamic.Resource(s.resource), version, func(change apiwatch.EventType, object doc.Object) {
		if change == apiwatch.Deleted {
			s.deleted(ctx, refOf(s.resource, object), kube.UID(object))
		} else if change != apiwatch.Bookmark {
			s.stored(ctx, object)
		}
		s.pass(kube.ResourceVersion(object))
	})
}

func (s *stream) pass(version string) {
	at := mark{watch.ParseVersion(version), s.written.Add(-markSlack)}
	if s.passed.Swap(&at) == nil {
		s.listed()
	}
}

func (s *stream) stored(ctx context.Context, object doc.Object) {
	key, now := refOf(s.resource, object), glimpse{kube.UID(object), watch.VersionOf(object), fingerprint(object)}
	last := s.known[key]
	// The watch starts before the list, and repeats some of it.
	if now.version < last.version {
		return
	}
	// Anyone can write any time into managedFields.
	if written := historyOf(object).written; written.Before(time.Now()) {
		s.written = latest(s.written, written)
	}
	s.known[key] = now
	if before := s.passed.Load(); before != nil && (now.uid != last.uid || now.fingerprint != last.fingerprint) {
		s.notice(ctx, event{s.resource, key, now.uid, object, now.uid != last.uid, *before})
	}
}

func (s *stream) deleted(ctx context.Context, key ref, uid string) {
	if last, known := s.known[key]; known && last.uid != uid {
		return
	}
	delete(s.known, key)
	if before := s.passed.Load(); before != nil {
		s.notice(ctx, event{resource: s.resource, key: key, uid: uid, before: *before})
	}
}
