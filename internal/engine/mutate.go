package engine

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// mutate runs every mutating rule once, then again those that asked for it.
// A rule keeps one result however often it runs.
func (r *run) mutate(ctx context.Context) {
	first, original := len(r.verdict.Results), r.request.Object
	r.stage(ctx, policy.Mutate)
	if r.request.Object == nil || doc.Equal(original, r.request.Object) {
		return
	}
	r.reinvoke(ctx, first)
	r.settle(ctx, first)
}

// reinvoke gives the OnceMore and AfterAnyChange rules their second run on an object that has changed.
func (r *run) reinvoke(ctx context.Context, first int) {
	lastChange := first
	for i := first; i < len(r.verdict.Results); i++ {
		if r.verdict.Results[i].Patched != nil {
			lastChange = i
		}
	}
	changed := false
	for i := first; i < len(r.verdict.Results); i++ {
		result := &r.verdict.Results[i]
		heldBack := result.Decision == policy.Skip && result.Message != ""
		if rule := result.Rule; rule.Repeat == policy.OnceMore && (i < lastChange || changed) || rule.Repeat == policy.AfterAnyChange && !heldBack {
			changed = r.rerun(ctx, first, rule) || changed
		}
	}
}

// settle runs the UntilStable rules until a whole pass leaves the object as it was.
func (r *run) settle(ctx context.Context, first int) {
	x := &r.stages[policy.Mutate]
	var rules []*policy.Rule
	for _, position := range x.candidates(r.request) {
		if rule := x.rules[position]; rule.Repeat == policy.UntilStable && r.offers(rule) {
			rules = append(rules, rule)
		}
	}
	var restless *policy.Rule
	// They get one pass more than there are of them. The first has run, but does not count if another family has changed the object.
	passes := len(rules)
	if passes > 0 && slices.ContainsFunc(r.verdict.Results[first:], func(result policy.Result) bool {
		return result.Patched != nil && result.Rule.Repeat != policy.UntilStable
	}) {
		passes++
	}
	for range passes {
		before := r.request.Object
		for _, rule := range rules {
			if r.rerun(ctx, first, rule) {
				restless = rule
			}
		}
		if doc.Equal(before, r.request.Object) {
			return
		}
	}
	if restless != nil {
		r.amend(first, restless, policy.Failed(fmt.Errorf("mutation not converging after %d passes: %w", len(rules)+1, policy.ErrBudget)))
	}
}

// rerun evaluates rule again and reports whether it changed the object.
func (r *run) rerun(ctx context.Context, first int, rule *policy.Rule) bool {
	outcome := r.evaluate(ctx, rule)
	if outcome.Patched != nil || outcome.Decision == policy.Error {
		r.amend(first, rule, outcome)
	}
	return outcome.Patched != nil
}

// amend replaces rule's result, unless that is an error, which stands.
func (r *run) amend(first int, rule *policy.Rule, outcome policy.Outcome) {
	for i := first; i < len(r.verdict.Results); i++ {
		if earlier := &r.verdict.Results[i]; earlier.Rule == rule {
			if earlier.Decision != policy.Error {
				*earlier = policy.NewResult(rule, outcome)
			}
			return
		}
	}
	r.verdict.Results = append(r.verdict.Results, policy.NewResult(rule, outcome))
}
