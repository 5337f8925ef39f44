package webhook

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// ErrNotLoaded is why there is no verdict at first.
var ErrNotLoaded = errors.New("the policies are not loaded yet")

// Handler is a [Router] for one set of rules. Until [Handler.Publish] it gives no verdict.
type Handler struct {
	*Router
	current atomic.Pointer[state]
}

// state is swapped as a whole, so that a request never sees new rules with old parameters.
type state struct {
	snapshot *engine.Snapshot
	world    *policy.World
}

// NewHandler returns a handler that has no policies yet.
func NewHandler(metrics *Metrics) *Handler {
	h := &Handler{}
	h.Router = NewRouter(metrics, func() error {
		_, err := h.choose(nil)
		return err
	})
	h.Standard(h.choose)
	return h
}

// Publish puts rules in force. Requests under way finish with the ones they began with.
func (h *Handler) Publish(snapshot *engine.Snapshot, world *policy.World) {
	h.current.Store(&state{snapshot: snapshot, world: world})
}

func (h *Handler) choose(*http.Request) (Judge, error) {
	if current := h.current.Load(); current != nil {
		return current, nil
	}
	return nil, ErrNotLoaded
}

func (s *state) World() *policy.World { return s.world }

func (s *state) Fields(request *policy.Request, stages ...policy.Stage) *doc.Selection {
	return s.snapshot.Fields(request, stages...)
}

func (s *state) Decide(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error {
	s.snapshot.RunInto(ctx, verdict, request, stages...)
	return nil
}
