package contract

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// sideCheck is a check beside the cases.
type sideCheck struct {
	name Check
	// at is the key that asks for it.
	at doc.Path
	// problem says how an implementation falls short, or returns "".
	problem func(*implementation) string
}

// checks returns those that the contract asks for. They run after the cases, which some of them observe.
func (r *run) checks(ctx context.Context) []sideCheck {
	var checks []sideCheck
	add := func(asked bool, name Check, at doc.Path, problem func(*implementation) string) {
		if asked {
			checks = append(checks, sideCheck{name, at, problem})
		}
	}
	add(r.Revision != "" && slices.ContainsFunc(r.implementations, namesRevision), CheckRevision, doc.Path{"revision"}, eachRule(r.revisionProblem))
	add(len(r.Parameters) > 0, CheckParameters, doc.Path{"parameters"}, r.parametersProblem)
	add(r.Match != nil, CheckMatch, doc.Path{"match"}, func(impl *implementation) string { return r.scopeProblem(ctx, impl) })
	add(r.Action != "", CheckAction, doc.Path{"action"}, eachRule(r.actionProblem))
	add(r.ScanExisting, CheckScanExisting, doc.Path{"scanExisting"}, eachRule(scanProblem))
	add(r.latency > 0, CheckLatency, doc.Path{"budgets", "latency"}, r.latencyProblem)
	// A case about availability holds the implementations to the budget itself.
	hasCase := slices.ContainsFunc(r.Cases, func(c Case) bool { return c.Expected == AvailabilityPolicy })
	add(r.Budgets.Availability != "" && !hasCase, CheckAvailability, doc.Path{"budgets", "availability"}, eachRule(r.availabilityProblem))
	return checks
}

func eachRule(problem func(*implementation, *policy.Rule) string) func(*implementation) string {
	return func(impl *implementation) string {
		for _, rule := range impl.rules {
			if found := problem(impl, rule); found != "" {
				return fmt.Sprintf("%s (%s)", found, rule.Policy.Source.Location)
			}
		}
		return ""
	}
}

func namesRevision(impl *implementation) bool {
	return slices.ContainsFunc(impl.rules, func(rule *policy.Rule) bool { return rule.Policy.Annotations.Has(policy.RevisionAnnotation) })
}

func (r *run) revisionProblem(_ *implementation, rule *policy.Rule) string {
	if revision, named := rule.Policy.Annotations.Lookup(policy.RevisionAnnotation); named && revision != r.Revision {
		return fmt.Sprintf("the contract is at %s, but the policy at %s", r.Revision, revision)
	}
	return ""
}

func (r *run) actionProblem(_ *implementation, rule *policy.Rule) string {
	if rule.Stage == policy.Validate && rule.Action != r.Action {
		return fmt.Sprintf("the contract says %s, but the policy's action is %s", r.Action, rule.Action)
	}
	return ""
}

func scanProblem(_ *implementation, rule *policy.Rule) string {
	switch {
	case rule.Policy.Scans:
		return ""
	case rule.Executor.Family() == policy.NativeFamily:
		return "existing objects must be scanned, which a native admission policy cannot do"
	default:
		return "existing objects must be scanned, but the policy turns that off"
	}
}

func (r *run) latencyProblem(impl *implementation) string {
	if impl.slowest.took <= r.latency {
		return ""
	}
	return fmt.Sprintf("the case %s takes %v, and the budget is %v", impl.slowest.name, impl.slowest.took, r.latency)
}

func (r *run) availabilityProblem(impl *implementation, rule *policy.Rule) string {
	if rule.Stage != policy.Validate && rule.Stage != policy.Mutate {
		return ""
	}
	result := policy.NewResult(rule, impl.outage(rule))
	return r.Budgets.Availability.judge(result.Blocks())
}
