// Package cluster is sanmon serve in a cluster. Every replica follows the policies and answers
// the webhook; the one that holds the Lease also writes registrations, statuses and certificates.
package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/certs"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/handover"
	"sanmon.dev/sanmon/internal/cluster/judge"
	"sanmon.dev/sanmon/internal/cluster/lease"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/scan"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// Options are the flags of sanmon serve, made ready for use.
type Options struct {
	Clients      *connect.Clients
	Registration registration.Options
	Catalog      catalog.Options
	Scan         scan.Options
	// KyvernoConfig is the ConfigMap with Kyverno's exclusions.
	KyvernoConfig types.NamespacedName
	// ExemptNamespaces may carry [registration.IgnoreLabel].
	ExemptNamespaces []string
	Network          policy.Network
	Registries       policy.Registries
	Cache            *engine.Cache

	// TLSSecret, if set, is written by someone else.
	TLSSecret           string
	CertificateValidity time.Duration
	// ClientCAs, if set, must have signed the certificate of whoever sends a review.
	ClientCAs   *x509.CertPool
	ClientNames []string

	LeaderOnly                        bool
	LeaseDuration, Resync, DrainDelay time.Duration
	MaxInFlight                       int64

	// Decisions, if set, takes the decision log.
	Decisions io.Writer
	Log       *slog.Logger
}

type server struct {
	Options
	metrics   *metrics
	cluster   *live.Cluster
	court     *judge.Court
	reviewer  *catalog.Reviewer
	keeper    *certs.Keeper
	door      *webhook.Door
	results   results
	listening net.Addr
	// controllers are those that are switched on.
	controllers map[names.Controller]background.Controller
	// generator and backstop are nil unless native policies are generated.
	generator *handover.Controller
	backstop  *handover.Backstop

	// current is nil until every policy and cache is loaded.
	current atomic.Pointer[state]
	// epoch is the latest whose calls this replica may answer.
	epoch atomic.Uint64
	// changed wakes the loader, and published those who wait for what it makes.
	changed, published watch.Signal

	// starting is why the replica is not ready yet, or nil once it has been.
	starting atomic.Pointer[error]
	// behindAt is when, in Unix nanoseconds, a call last waited for this replica in vain.
	behindAt atomic.Int64
	leading  atomic.Bool
	// reviewing counts the policies that are being checked.
	reviewing atomic.Int64
}

// Serve answers on listener until ctx ends, and then drains. If plain is not
// nil, health checks and metrics are also served there without TLS.
func Serve(ctx context.Context, listener, plain net.Listener, options Options) error {
	// The caches, the certificate and the log outlast ctx, for the requests of the drain.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	following, stopFollowing := context.WithCancel(context.WithoutCancel(ctx))
	electing, stopElecting := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stopFollowing()
	defer stopElecting()
	defer stopServing()

	s, err := newServer(following, options)
	if err != nil {
		return err
	}
	s.listening = listener.Addr()
	workers.Go(func() { s.load(following) })
	workers.Go(func() { s.results.run(following) })
	workers.Go(func() { s.keeper.Follow(following) })
	workers.Go(func() { s.awaitRegistration(electing) })
	workers.Go(func() { s.refreshGlobals(electing) })
	workers.Go(func() { s.election().Run(electing, s.lead) })
	if s.Decisions != nil {
		workers.Go(func() { s.court.Log.Run(following, s.Decisions) })
	}
	defer context.AfterFunc(ctx, func() {
		s.door.Drain()
		s.Log.Info("draining", "delay", s.DrainDelay)
		time.AfterFunc(s.DrainDelay, stopServing)
	})()

	security := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.keeper.GetCertificate}
	if s.ClientCAs != nil {
		// The kubelet and Prometheus have no certificate, so the door asks for it on reviews alone.
		security.ClientCAs, security.ClientAuth = s.ClientCAs, tls.VerifyClientCertIfGiven
	}
	group, serving := errgroup.WithContext(serving)
	group.Go(func() error { return webhook.Serve(serving, listener, security, s.results.before(s.door), s.Log) })
	if plain != nil {
		reading := http.NewServeMux()
		reading.Handle("GET /", s.door)
		group.Go(func() error { return webhook.Serve(serving, plain, nil, reading, s.Log) })
	}
	return group.Wait()
}

