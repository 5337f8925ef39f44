package scan

import (
	"context"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// objectLimit is the longest that admission can take.
const objectLimit = 30 * time.Second

// plan is the rules of a scan. It never changes.
type plan struct {
	rules   []*policy.Rule
	examine survey.Examine

	state   *background.State
	natives *nativeSet
	types   *kube.Types
}

// policies makes plans. It is for one goroutine.
type policies struct {
	host    *background.Host
	natives *natives
	last    *plan
	keeping keeping
}

func followPolicies(ctx context.Context, host *background.Host) *policies {
	return &policies{host: host, keeping: keeping{host: host}, natives: followNatives(ctx, host.Watching)}
}

// plan returns the same one for as long as no policy and no kind changes, and nil while something is being loaded.
func (p *policies) plan(ctx context.Context, state *background.State) *plan {
	natives := p.natives.current(ctx, state.Stored.Types)
	if natives == nil {
		return nil
	}
	if last := p.last; last != nil && last.state.Compiled == state.Compiled && last.natives == natives && last.types == state.Stored.Types {
		return last
	}
	next := &plan{
		rules: slices.Concat(scanned(slices.Concat(state.Compiled.Rules, state.Compiled.Background)), natives.rules),
		state: state, natives: natives, types: state.Stored.Types,
	}
	examine := survey.Examiner{
		World: state.Judges.All.World(), Timeout: objectLimit,
		Prepare: func(rules []*policy.Rule) survey.Run { return state.Judges.Apart(rules, p.host.Cluster).Run },
	}.By(next.rules)
	next.examine = func(ctx context.Context, object doc.Object) ([]policy.Result, error) {
		// No policy may see the webhook's private key.
		if object["kind"] == "Secret" && kube.Namespace(object) == p.host.Namespace {
			return nil, nil
		}
		return examine(ctx, object)
	}
	p.last = next
	p.keeping.natives.Store(natives)
	return next
}

// scanned returns the rules that take part. As in Kyverno, the exclusions of its ConfigMap do not hold for scans.
func scanned(all []*policy.Rule) (rules []*policy.Rule) {
	audits := slices.ContainsFunc(all, isConstraint)
	for _, rule := range all {
		switch {
		case rule.Executor.Family() == policy.GatekeeperFamily:
			if isConstraint(rule) || audits && rule.Stage != policy.Validate {
				rules = append(rules, rule)
			}
		case !rule.Policy.Scans || reports.Disabled(rule.Policy.Source.Object):
		case rule.Stage == policy.Validate:
			rules = append(rules, rule)
		case rule.Stage == policy.Mutate && rule.Executor == policy.KyvernoCEL && rule.Repeat != policy.Last:
			check := *rule
			check.Stage, check.Action, check.Evaluator = policy.Validate, policy.ActionObserve, applied{rule.Evaluator}
			rules = append(rules, &check)
		}
	}
	return rules
}

// isConstraint is true of one that is audited.
func isConstraint(rule *policy.Rule) bool {
	return rule.Executor.Family() == policy.GatekeeperFamily && rule.Stage == policy.Validate && rule.Policy.Scans
}

// applied passes an object that a mutation would leave as it is.
type applied struct{ policy.Evaluator }

func (a applied) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	outcome := a.Evaluator.Evaluate(ctx, request)
	if outcome.Patched != nil {
		return policy.Outcome{Decision: policy.Violation, Message: "mutation is not applied"}
	}
	return outcome
}
