package window

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// situations are those that a window has had.
type situations map[string]bool

const (
	anyViolation    = "a violation"
	anyAllowed      = "a request that both allow"
	anyUpdate       = "an update"
	anyController   = "a controller as the user"
	parameterChange = "a change of parameters"
	anyOutage       = "an outage of the webhook"
)

func (s situations) add(request *evidence.Request, before, after answer, compared bool) {
	s[anyOutage] = s[anyOutage] || before.Reason == policy.EvaluatorUnavailable || after.Reason == policy.EvaluatorUnavailable
	if !compared {
		return
	}
	user := request.User.Username
	for situation, holds := range map[string]bool{
		anyViolation:  before.Decision == policy.Violation || after.Decision == policy.Violation,
		anyAllowed:    !before.objects() && !after.objects(),
		anyUpdate:     request.Operation == policy.Update,
		anyController: strings.HasPrefix(user, "system:serviceaccount:") || strings.HasPrefix(user, "system:kube-"),
	} {
		s[situation] = s[situation] || holds
	}
}

// parameterHolders returns the objects that the sides take parameters from.
func (c *comparison) parameterHolders() []doc.Object {
	holders := slices.Clip(c.Parameters)
	for _, rule := range c.rules {
		if constraint := rule.Policy.Source.Object; doc.Get[any](constraint, "spec", "parameters") != nil {
			holders = append(holders, constraint)
		}
	}
	return holders
}

func (c *comparison) writesParameter(request *evidence.Request) bool {
	return request.Admitted && !request.DryRun && request.Subresource == "" &&
		slices.ContainsFunc(c.parameterHolders(), func(holder doc.Object) bool {
			return strings.EqualFold(kube.KindOf(holder).Kind, request.About.Kind) && kube.Namespace(holder) == request.About.Namespace && kube.Name(holder) == request.About.Name
		})
}

// unseen returns the situations that matter to the pair and that the window has not had.
func (c *comparison) unseen(logged bool) (unseen []string) {
	if !logged {
		return []string{"any request: give kube-apiserver's audit log with --audit-log"}
	}
	some := func(is func(*policy.Rule) bool) bool { return slices.ContainsFunc(c.rules, is) }
	for _, situation := range []struct {
		name    string
		matters bool
	}{
		{anyViolation, true}, {anyAllowed, true},
		{anyUpdate, some(func(rule *policy.Rule) bool { return replay.Covers(rule, policy.Update) })},
		{anyController, true},
		{parameterChange, len(c.parameterHolders()) > 0},
		{anyOutage, some(func(rule *policy.Rule) bool { return rule.Executor.Family() != policy.NativeFamily })},
	} {
		if situation.matters && !c.seen[situation.name] {
			unseen = append(unseen, situation.name)
		}
	}
	return unseen
}
