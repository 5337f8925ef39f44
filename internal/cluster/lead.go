package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/status"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// passPause keeps a writer that disagrees with someone else from flooding kube-apiserver.
	passPause = 50 * time.Millisecond
	maxRetry  = 5 * time.Second
	// confirmLimit is how long a new registration may take to reach kube-apiserver before that is reported.
	confirmLimit = 5 * time.Second
)

// reconciler makes the cluster agree with a state. It is called again when the state changes,
// at the time that it returns unless that is zero, and with growing pauses while it fails.
type reconciler func(ctx context.Context, current *state) (again time.Time, err error)

// term is one replica's time as the leader.
type term struct {
	*server
	registrar *registration.Registrar
	// settled is what the last successful registration was made from.
	settled registered
	// enforced has the fingerprints of the objects that it covers, and obstacle says why the next one fails.
	enforced atomic.Pointer[map[doc.Digest]bool]
	obstacle atomic.Pointer[error]
}

// registered is all that a registration depends on.
type registered struct {
	digest, caBundle string
	types            *kube.Types
	versions         [2]uint64
}

// lead runs everything that writes, until ctx ends.
func (s *server) lead(ctx context.Context) {
	s.leading.Store(true)
	defer context.AfterFunc(ctx, func() { s.leading.Store(false) })()
	defer s.leading.Store(false)

	t := &term{server: s, registrar: &registration.Registrar{Options: s.Registration, Clients: s.Clients, YieldUntil: time.Now().Add(2 * s.LeaseDuration)}}
	reconcilers := map[string]reconciler{"registration": t.register}
	if !s.Registration.Shadow {
		reconcilers["status"], reconcilers["bypass"] = t.statuses(), t.bypasses()
	}
	var writers sync.WaitGroup
	writers.Go(func() { s.keeper.Rotate(ctx) })
	for name, reconcile := range reconcilers {
		writers.Go(func() { t.repeat(ctx, name, reconcile) })
	}
	for _, controller := range s.controllers {
		writers.Go(func() { controller.Lead(ctx) })
	}
	writers.Wait()
}

func (t *term) repeat(ctx context.Context, name string, reconcile reconciler) {
	failures, retry, reported := t.metrics.reconcileFailures.WithLabelValues(name), passPause, ""
	for ctx.Err() == nil {
		published, again := t.published.Next(), time.Time{}
		var err error
		if current := t.current.Load(); current != nil {
			again, err = reconcile(ctx, current)
		}
		if err == nil || ctx.Err() != nil {
			retry, reported = passPause, ""
		} else {
			failures.Inc()
			if err.Error() != reported {
				t.Log.Error("a write failed and will be tried again", "writer", name, "error", err)
			}
			retry, reported, again = min(2*retry, maxRetry), err.Error(), time.Now().Add(retry)
		}
		var due <-chan time.Time
		if !again.IsZero() {
			due = time.After(time.Until(again))
		}
		time.Sleep(passPause)
		select {
		case <-ctx.Done():
		case <-published:
		case <-due:
		}
	}
}

func (t *term) register(ctx context.Context, current *state) (time.Time, error) {
	caBundle := t.keeper.CABundle()
	from := registered{
		current.Stored.Digest, string(caBundle), current.Stored.Types,
		[2]uint64{watch.VersionOf(current.registered[0]), watch.VersionOf(current.registered[1])},
	}
	// A configuration that was made and deleted again between two passes leaves no trace in from.
	if caBundle == nil || from == t.settled && min(from.versions[0], from.versions[1]) > 0 {
		return time.Time{}, nil
	}
	need := registration.Need{Stored: current.Stored, Rules: t.registeredRules(current), CABundle: caBundle}
	epoch, changed, err := t.registrar.Register(ctx, need, t.epoch.Load())
	if changed {
		t.Log.Info("webhooks registered", "epoch", epoch)
	}
	if err == nil && !t.Registration.Shadow {
		err = t.confirm(ctx, epoch)
	}
	if err != nil {
		t.settled = registered{}
		if t.obstacle.Swap(&err) == nil {
			t.published.Notify()
		}
		return time.Time{}, err
	}
	enforced := map[doc.Digest]bool{}
	for _, object := range current.Stored.Objects {
		enforced[object.Fingerprint] = true
	}
	t.settled = from
	t.enforced.Store(&enforced)
	t.obstacle.Store(nil)
	t.published.Notify()
	return time.Time{}, nil
}

// confirm waits until kube-apiserver reaches a replica by the registration of an epoch.
func (t *term) confirm(ctx context.Context, epoch uint64) error {
	ctx, cancel := context.WithTimeout(ctx, confirmLimit+2*t.Registration.Timeout)
	defer cancel()
	for started, pause := time.Now(), 5*time.Millisecond; ; pause = min(2*pause, pollInterval) {
		time.Sleep(pause)
		used, err := registration.Probe(ctx, t.Clients)
		if err == nil && used >= epoch {
			return nil
		}
		if time.Since(started) > confirmLimit && errors.Is(err, registration.ErrProbeStopped) {
			t.Log.Warn("the webhooks are taken to be in use, without proof", "error", err)
			return nil
		}
		if time.Since(started) > confirmLimit || ctx.Err() != nil {
			return errors.Join(errors.New("kube-apiserver does not reach the latest webhooks"), err)
		}
	}
}

func (t *term) isEnforced(object *feed.Object) bool {
	enforced := t.enforced.Load()
	return enforced != nil && (*enforced)[object.Fingerprint]
}

func (t *term) statuses() reconciler {
	writer := &status.Writer{Clients: t.Clients, Cluster: t.cluster, Globals: t.court.World.Globals, Exempt: t.Registration.Exempt, Scans: t.controllers[names.Scan] != nil}
	return func(ctx context.Context, current *state) (time.Time, error) {
		facts := status.Facts{Stored: current.Stored, Compiled: current.Compiled, Enforced: t.isEnforced, Generation: t.generator.Outcome}
		if obstacle := t.obstacle.Load(); obstacle != nil {
			facts.Obstacle = *obstacle
		}
		unsettled, err := writer.Write(ctx, facts)
		if unsettled {
			return time.Now().Add(maxRetry), err
		}
		// A cache or a GlobalContextEntry can fail later, which changes no policy.
		return time.Now().Add(time.Minute), err
	}
}

func (t *term) bypasses() reconciler {
	keeper := &bypass.Keeper{Clients: t.Clients, Exempt: t.Registration.Exempt, Log: t.Log, Found: t.court.Log.Scanned}
	return func(ctx context.Context, current *state) (time.Time, error) {
		return keeper.Reconcile(ctx, current.Stored, current.Judges, t.isEnforced)
	}
}