func newServer(ctx context.Context, options Options) (*server, error) {
	s := &server{Options: options, reviewer: catalog.NewReviewer(options.Catalog), controllers: map[names.Controller]background.Controller{}}
	s.starting.Store(new(webhook.ErrNotLoaded))
	s.metrics = newMetrics(s)
	var err error
	s.cluster, err = live.Start(ctx, live.Options{
		Clients: s.Clients, OwnNamespace: s.Registration.Namespace, DryRun: s.Registration.Shadow,
		Namespaces: s.watching("namespace"), Objects: s.watching("object"),
	})
	if err != nil {
		return nil, err
	}
	s.metrics.Cache("namespace", s.cluster.NamespaceCounts.Load)
	s.metrics.Cache("object", s.cluster.ObjectCounts.Load)

	world := &policy.World{Cluster: s.cluster, Network: s.Network, Authorizer: s.cluster, Now: time.Now}
	world.Globals = globalcontext.New(world)
	if s.Registries != nil {
		// Policies cannot see the data of these Secrets, so they are not read through the world.
		world.Registries = s.Registries.With(image.SecretsFrom(s.Clients.Get, slices.Compact([]string{s.Registration.Namespace, s.KyvernoConfig.Namespace})...))
	}
	s.court = &judge.Court{
		Cluster: s.cluster, World: world, Cache: s.Cache, Shadow: s.Registration.Shadow,
		Account:   names.User(s.Registration.Namespace, names.Account),
		Durations: s.metrics.durations, Bypassed: s.noteBypassed, Voided: func() { s.metrics.refuse("namespace") },
	}
	if s.Decisions != nil {
		s.court.Log = judge.NewLog(s.metrics.dropped.Inc)
	}
	s.door = &webhook.Door{
		Next: s.routes(), MaxInFlight: s.MaxInFlight, NeedsCertificate: s.ClientCAs != nil, ClientNames: s.ClientNames, Refused: s.metrics.refuse,
	}
	// A shadow changes nothing, so it has no results to write and no controllers.
	if s.keeper, err = s.newKeeper(); err != nil || s.Registration.Shadow {
		return s, err
	}
	s.results = s.newResults()
	return s, s.newControllers()
}

func (s *server) watching(cache string) watch.Options {
	return watch.Options{
		Client: s.Clients.Dynamic, Resync: s.Resync, Log: s.Log,
		Changed: s.changed.Notify, Failed: s.metrics.syncFailures.WithLabelValues(cache).Inc,
	}
}

func (s *server) newKeeper() (*certs.Keeper, error) {
	r := s.Registration
	options := certs.Options{
		Clients: s.Clients, Namespace: r.Namespace, Secret: r.Name + names.SecretSuffix, Hosts: []string{r.Service + "." + r.Namespace + ".svc"},
		Validity: s.CertificateValidity, Configuration: r.Name, Changed: s.published.Notify, Log: s.Log,
	}
	if s.TLSSecret != "" {
		options.Secret, options.Supplied = s.TLSSecret, true
	}
	if r.URL != "" {
		address, err := url.Parse(r.URL)
		if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.RawQuery+address.Fragment != "" || address.User != nil {
			return nil, errors.New("--webhook-url must be https://HOST[:PORT]")
		}
		options.Hosts = []string{address.Hostname()}
	}
	return certs.New(options), nil
}

func (s *server) election() *lease.Election {
	host, _ := os.Hostname() // The random part alone is unique.
	return &lease.Election{
		Client: s.Clients.Dynamic, Namespace: s.Registration.Namespace, Name: s.Registration.Name,
		Identity: host + "_" + rand.Text()[:8], Duration: s.LeaseDuration, Log: s.Log,
	}
}
