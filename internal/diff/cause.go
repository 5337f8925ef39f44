package diff

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// cause is a shrunk witness. Two are the same cause if they show the same gap, on the
// same sort of request, through the same features.
type cause struct {
	observation
	class Class
	// features is empty where any request of that sort would do.
	features []trial.Feature
	// offline is why no cluster would show it.
	offline string
	fixture policy.Location
}

// lead is a gap, on an object that kube-apiserver takes or on one that it refuses.
type lead struct {
	gap   gap
	valid bool
}

// requestSort is what tells requests apart, their contents aside.
type requestSort struct {
	subject           *trial.Subject
	operation         policy.Operation
	subResource       string
	parametersMissing bool
}

func (s *search) sortOf(o observation) requestSort {
	return requestSort{o.trial.Subject, o.built.Request.Operation, o.built.Request.SubResource, s.parameters[o.trial.Parameters].missing}
}

// investigate shrinks a difference, unless a known cause accounts for it, and keeps it if it is new.
func (s *search) investigate(ctx context.Context, seen observation, fixture policy.Location) {
	// A cause that nearly every request shows must not use up the time in which a rare one would be found.
	const patience, maxCausesOfAGap = 12, 12
	lead := lead{seen.gap, seen.built.Refusal() == nil}
	futile := s.futile[lead]
	if futile > patience && s.random.IntN(futile*futile/patience) >= patience || s.explained(seen) || !s.repeatable(ctx, seen) {
		return
	}
	seen = s.shrink(ctx, seen)
	found := &cause{observation: seen, class: s.classify(seen), offline: s.whyOffline(ctx, seen), fixture: fixture}
	found.features = s.tellingFeatures(found)

	alike := 0
	for i, known := range s.causes {
		if known.gap != found.gap {
			continue
		}
		if s.sortOf(known.observation) == s.sortOf(seen) && slices.Equal(known.features, found.features) {
			s.futile[lead]++
			if cmp.Or(cmp.Compare(min(len(found.offline), 1), min(len(known.offline), 1)), cmp.Compare(found.trial.Size(), known.trial.Size())) < 0 {
				found.fixture = cmp.Or(found.fixture, known.fixture)
				s.causes[i] = found
			}
			return
		}
		if known.offline == "" || found.offline != "" {
			alike++
		}
	}
	if alike >= maxCausesOfAGap || found.offline != "" && alike > 0 {
		s.futile[lead]++
		return
	}
	s.causes = append(s.causes, found)
}

// shrink returns the simplest trial that has the same gap, and that a cluster takes if it takes this one.
func (s *search) shrink(ctx context.Context, seen observation) observation {
	s.space.Shrink(seen.trial, func(simpler trial.Trial) bool {
		key := simpler.Key()
		if known, tried := s.gaps[key]; tried && known != seen.gap {
			s.requests++
			return false
		}
		again, ok := s.observe(ctx, simpler)
		if !ok {
			return false
		}
		if s.gaps[key] = again.gap; again.gap != seen.gap || seen.built.Refusal() == nil && again.built.Refusal() != nil {
			return false
		}
		seen = again
		return true
	})
	return seen
}

// explained reports whether the trial has all the features of a known cause of its gap.
func (s *search) explained(seen observation) bool {
	features := s.space.Features(seen.trial, s.oneSided)
	return slices.ContainsFunc(s.causes, func(known *cause) bool {
		if known.gap != seen.gap || known.offline != "" && seen.built.Refusal() == nil {
			return false
		}
		if len(known.features) == 0 {
			return known.class != Decision && s.sortOf(known.observation) == s.sortOf(seen)
		}
		return s.sortOf(known.observation).parametersMissing == s.sortOf(seen).parametersMissing && !slices.ContainsFunc(known.features, func(needed trial.Feature) bool {
			return !slices.ContainsFunc(features, func(f trial.Feature) bool { return f == needed || f.Lowered() == needed })
		})
	})
}

// repeatable is false of a difference that comes from a policy's own randomness.
func (s *search) repeatable(ctx context.Context, seen observation) bool {
	again, _ := s.observe(ctx, seen.trial)
	return between(seen.old, again.old, &s.options).about == 0 && between(seen.new, again.new, &s.options).about == 0
}

// oneSided reports whether only one side mentions a constant, which makes it a cause of its own.
func (s *search) oneSided(constant any) bool {
	return s.oldHints.Has(constant) != s.newHints.Has(constant)
}

