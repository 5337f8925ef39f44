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
	"time"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// MaxBodyBytes has room for an object and an old object of kube-apiserver's 3 MiB each.
	MaxBodyBytes = 8 << 20
	// maxPooledBytes keeps one large request from holding its memory for good.
	maxPooledBytes = 256 << 10
)

// Phase is one of the two calls that kube-apiserver makes.
type Phase string

// The phases, as routes and metrics name them.
const (
	Validate Phase = "validate"
	Mutate   Phase = "mutate"
)

// Stages returns those that run in the phase.
func (p Phase) Stages() []policy.Stage {
	if p == Mutate {
		return []policy.Stage{policy.Mutate}
	}
	return []policy.Stage{policy.Validate, policy.Expand}
}

// Judge is a set of rules in force.
type Judge interface {
	World() *policy.World
	// Fields is [engine.Snapshot.Fields].
	Fields(request *policy.Request, stages ...policy.Stage) *doc.Selection
	// Decide is [engine.Snapshot.RunInto]. After an error the request gets no verdict.
	Decide(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error
}

// Chooser returns the judge of a call, or why it gets no verdict.
type Chooser func(*http.Request) (Judge, error)

// Router serves /healthz, /readyz, /metrics and the routes that are added to it.
type Router struct {
	// MarkRequests puts the UID of each review that is validated into kube-apiserver's audit event, under [RequestUIDKey].
	// A webhook is not told the audit id, so nothing else leads from the event to the decision log.
	MarkRequests bool

	mux     *http.ServeMux
	metrics *Metrics
	scratch sync.Pool
}

// scratch is the memory that one request needs and the next can reuse.
type scratch struct {
	buffer  bytes.Buffer
	decoder admission.Decoder
	verdict engine.Verdict
}

// NewRouter returns a router that is ready while ready returns nil.
func NewRouter(metrics *Metrics, ready func() error) *Router {
	r := &Router{mux: http.NewServeMux(), metrics: metrics}
	r.mux.Handle("GET /metrics", metrics.handler())
	r.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	r.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return r
}

func (r *Router) ServeHTTP(w http.ResponseWriter, call *http.Request) { r.mux.ServeHTTP(w, call) }

// Standard adds the routes that every server has.
func (r *Router) Standard(choose Chooser) {
	r.Review("/validate", Validate, choose)
	r.Review("/v1/admit", Validate, choose)
	r.Review("/mutate", Mutate, choose)
	r.Review("/v1/mutate", Mutate, choose)
}

// Review adds a route on which policies decide.
func (r *Router) Review(path string, phase Phase, choose Chooser) {
	contentType, stages, metrics := []string{"application/json"}, phase.Stages(), r.metrics.forPhase(phase)
	r.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, call *http.Request) {
		started := time.Now()
		refuse := func(status int, err error) {
			metrics.refused.Inc()
			http.Error(w, err.Error(), status)
		}
		judge, err := choose(call)
		if err != nil {
			refuse(http.StatusServiceUnavailable, err)
			return
		}
		s, reused := r.scratch.Get().(*scratch)
		if !reused {
			s = &scratch{}
		}
		review, status, err := s.read(w, call, func(request *policy.Request) *doc.Selection { return judge.Fields(request, stages...) })
		if err == nil {
			err = admission.Complete(review.Request, judge.World())
		}
		if err != nil {
			refuse(status, err)
			return
		}

		ctx, cancel := context.WithDeadline(call.Context(), started.Add(CallerTimeout(call)))
		defer cancel()
		if err := judge.Decide(ctx, &s.verdict, review.Request, stages...); err != nil {
			refuse(http.StatusServiceUnavailable, err)
			return
		}
		s.buffer.Reset()
		allowed := writeResponse(&s.buffer, review, &s.verdict, r.MarkRequests && phase == Validate)
		w.Header()["Content-Type"] = contentType
		_, _ = w.Write(s.buffer.Bytes()) // A caller that has gone applies its own failure policy.

		metrics.observe(allowed, time.Since(started))
		r.metrics.countErrors(s.verdict.Results)
		if s.buffer.Cap() <= maxPooledBytes {
			r.scratch.Put(s)
		}
	})
}

// read returns the review in a call's body, or the HTTP status with which to refuse it.
func (s *scratch) read(w http.ResponseWriter, call *http.Request, fields admission.Fields) (admission.Review, int, error) {
	s.buffer.Reset()
	if _, err := s.buffer.ReadFrom(http.MaxBytesReader(w, call.Body, MaxBodyBytes)); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return admission.Review{}, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %d MiB", MaxBodyBytes>>20)
		}
		return admission.Review{}, http.StatusBadRequest, err
	}
	review, err := s.decoder.Decode(s.buffer.String(), fields)
	return review, http.StatusBadRequest, err
}

// CallerTimeout reads the ?timeout=10s that kube-apiserver appends.
func CallerTimeout(call *http.Request) time.Duration {
	for parameter := range strings.SplitSeq(call.URL.RawQuery, "&") {
		if text, ok := strings.CutPrefix(parameter, "timeout="); ok {
			if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
				return min(timeout, policy.RequestTimeout)
			}
		}
	}
	return policy.RequestTimeout
}
