package diff

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/policy"
)

// construct is for a policy that small changes have not made act, because it wants several things at
// once. It builds requests that meet a whole filter and have every field, and supplies what they look up.
func (s *search) construct(ctx context.Context) {
	const mostSubjects, mostAims, mostPioneers, mostRequests = 3, 4, 12, 300
	var starts []trial.Trial
	for _, subject := range s.space.Tried[:min(len(s.space.Tried), mostSubjects)] {
		starts = append(starts, s.space.Filled(subject)...)
	}
	starts = append(starts, s.pioneers[:min(len(s.pioneers), mostPioneers)]...)
	var aimed []trial.Trial
	for _, aim := range s.oldHints.Aims[:min(len(s.oldHints.Aims), mostAims)] {
		for _, start := range starts {
			aimed = append(aimed, start.Aimed(aim))
		}
	}
	left := mostRequests
	try := func(t trial.Trial) {
		if left--; left >= 0 && ctx.Err() == nil && !s.old.acted {
			s.explore(ctx, t, policy.Location{})
			// The rest of the search should mostly start from what got through.
			if s.old.acted {
				s.pioneers, s.parents = append(s.pioneers, t), append(s.parents, slices.Repeat([]trial.Trial{t}, 1+len(s.parents)/2)...)
			}
		}
	}
	for _, start := range slices.Concat(aimed, starts) {
		s.asked = nil
		try(start)
		if asked := slices.Clone(s.asked); len(asked) > 0 {
			for _, filling := range s.space.Fillings() {
				try(s.space.Supplied(start, asked, filling))
			}
		}
	}
	for _, start := range s.space.Filled(s.space.Tried[0])[1:] {
		for _, filling := range s.space.Fillings() {
			try(s.space.Uniform(start, filling))
		}
	}
}
