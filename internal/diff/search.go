package diff

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// maxParentSize keeps trials that have grown large without reaching anything new from breeding.
	maxParentSize = 40
	maxQueued     = 500
	// requestTimeout stops a rule that a made-up request sends into a long loop.
	requestTimeout = 10 * time.Second
)

// search is the comparison of one pair. It keeps each trial that takes a new combination
// of branches and makes the next trials by changing those.
type search struct {
	old, new           *member
	options            Options
	oldHints, newHints *hints.Hints
	space              *trial.Space
	builder            trial.Builder
	setting            setting
	parameters         []parameterSet
	random             *rand.Rand

	requests int
	// seen has each combination of branches, and whether an object that a cluster takes has reached it.
	seen map[uint64]bool
	// Small changes and shrinking keep arriving at the same trials, which need not run again:
	// agreed are those that were explored without a gap, and gaps has what each step of shrinking showed.
	agreed map[trial.Key]bool
	gaps   map[trial.Key]gap
	// pioneers were the first to take some branch; parents, to take some combination.
	pioneers, parents []trial.Trial
	// queued are tried in turn with the random changes; edges are those whose neighbours were queued.
	queued []trial.Trial
	edges  map[outcomeAt]bool
	causes []*cause
	// asked are the latest look-ups, since construct last emptied the list.
	asked []trial.Wanted
	// futile counts, for each lead, the trials that shrank to a cause already known.
	futile map[lead]int
	// actedOnValid is false while the policies have acted only on objects that kube-apiserver refuses.
	actedOnValid bool
	// carried says that a violation has been tried under every filter.
	carried bool
}

type outcomeAt struct {
	edge     trial.Edge
	decision policy.Decision
}

// observation is what both sides made of a trial.
type observation struct {
	trial    trial.Trial
	built    trial.Built
	old, new Answer
	gap      gap
}

func (s *search) run(ctx context.Context) {
	for _, fixture := range s.options.Fixtures {
		s.explore(ctx, fixture.trial(s.space.Subjects), fixture.Location)
	}
	elsewhere := slices.Compact(slices.Sorted(slices.Values(append(s.old.namespaces(), s.new.namespaces()...))))
	elsewhere = slices.DeleteFunc(elsewhere, func(namespace string) bool { return namespace == s.setting.namespace })
	for parameters := range s.parameters {
		for _, subject := range s.space.Tried {
			first := subject.First()
			first.Parameters = parameters
			if s.options.Budget > 0 {
				s.pioneers = append(s.pioneers, first)
				s.explore(ctx, first, policy.Location{})
				for _, namespace := range elsewhere {
					there := first.Aimed(hints.Aim{Metadata: doc.Object{"namespace": namespace}})
					s.pioneers = append(s.pioneers, there)
					s.explore(ctx, there, policy.Location{})
				}
			}
		}
	}
	for i := 0; i < s.options.Budget && ctx.Err() == nil; i++ {
		if i == s.options.Budget/4 && !s.old.acted {
			s.construct(ctx)
		}
		var next trial.Trial
		if len(s.queued) > 0 && i%3 == 0 {
			next, s.queued = s.queued[0], s.queued[1:]
		} else {
			next = s.space.Mutate(s.random, s.parent(), s.parent())
		}
		if key := next.Key(); s.agreed[key] {
			s.requests++
		} else if s.explore(ctx, next, policy.Location{}) {
			s.agreed[key] = true
		}
	}
}

// queueEdges queues the neighbours of each constant that a trial is the first to hold with
// its outcome. Those of a trial that passes go first: nothing else in it hides a difference.
func (s *search) queueEdges(seen observation) {
	passes := seen.old.matched && !seen.old.objects() && !seen.new.objects()
	s.space.Edges(seen.trial, func(edge trial.Edge, beside func() []trial.Trial) {
		key := outcomeAt{edge, seen.old.Decision}
		if s.edges[key] {
			return
		}
		if s.edges[key] = true; passes {
			s.queued = append(beside(), s.queued[:min(len(s.queued), maxQueued)]...)
		} else if len(s.queued) < maxQueued {
			s.queued = append(s.queued, beside()...)
		}
	})
}

