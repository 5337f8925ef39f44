package judge

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// bypassedLimit keeps a policy that hangs, which may be the emergency, from holding up the request.
const bypassedLimit = time.Second

// guarded is a rule's evaluator as it runs in a cluster.
type guarded struct {
	set      *Set
	rule     *policy.Rule
	duration prometheus.Observer
	// until, if set, is when the rule stops matching.
	until time.Time
	// limit, if set, is how long it may take.
	limit time.Duration
	// skipsControllers keeps a MutatingPolicy from what is generated or mutated in the background.
	skipsControllers bool
}

func (s *Set) guard(rule *policy.Rule, until time.Time) *policy.Rule {
	wrapped := *rule
	g := &guarded{set: s, rule: rule, duration: s.court.Durations.WithLabelValues(string(rule.Executor)), until: until}
	// In Kyverno a classic policy's time-out can only lengthen the webhook's.
	if rule.Executor == policy.KyvernoCEL {
		g.limit = coverage.Timeout(rule)
		g.skipsControllers = rule.Stage == policy.Mutate && doc.Get[any](rule.Policy.Source.Object, "spec", "evaluation", "skipBackgroundRequests") != false
	}
	wrapped.Evaluator = g
	return &wrapped
}

func (g *guarded) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	started := time.Now()
	if !g.until.IsZero() && started.After(g.until) || !g.sees(request) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	limit := g.limit
	if g.set.bypasses.Covering(g.rule, request) != nil {
		limit = bypassedLimit
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	if namespace := g.rule.Policy.Namespace; namespace != "" {
		request = live.Confine(request, namespace)
	}
	outcome := g.evaluate(ctx, request)
	if outcome.Decision != policy.NoMatch {
		g.duration.Observe(time.Since(started).Seconds())
	}
	return outcome
}

// sees reports whether the rule's own product would have shown it the request.
func (g *guarded) sees(request *policy.Request) bool {
	if g.rule.Executor.Family() == policy.GatekeeperFamily {
		return coverage.ReachesGatekeeper(request)
	}
	if g.skipsControllers && names.WritesInBackground(g.set.court.Account, request.User.Username) {
		return false
	}
	// The Namespace itself is not inside: its labels choose which other policies apply.
	own := g.rule.Policy.Namespace
	return own == "" || own == request.Namespace && !kube.IsNamespace(request.Kind)
}

// evaluate never lets a rule conclude anything from an inventory that lacks a kind.
func (g *guarded) evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	cluster := g.set.court.Cluster
	complete := !live.ReadsInventory(g.rule) || cluster.InventoryLoaded() == nil
	outcome := g.rule.Evaluator.Evaluate(ctx, request)
	if complete || outcome.Decision == policy.NoMatch {
		return outcome
	}
	if err := cluster.AwaitInventory(ctx); err != nil {
		return policy.Failed(err)
	}
	return g.rule.Evaluator.Evaluate(ctx, request)
}
