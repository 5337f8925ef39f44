// Package webhook answers kube-apiserver's AdmissionReviews over HTTPS.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// MaxBodyBytes has room for an object and an old object of kube-apiserver's 3 MiB each.
	MaxBodyBytes = 8 << 20
	// maxTimeout is the longest that kube-apiserver waits for a webhook.
	maxTimeout = 30 * time.Second
	// maxPooledBytes keeps one large request from holding its memory for good.
	maxPooledBytes = 256 << 10
)

// Handler serves the webhook's routes. Until [Handler.Publish] it gives no verdict.
type Handler struct {
	mux     *http.ServeMux
	current atomic.Pointer[state]
	metrics *Metrics
	scratch sync.Pool
}

// state is swapped as a whole, so that a request never sees new rules with old parameters.
type state struct {
	snapshot *engine.Snapshot
	world    *policy.World
}

// scratch is the memory that one request needs and the next can reuse.
type scratch struct {
	buffer  bytes.Buffer
	decoder admission.Decoder
	verdict engine.Verdict
}

// phase is one of the two calls that kube-apiserver makes.
type phase struct {
	stages  []policy.Stage
	metrics phaseMetrics
}

// NewHandler returns a handler that has no policies yet.
func NewHandler(metrics *Metrics) *Handler {
	h := &Handler{mux: http.NewServeMux(), metrics: metrics}
	validate := h.reviewer(phase{[]policy.Stage{policy.Validate, policy.Expand}, metrics.forPhase("validate")})
	mutate := h.reviewer(phase{[]policy.Stage{policy.Mutate}, metrics.forPhase("mutate")})
	h.mux.Handle("POST /validate", validate)
	h.mux.Handle("POST /v1/admit", validate)
	h.mux.Handle("POST /mutate", mutate)
	h.mux.Handle("POST /v1/mutate", mutate)
	h.mux.Handle("GET /metrics", metrics.handler())
	h.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	h.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if h.ready(w) != nil {
			fmt.Fprintln(w, "ok")
		}
	})
	return h
}

// Publish puts rules in force. Requests under way finish with the ones they began with.
func (h *Handler) Publish(snapshot *engine.Snapshot, world *policy.World) {
	h.current.Store(&state{snapshot: snapshot, world: world})
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.mux.ServeHTTP(w, r) }

// ready returns the rules in force, or answers 503 and returns nil.
func (h *Handler) ready(w http.ResponseWriter) *state {
	current := h.current.Load()
	if current == nil {
		http.Error(w, "the policies are not loaded yet", http.StatusServiceUnavailable)
	}
	return current
}

func (h *Handler) reviewer(p phase) http.HandlerFunc {
	contentType := []string{"application/json"}
	return func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		current := h.ready(w)
		if current == nil {
			p.metrics.refused.Inc()
			return
		}
		s, reused := h.scratch.Get().(*scratch)
		if !reused {
			s = &scratch{}
		}
		review, status, err := s.read(w, r, current, p)
		if err != nil {
			p.metrics.refused.Inc()
			http.Error(w, err.Error(), status)
			return
		}

		ctx, cancel := context.WithDeadline(r.Context(), started.Add(callerTimeout(r)))
		defer cancel()
		current.snapshot.RunInto(ctx, &s.verdict, review.Request, p.stages...)
		s.buffer.Reset()
		allowed := writeResponse(&s.buffer, review, &s.verdict)
		w.Header()["Content-Type"] = contentType
		_, _ = w.Write(s.buffer.Bytes()) // A caller that has gone applies its own failure policy.

		p.metrics.observe(allowed, time.Since(started))
		h.metrics.countErrors(s.verdict.Results)
		if s.buffer.Cap() <= maxPooledBytes {
			h.scratch.Put(s)
		}
	}
}

// read returns the review in r's body, or the HTTP status with which to refuse it.
func (s *scratch) read(w http.ResponseWriter, r *http.Request, current *state, p phase) (admission.Review, int, error) {
	s.buffer.Reset()
	if _, err := s.buffer.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBodyBytes)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return admission.Review{}, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d MiB", MaxBodyBytes>>20)
		}
		return admission.Review{}, http.StatusBadRequest, err
	}
	review, err := s.decoder.Decode(s.buffer.String(), func(request *policy.Request) *doc.Selection {
		return current.snapshot.Fields(request, p.stages...)
	})
	if err == nil {
		err = admission.Complete(review.Request, current.world)
	}
	return review, http.StatusBadRequest, err
}

// callerTimeout reads the ?timeout=10s that kube-apiserver appends.
func callerTimeout(r *http.Request) time.Duration {
	for parameter := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if text, ok := strings.CutPrefix(parameter, "timeout="); ok {
			if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
				return min(timeout, maxTimeout)
			}
		}
	}
	return maxTimeout
}
