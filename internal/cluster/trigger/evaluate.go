package trigger

import (
	"context"
	"errors"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// evaluationLimit is long, since a rule may list all objects of a kind.
const evaluationLimit = 2 * time.Minute

// Evaluation is a question to a rule.
type Evaluation struct {
	Duty    policy.Duty
	Request *policy.Request
	// Through, if set, stands between the rule and the cluster.
	Through func(policy.Cluster) policy.Cluster
}

// Request returns one about a stored object, by nobody. An update leaves the object as it is.
func (r *Rules) Request(operation policy.Operation, object doc.Object) *policy.Request {
	request := policy.NewRequest(r.State.Judges.All.World(), operation, object)
	if operation == policy.Update {
		request.OldObject = object
	}
	return request
}

// Evaluate runs a rule within its namespace's fence, looking up as the controller.
func (r *Rules) Evaluate(ctx context.Context, rule *Rule, asked Evaluation) policy.Outcome {
	if asked.Duty == policy.Decide || asked.Duty == policy.CarryOut {
		for _, earlier := range r.before(rule) {
			if Applies(r.run(ctx, earlier.Rule, Evaluation{Duty: policy.Decide, Request: asked.Request})) {
				return policy.Outcome{Decision: policy.Skip, Message: "an earlier rule has applied"}
			}
		}
	}
	return r.run(ctx, rule.Rule, asked)
}

// before returns the rules that keep rule from running if they apply.
func (r *Rules) before(rule *Rule) (earlier []*Rule) {
	if !rule.Policy.FirstRuleOnly {
		return nil
	}
	for _, other := range r.All[:max(0, slices.Index(r.All, rule))] {
		if other.Policy == rule.Policy {
			earlier = append(earlier, other)
		}
	}
	return earlier
}

// Excluded reports whether the webhook's exemptions or Kyverno's ConfigMap hide a request from its policies.
// As in Kyverno, they do not hold for a classic rule's pass over what exists, which has no operation.
func (r *Rules) Excluded(ctx context.Context, request *policy.Request) bool {
	if request.Operation == "" {
		return request.Namespace == r.host.Namespace
	}
	if slices.Contains(r.host.Exempt.Namespaces, request.Namespace) {
		return true
	}
	anything := &policy.Rule{Policy: &policy.Policy{}, Executor: policy.Kyverno, Stage: policy.Generate, Evaluator: evaluator(
		func(context.Context, *policy.Request) policy.Outcome { return policy.Outcome{Decision: policy.Allow} })}
	return r.run(ctx, r.State.Exclusions.Restrict([]*policy.Rule{anything})[0], Evaluation{Request: request}).Decision == policy.NoMatch
}

func (r *Rules) run(ctx context.Context, rule *policy.Rule, asked Evaluation) policy.Outcome {
	ctx, cancel := context.WithTimeout(ctx, evaluationLimit)
	defer cancel()
	single := *rule
	single.Scope = policy.Scope{}
	if asked.Through != nil {
		single.Evaluator = evaluator(func(ctx context.Context, request *policy.Request) policy.Outcome {
			world := *request.World
			request = request.WithObject(request.Object)
			world.Cluster, request.World = asked.Through(world.Cluster), &world
			return rule.Evaluator.Evaluate(ctx, request)
		})
	}
	judge := r.State.Judges.Apart([]*policy.Rule{&single}, r.host.Cluster)
	request := asked.Request.WithObject(asked.Request.Object)
	request.Duty, request.World = asked.Duty, judge.World()
	var verdict engine.Verdict
	if err := judge.Run(ctx, &verdict, request, policy.Generate); err != nil {
		return policy.Failed(errors.Join(policy.ErrUnavailable, err))
	}
	if len(verdict.Results) == 0 {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	return verdict.Results[0].Outcome
}

type evaluator func(context.Context, *policy.Request) policy.Outcome

func (e evaluator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	return e(ctx, request)
}

// Applies reports whether a rule was set off. An exception can ask to be reported as a pass.
func Applies(outcome policy.Outcome) bool {
	return outcome.Decision == policy.Allow && outcome.Reason != policy.Excepted
}

// Declines reports whether a rule is not about a request. An exception or an error leaves that open.
func Declines(outcome policy.Outcome) bool {
	return outcome.Decision == policy.NoMatch || outcome.Decision == policy.Skip && outcome.Reason != policy.Excepted
}

// Report puts the result of a rule's work into the report of its trigger, if that still exists. err is what kept that from being done.
func (r *Rules) Report(rule *Rule, request *policy.Request, outcome policy.Outcome, err error) {
	if errors.Is(err, ErrOutdated) || Declines(outcome) {
		return
	}
	if err != nil && outcome.Decision != policy.Error {
		outcome = policy.Failed(err)
	}
	r.host.Reports.Add(request.Object, policy.NewResult(rule.Rule, outcome))
}
