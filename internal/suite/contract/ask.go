package contract

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract/scratch"
)

const (
	// settling is how long an answer that Sanmon's own rules do not give is asked for again: another replica may lag.
	settling = 5 * time.Second
	askAgain = 250 * time.Millisecond
)

// ask puts a case to the cluster. Own is what Sanmon's rules have answered.
func (l *liveRun) ask(ctx context.Context, installed *scratch.Copy, s *scenario, own answer) outcome {
	request, _, _ := s.dryRun() // The case would be in no batch.
	for started := time.Now(); ; time.Sleep(askAgain) {
		reply, voices, err := installed.Send(ctx, request)
		if err != nil {
			return outcome{problem: err.Error()}
		}
		o := l.interpret(s, reply, voices, own)
		// kube-apiserver takes up to 30 s to find a new paramKind.
		limit := settling
		if o.Reason == policy.DependencyUnavailable && o.Executor == policy.VAP {
			limit = l.Patience
		}
		if o.notRun != "" || o.problem == "" && o.Decision == own.Decision && o.Reason != policy.DependencyUnavailable || time.Since(started) > limit {
			return o
		}
	}
}

func (l *liveRun) interpret(s *scenario, reply dryrun.Answer, voices []dryrun.Voice, own answer) outcome {
	o := outcome{answer: answer{Record: report.Record{Executor: own.Executor, Action: own.Action, Revision: own.Revision, AuditID: reply.AuditID}}}
	if len(voices) == 0 {
		return l.interpretSilence(s, o, reply, own)
	}
	main := voices[max(0, slices.IndexFunc(voices, func(voice dryrun.Voice) bool { return voice.Decision == policy.Violation }))]
	o.Decision, o.Rule, o.Reason, o.Message = main.Decision, main.Rule, main.Reason, main.Message
	for _, voice := range voices {
		// Where another policy's denial is the one that is named, only the copy's warning is heard.
		o.Blocks = o.Blocks || voice.Action == policy.ActionDeny || own.Blocks && !reply.Admitted
		if voice.Decision == o.Decision {
			o.messages = append(o.messages, voice.Message)
		}
	}
	switch {
	case o.Decision != policy.Error:
	case s.Fault == EvaluatorUnavailable && o.Reason == policy.DependencyUnavailable:
		o.Reason = policy.EvaluatorUnavailable
	case s.Fault == MissingParameter && o.Reason == policy.ExpressionError && own.Reason == policy.ParameterMissing:
		o.Reason = policy.ParameterMissing
	}
	if s.Fault == EvaluatorUnavailable && own.Decision == policy.Skip {
		// The stand-in for the webhook is sent more than the policy matches.
		o.answer = own
	}
	return o
}

// interpretSilence tells an allow from a skip and from an error that fails open, which look alike, by what Sanmon's rules say.
func (l *liveRun) interpretSilence(s *scenario, o outcome, reply dryrun.Answer, own answer) outcome {
	denials := reply.Denials()
	switch {
	case reply.Admitted:
	case len(denials) == 0 && apierrors.IsForbidden(reply.Refusal) && s.impersonates():
		o.notRun = "its user may not make the request: " + reply.Refusal.Error()
		return o
	case len(denials) == 0:
		o.problem = "kube-apiserver refused the request before the policy was asked: " + reply.Refusal.Error()
		return o
	case s.Fault == EvaluatorUnavailable || slices.ContainsFunc(l.impl.rules, func(rule *policy.Rule) bool { return hides(denials[0], rule) }):
		o.problem = "the policy was not heard, since " + denials[0].String() + " refused the request: " + denials[0].Message
		return o
	}
	o.Decision = policy.Allow
	if own.Decision == policy.Skip || own.Decision == policy.Error && (!own.Blocks || own.Reason == policy.EvaluatorUnavailable) {
		o.Decision, o.Rule, o.Reason, o.Message, o.messages = own.Decision, own.Rule, own.Reason, own.Message, own.messages
	}
	return o
}

func (s *scenario) impersonates() bool {
	request, _, _ := s.dryRun() // The case would be in no batch.
	return request.User.Username != ""
}

// hides reports whether another policy's denial can keep rule's objection out of the answer.
// All native policies run, and then all validating webhooks.
func hides(denial dryrun.Voice, rule *policy.Rule) bool {
	switch {
	case denial.Reason == policy.EvaluatorUnavailable:
		return true
	case rule.Executor == policy.Kyverno:
		// Kyverno sends no warning with a denial, but lists all its classic policies in it.
		return denial.Executor != policy.Kyverno || !dryrun.RunsPolicies(denial.Webhook)
	default:
		return !dryrun.RunsPolicies(denial.Webhook) && (rule.Executor != policy.VAP || denial.Executor != policy.VAP)
	}
}
