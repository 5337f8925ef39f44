package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/webhook"
)

const (
	pollInterval = 100 * time.Millisecond
	// behindFor is how long a call that waited in vain counts against a replica.
	behindFor = 30 * time.Second
)

var (
	errStandby = errors.New("only the leader answers under --leader-only")
	errBehind  = errors.New("this replica has not loaded the latest policies")
)

func (s *server) ready() error {
	if cause := s.starting.Load(); cause != nil {
		return *cause
	}
	switch {
	case s.door.Draining():
		return errors.New("shutting down")
	case s.LeaderOnly && !s.leading.Load():
		return errStandby
	// Either alone is no reason: an outage breaks every replica's watches, and anyone can call with a later epoch.
	case s.current.Load().Stored.Stale && time.Since(time.Unix(0, s.behindAt.Load())) < behindFor:
		return errBehind
	default:
		return nil
	}
}

// awaitRegistration ends the start once kube-apiserver sends what the loaded policies need.
func (s *server) awaitRegistration(ctx context.Context) {
	var loadedAt, stoppedAt time.Time
	for ticks := time.Tick(pollInterval); ctx.Err() == nil; <-ticks {
		current := s.current.Load()
		if current == nil {
			continue
		}
		if loadedAt.IsZero() {
			s.loadGlobals(ctx, current)
			loadedAt = time.Now()
		}
		// A leader of another version may count policies differently, and a load balancer may wait for us in turn.
		patient := time.Since(loadedAt) < 3*s.LeaseDuration
		err := s.checkRegistration(ctx, current, patient)
		if !errors.Is(err, registration.ErrProbeStopped) {
			stoppedAt = time.Time{}
		} else if stoppedAt.IsZero() {
			stoppedAt = time.Now()
		}
		if err != nil && (stoppedAt.IsZero() || time.Since(stoppedAt) < confirmLimit) {
			s.starting.Store(&err)
			continue
		}
		s.starting.Store(nil)
		s.Log.Info("ready")
		return
	}
}

func (s *server) checkRegistration(ctx context.Context, current *state, patient bool) error {
	stamp := registration.StampOf(current.registered[0])
	switch {
	case s.keeper.CABundle() == nil:
		return errors.New("there is no certificate yet")
	case stamp.Epoch == 0 || current.registered[1] == nil || patient && stamp.Digest != current.Stored.Digest:
		return errors.New("the leader has not registered the webhooks for these policies yet")
	case stamp.Epoch > s.epoch.Load():
		return errBehind
	case s.Registration.Shadow:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*s.Registration.Timeout)
	defer cancel()
	epoch, err := registration.Probe(ctx, s.Clients)
	// A Service leads nowhere until a replica is ready, so there it is enough that the call was tried.
	if epoch >= stamp.Epoch && (err == nil || s.Registration.URL == "" || !patient) {
		return nil
	}
	return errors.Join(errors.New("kube-apiserver does not use the latest webhooks yet"), err)
}

// stateFor returns a state that is recent enough for a call's epoch. It waits for one for most of the call's time.
func (s *server) stateFor(call *http.Request) (*state, error) {
	if s.current.Load() == nil {
		s.metrics.refuse("not-ready")
		return nil, webhook.ErrNotLoaded
	}
	if epoch := registration.EpochOf(call); epoch > s.epoch.Load() {
		if err := s.catchUp(call, epoch); err != nil {
			return nil, err
		}
	}
	return s.current.Load(), nil
}

func (s *server) catchUp(call *http.Request, epoch uint64) error {
	ctx, cancel := context.WithTimeout(call.Context(), webhook.CallerTimeout(call)*3/4)
	defer cancel()
	for published := s.published.Next(); epoch > s.epoch.Load(); published = s.published.Next() {
		select {
		case <-published:
		case <-ctx.Done():
			s.behindAt.Store(time.Now().UnixNano())
			s.metrics.refuse("behind")
			return fmt.Errorf("%w (epoch %d)", errBehind, epoch)
		}
	}
	return nil
}
