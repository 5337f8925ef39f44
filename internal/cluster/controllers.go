package cluster

import (
	"slices"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/cleanup"
	"sanmon.dev/sanmon/internal/cluster/generate"
	"sanmon.dev/sanmon/internal/cluster/handover"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/retrofit"
	"sanmon.dev/sanmon/internal/cluster/scan"
)

// newControllers makes those that are switched on.
func (s *server) newControllers() error {
	for _, name := range names.Controllers() {
		if !slices.Contains(s.Catalog.Controllers, name) {
			continue
		}
		host, err := s.hostFor(name)
		if err != nil {
			return err
		}
		switch name {
		case names.Scan:
			s.controllers[name] = scan.New(host, s.Scan, s.ownAddress)
		case names.Generate:
			s.controllers[name] = generate.New(host)
		case names.MutateExisting:
			s.controllers[name] = retrofit.New(host)
		case names.Cleanup:
			s.controllers[name] = cleanup.New(host)
		case names.VAP:
			options := handover.Options{Exempt: host.Exempt, ExceptionNamespaces: s.Catalog.ExceptionNamespaces}
			s.generator, s.backstop = handover.New(host, options, s.published.Notify), handover.NewBackstop(options)
			s.controllers[name] = s.generator
		}
	}
	return nil
}

func (s *server) hostFor(name names.Controller) (host *background.Host, err error) {
	host = &background.Host{
		Name: name, User: names.User(s.Registration.Namespace, name.Account()), Clients: s.Clients, Watching: s.watching(string(name)),
		Namespace: s.Registration.Namespace, Exempt: s.Registration.Exempt, State: s.state, Events: s.results.events, Reports: s.results.inbox, Sign: s.keeper.Sign,
		Metrics: s.metrics.Registerer(), Failed: s.metrics.reconcileFailures.WithLabelValues(string(name)).Inc, Log: s.Log.With("controller", name),
	}
	if name.Account() != names.Account {
		if host.Clients, err = s.Clients.As(host.User); err != nil {
			return nil, err
		}
	}
	host.Watching.Client, host.Watching.Log, host.Watching.Changed = host.Clients.Dynamic, host.Log, func() {}
	host.Cluster, err = s.cluster.Through(host.Clients)
	return host, err
}

func (s *server) state() (*background.State, <-chan struct{}) {
	newer := s.published.Next()
	if current := s.current.Load(); current != nil {
		return &current.State, newer
	}
	return nil, newer
}
