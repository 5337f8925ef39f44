package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

// Status is who does what for one policy. Scripts rely on its JSON keys.
type Status struct {
	PolicyID string `json:"policyId"`
	Revision string `json:"revision,omitempty"`
	Deny     []Duty `json:"deny"`
	Observe  []Duty `json:"observe"`
	// Other are the implementations that only mutate, generate or clean up.
	Other     []Duty   `json:"other,omitempty"`
	Scan      []string `json:"scan"`
	WrittenBy []string `json:"writtenBy"`
	// Step is the last that was done, and Unfinished one that was interrupted since.
	Step       state.Step `json:"step,omitempty"`
	Unfinished state.Step `json:"unfinished,omitempty"`
	Problem    string     `json:"problem,omitempty"`
	Next       string     `json:"next,omitempty"`
}

// Duty is an implementation, as language/name, and the programs that run it.
type Duty struct {
	Policy string   `json:"policy"`
	RunBy  []string `json:"runBy,omitempty"`
}

// Statuses returns those of the policies with some ids, or of all. It needs no freeze.
func (s *Session) Statuses(ctx context.Context, ids []string) (statuses []Status, err error) {
	r := &run{Session: s}
	if r.baseline, err = s.Dir.Baseline(); err != nil && !errors.Is(err, state.ErrNotFrozen) {
		return nil, err
	}
	if err := r.read(ctx); err != nil {
		return nil, err
	}
	if r.baseline == nil {
		r.baseline = &state.Baseline{}
	}
	scanners, err := r.cluster.Scanners(ctx)
	if err != nil {
		return nil, err
	}
	known := r.ids()
	if len(ids) == 0 {
		if ids = known; len(ids) == 0 {
			return nil, fmt.Errorf("%w in the cluster", ErrEmpty)
		}
	}
	for _, id := range ids {
		if !slices.Contains(known, id) {
			return nil, fmt.Errorf("there is no policy %q%s", id, policy.Suggest(id, known))
		}
		focused := r.about(id)
		status := focused.status()
		status.Scan = append([]string{}, census.Names(scanners.Of(focused.implementations()))...)
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// ids returns those of the policies that the cluster has, or has lost since the freeze.
func (r *run) ids() []string {
	ids, unclaimed := r.migrated(), r.cluster.All
	for _, id := range ids {
		unclaimed = unclaimed.Without(r.about(id).implementations())
	}
	for _, i := range unclaimed {
		ids = append(ids, i.ID)
	}
	for _, frozen := range r.baseline.Policies {
		if frozen.Denies && len(r.cluster.All.Named(frozen.Objects)) == 0 {
			ids = append(ids, frozen.ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// implementations returns both sides, and whatever else has the policy's id.
func (r *run) implementations() census.Side {
	if r.progress.Old == nil {
		return r.cluster.ByID(r.id)
	}
	old, updated := r.sides()
	sides := slices.Concat(updated, old)
	return append(sides, r.cluster.ByID(r.id).Without(sides)...)
}

func (r *run) status() Status {
	all := r.implementations()
	status := Status{PolicyID: r.id, Deny: []Duty{}, Observe: []Duty{}, WrittenBy: append([]string{}, all.Writers()...), Unfinished: r.progress.Unfinished}
	denying := r.cluster.Denying(all)
	for _, i := range all {
		switch {
		case slices.Contains(denying, i):
			status.Deny = append(status.Deny, Duty{i.String(), r.cluster.Deniers(i)})
		case !i.Validates():
			status.Other = append(status.Other, Duty{Policy: i.String()})
		case !i.Denies():
			status.Observe = append(status.Observe, Duty{i.String(), r.cluster.Runners(i)})
		}
	}
	if status.Revision = denying.Revision(); status.Revision == "" {
		status.Revision = all.Revision()
	}
	if r.progress.Old != nil {
		status.Step, status.Next = r.progress.Last, r.next()
	}
	status.Problem = r.problem(all, denying)
	return status
}

func (r *run) problem(all, denying census.Side) string {
	// The parts of a policy that was split are in one language, or on one side, and count as one denier.
	var deniers []string
	old, updated := r.sides()
	twice := false
	for _, i := range denying {
		party := census.Language(i.Main)
		if r.progress.Old != nil && slices.Contains(old, i) {
			party = "old"
		} else if slices.Contains(updated, i) {
			party = "new"
		}
		deniers, twice = append(deniers, party), twice || len(r.cluster.Deniers(i)) > 1
	}
	slices.Sort(deniers)
	switch unheard := all.Where((*census.Implementation).Denies).Without(denying); {
	case twice || len(slices.Compact(deniers)) > 1:
		var ways []string
		for _, i := range denying {
			ways = append(ways, fmt.Sprintf("%s by %s", i, strings.Join(r.cluster.Deniers(i), " and by ")))
		}
		return "two deniers: " + strings.Join(ways, ", ")
	case len(denying) == 0 && len(unheard) > 0:
		return fmt.Sprintf("no denier: %s is set to deny, but no webhook is sent what it matches", unheard)
	case len(denying) == 0 && r.isMeantToDeny():
		return "no denier: it denied before, and nothing is set to now"
	}
	if r.progress.Last == state.Retire && r.progress.Unfinished == "" {
		if retired, err := r.savedForm(state.Old); err == nil && len(r.cameBack(retired)) > 0 {
			return describeReturn(r.cameBack(retired)[0])
		}
	}
	return ""
}

func (r *run) isMeantToDeny() bool {
	if r.progress.Old == nil {
		// Its id changes when a namesake goes. One that was not frozen did not deny.
		return slices.ContainsFunc(r.baseline.Policies, func(frozen state.Frozen) bool {
			return frozen.Denies && (frozen.ID == r.id || len(r.implementations().Named(frozen.Objects)) > 0)
		})
	}
	old, _ := r.savedForm(state.Old) // Nor did one whose file is lost, for all that is known.
	return old.side.Denies()
}
