package webhook

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// Metrics are the webhook's Prometheus metrics. No label takes its value from a request or a policy.
type Metrics struct {
	registry   *prometheus.Registry
	requests   *prometheus.CounterVec
	latency    *prometheus.HistogramVec
	ruleErrors *prometheus.CounterVec
	loads      *prometheus.CounterVec
	rules      prometheus.Gauge
	stale      prometheus.Gauge
}

// NewMetrics returns metrics in a registry of their own. The cache may be nil.
func NewMetrics(cache *engine.Cache) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sanmon_admission_requests_total", Help: "Admission requests: allowed, denied, or refused without a verdict.",
		}, []string{"phase", "result"}),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sanmon_admission_latency_seconds", Help: "Time from receiving a request to answering it.",
			Buckets: prometheus.ExponentialBuckets(50e-6, 3, 13),
		}, []string{"phase"}),
		ruleErrors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sanmon_rule_errors_total", Help: "Rules that could not be evaluated, whatever their failure policy then did.",
		}, []string{"executor", "reason"}),
		loads: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sanmon_policy_loads_total", Help: "Attempts to load the policies.",
		}, []string{"result"}),
		rules: with.NewGauge(prometheus.GaugeOpts{Name: "sanmon_rules", Help: "Rules in force."}),
		stale: with.NewGauge(prometheus.GaugeOpts{
			Name: "sanmon_policies_stale", Help: "1 while the last edit is broken and the set before it stays in force.",
		}),
	}
	m.Cache("decision", cache.Counts)
	return m
}

// Registerer takes further metrics.
func (m *Metrics) Registerer() prometheus.Registerer { return m.registry }

// Cache reports on a cache that counts its own look-ups.
func (m *Metrics) Cache(name string, counts func() (hits, misses uint64)) {
	with, labels := promauto.With(m.registry), prometheus.Labels{"cache": name}
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "sanmon_cache_hits_total", Help: "Look-ups that a cache answered.", ConstLabels: labels,
	}, func() float64 { hits, _ := counts(); return float64(hits) })
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "sanmon_cache_misses_total", Help: "Look-ups that a cache could not answer.", ConstLabels: labels,
	}, func() float64 { _, misses := counts(); return float64(misses) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "sanmon_cache_hit_ratio", Help: "Share of all look-ups so far that a cache answered; 1 before the first.", ConstLabels: labels,
	}, func() float64 {
		hits, misses := counts()
		return 1 - float64(misses)/float64(max(1, hits+misses))
	})
}

// Loaded records that a set of rules was put in force.
func (m *Metrics) Loaded(rules int) {
	m.loads.WithLabelValues("ok").Inc()
	m.rules.Set(float64(rules))
	m.stale.Set(0)
}

// LoadFailed records that an edit was refused.
func (m *Metrics) LoadFailed() {
	m.loads.WithLabelValues("failed").Inc()
	m.stale.Set(1)
}

func (m *Metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true})
}

func (m *Metrics) countErrors(results []policy.Result) {
	for i := range results {
		if result := &results[i]; result.Decision == policy.Error {
			m.ruleErrors.WithLabelValues(string(result.Rule.Executor), string(result.Reason)).Inc()
		}
	}
}

// phaseMetrics are looked up once, not for each request.
type phaseMetrics struct {
	allowed, denied, refused prometheus.Counter
	latency                  prometheus.Observer
}

func (m *Metrics) forPhase(p Phase) phaseMetrics {
	phase := string(p)
	return phaseMetrics{
		allowed: m.requests.WithLabelValues(phase, "allowed"),
		denied:  m.requests.WithLabelValues(phase, "denied"),
		refused: m.requests.WithLabelValues(phase, "refused"),
		latency: m.latency.WithLabelValues(phase),
	}
}

func (p phaseMetrics) observe(allowed bool, elapsed time.Duration) {
	p.latency.Observe(elapsed.Seconds())
	if allowed {
		p.allowed.Inc()
	} else {
		p.denied.Inc()
	}
}
