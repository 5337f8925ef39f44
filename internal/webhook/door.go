package webhook

import (
	"net/http"
	"slices"
	"sync/atomic"
)

// Door turns reviews away before their body is read. Health checks and metrics always pass.
type Door struct {
	Next http.Handler
	// MaxInFlight is how many reviews may be under way.
	MaxInFlight int64
	// NeedsCertificate admits only a client whose certificate the listener has verified
	// and, if there are ClientNames, whose common name is among them.
	NeedsCertificate bool
	ClientNames      []string
	// Refused hears why: "client" or "overload".
	Refused func(reason string)

	inFlight atomic.Int64
	draining atomic.Bool
}

// Drain makes every later answer close its connection, so that callers move to another replica.
func (d *Door) Drain() { d.draining.Store(true) }

// Draining reports whether [Door.Drain] was called.
func (d *Door) Draining() bool { return d.draining.Load() }

func (d *Door) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	if d.Draining() {
		w.Header().Set("Connection", "close")
	}
	if call.Method != http.MethodPost {
		d.Next.ServeHTTP(w, call)
		return
	}
	if !d.knows(call) {
		d.Refused("client")
		http.Error(w, "this webhook answers only kube-apiserver, known by its client certificate", http.StatusForbidden)
		return
	}
	defer d.inFlight.Add(-1)
	if d.inFlight.Add(1) > d.MaxInFlight {
		d.Refused("overload")
		http.Error(w, "too many admission requests are under way", http.StatusServiceUnavailable)
		return
	}
	d.Next.ServeHTTP(w, call)
}

func (d *Door) knows(call *http.Request) bool {
	if !d.NeedsCertificate {
		return true
	}
	return call.TLS != nil && len(call.TLS.VerifiedChains) > 0 &&
		(len(d.ClientNames) == 0 || slices.Contains(d.ClientNames, call.TLS.VerifiedChains[0][0].Subject.CommonName))
}
