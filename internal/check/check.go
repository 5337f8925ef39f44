// Package check decides objects from files as a cluster would, or those that one holds, on all cores.
package check

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Checker decides objects with one set of rules.
type Checker struct {
	Snapshot *engine.Snapshot
	Requests Requests
	// Timeout limits the time for one object.
	Timeout time.Duration
	// ProblemsOnly keeps no record of a pass or a skip. They are most of a large run's memory.
	ProblemsOnly bool
	// Progress, if set, is told how many objects are done, from several goroutines.
	Progress func(done, total int)
}

// Checked is all that was found about one object.
type Checked struct {
	Records []report.Record
	Changes []report.Change
	// Tally has an entry for each rule that matched, whether or not its record was kept.
	Tally    []Tallied
	Warnings []policy.Diagnostic

	stray stray
}

// Tallied is as much of a result as a summary needs.
type Tallied struct {
	Rule     *policy.Rule
	Decision policy.Decision
	Blocks   bool
}

// Input is an object, an AdmissionReview or a ready request, and where it was read.
type Input struct {
	Source *policy.Source
	// Request, if set, is decided in place of Source's object.
	Request *policy.Request
}

// Run returns what was found about each input, in order. Its error names the
// inputs that kube-apiserver could not have decoded; the others are still decided.
func (c *Checker) Run(ctx context.Context, inputs []Input) ([]Checked, error) {
	checked, errs := make([]Checked, len(inputs)), make([]error, len(inputs))
	var next, done atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			var verdict engine.Verdict
			for i := int(next.Add(1)) - 1; i < len(inputs) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				checked[i], errs[i] = c.decide(ctx, inputs[i], &verdict)
				if c.Progress != nil {
					c.Progress(int(done.Add(1)), len(inputs))
				}
			}
		})
	}
	workers.Wait()
	return checked, errors.Join(append(errs, ctx.Err())...)
}

// Mutated returns the object of an input as the mutating rules leave it, or nil if it cannot be decided, and its old object.
func (c *Checker) Mutated(ctx context.Context, input Input) (mutated, old doc.Object) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := c.Requests.For(input.Source, &policy.Build{}) // Run reports its faults.
	if request == nil {
		return nil, nil
	}
	return c.Snapshot.Run(ctx, request, policy.Mutate).Object, request.OldObject
}

func (c *Checker) decide(ctx context.Context, input Input, verdict *engine.Verdict) (Checked, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var build policy.Build
	request := input.Request
	if request == nil {
		if request = c.Requests.For(input.Source, &build); request == nil {
			return Checked{}, build.Err()
		}
	}
	request.Exhaustive = true
	checked := Checked{Warnings: build.Diagnostics, stray: strayOf(request)}
	resource := report.ResourceOf(request.Subject())

	c.Snapshot.RunInto(ctx, verdict, request, policy.Mutate)
	checked.add(verdict.Results, resource, input.Source, c.ProblemsOnly)
	if mutators := mutatorsOf(verdict.Results); len(mutators) > 0 {
		checked.Changes = append(checked.Changes, report.Change{
			Resource: resource, Source: input.Source.Location, Policies: mutators, Before: request.Object, After: verdict.Object,
		})
		mutated := verdict.Object
		if !c.Requests.Raw {
			// kube-apiserver decodes a patched object again, which gives an added container its defaults.
			var err error
			if mutated, _, err = defaults.Normalize(mutated, request.World.Cluster.Types()); err != nil {
				build.Errorf(input.Source, nil, "the object is invalid after mutation by %v: %v", mutators, err)
				return checked, build.Err()
			}
		}
		request = request.WithObject(mutated)
	}

	c.Snapshot.RunInto(ctx, verdict, request, policy.Validate, policy.Expand, policy.Generate, policy.Cleanup)
	checked.add(verdict.Results, resource, input.Source, c.ProblemsOnly)
	return checked, nil
}

func (c *Checked) add(results []policy.Result, resource report.Resource, source *policy.Source, problemsOnly bool) {
	c.Tally = slices.Grow(c.Tally, len(results))
	if !problemsOnly {
		c.Records = slices.Grow(c.Records, len(results))
	}
	for i := range results {
		result := &results[i]
		c.Tally = append(c.Tally, Tallied{Rule: result.Rule, Decision: result.Decision, Blocks: result.Blocks()})
		if !problemsOnly || result.Decision == policy.Violation || result.Decision == policy.Error {
			c.Records = append(c.Records, report.NewRecord(result, resource, source))
		}
		change := func(before, after doc.Object) {
			c.Changes = append(c.Changes, report.Change{
				Resource: report.ResourceOf(after), Source: source.Location, Policies: []string{result.Rule.Policy.ID}, Before: before, After: after,
			})
		}
		for _, object := range result.Generated {
			change(nil, object)
		}
		for _, target := range result.Targets {
			change(target.Before, target.After)
		}
	}
}

func mutatorsOf(results []policy.Result) []string {
	var ids []string
	for i := range results {
		if results[i].Patched != nil {
			ids = append(ids, results[i].Rule.Policy.ID)
		}
	}
	return slices.Compact(ids)
}
