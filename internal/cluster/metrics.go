package cluster

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/webhook"
)

// metrics adds a cluster's own. Here too, no label takes its value from a request or a policy.
type metrics struct {
	*webhook.Metrics
	durations                                 *prometheus.HistogramVec
	refusals, syncFailures, reconcileFailures *prometheus.CounterVec
	bypassed, dropped                         prometheus.Counter
	broken                                    prometheus.Gauge
}

func newMetrics(s *server) *metrics {
	m := &metrics{Metrics: webhook.NewMetrics(s.Cache)}
	with := promauto.With(m.Registerer())
	counters := func(name, help, label string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	m.durations = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "sanmon_policy_execution_duration_seconds", Help: "Time that one rule took on a request that it matched.",
		Buckets: prometheus.ExponentialBuckets(5e-6, 4, 11),
	}, []string{"executor"})
	m.refusals = counters("sanmon_admission_refusals_total", "Calls that got no verdict, so that the failure policy decided.", "reason")
	for _, reason := range []string{"not-ready", "behind", "overload", "client", "namespace"} {
		m.refusals.WithLabelValues(reason)
	}
	m.syncFailures = counters("sanmon_informer_sync_failures_total", "Lists and watches that failed.", "cache")
	m.reconcileFailures = counters("sanmon_reconcile_failures_total", "Passes of the leader's writers that failed.", "writer")
	m.bypassed = with.NewCounter(prometheus.CounterOpts{Name: "sanmon_bypassed_requests_total", Help: "Denials that a bypass lifted."})
	m.dropped = with.NewCounter(prometheus.CounterOpts{Name: "sanmon_decision_log_dropped_total", Help: "Records that the decision log lost."})
	m.broken = with.NewGauge(prometheus.GaugeOpts{Name: "sanmon_policies_broken", Help: "Stored policies that are not enforced as written."})
	gauge("sanmon_leader", "1 while this replica holds the Lease.", func() float64 {
		if s.leading.Load() {
			return 1
		}
		return 0
	})
	gauge("sanmon_certificate_expiry_timestamp_seconds", "When the served certificate expires; 0 while there is none.", func() float64 {
		return float64(max(0, s.keeper.NotAfter().Unix()))
	})
	gauge("sanmon_bypasses_open", "Bypasses that have not closed yet.", func() float64 {
		if current := s.current.Load(); current != nil {
			return float64(len(bypass.OpenIn(current.Stored, time.Now())))
		}
		return 0
	})
	return m
}

func (m *metrics) refuse(reason string) { m.refusals.WithLabelValues(reason).Inc() }
