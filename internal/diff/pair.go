package diff

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// set is a side, loaded once as a whole to learn which policies it has.
type set struct {
	*load.Set
	engine string
	// loneTemplates are Gatekeeper templates without a constraint, by policy id.
	loneTemplates map[string]*policy.Source
	// config is from Kyverno's ConfigMap, if that is among the sources.
	config   *kyvernoconfig.Config
	warnings []policy.Diagnostic
}

func newLoader(engine string) *load.Loader {
	// A native policy without a binding is compared as if it were bound to deny.
	return load.Standard(load.Options{GatekeeperEngine: engine, Unbound: true})
}

func open(side Side) (*set, error) {
	loaded, err := newLoader(side.Engine).Load(side.Sources)
	config, warnings, configErr := kyvernoconfig.Among(loaded.Inventory)
	s := &set{Set: loaded, engine: side.Engine, loneTemplates: map[string]*policy.Source{}, config: config, warnings: warnings}
	for _, source := range side.Sources {
		if gatekeeper.IsLoneTemplate(source, side.Sources) {
			s.loneTemplates[policy.NewPolicy(source).ID] = source
		}
	}
	for _, warning := range loaded.Warnings {
		// A lone template is given constraints here, so the warning that it has none does not hold.
		if !slices.ContainsFunc(side.Sources, func(source *policy.Source) bool {
			return source.Location == warning.Location && gatekeeper.IsLoneTemplate(source, side.Sources)
		}) {
			s.warnings = append(s.warnings, warning)
		}
	}
	return s, errors.Join(err, configErr)
}

func (s *set) ids() []string {
	var ids []string
	for _, rule := range s.Rules {
		if rule.Stage != policy.Expand {
			ids = append(ids, rule.Policy.ID)
		}
	}
	for id := range s.loneTemplates {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// pairUp pairs equal ids. Of the rest, a policy that was split is known by the
// prefix of its parts' ids, and a side's only policy goes with all of the other side.
func pairUp(old, updated []string) []Pair {
	var pairs []Pair
	for _, id := range old {
		if slices.Contains(updated, id) || slices.ContainsFunc(updated, func(part string) bool { return isPart(part, id) && !slices.Contains(old, part) }) {
			pairs = append(pairs, Pair{OldIDs: []string{id}})
		}
	}
	var added []string
	for _, id := range updated {
		// The pairs are sorted, so the last that fits has the longest id.
		owner := -1
		for i, pair := range pairs {
			if pair.OldIDs[0] == id || isPart(id, pair.OldIDs[0]) {
				owner = i
			}
		}
		if owner < 0 {
			added = append(added, id)
		} else {
			pairs[owner].NewIDs = append(pairs[owner].NewIDs, id)
		}
	}
	if len(pairs) == 0 && min(len(old), len(updated)) == 1 {
		return []Pair{{OldIDs: old, NewIDs: updated}}
	}
	for _, id := range old {
		if !slices.ContainsFunc(pairs, func(pair Pair) bool { return pair.OldIDs[0] == id }) {
			pairs = append(pairs, Pair{OldIDs: []string{id}})
		}
	}
	for _, id := range added {
		pairs = append(pairs, Pair{NewIDs: []string{id}})
	}
	slices.SortStableFunc(pairs, func(a, b Pair) int { return cmp.Compare(a.ID(), b.ID()) })
	return pairs
}

func isPart(id, whole string) bool { return strings.HasPrefix(id, whole+"-") }

func unpaired(pair Pair) Difference {
	difference := Difference{PolicyID: pair.ID(), Class: Match, Direction: Weaker, Ability: Counterpart, Summary: "no counterpart"}
	if len(pair.OldIDs) == 0 {
		difference.Direction, difference.Summary = Stricter, "only in the new set"
	}
	return difference
}
