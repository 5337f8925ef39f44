package cluster

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"sanmon.dev/sanmon/internal/cluster/events"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
)

// results is where a replica's results go beside its answers. A shadow has neither, and inbox is nil without scans.
type results struct {
	events *events.Recorder
	inbox  *reports.Inbox
}

func (s *server) newResults() (r results) {
	r.events = events.New(events.Options{
		Client: s.Clients.Dynamic, Metrics: s.metrics.Registerer(), Log: s.Log,
		Loaded: func() (*feed.Snapshot, *kyvernoconfig.Config) {
			current := s.current.Load()
			return current.Stored, current.Exclusions
		},
	})
	if slices.Contains(s.Catalog.Controllers, names.Scan) {
		courier := reports.NewCourier(s.keeper, func(ctx context.Context) (string, error) {
			return scanstate.Leader(ctx, s.Clients, s.Registration.Namespace)
		})
		r.inbox = reports.NewInbox(s.Clients, courier, s.metrics.Registerer(), s.Log)
	}
	return r
}

func (r results) run(ctx context.Context) {
	var writers sync.WaitGroup
	if r.events != nil {
		writers.Go(func() { r.events.Run(ctx) })
	}
	if r.inbox != nil {
		writers.Go(func() { r.inbox.Run(ctx) })
	}
	writers.Wait()
}

// before takes other replicas' results ahead of door, which may know only kube-apiserver.
func (r results) before(door http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		if r.inbox != nil && call.URL.Path == reports.Path && call.Method == http.MethodPost {
			r.inbox.ServeHTTP(w, call)
		} else {
			door.ServeHTTP(w, call)
		}
	})
}

// ownAddress is where other replicas reach this one: if it listens on every interface, on the one that leads to kube-apiserver.
func (s *server) ownAddress() (string, error) {
	listening, ok := s.listening.(*net.TCPAddr)
	if !ok || !listening.IP.IsUnspecified() {
		return s.listening.String(), nil
	}
	api, err := url.Parse(s.Clients.Config.Host)
	if err != nil {
		return "", err
	}
	// This only chooses a route, and sends nothing.
	route, err := net.Dial("udp", net.JoinHostPort(api.Hostname(), cmp.Or(api.Port(), "443")))
	if err != nil {
		return "", err
	}
	defer route.Close()
	host, _, err := net.SplitHostPort(route.LocalAddr().String())
	return net.JoinHostPort(host, strconv.Itoa(listening.Port)), err
}
