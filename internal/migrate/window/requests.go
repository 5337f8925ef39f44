package window

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/policy"
)

// addRequest counts a request. The log has its objects if known is true.
func (c *comparison) addRequest(ctx context.Context, request *evidence.Request, write replay.Write, known bool) {
	// Without the audit log, a dry run cannot be told from a probe.
	if request.Probe || request.AuditID == "" && request.DryRun {
		return
	}
	inWindow := c.covers(request.Time)
	if c.writesParameter(request) {
		c.seen[parameterChange] = c.seen[parameterChange] || inWindow && request.Operation == policy.Update
		if at := evidence.NameOf(request.About); request.Operation == policy.Delete {
			c.deleted[at] = true
		} else {
			delete(c.deleted, at)
		}
	}
	old, now := c.split(request.Results)
	onRecord := len(old)+len(now) > 0
	if !onRecord && (!inWindow || !request.Admitted && !request.Denied || !replay.Sees(c.rules, request)) {
		return
	}
	before, after := recorded(old), recorded(now)
	if inWindow {
		d := Difference{Resource: request.About, Operation: request.Operation, AuditID: request.AuditID, Object: write.Object}
		if !known {
			write = replay.Outline(request)
		}
		p := passage{Request: request, write: write, known: known, validated: request.Admitted || onRecord}
		before, after = p.answer(ctx, c.old, old, false), p.answer(ctx, c.new, now, true)
		// A replay has the parameters as they are now.
		if len(c.deleted) > 0 {
			after.doubt = noParameter
		}
		// A rule that selects by label does not match an outline, so a request may go uncounted, but none counts wrongly.
		if before.matched || after.matched {
			c.seen.add(request, before, after, c.count(&c.Summary.Requests, before, after, d))
		}
	}
	if before.objects() || after.objects() {
		c.keep(slices.Concat(before.records, after.records)...)
	}
}

// split returns each side's results. Two forms in one language share an id, so their action or revision must tell them apart.
func (c *comparison) split(results []evidence.Record) (old, now []evidence.Record) {
	for _, record := range results {
		i, isNew := slices.IndexFunc(c.Old, record.IsOf), slices.ContainsFunc(c.New, record.IsOf)
		if i >= 0 && isNew {
			isNew = record.Action == policy.ActionObserve && (c.Old[i].Action != policy.ActionObserve || record.Revision != c.Old[i].Policy.Revision)
		}
		if isNew && record.Identify(c.New) {
			now = append(now, record)
		} else if record.Identify(c.Old) {
			old = append(old, record)
		}
	}
	return old, now
}

// passage is a request on its way through admission control.
type passage struct {
	*evidence.Request
	write replay.Write
	known bool
	// validated says that the request got as far as the native policies.
	validated bool
}

// answer takes a side's decision from its records, else from its silence where it would have spoken, else from a replay.
func (p passage) answer(ctx context.Context, judge *replay.Judge, records []evidence.Record, observes bool) answer {
	if len(records) > 0 {
		return recorded(records)
	}
	if p.AuditID == "" {
		return answer{}
	}
	again := replayed(judge.Decide(ctx, p.write))
	for i := range again.records {
		p.Stamp(&again.records[i])
	}
	rules := replay.Validations(judge.Rules)
	for _, record := range p.Results {
		if again.matched && slices.ContainsFunc(rules, record.IsOutageOf) {
			// An outage is no decision of the policy's, so there is nothing to compare.
			down := recorded([]evidence.Record{record})
			down.known = false
			return down
		}
	}
	silent := !slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return !p.wouldShow(rule, observes) })
	switch {
	// An error that fails open, as all do in the shadow, leaves no trace.
	case p.known && (!silent || again.Decision == policy.Error && (observes || rules[0].FailurePolicy == policy.Ignore)):
		return again
	case !silent:
		return answer{matched: again.matched}
	case p.known && !again.matched:
		return recorded(nil)
	}
	quiet := answer{Answer: Answer{Decision: policy.Allow}, known: true, matched: again.matched, doubt: again.doubt}
	if p.known && again.Decision == policy.Skip {
		quiet.Decision = policy.Skip
	} else if p.known && again.objects() && observes {
		quiet.doubt = unheard
	}
	return quiet
}

// wouldShow reports whether a violation of rule would be among the request's results.
func (p passage) wouldShow(rule *policy.Rule, observes bool) bool {
	denies := !observes && rule.Action == policy.ActionDeny
	deniedBy := func(who func(evidence.Record) bool) bool {
		return slices.ContainsFunc(p.Results, func(record evidence.Record) bool { return record.Blocks && who(record) })
	}
	switch family := rule.Executor.Family(); {
	case denies && p.Admitted:
		return true
	case family == policy.NativeFamily && denies:
		// Of the native policies that deny, only one is named.
		return p.validated && !deniedBy(func(record evidence.Record) bool {
			return record.Executor == evidence.APIServer && record.Webhook == ""
		})
	case family == policy.NativeFamily:
		return p.validated && (observes || rule.Action == policy.ActionObserve)
	case family == policy.GatekeeperFamily:
		return p.Watched && (p.Admitted || deniedBy(func(record evidence.Record) bool {
			return record.Executor == evidence.GatekeeperWebhook || dryrun.EngineOf(record.Webhook) == dryrun.Kyverno && p.validated
		}))
	default:
		return false
	}
}
