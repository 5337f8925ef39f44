package survey

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// Run decides a request by a fixed set of rules. After an error the verdict is void.
type Run func(context.Context, *engine.Verdict, *policy.Request, ...policy.Stage) error

// Examiner validates objects as they stand: a mutation that would mend one at
// its next update must not hide that it is in violation now.
type Examiner struct {
	World *policy.World
	// User is who is taken to have made every object. Without one, the rules that ask are skipped.
	User authenticationv1.UserInfo
	// Timeout limits the time for one object.
	Timeout time.Duration
	// Prepare, if set, takes the place of the bare engine.
	Prepare func([]*policy.Rule) Run
}

// By returns the examination by rules. Gatekeeper's mutators are among them, for the objects that workloads imply.
func (e Examiner) By(rules []*policy.Rule) Examine {
	// Gatekeeper's audit has no operation. Kyverno's scan pretends that the object is being created.
	operations, shares := [...]policy.Operation{policy.Create, ""}, [2][]*policy.Rule{}
	for _, rule := range rules {
		if e.Skips(rule) {
			rule = new(*rule)
			rule.Evaluator = lackingUser{rule.Evaluator}
		}
		if rule.Executor.Family() == policy.GatekeeperFamily {
			shares[1] = append(shares[1], rule)
		} else {
			shares[0] = append(shares[0], rule)
		}
	}
	runs := [...]Run{e.prepare(shares[0]), e.prepare(shares[1])}
	return func(ctx context.Context, object doc.Object) (results []policy.Result, err error) {
		ctx, cancel := context.WithTimeout(ctx, e.Timeout)
		defer cancel()
		for i := 0; i < len(runs) && err == nil; i++ {
			var verdict engine.Verdict
			err = runs[i](ctx, &verdict, e.request(operations[i], object), policy.Validate, policy.Expand, policy.Cleanup)
			results = append(results, verdict.Results...)
		}
		return results, err
	}
}

// Skips reports whether rule needs a user, and there is none.
func (e Examiner) Skips(rule *policy.Rule) bool {
	return rule.Reads.User && e.User.Username == "" && len(e.User.Groups) == 0
}

func (e Examiner) prepare(rules []*policy.Rule) Run {
	if e.Prepare != nil {
		return e.Prepare(rules)
	}
	snapshot := engine.New(rules)
	return func(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error {
		snapshot.RunInto(ctx, verdict, request, stages...)
		return nil
	}
}

// lackingUser skips the objects that a rule matches. Whatever it said of them would be about nobody.
type lackingUser struct{ policy.Evaluator }

func (l lackingUser) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	// Only the match is wanted, so no call may go out.
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	outcome := l.Evaluator.Evaluate(ctx, request)
	if outcome.Decision == policy.NoMatch {
		return outcome
	}
	return policy.Outcome{
		Decision: policy.Skip, Reason: policy.UserRequired, Action: outcome.Action,
		Message: "not scanned: the rule depends on the requesting user",
	}
}

// RequestFor returns the request as which rule sees a stored object.
func (e Examiner) RequestFor(rule *policy.Rule, object doc.Object) *policy.Request {
	if rule.Executor.Family() == policy.GatekeeperFamily {
		return e.request("", object)
	}
	return e.request(policy.Create, object)
}

func (e Examiner) request(operation policy.Operation, object doc.Object) *policy.Request {
	request := policy.NewRequest(e.World, operation, object)
	request.Origin, request.User, request.Options, request.Exhaustive = policy.Scan, e.User, admission.Options(operation), true
	return request
}
