package reports

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// Writers is how many reports are worth writing at once.
	Writers = 4
	// attempts is how often a write that someone else overtook is tried.
	attempts   = 3
	writeLimit = 30 * time.Second
)

// Options say which reports there are.
type Options struct {
	API API
	// Max is the most that may exist, and Grades are the results that they hold.
	Max    int
	Grades []Grade
}

// Store writes reports. Only the leader has one, for one term. It is safe for concurrent use.
type Store struct {
	Options
	Clients *connect.Clients
	// Keeps reports whether a rule exists whose results no scan finds, for now or at all.
	Keeps func(Key) bool
	// IsAbsent reports whether a result's rule should be scanned and is not, because it is broken or cannot be read.
	IsAbsent func(*Result) bool
	// Writes has the label verb.
	Writes *prometheus.CounterVec

	// loading keeps writers from the index while it is being replaced, and objects from each other.
	loading sync.RWMutex
	objects [64]sync.Mutex
	index   index
}

var errNotLoaded = errors.New("the reports have not been listed yet")

// lock returns what undoes it.
func (s *Store) lock(uid string) func() {
	own := &s.objects[crc32.ChecksumIEEE([]byte(uid))%uint32(len(s.objects))]
	s.loading.RLock()
	own.Lock()
	return func() {
		own.Unlock()
		s.loading.RUnlock()
	}
}

// Scanned makes an object's report agree with what a scan has found, and returns the results that are new.
// It leaves alone an object that has [Store.Changed] since the scan began, because its page may be older.
func (s *Store) Scanned(ctx context.Context, object report.Resource, found []policy.Result) ([]*policy.Result, error) {
	defer s.lock(object.UID)()
	if s.index.isOvertaken(object.UID) {
		return nil, nil
	}
	return s.record(ctx, object, found)
}

// Changed is [Store.Scanned] for an object that a watch has delivered.
func (s *Store) Changed(ctx context.Context, object report.Resource, found []policy.Result) ([]*policy.Result, error) {
	defer s.lock(object.UID)()
	s.index.overtake(object.UID)
	return s.record(ctx, object, found)
}

// Spare leaves an object's report as it is in this scan.
func (s *Store) Spare(object report.Resource) { s.index.visit(object.UID) }

// Deleted removes an object's report. The garbage collector would too, but then nothing would count that.
func (s *Store) Deleted(ctx context.Context, object report.Resource) error {
	defer s.lock(object.UID)()
	s.index.overtake(object.UID)
	if _, exists := s.index.get(object.UID); !exists {
		return nil
	}
	resource, _ := s.API.kind(object.Namespace != "")
	s.Writes.WithLabelValues("delete").Inc()
	err := s.Clients.REST.Delete().AbsPath(connect.Path(resource, object.Namespace), object.UID).Timeout(writeLimit).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.index.remove(object.UID)
	return nil
}

func (s *Store) record(ctx context.Context, object report.Resource, found []policy.Result) (fresh []*policy.Result, err error) {
	if !reportable(object) || object.UID == "" {
		return nil, nil
	}
	c := change{rescanned: true}
	for i := range found {
		if r, reported := resultOf(&found[i]); reported && slices.Contains(s.Grades, r.Result) {
			c.scanned, fresh = append(c.scanned, r), append(fresh, &found[i])
		}
	}
	s.index.visit(object.UID)
	if known, _ := s.index.get(object.UID); s.holds(known, digestOf(c.scanned)) {
		return nil, nil
	}
	earlier, written, err := s.apply(ctx, object, c)
	if !written {
		return nil, err
	}
	for i := range c.scanned {
		if slices.ContainsFunc(earlier, c.scanned[i].same) {
			fresh[i] = nil
		}
	}
	return slices.DeleteFunc(fresh, func(result *policy.Result) bool { return result == nil }), nil
}

// holds reports whether a report with that ledger needs no change.
func (s *Store) holds(l ledger, digest string) bool {
	return l.digest() == digest && !slices.ContainsFunc(l.kept(), func(key Key) bool { return !s.Keeps(key) })
}

// keep adds results that no scan could find again.
func (s *Store) keep(ctx context.Context, object report.Resource, results []Result) error {
	defer s.lock(object.UID)()
	_, _, err := s.apply(ctx, object, change{delivered: results})
	return err
}

// apply returns the results that the report had before.
func (s *Store) apply(ctx context.Context, object report.Resource, c change) (earlier []Result, written bool, err error) {
	if s.Max == 0 {
		return nil, false, nil
	}
	if !s.index.isLoaded() {
		return nil, false, errNotLoaded
	}
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	_, mayExist := s.index.get(object.UID)
	for range attempts {
		d := s.API.newDocument(object)
		if mayExist {
			if d, err = s.read(ctx, object); err != nil {
				break
			}
		}
		earlier, mayExist = d.Results, true
		if written, err = s.update(ctx, d, c); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
			break
		}
	}
	if err == nil || namespaceIsGoing(err) {
		return earlier, written, nil
	}
	return nil, false, fmt.Errorf("the report on %s: %w", object, err)
}

func namespaceIsGoing(err error) bool {
	status, refused := errors.AsType[*apierrors.StatusError](err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		refused && apierrors.IsNotFound(err) && status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}

func (s *Store) update(ctx context.Context, d *document, c change) (written bool, err error) {
	uid, exists, before := d.Metadata.Name, d.Metadata.ResourceVersion != "", ledger(d.Metadata.Annotations[ledgerAnnotation])
	if !exists {
		s.index.remove(uid)
	}
	results, after := s.merge(d.Results, before, c)
	switch {
	case !exists && len(results) == 0:
		return false, nil
	// Other tools name their reports in the same way.
	case d.Metadata.Labels[names.ManagedByLabel] != manager, !exists && !s.index.reserve(uid, s.room(results)):
		s.index.withhold()
		return false, nil
	case after != before || !slices.EqualFunc(results, d.Results, func(a, b Result) bool { return a.same(b) }):
		d.fill(results, after)
		err = s.write(ctx, d)
		written = err == nil
	}
	if err != nil && !exists || err == nil && len(results) == 0 {
		s.index.remove(uid)
	} else if err == nil {
		s.index.put(uid, d.Metadata.Namespace, kindOf(d.Scope), after)
	}
	return written, err
}

// room keeps the last tenth for reports that have something to object to.
func (s *Store) room(results []Result) int {
	if slices.ContainsFunc(results, func(r Result) bool { return r.objects() }) {
		return s.Max
	}
	return s.Max - s.Max/10
}
