// Package judge decides a cluster's admission requests. Around the engine it puts what only a
// cluster has: the fence of namespaced policies, bypasses, shadow mode and the decision log.
package judge

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// lingering is how long a policy whose failure policy changed also stays on its former
// webhook, which is the only one called for it until the registration has caught up.
const lingering = time.Minute

// Court is what all sets share. [Court.NewSet] is for one goroutine.
type Court struct {
	Cluster *live.Cluster
	World   *policy.World
	// Cache and Log may be nil.
	Cache *engine.Cache
	Log   *Log
	// Account is the server's own user name.
	Account string
	// Shadow admits everything unchanged.
	Shadow bool
	// Durations has the label executor.
	Durations prometheus.ObserverVec
	// Bypassed hears of each denial that a bypass lifted, Voided of each request for which a Namespace could not be read.
	Bypassed func(*bypass.Bypass, *policy.Result, *policy.Request)
	Voided   func()

	placed map[string]placement
}

// placement is a validating policy's failure policy, and until when it also counts as the other.
type placement struct {
	onFailure policy.FailurePolicy
	until     time.Time
}

// Set is the policies in force. It never changes.
type Set struct {
	// All has every rule, for callers that know nothing of the registration.
	All *Judge
	// Registered has the rules that need each route to be called.
	Registered map[registration.Route][]*policy.Rule

	byRoute map[registration.Route]*Judge
	// byShare is by path. Most are never called.
	byShare map[string]func() *Judge

	court    *Court
	rules    []*policy.Rule
	bypasses bypass.List
}

// NewSet shares rules out among the routes.
func (c *Court) NewSet(rules []*policy.Rule, bypasses bypass.List) *Set {
	s := &Set{
		byRoute: map[registration.Route]*Judge{}, Registered: map[registration.Route][]*policy.Rule{},
		byShare: map[string]func() *Judge{}, court: c, bypasses: bypasses,
	}
	rules = slowestLast(rules)
	for i, rule := range rules {
		s.rules = append(s.rules, s.guard(sharingTime(rule, rules[i+1:]), time.Time{}))
	}
	s.All = s.newJudge(s.rules)
	c.place(rules)
	for _, route := range registration.Routes() {
		run, registered := s.onRoute(route, rules)
		s.Registered[route] = registered
		s.byRoute[route] = s.newJudge(run)
		for _, share := range route.Shares() {
			s.byShare[route.PathOf(share)] = sync.OnceValue(func() *Judge { return s.newJudge(share.Of(run)) })
		}
	}
	return s
}

// onRoute returns the rules that run on a route, and those of them that need it to be called.
func (s *Set) onRoute(route registration.Route, unguarded []*policy.Rule) (run, registered []*policy.Rule) {
	var implying []*policy.Rule
	for i, rule := range s.rules {
		phase, until := webhook.Validate, s.court.placed[placeKey(rule)].until
		if rule.Stage == policy.Mutate {
			phase = webhook.Mutate
		}
		switch {
		case route.Phase == webhook.Validate && rule.SeesImplied && rule.Stage != policy.Validate:
			implying = append(implying, rule)
		case phase != route.Phase:
		case s.court.onFailure(rule) == route.OnFailure:
			run, registered = append(run, rule), append(registered, rule)
		case phase == webhook.Validate && time.Now().Before(until):
			run = append(run, s.guard(unguarded[i], until))
		}
	}
	// A constraint sees the objects that a workload implies only if expansion and mutation run in the same call.
	if slices.ContainsFunc(run, func(rule *policy.Rule) bool { return rule.SeesImplied }) {
		for _, rule := range implying {
			run = append(run, rule)
			if rule.Stage == policy.Expand {
				registered = append(registered, rule)
			}
		}
	}
	return run, registered
}

// For returns the judge for a share of a route.
func (s *Set) For(route registration.Route, share registration.Share) *Judge {
	if share == registration.Whole {
		return s.byRoute[route]
	}
	return s.byShare[route.PathOf(share)]()
}

// slowestLast orders validations so that one which hangs uses up the time of as few others as
// possible: first those that need only the request, then look-ups, then calls to services,
// and a tenant's after all of the cluster's own. The rules of one policy keep their order.
func slowestLast(rules []*policy.Rule) []*policy.Rule {
	const lookUp, call, tenant = 1, 2, 3
	ranks := map[*policy.Policy]int{}
	for _, rule := range rules {
		switch {
		case rule.Stage != policy.Validate:
		case rule.Policy.Namespace != "":
			ranks[rule.Policy] = tenant
		case rule.Reads.Network, rule.Reads.Registry:
			ranks[rule.Policy] = call
		case rule.Reads.Inventory:
			ranks[rule.Policy] = max(ranks[rule.Policy], lookUp)
		}
	}
	rank := func(rule *policy.Rule) int {
		if rule.Stage != policy.Validate {
			return 0
		}
		return ranks[rule.Policy]
	}
	return slices.SortedStableFunc(slices.Values(rules), func(a, b *policy.Rule) int { return rank(a) - rank(b) })
}

// Apart returns a judge for a controller, which makes its look-ups through cluster.
func (s *Set) Apart(rules []*policy.Rule, cluster *live.Cluster) *Judge {
	guarded := make([]*policy.Rule, len(rules))
	for i, rule := range rules {
		guarded[i] = s.guard(rule, time.Time{})
	}
	return &Judge{Set: s, snapshot: engine.New(guarded), cluster: cluster}
}

// Rules returns all that run on admission.
func (s *Set) Rules() []*policy.Rule { return s.rules }

func (c *Court) onFailure(rule *policy.Rule) policy.FailurePolicy {
	if c.Shadow {
		return policy.Ignore
	}
	return cmp.Or(rule.FailurePolicy, policy.Fail)
}

// placeKey tells a policy's rules apart, since only one of them may have moved behind a generated policy.
func placeKey(rule *policy.Rule) string { return catalog.KeyOf(rule) + "/" + rule.Name }

func (c *Court) place(rules []*policy.Rule) {
	placed := map[string]placement{}
	for _, rule := range rules {
		if rule.Stage != policy.Validate {
			continue
		}
		key := placeKey(rule)
		earlier, known := c.placed[key]
		now := placement{c.onFailure(rule), earlier.until}
		if known && earlier.onFailure != now.onFailure {
			now.until = time.Now().Add(lingering)
		}
		placed[key] = now
	}
	c.placed = placed
}
