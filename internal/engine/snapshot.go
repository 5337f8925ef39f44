// Package engine runs compiled rules on requests. It knows no policy language.
package engine

import (
	"cmp"
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Snapshot is an immutable, indexed set of rules.
type Snapshot struct {
	stages [policy.Cleanup + 1]index
	header *doc.Selection
	cache  *Cache
}

// New indexes rules. Within a stage they run in the order given.
func New(rules []*policy.Rule) *Snapshot { return NewCached(rules, nil) }

// NewCached is [New] with a decision cache, which may be nil and may outlive the snapshot.
func NewCached(rules []*policy.Rule, cache *Cache) *Snapshot {
	s := &Snapshot{header: headerFields(), cache: cache}
	// Rules that share a selection share its union with the header too.
	withHeader := map[*doc.Selection]*doc.Selection{}
	for _, rule := range rules {
		read := rule.Reads.Fields
		if _, known := withHeader[read]; !known {
			withHeader[read] = read.Union(s.header)
		}
		s.stages[rule.Stage].add(rule, withHeader[read])
	}
	return s
}

// Verdict is all that the rules said of one request.
type Verdict struct {
	// Results are those of the rules that matched, in the order in which they ran.
	Results []policy.Result
	// Object is the request's object after mutation.
	Object doc.Object
	// Implied are the objects that expansion made, after their own mutation.
	Implied []doc.Object
}

// Denied reports whether any result blocks the request.
func (v *Verdict) Denied() bool {
	for i := range v.Results {
		if v.Results[i].Blocks() {
			return true
		}
	}
	return false
}

// Run decides request in the given stages, in that order. With none it runs all.
// If ctx has no deadline, the request has [policy.RequestTimeout].
func (s *Snapshot) Run(ctx context.Context, request *policy.Request, stages ...policy.Stage) Verdict {
	if _, limited := ctx.Deadline(); !limited {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, policy.RequestTimeout)
		defer cancel()
	}
	var verdict Verdict
	s.RunInto(ctx, &verdict, request, stages...)
	return verdict
}

// RunInto is [Snapshot.Run] for callers that reuse a verdict's memory and set their own deadline.
func (s *Snapshot) RunInto(ctx context.Context, verdict *Verdict, request *policy.Request, stages ...policy.Stage) {
	if len(stages) == 0 {
		stages = []policy.Stage{policy.Mutate, policy.Validate, policy.Expand, policy.Generate, policy.Cleanup}
	}
	*verdict = Verdict{Results: verdict.Results[:0]}
	r := run{Snapshot: s, verdict: verdict, request: request}
	for _, stage := range stages {
		switch stage {
		case policy.Mutate:
			r.mutate(ctx)
		case policy.Expand:
			r.expand(ctx, 0)
		default:
			r.stage(ctx, stage)
		}
	}
	verdict.Object = r.request.Object
}

// Fields returns the part of request's objects that the rules of stages can read.
// It needs only the request's kinds, resources and namespace.
func (s *Snapshot) Fields(request *policy.Request, stages ...policy.Stage) *doc.Selection {
	var fields *doc.Selection
	first := true
	for _, stage := range stages {
		for _, b := range s.stages[stage].buckets(request) {
			switch {
			case b == nil:
			case stage != policy.Validate:
				// The other stages pass the object on, or parts of it.
				return nil
			case first:
				fields, first = b.fields, false
			default:
				fields = fields.Union(b.fields)
			}
		}
	}
	if first {
		return s.header
	}
	return fields
}

// run is one request's way through a snapshot.
type run struct {
	*Snapshot
	verdict *Verdict
	// request is replaced whenever a rule mutates the object.
	request *policy.Request
}

// stage runs each of the stage's rules once.
func (r *run) stage(ctx context.Context, stage policy.Stage) {
	x := &r.stages[stage]
	var finished []ruleGroup
	// Kyverno's webhook runs the rules that deny apart from those that audit.
	apart := stage == policy.Validate && r.request.Origin == policy.Admission
	for _, position := range x.candidates(r.request) {
		rule := x.rules[position]
		group := ruleGroup{policy: rule.Policy}
		if !r.offers(rule) || !apart && slices.Contains(finished, group) {
			continue
		}
		outcome := r.evaluate(ctx, rule)
		group.denies = apart && cmp.Or(outcome.Action, rule.Action) == policy.ActionDeny
		if outcome.Decision == policy.NoMatch || slices.Contains(finished, group) {
			continue
		}
		r.verdict.Results = append(r.verdict.Results, policy.NewResult(rule, outcome))
		if rule.Policy.FirstRuleOnly && (outcome.Decision == policy.Allow || outcome.Decision == policy.Violation) {
			finished = append(finished, group)
		}
	}
}

// ruleGroup is the rules of which [policy.Policy.FirstRuleOnly] lets one apply.
type ruleGroup struct {
	policy *policy.Policy
	denies bool
}

func (r *run) offers(rule *policy.Rule) bool {
	return coversOperation(rule, r.request.Operation) && (rule.SeesImplied || !r.request.Implied || rule.Stage == policy.Expand)
}

// evaluate runs one rule and lets later rules see its mutation.
func (r *run) evaluate(ctx context.Context, rule *policy.Rule) policy.Outcome {
	if r.cache != nil && rule.Reads.Cacheable && rule.Stage == policy.Validate {
		return r.cache.evaluate(ctx, rule, r.request, rule.Reads.Fields.Union(r.header))
	}
	outcome := evaluateSafely(ctx, rule, r.request)
	if outcome.Patched != nil && rule.Stage == policy.Mutate {
		r.request = r.request.WithObject(outcome.Patched)
	}
	return outcome
}
