// Package diff looks for requests that two policies, or two sets, decide differently.
//
// It runs the same compiled rules as the webhook on requests that it makes up, steered by
// the branches that they reach. It samples, so it can find a difference but never rule one out.
package diff

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// DefaultBudget is how many requests are made up for a pair of policies.
const DefaultBudget = 12000

// Side is the old or the new policies.
type Side struct {
	// Sources are the policies, and the inventory that only this side has.
	Sources []*policy.Source
	// Engine picks one half of a Gatekeeper template that has both.
	Engine string
}

// Options steer a comparison. The same options give the same report.
type Options struct {
	Seed uint64
	// Budget is the number of requests to make up for each pair, beside the fixtures, shrinking
	// and up to a few hundred that are constructed for a policy which does not act.
	Budget   int
	Fixtures []Fixture
	// Inventory exists for both sides.
	Inventory []doc.Object
	// Namespace is that of objects which name none; "default" if empty. A namespaced policy puts them in its own.
	Namespace string
	// Raw decides objects without kube-apiserver's defaults.
	Raw bool
	// Invalid also lists the differences that show only on made-up objects which kube-apiserver refuses.
	Invalid bool
	// Reasons and Messages also compare those of two violations.
	Reasons, Messages bool
	// Registries, if set, are asked about the images of the fixtures.
	Registries policy.Registries
	// Progress, if set, is told how many of the pairs are done, from several goroutines.
	Progress func(done, total int)
}

// Report is the outcome of a comparison.
type Report struct {
	Pairs    []Pair              `json:"policies"`
	Warnings []policy.Diagnostic `json:"-"`
}

// Pair is a policy and its counterparts.
type Pair struct {
	// OldIDs or NewIDs is empty for a policy that has no counterpart.
	OldIDs      []string     `json:"oldIds,omitempty"`
	NewIDs      []string     `json:"newIds,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
	// Requests counts those that were tried on both sides, repeats and shrinking included.
	Requests int      `json:"requests"`
	Old      Coverage `json:"oldCoverage"`
	New      Coverage `json:"newCoverage"`
	// Unlisted counts the differences that [Options.Invalid] would add.
	Unlisted int `json:"unlisted,omitempty"`
	// Inconclusive, if set, says why finding no difference in requests would mean nothing.
	Inconclusive string `json:"inconclusive,omitempty"`
	// Matched says that the old side saw some request, and Disarmed that it acted and the new one never did.
	Matched, Disarmed bool `json:"-"`
}

// ID names the pair by its old policy, if it has one.
func (p Pair) ID() string { return slices.Concat(p.OldIDs, p.NewIDs)[0] }

// Coverage counts branches: each condition in a policy has two.
type Coverage struct {
	Reached  int `json:"reached"`
	Branches int `json:"branches"`
}

// Compare pairs the policies of two sides and searches each pair. The error is for policies that do not load.
func Compare(ctx context.Context, old, updated Side, options Options) (*Report, error) {
	oldSet, oldErr := open(old)
	newSet, newErr := open(updated)
	if err := errors.Join(oldErr, newErr); err != nil {
		return nil, err
	}
	report := &Report{Pairs: pairUp(oldSet.ids(), newSet.ids()), Warnings: slices.Concat(oldSet.warnings, newSet.warnings)}
	// Both sides see one moment, or a rule that reads the clock would differ from itself.
	now := time.Now().Truncate(time.Hour)
	options.Registries = sampled(options.Registries, options.Fixtures)
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range report.Pairs {
		group.Go(func() error {
			err := comparePair(ctx, &report.Pairs[i], oldSet, newSet, options, now)
			if options.Progress != nil {
				options.Progress(int(done.Add(1)), len(report.Pairs))
			}
			return err
		})
	}
	return report, group.Wait()
}

func comparePair(ctx context.Context, pair *Pair, oldSet, newSet *set, options Options, now time.Time) error {
	if len(pair.OldIDs) == 0 || len(pair.NewIDs) == 0 {
		pair.Differences = []Difference{unpaired(*pair)}
		return nil
	}
	s, err := newSearch(oldSet.member(pair.OldIDs), newSet.member(pair.NewIDs), options, now)
	if err != nil {
		return err
	}
	s.run(ctx)
	pair.Differences, pair.Unlisted = s.differences()
	pair.Differences = append(pair.Differences, lostAbilities(s.old, s.new, pair.Differences)...)
	for i := range pair.Differences {
		pair.Differences[i].PolicyID = pair.ID()
	}
	pair.Requests, pair.Old, pair.New, pair.Inconclusive = s.requests, s.old.branches.coverage(), s.new.branches.coverage(), s.inconclusive()
	pair.Matched, pair.Disarmed = s.old.matched, s.old.acted && !s.new.acted
	return ctx.Err()
}
