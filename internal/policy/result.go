package policy

import (
	"cmp"
	"regexp"

	"sanmon.dev/sanmon/internal/doc"
)

// Result is the outcome of a rule that matched. Its Action and FailurePolicy are always set.
type Result struct {
	Rule *Rule
	Outcome
	// Implied is the expanded object that the rule decided, if not the request's own.
	Implied doc.Object
}

// NewResult completes outcome with what it leaves to its rule.
func NewResult(rule *Rule, outcome Outcome) Result {
	outcome.Action = cmp.Or(outcome.Action, rule.Action)
	outcome.FailurePolicy = cmp.Or(outcome.FailurePolicy, rule.FailurePolicy, Fail)
	return Result{Rule: rule, Outcome: outcome}
}

// Acted reports whether the policy acts on the result: it is a violation, or an error that fails closed.
func (r *Result) Acted() bool {
	return r.Decision == Violation || r.Decision == Error && r.FailurePolicy != Ignore
}

// Blocks reports whether the result keeps the request from being admitted.
func (r *Result) Blocks() bool {
	switch r.Rule.Stage {
	case Generate, Cleanup:
		return false
	case Mutate, Expand:
		return r.Acted()
	default:
		// Only an action that is known to admit does so.
		return r.Acted() && r.Action != ActionObserve && r.Action != ActionWarn
	}
}

// reasonPrefix is how a policy gives its violation a stable code: "owner-missing: ...".
var reasonPrefix = regexp.MustCompile(`^([a-z][a-z0-9]*(?:-[a-z0-9]+)+): `)

// Code returns the outcome's reason or, for a violation, the code with which its message starts.
func (o *Outcome) Code() Reason {
	if o.Reason == "" && o.Decision == Violation {
		if code := reasonPrefix.FindStringSubmatch(o.Message); code != nil {
			return Reason(code[1])
		}
	}
	return o.Reason
}

// Failures returns the findings, or the message as the only one.
func (o *Outcome) Failures() []Finding {
	if len(o.Findings) > 0 {
		return o.Findings
	}
	return []Finding{{Message: o.Message}}
}
