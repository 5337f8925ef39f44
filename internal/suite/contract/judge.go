package contract

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// actual names the answer in the words of a contract.
func (a *answer) actual() string {
	switch {
	case a.Decision != policy.Error:
		return string(a.Decision)
	case a.Reason == policy.EvaluatorUnavailable:
		return string(AvailabilityPolicy)
	default:
		return string(ExecutionFailure)
	}
}

// judge says how a falls short of the case, or returns "".
func (s *scenario) judge(a *answer, availability Availability) string {
	skipped := a.Decision == policy.Skip
	switch {
	case skipped && s.OrSkip:
	case skipped && s.Expected == Allow:
		return fmt.Sprintf("expected allow, but no rule decided the request (%s); orSkip: true accepts that", cmp.Or(a.Message, "skipped"))
	case a.Decision == policy.Allow && s.Expected == ExecutionFailure && s.Fault == MissingParameter:
		return "expected execution-failure, got allow: without its parameters the policy admits the request, and reports nothing"
	case a.actual() != string(s.Expected):
		return strings.TrimSuffix(fmt.Sprintf("expected %s, got %s: %s", s.Expected, a.actual(), a.Message), ": ")
	}
	switch {
	case s.Reason != "" && !a.hasReason(s.Reason):
		return fmt.Sprintf("expected the reason %s, got %s: %s", s.Reason, cmp.Or(a.Reason, "none"), a.Message)
	case s.Message != "" && !slices.ContainsFunc(a.messages, func(message string) bool { return strings.Contains(message, s.Message) }):
		return fmt.Sprintf("expected a message with %q, got %q", s.Message, a.Message)
	case s.Admitted != nil && *s.Admitted == a.Blocks:
		return fmt.Sprintf("expected the request to be %s, but it is %s", fate(!*s.Admitted), fate(a.Blocks))
	case s.Expected == AvailabilityPolicy:
		return availability.judge(a.Blocks)
	default:
		return ""
	}
}

// hasReason also finds a code behind the words that an engine puts before a policy's message.
func (a *answer) hasReason(reason policy.Reason) bool {
	if a.Decision == policy.Error {
		return a.Reason == reason
	}
	return a.Reason == reason || slices.ContainsFunc(a.messages, func(message string) bool {
		return strings.Contains(": "+message, ": "+string(reason)+":")
	})
}

func (a Availability) judge(blocks bool) string {
	if a == "" || blocks == (a == FailClosed) {
		return ""
	}
	return fmt.Sprintf("the contract says %s, but requests are %s while the evaluator does not answer", a, fate(blocks))
}

func fate(blocks bool) string {
	if blocks {
		return "denied"
	}
	return "admitted"
}
