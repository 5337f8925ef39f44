package diff

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	gvk "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// maxInventedSets is how many parameter sets a template without a constraint is tried with.
const maxInventedSets = 24

// newSearch compiles both members and works out what requests about them can vary in.
func newSearch(old, updated *member, options Options, now time.Time) (*search, error) {
	s := &search{
		old: old, new: updated, options: options,
		random: rand.New(rand.NewPCG(options.Seed, hashOf(old.ids[0]))),
		seen:   map[uint64]bool{}, edges: map[outcomeAt]bool{}, futile: map[lead]int{},
		gaps: map[trial.Key]gap{}, agreed: map[trial.Key]bool{},
	}
	// A lone template may insist on parameters; it gets them below.
	var oldErr, newErr error
	old.rules, oldErr = old.compile(parameterSet{})
	updated.rules, newErr = updated.compile(parameterSet{})
	templates := slices.Concat(old.templates, updated.templates)
	if err := errors.Join(oldErr, newErr); err != nil && len(templates) == 0 {
		return nil, err
	}

	supplied := slices.Concat(options.Inventory, old.inventory, updated.inventory)
	s.oldHints, s.newHints = hints.From(old.documents(options.Inventory)...), hints.From(updated.documents(options.Inventory)...)
	s.space = s.newSpace(supplied)
	// A namespaced policy sees no request from elsewhere.
	namespace := cmp.Or(cmp.Or(old.homes()...), options.Namespace, "default")
	s.setting = setting{types: s.space.Types, namespace: namespace, shared: options.Inventory, now: now, onLookUp: s.noteLookUp, registries: options.Registries}
	s.builder = trial.Builder{Types: s.space.Types, Namespace: s.setting.namespace, Raw: options.Raw, Stamps: doc.Object{}}
	for key, value := range map[string]string{"uid": "00000000-0000-4000-8000-000000000000", "creationTimestamp": "2020-01-01T00:00:00Z", "resourceVersion": "1"} {
		if s.space.Hints.Words[key] {
			s.builder.Stamps[key] = value
		}
	}

	if len(templates) == 0 {
		s.use(parameterSet{}, old.rules, updated.rules)
		if old.hasParameters(options.Inventory) && updated.hasParameters(options.Inventory) {
			// A constraint that cannot be without parameters has no such case.
			_ = s.try(parameterSet{missing: true})
		}
		return s, nil
	}
	var refused error
	for _, parameters := range s.inventedSets(templates[0]) {
		refused = s.try(parameters)
	}
	if len(s.parameters) == 0 {
		return nil, refused
	}
	return s, nil
}

// inventedSets are in the order in which shrinking prefers them. One with every parameter
// is first, so that only a difference which needs them missing is put down to that.
func (s *search) inventedSets(template *policy.Source) []parameterSet {
	declared := cmp.Or(declaredParameters(template), s.space.Hints.ParameterSchema())
	var sets []parameterSet
	for _, invented := range s.space.InventParameters(s.random, declared, maxInventedSets) {
		sets = append(sets, parameterSet{invented: invented})
	}
	if len(sets) == 0 {
		return []parameterSet{{}}
	}
	return slices.Insert(sets, 1, parameterSet{missing: true}, parameterSet{invented: doc.Object{}, missing: true})
}

// documents are the member's policies and the parameters that they read.
func (m *member) documents(shared []doc.Object) []doc.Object {
	parameters := slices.DeleteFunc(slices.Concat(shared, m.inventory), func(object doc.Object) bool { return !m.isParameter(object) })
	return append(manifest.Batch{Sources: m.sources}.Objects(), parameters[:min(len(parameters), 10)]...)
}

func (s *search) newSpace(supplied []doc.Object) *trial.Space {
	text := hints.From(slices.Concat(s.old.documents(s.options.Inventory), s.new.documents(s.options.Inventory))...)
	space := &trial.Space{Nulls: s.options.Raw}
	var scopes []policy.Scope
	var read []gvk.GroupKind
	for _, rule := range slices.Concat(s.old.rules, s.new.rules) {
		scopes, read = append(scopes, rule.Scope), append(read, rule.Reads.Kinds...)
		space.ReadsInventory = space.ReadsInventory || rule.Reads.Inventory
		// Built-in checks, such as Pod Security's, read fields that no text names.
		for _, path := range rule.Reads.Fields.Paths() {
			for _, field := range path {
				text.Words[field] = true
			}
		}
	}
	if len(scopes) == 0 {
		scopes = []policy.Scope{{}}
	}
	// Kinds that are only named get a type too, so that rules can look them up by resource.
	named := slices.Clone(supplied)
	for _, fixture := range s.options.Fixtures {
		named = append(named, doc.Object{"apiVersion": fixture.Kind.GroupVersion().String(), "kind": fixture.Kind.Kind})
	}
	for _, subject := range (&trial.Subjects{Types: kube.NewTypes(named...), Hints: text}).ForScopes(scopes) {
		read = append(read, subject.Kind.GroupKind())
	}
	for _, kind := range read {
		named = append(named, doc.Object{"apiVersion": kind.WithVersion("v1").GroupVersion().String(), "kind": kind.Kind})
	}
	space.Subjects = &trial.Subjects{Types: kube.NewTypes(named...), Hints: text}
	if space.Tried = space.ForScopes(scopes); len(space.Tried) == 0 {
		space.Tried = space.ForScopes([]policy.Scope{{}})
	}
	for _, rule := range slices.Concat(s.old.rules, s.new.rules) {
		for _, kind := range rule.Reads.Kinds {
			// Gatekeeper's inventory is read as one tree, so no look-up will tell of these.
			if versions := space.Types.ForKind(kind).Versions; rule.Executor == policy.GatekeeperRego && len(versions) > 0 {
				space.Wanted = append(space.Wanted, trial.Wanted{Kind: kind.WithVersion(versions[0])})
			}
		}
	}
	return space
}

// try adds a parameter set, if both members load with it.
func (s *search) try(parameters parameterSet) error {
	oldRules, oldErr := s.old.compile(parameters)
	newRules, newErr := s.new.compile(parameters)
	err := errors.Join(oldErr, newErr)
	if err == nil {
		s.use(parameters, oldRules, newRules)
	}
	return err
}

func (s *search) use(parameters parameterSet, oldRules, newRules []*policy.Rule) {
	if len(s.parameters) == 0 {
		s.old.rules, s.new.rules = oldRules, newRules
	}
	s.parameters = append(s.parameters, parameters)
	s.space.Parameters = append(s.space.Parameters, hints.From(doc.Object{"parameters": parameters.invented}))
	s.old.snapshots, s.new.snapshots = append(s.old.snapshots, engine.New(oldRules)), append(s.new.snapshots, engine.New(newRules))
}

// noteLookUp lets the search supply what a rule looks for. The request's Namespace always exists.
func (s *search) noteLookUp(kind gvk.GroupVersionKind, namespace, name string) {
	const most = 24
	wanted := trial.Wanted{Kind: kind, Namespace: namespace, Name: name}
	if name != "" && kube.IsNamespace(kind) {
		return
	}
	if len(s.asked) < most && !slices.Contains(s.asked, wanted) {
		s.asked = append(s.asked, wanted)
	}
	if len(s.space.Wanted) < most && !slices.Contains(s.space.Wanted, wanted) {
		s.space.Wanted, s.space.ReadsInventory = append(s.space.Wanted, wanted), true
	}
}