// tellingFeatures leaves out what only serves to make one side object, where the difference lies elsewhere.
func (s *search) tellingFeatures(c *cause) []trial.Feature {
	features := s.space.Features(c.trial, s.oneSided)
	switch sort := s.sortOf(c.observation); {
	case c.gap.about == aboutWording, sort.parametersMissing:
		return nil
	case c.class == Match, c.class == Action, sort.operation != sort.subject.Operations[0] && c.trial.Tree[trial.OldObject] == nil && sort.subResource == "":
		return slices.DeleteFunc(features, func(f trial.Feature) bool {
			return strings.HasPrefix(f.Path, trial.Object+".") && !strings.HasPrefix(f.Path, trial.Object+".metadata.")
		})
	default:
		return features
	}
}

func (s *search) classify(seen observation) Class {
	tree := seen.trial.Tree
	lacks := func(a Answer) bool {
		return a.Reason == policy.ParameterMissing || a.Reason == policy.DependencyUnavailable
	}
	switch {
	case seen.gap.about == aboutAction, seen.old.Reason == policy.Excepted, seen.new.Reason == policy.Excepted:
		return Action
	case seen.gap.about == aboutWording:
		return Evidence
	case !seen.old.matched || !seen.new.matched:
		return Match
	case lacks(seen.old), lacks(seen.new), s.sortOf(seen).parametersMissing, tree[trial.Inventory] != nil, tree[trial.Namespace] != nil:
		return Data
	default:
		return Decision
	}
}

func (s *search) whyOffline(ctx context.Context, seen observation) string {
	if seen.built.Refusal() != nil {
		return "kube-apiserver refuses it: " + seen.built.Refusal().Error()
	}
	if s.builder.Raw {
		defaulting := s.builder
		defaulting.Raw = false
		if again, _ := s.observeWith(ctx, defaulting, seen.trial); again.gap.about == 0 {
			return "the sides agree once it has kube-apiserver's defaults"
		}
	}
	return ""
}

// differences lists the causes: weaker before stricter, and those that a cluster would show first.
func (s *search) differences() (differences []Difference, unlisted int) {
	for _, c := range s.causes {
		switch {
		case c.offline != "" && slices.ContainsFunc(s.causes, func(other *cause) bool { return other.gap == c.gap && other.offline == "" }):
			// It adds nothing to the one that a cluster shows.
		case c.built.Refusal() != nil && c.fixture.File == "" && s.actedOnValid && !s.options.Invalid:
			// A rewrite may rely on the server's validation, so nearly every pair has some of these.
			unlisted++
		default:
			differences = append(differences, s.describe(c))
		}
	}
	slices.SortStableFunc(differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(min(len(a.Because), 1), min(len(b.Because), 1)), cmp.Compare(b.Direction, a.Direction),
			cmp.Compare(a.Class, b.Class), cmp.Compare(len(a.Summary), len(b.Summary)))
	})
	return differences, unlisted
}

func (s *search) describe(c *cause) Difference {
	request, parameters := &c.built.Request, s.parameters[c.trial.Parameters]
	witness := &Witness{
		Operation: request.Operation, SubResource: request.SubResource, Object: c.built.Object, OldObject: c.built.OldObject,
		Parameters: parameters.invented, ParametersMissing: parameters.missing, OfflineOnly: c.offline != "", Because: c.offline, Fixture: c.fixture, Requester: request.User,
	}
	if c.trial.Tree[trial.User] != nil {
		witness.User = &request.User
	}
	// A bare Namespace goes without saying, unless a rule reads it.
	witness.Inventory = slices.DeleteFunc(slices.Clone(c.built.Inventory), func(object doc.Object) bool {
		return kube.IsNamespace(kube.KindOf(object)) && kube.Name(object) == request.Namespace && c.trial.Tree[trial.Namespace] == nil &&
			!s.space.Hints.Words["namespaceObject"] && !s.space.Hints.Words["namespaceSelector"]
	})
	witness.Inventory = append(witness.Inventory, admissible.Prerequisites(c.built.Object)...)

	summary := fmt.Sprintf("%s with %s", request.Kind.Kind, c.trial.Describe())
	if request.Operation != policy.Create || request.SubResource != "" {
		summary = strings.TrimSpace(string(request.Operation)+" "+request.SubResource) + " of " + summary
	}
	if parameters.missing {
		summary += ", without parameters"
	}
	switch c.gap.about {
	case aboutObjects:
		summary += "; the results differ at " + c.gap.places
	case aboutWording:
		summary += fmt.Sprintf("; %q becomes %q", c.old.Message, c.new.Message)
	default:
	}
	return Difference{Class: c.class, Direction: direction(c.old, c.new), Old: c.old, New: c.new, Witness: witness, Summary: summary}
}
