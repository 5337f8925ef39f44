package judge

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// examineLimit is an admission's usual time limit.
const examineLimit = 10 * time.Second

// Judge is a [webhook.Judge].
type Judge struct {
	*Set
	snapshot *engine.Snapshot
	// reading only tells which fields to decode. A controller's judge, which is given whole objects, has none.
	reading *engine.Snapshot
	cluster *live.Cluster
}

func (s *Set) newJudge(rules []*policy.Rule) *Judge {
	// Records, Events and reports need these too. In the rules that run, they would be part of every key of the decision cache.
	identity := doc.Select(doc.Path{"metadata", "uid"}, doc.Path{"metadata", "resourceVersion"})
	reading := make([]*policy.Rule, len(rules))
	for i, rule := range rules {
		reading[i] = new(*rule)
		reading[i].Reads.Fields = rule.Reads.Fields.Union(identity)
	}
	return &Judge{Set: s, snapshot: engine.NewCached(rules, s.court.Cache), reading: engine.New(reading), cluster: s.court.Cluster}
}

// World implements [webhook.Judge].
func (j *Judge) World() *policy.World { return j.court.World }

// Fields implements [webhook.Judge].
func (j *Judge) Fields(request *policy.Request, stages ...policy.Stage) *doc.Selection {
	if request.Kind.Kind == "Secret" {
		// A value may reach a message by way of an annotation, so all must be known.
		return nil
	}
	return j.reading.Fields(request, stages...)
}

// Decide implements [webhook.Judge].
func (j *Judge) Decide(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error {
	if request.User.Username == j.court.Account && isBookkeeping(request) {
		verdict.Results, verdict.Object = verdict.Results[:0], request.Object
		return nil
	}
	// Were a slow rule to use up the caller's time, a webhook that fails open would lose the other rules' denials.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	if err := j.Run(ctx, verdict, request, stages...); err != nil {
		j.court.Voided()
		return err
	}
	for i := range verdict.Results {
		result := &verdict.Results[i]
		var open *bypass.Bypass
		if result.Blocks() && !j.court.Shadow {
			open = j.bypasses.Covering(result.Rule, request)
		}
		j.court.Log.admission(result, request, j.court.Shadow, open)
		if open != nil {
			j.court.Bypassed(open, result, request)
			result.Action, result.FailurePolicy, result.Warn, result.Findings = policy.ActionWarn, policy.Ignore, true, nil
			result.Message = fmt.Sprintf("%s (admitted by the bypass %s)", result.Message, open.Name)
		}
	}
	if j.court.Shadow {
		verdict.Results, verdict.Object = verdict.Results[:0], request.Object
	}
	return nil
}

// isBookkeeping reports whether request writes a policy's status, a template's definition, a report or an Event,
// which a policy about every kind must not stop. What policies post through the account is none of them.
func isBookkeeping(request *policy.Request) bool {
	if request.Resource.GroupResource() == feed.Definitions().GroupResource() {
		return strings.HasSuffix(request.Name, "."+feed.ConstraintGroup)
	}
	return names.HoldsResults(request.Resource.Group) || request.SubResource == "status" && feed.PolicyResources()[request.Resource.Group] != nil
}

// Run evaluates the rules and hides Secrets in their messages. It logs nothing, and no bypass lifts a denial.
// After an error the verdict is void.
func (j *Judge) Run(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error {
	view := j.cluster.Enter(ctx, request)
	j.snapshot.RunInto(ctx, verdict, request, stages...)
	redact(verdict.Results, request, view)
	return view.Err
}

// Examine validates an existing object as if it were created, by no user in particular.
func (s *Set) Examine(ctx context.Context, object doc.Object) ([]policy.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, examineLimit)
	defer cancel()
	request := policy.NewRequest(s.court.World, policy.Create, object)
	request.DryRun = true
	var verdict engine.Verdict
	err := s.All.Run(ctx, &verdict, request, webhook.Validate.Stages()...)
	return verdict.Results, err
}
