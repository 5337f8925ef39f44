package scan

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/policy"
)

// metrics are the leader's. The gauges of other replicas are 0, so that they can be summed.
type metrics struct {
	duration               prometheus.Histogram
	ended, objects, unread prometheus.Gauge
	results                *prometheus.GaugeVec
	writes                 *prometheus.CounterVec
	store                  atomic.Pointer[reports.Store]
}

type tally struct {
	decision policy.Decision
	action   policy.Action
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := &metrics{
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sanmon_scan_duration_seconds", Help: "Time that a scan of all objects took.", Buckets: prometheus.ExponentialBuckets(0.25, 4, 8),
		}),
		ended:   gauge("sanmon_scan_finished_timestamp_seconds", "When the last scan finished."),
		objects: gauge("sanmon_scan_objects", "Objects that the last scan decided."),
		unread:  gauge("sanmon_scan_unread_resources", "Resources that the last scan should have read and could not."),
		results: with.NewGaugeVec(prometheus.GaugeOpts{Name: "sanmon_scan_results", Help: "Results of the last scan."}, []string{"decision", "action"}),
		writes:  with.NewCounterVec(prometheus.CounterOpts{Name: "sanmon_report_writes_total", Help: "Requests that write a report."}, []string{"verb"}),
	}
	counts := func() (stored, withheld int) {
		if store := m.store.Load(); store != nil {
			return store.Counts()
		}
		return 0, 0
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sanmon_reports", Help: "Reports that exist."}, func() float64 {
		stored, _ := counts()
		return float64(stored)
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sanmon_reports_withheld", Help: "Reports that were not written since the last scan began."}, func() float64 {
		_, withheld := counts()
		return float64(withheld)
	})
	for _, verb := range []string{"create", "update", "delete"} {
		m.writes.WithLabelValues(verb)
	}
	return m
}

func (m *metrics) finished(summary *scanstate.Summary, counts map[tally]int, unread int) {
	for _, decision := range []policy.Decision{policy.Allow, policy.Violation, policy.Skip, policy.Error} {
		for _, action := range []policy.Action{policy.ActionObserve, policy.ActionWarn, policy.ActionDeny} {
			m.results.WithLabelValues(string(decision), string(action)).Set(float64(counts[tally{decision, action}]))
		}
	}
	m.objects.Set(float64(summary.Objects))
	m.unread.Set(float64(unread))
	m.ended.Set(float64(summary.Finished.Unix()))
	m.duration.Observe(summary.Finished.Sub(summary.Started).Seconds())
}

func (m *metrics) reset() {
	m.store.Store(nil)
	m.results.Reset()
	for _, gauge := range []prometheus.Gauge{m.ended, m.objects, m.unread} {
		gauge.Set(0)
	}
}
