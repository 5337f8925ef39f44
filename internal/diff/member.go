package diff

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// member is one side of a pair, compiled so that it tells which branches it takes.
type member struct {
	ids     []string
	loader  *load.Loader
	sources []*policy.Source
	// templates are those among sources that have no constraint.
	templates []*policy.Source
	inventory []doc.Object
	config    *kyvernoconfig.Config

	// rules are those of the first parameter set; snapshots has one entry for each set.
	rules     []*policy.Rule
	snapshots []*engine.Snapshot
	branches  branches
	worlds    map[doc.Digest]*policy.World
	verdict   engine.Verdict
	// The member has matched a request; it has found a violation or changed an object.
	matched, acted bool
	lastError      string
	// blind says that it has needed a registry and had none.
	blind bool
}

func (s *set) member(ids []string) *member {
	m := &member{ids: ids, config: s.config, loader: newLoader(s.engine), inventory: manifest.Batch{Sources: s.Inventory}.Objects()}
	m.sources = s.Sources(m.owns)
	// Where one part is bound, another that is not does nothing.
	if m.hasKind("AdmissionPolicyBinding") {
		m.loader = load.Standard(load.Options{GatekeeperEngine: s.engine})
	}
	m.loader.Probe = func(*policy.Source) policy.Probe { return m.branches.probe }
	for _, id := range ids {
		if template := s.loneTemplates[id]; template != nil {
			m.sources, m.templates = append(m.sources, template), append(m.templates, template)
		}
	}
	if slices.ContainsFunc(s.Rules, func(rule *policy.Rule) bool { return m.owns(rule) && rule.SeesImplied && rule.Stage == policy.Validate }) {
		m.sources = append(m.sources, s.Sources(func(rule *policy.Rule) bool { return rule.Stage == policy.Expand })...)
	}
	return m
}

func (m *member) owns(rule *policy.Rule) bool { return slices.Contains(m.ids, rule.Policy.ID) }

// compile returns the member's rules under a parameter set.
func (m *member) compile(parameters parameterSet) ([]*policy.Rule, error) {
	loaded, err := m.loader.Load(parameters.apply(m))
	return slices.DeleteFunc(m.config.Restrict(loaded.Rules), func(rule *policy.Rule) bool { return !m.owns(rule) && rule.Stage != policy.Expand }), err
}

// action is the hardest that the member's rules take, or that of the first if none validates.
func (m *member) action() policy.Action {
	if m.hasDocument(enforcesByOverride) {
		return policy.ActionDeny
	}
	var action policy.Action
	for _, rule := range m.rules {
		if action == "" || forceOfAction(rule.Action) > forceOfAction(action) {
			action = rule.Action
		}
	}
	return action
}

// homes are the namespaces of the member's namespaced policies. Only Kyverno has those.
func (m *member) homes() (names []string) {
	for _, rule := range m.rules {
		if rule.Policy.Namespace != "" && rule.Executor.Family() == policy.KyvernoFamily {
			names = append(names, rule.Policy.Namespace)
		}
	}
	return names
}

// namespaces are those of the member's policies, and one for each that Kyverno's ConfigMap filters. No expression names them.
func (m *member) namespaces() []string {
	names := m.homes()
	for _, pattern := range m.config.Namespaces() {
		if pattern != "" && pattern != "*" {
			names = append(names, strings.NewReplacer("*", "a", "?", "a").Replace(pattern))
		}
	}
	return names
}

// unbound reports whether the member would do nothing in a cluster, for want of a binding or a constraint.
func (m *member) unbound() bool {
	return len(m.templates) > 0 || m.hasKind("AdmissionPolicy") && !m.hasKind("AdmissionPolicyBinding")
}

func (m *member) hasKind(suffix string) bool {
	return m.hasDocument(func(document doc.Object) bool { return strings.HasSuffix(kube.KindOf(document).Kind, suffix) })
}

func (m *member) has(property func(*policy.Rule) bool) bool {
	return slices.ContainsFunc(m.rules, property)
}

// setting is what both members' worlds share.
type setting struct {
	types      *kube.Types
	namespace  string
	shared     []doc.Object
	now        time.Time
	registries policy.Registries
	onLookUp   func(kind schema.GroupVersionKind, namespace, name string)
}

// situation is what one trial changes of the world.
type situation struct {
	key               doc.Digest
	madeUp            []doc.Object
	parametersMissing bool
}

func situationOf(madeUp []doc.Object, parametersMissing bool) situation {
	return situation{doc.Hash([]any{doc.List(madeUp), parametersMissing}), madeUp, parametersMissing}
}

// world holds what a trial made up, unless an object of the same name was supplied.
func (m *member) world(s *setting, own situation) *policy.World {
	if world, ok := m.worlds[own.key]; ok {
		return world
	}
	supplied := slices.Concat(s.shared, m.inventory)
	if own.parametersMissing {
		supplied = slices.DeleteFunc(supplied, m.isParameter)
	}
	store := inventory.NewIn(s.namespace, s.types, slices.Concat(own.madeUp, supplied))
	store.OnLookUp = s.onLookUp
	world := store.World()
	world.Globals, world.Now = globalcontext.New(world), func() time.Time { return s.now }
	image.Connect(world, s.registries)
	// Most trials share a few worlds; the rest are used once.
	if m.worlds == nil || len(m.worlds)*(len(supplied)+10) > 20000 {
		m.worlds = map[doc.Digest]*policy.World{}
	}
	m.worlds[own.key] = world
	return world
}

// decide takes the request by value, so that the sides share nothing that they memoise.
func (m *member) decide(ctx context.Context, request policy.Request, world *policy.World, parameters int) Answer {
	m.branches.begin()
	request.World = world
	m.snapshots[parameters].RunInto(ctx, &m.verdict, &request)
	answer := summarize(&m.verdict, request.Object)
	if !answer.matched {
		answer.Action = m.action()
	}
	m.matched, m.acted = m.matched || answer.matched, m.acted || answer.acts()
	m.blind = m.blind || answer.blind
	if answer.Decision == policy.Error {
		m.lastError = answer.Message
	}
	return answer
}