// parent prefers the first subject: what is true of a Pod can be carried to its controllers later.
func (s *search) parent() trial.Trial {
	var chosen trial.Trial
	for range 3 {
		from := s.pioneers
		if len(s.parents) > 0 && s.random.IntN(3) > 0 {
			from = s.parents
		}
		if chosen = from[s.random.IntN(len(from))]; chosen.Subject == s.space.Tried[0] {
			break
		}
	}
	return chosen
}

// explore runs a trial and follows up on what it shows. It reports whether both sides answered alike.
func (s *search) explore(ctx context.Context, t trial.Trial, fixture policy.Location) (agreed bool) {
	seen, ok := s.observe(ctx, t)
	if !ok {
		return false
	}
	signature := s.old.branches.signature + 31*s.new.branches.signature + hashOf(fmt.Sprint(t.Parameters, t.Operation, len(s.space.Wanted) > 0 && len(seen.built.Inventory) > 1,
		seen.old.Decision, seen.new.Decision, seen.old.matched, seen.new.matched, seen.old.gist(), seen.new.gist()))
	if s.old.branches.grew || s.new.branches.grew {
		s.pioneers = append(s.pioneers, t)
	}
	// A combination is worth a second parent if its first was an object that no cluster takes.
	if valid, known := s.seen[signature]; !valid && t.Size() <= maxParentSize && (!known || seen.built.Refusal() == nil) {
		s.seen[signature], s.parents = seen.built.Refusal() == nil, append(s.parents, t)
	}
	if !s.carried && s.options.Budget > 0 && seen.old.Decision == policy.Violation && seen.built.Refusal() == nil {
		s.carried = true
		s.carry(ctx, t)
	}
	if seen.gap.about != 0 {
		s.investigate(ctx, seen, fixture)
	} else if t.Subject == s.space.Tried[0] && t.Operation == t.Subject.Operations[0] {
		s.queueEdges(seen)
	}
	return seen.gap.about == 0
}

// observe runs both sides on a trial. It fails for one that is not even a well-typed object.
func (s *search) observe(ctx context.Context, t trial.Trial) (observation, bool) {
	return s.observeWith(ctx, s.builder, t)
}

func (s *search) observeWith(ctx context.Context, builder trial.Builder, t trial.Trial) (observation, bool) {
	built, err := builder.Build(t)
	if err != nil {
		return observation{}, false
	}
	s.requests++
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	seen, missing := observation{trial: t, built: built}, s.parameters[t.Parameters].missing
	situation := situationOf(built.Inventory, missing)
	decide := func(m *member) Answer {
		world := m.world(&s.setting, situation)
		answer := m.decide(ctx, built.Request, world, t.Parameters)
		if s.space.Hints.Words["random"] && answer.changes() {
			return answer.steady(m.decide(ctx, built.Request, world, t.Parameters))
		}
		return answer
	}
	seen.old, seen.new = decide(s.old), decide(s.new)
	seen.gap = between(seen.old, seen.new, &s.options)
	s.actedOnValid = s.actedOnValid || (seen.old.acts() || seen.new.acts()) && built.Refusal() == nil
	return seen, true
}

// inconclusive says which side never showed what it is for.
func (s *search) inconclusive() string {
	for i, m := range []*member{s.old, s.new} {
		side := []string{"old", "new"}[i]
		switch {
		case !m.matched:
			return "no request matched the " + side + " policy"
		case m.blind && (s.setting.registries == nil || !m.acted):
			return "the " + side + " policy reads an image registry; give --registry, and objects with real images"
		case !m.acted && m.lastError != "":
			return "no request made the " + side + " policy act; it failed with: " + m.lastError
		case !m.acted:
			return "no request made the " + side + " policy object or change anything"
		}
	}
	return ""
}
