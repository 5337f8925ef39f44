// Package background is what the server gives its controllers, and what it asks of them.
package background

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/events"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/judge"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/policy"
)

// Controller is made once on every replica.
type Controller interface {
	// Lead works until ctx ends, and with it this replica's term. It is called again for the next term.
	Lead(ctx context.Context)
}

// Vetter is a [Controller] with a say in whether a policy may be applied. Any replica may be asked.
type Vetter interface {
	// Vet is given those of the candidate's rules that the controller would carry out. old is nil for a new policy.
	Vet(ctx context.Context, old doc.Object, candidate *feed.Object, rules []*policy.Rule) (warnings []string, denial error)
}

// Host is the server as one controller sees it.
type Host struct {
	Name names.Controller
	// User is the controller's own account. Clients, Cluster and Watching act as it.
	User     string
	Clients  *connect.Clients
	Cluster  *live.Cluster
	Watching watch.Options
	// Namespace is Sanmon's own.
	Namespace string
	// Exempt is what no policy may touch.
	Exempt coverage.Exempt
	// State returns what is loaded, or nil at first, and a channel that closes when there may be a newer one.
	State   func() (*State, <-chan struct{})
	Metrics prometheus.Registerer
	// Events and Reports take what a controller has done. They write as the server itself.
	Events  *events.Recorder
	Reports *reports.Inbox
	// Sign returns a digest that every replica can make, and nobody else, until the certificate is rotated.
	Sign func(message string) (string, error)
	// Failed counts a piece of work that will be tried again.
	Failed func()
	Log    *slog.Logger
}

// PublishQueueAge adds the metric for the age of the controller's oldest work.
func (h *Host) PublishQueueAge(age func() time.Duration) {
	promauto.With(h.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sanmon_queue_age_seconds", Help: "How long the oldest unfinished work of a controller has waited.",
		ConstLabels: prometheus.Labels{"controller": string(h.Name)},
	}, func() float64 { return age().Seconds() })
}

// State is the policies at one moment. It never changes. A write to a status makes a new one with
// the same Judges, and the Compiled of an edit keeps the [policy.Policy] of those that it did not touch.
type State struct {
	Stored   *feed.Snapshot
	Compiled *catalog.Catalog
	Judges   *judge.Set
	// Exclusions are those of Kyverno's ConfigMap. The rules in Judges have them; those in Compiled have not.
	Exclusions *kyvernoconfig.Config
}

// RulesOf returns the rules that a controller carries out.
func (s *State) RulesOf(controller names.Controller) (rules []*policy.Rule) {
	for _, rule := range s.Compiled.Background {
		if catalog.ControllerOf(rule) == controller {
			rules = append(rules, rule)
		}
	}
	return rules
}
