package load

import "sanmon.dev/sanmon/internal/policy"

// Unit is documents that compiled together, the main one first, and their rules.
type Unit struct {
	Sources []*policy.Source
	Rules   []*policy.Rule
}

// Units returns the units that compiled, those without rules too.
func (s *Set) Units() []Unit {
	units := make([]Unit, len(s.units))
	for i, unit := range s.units {
		units[i] = Unit{Sources: unit.sources, Rules: unit.rules}
	}
	return units
}
