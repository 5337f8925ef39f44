package trigger

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Rules are one controller's, at one moment. They never change.
type Rules struct {
	All   []*Rule
	State *background.State

	host *background.Host
	byID map[string]*Rule
}

// Find returns the rule with an ID, or nil.
func (r *Rules) Find(id string) *Rule { return r.byID[id] }

// Stored returns the policy with a key, or nil.
func (r *Rules) Stored(key string) *feed.Object { return r.State.Stored.Find(key) }

// Confirm fails unless rule's policy is still stored as it was loaded. Whoever has just
// edited or deleted a policy must not see the old one act on what they do next.
func (r *Rules) Confirm(ctx context.Context, rule *Rule) error {
	loaded := r.Stored(rule.Key)
	current, err := r.host.Clients.Get(ctx, loaded.Resource, kube.Namespace(loaded.Stored), kube.Name(loaded.Stored))
	if err == nil && Edition(current) != Edition(loaded.Stored) {
		return ErrOutdated
	}
	return err
}

// Edition changes with a stored policy's spec, and when it is made anew.
func Edition(stored doc.Object) string {
	return fmt.Sprint(kube.UID(stored), "/", kube.Generation(stored))
}

// Loader finds a controller's rules in the server's states. It is safe for concurrent use.
type Loader struct {
	Host *background.Host

	mutex sync.Mutex
	last  atomic.Pointer[Rules]
}

// Of returns the rules in state. Those that an earlier state had are the same values.
func (l *Loader) Of(state *background.State) *Rules {
	isCurrent := func(rules *Rules) bool {
		return rules != nil && rules.State.Judges == state.Judges && rules.State.Stored.Types == state.Stored.Types
	}
	if last := l.last.Load(); isCurrent(last) {
		return last
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	last := l.last.Load()
	if isCurrent(last) {
		return last
	}
	rules := &Rules{State: state, host: l.Host, byID: map[string]*Rule{}}
	var exceptions []doc.Object
	for _, object := range state.Stored.Objects {
		if object.Kind.Kind == "PolicyException" {
			exceptions = append(exceptions, doc.Get[doc.Object](object.Stored, "spec"))
		}
	}
	known := map[*policy.Rule]*Rule{}
	if last != nil {
		for _, rule := range last.All {
			known[rule.Rule] = rule
		}
	}
	for _, compiled := range state.RulesOf(l.Host.Name) {
		rule := known[compiled]
		if rule == nil || last.State.Stored.Types != state.Stored.Types {
			described := describe(compiled, state.Stored.Types, l.Host.Exempt, exceptionsTo(compiled, exceptions))
			if rule == nil || rule.NeedsRequest != described.NeedsRequest || !slices.Equal(rule.Resources, described.Resources) {
				rule = described
			}
		}
		if rule != nil && rules.Stored(rule.Key) != nil {
			rules.All, rules.byID[rule.ID] = append(rules.All, rule), rule
		}
	}
	l.last.Store(rules)
	return rules
}

// exceptionsTo returns the specs that may name rule's policy.
func exceptionsTo(rule *policy.Rule, specs []doc.Object) (naming []any) {
	for _, spec := range specs {
		if catalog.MayExcept(spec, rule) {
			naming = append(naming, spec)
		}
	}
	return naming
}
