package kyverno

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// rule is what every kind of rule does before its own work: match, context, preconditions.
type rule struct {
	policy          *policy.Policy
	name            string
	matchConditions validation.Conditions
	// onlyKinds and exceptKinds narrow a validation to the kinds for which autogen does, or does not, run.
	onlyKinds, exceptKinds []string
	match, exclude         *filter.Block
	// siblings is set if match names a subresource. It holds the match of each of the policy's rules in this stage.
	siblings []*filter.Block
	// skipsDelete is set for the rules that Kyverno's webhook does not run on a DELETE.
	skipsDelete bool
	gate
	exceptions []*exception
	action     action
	properties properties
}

// action is the validate, mutate or generate block of a rule.
type action interface {
	apply(r *rule, s *scope.Scope) policy.Outcome
}

func (r *rule) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	s := scope.Begin(ctx, request, r.policy.Name, r.name)
	if matches, err := r.applies(s); err != nil {
		return policy.Failed(err)
	} else if !matches {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	if r.properties != nil {
		return r.properties.addTo(r.action.apply(r, s), s)
	}
	return r.action.apply(r, s)
}

func (r *rule) applies(s *scope.Scope) (bool, error) {
	if s.Subject() == nil || r.skipsDelete && s.Deleting() && !s.CLI() || slices.Contains(r.exceptKinds, s.Kind.Kind) ||
		r.onlyKinds != nil && !slices.Contains(r.onlyKinds, s.Kind.Kind) {
		return false, nil
	}
	if r.siblings != nil && !s.CLI() && !slices.ContainsFunc(r.siblings, func(b *filter.Block) bool { return b.Registered(&s.Review) }) {
		return false, nil
	}
	if matches, err := r.matches(s.Context(), &s.Review); !matches || len(r.matchConditions) == 0 {
		return matches, err
	}
	matches, err := r.matchConditions.Match(s.Context(), celInput(s))
	if s.CLI() {
		return matches, nil
	}
	// kube-apiserver evaluates these for Kyverno, and applies the failure policy to an error.
	return matches, err
}

func (r *rule) matches(ctx context.Context, review *scope.Review) (bool, error) {
	if r.policy.Namespace != "" && r.policy.Namespace != kube.Namespace(review.Subject()) {
		return false, nil
	}
	if matches, err := r.match.Matches(ctx, review); !matches {
		return false, err
	}
	excluded, err := r.exclude.Matches(ctx, review)
	return !excluded && err == nil, err
}

// admit opens the gate and looks for exceptions. If either holds the rule back, it says how.
func (r *rule) admit(s *scope.Scope) (outcome policy.Outcome, admitted bool) {
	if outcome, admitted = r.open(s); !admitted || len(r.exceptions) == 0 {
		return outcome, admitted
	}
	if matched := matchingExceptions(r.exceptions, s); len(matched) > 0 {
		return excepted(matched), false
	}
	return outcome, true
}

// gate is the context and preconditions of a rule, a loop or a target.
type gate struct {
	context       []scope.Entry
	preconditions *condition.Block
}

func (g *gate) holds(s *scope.Scope) (bool, string, error) {
	s.Define(g.context)
	return g.preconditions.Evaluate(s)
}

func (g *gate) open(s *scope.Scope) (outcome policy.Outcome, open bool) {
	holds, message, err := g.holds(s)
	if err != nil {
		return failed("failed to evaluate preconditions", err), false
	}
	if !holds {
		return skipped(condition.Join("preconditions not met", "; ", message)), false
	}
	return outcome, true
}

func failed(doing string, err error) policy.Outcome {
	return policy.Failed(fmt.Errorf("%s: %w", doing, err))
}

func skipped(message string) policy.Outcome {
	return policy.Outcome{Decision: policy.Skip, Message: message}
}

func allowed(message string) policy.Outcome {
	return policy.Outcome{Decision: policy.Allow, Message: message}
}

func violated(message string) policy.Outcome {
	return policy.Outcome{Decision: policy.Violation, Message: message}
}
