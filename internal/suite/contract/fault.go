package contract

import (
	"cmp"
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// faulty turns the answers of a rule into an error. The rule still decides which requests it sees.
type faulty struct {
	policy.Evaluator
	failure policy.Outcome
}

func (f faulty) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	outcome := f.Evaluator.Evaluate(ctx, request)
	// A rule that holds back never gets to the broken expression.
	if outcome.Decision == policy.NoMatch || outcome.Decision == policy.Skip && f.failure.Reason == policy.ExpressionError {
		return outcome
	}
	failure := f.failure
	failure.Action = cmp.Or(failure.Action, outcome.Action)
	return failure
}

func breakRules(rules []*policy.Rule, failure func(*policy.Rule) policy.Outcome) []*policy.Rule {
	broken := make([]*policy.Rule, len(rules))
	for i, rule := range rules {
		broken[i] = new(*rule)
		broken[i].Evaluator = faulty{rule.Evaluator, failure(rule)}
	}
	return broken
}

// expressionFailure is what rule answers when one of its expressions fails at run time.
func expressionFailure(rule *policy.Rule) policy.Outcome {
	outcome := policy.Outcome{Decision: policy.Error, Reason: policy.ExpressionError, Message: "injected fault: an expression failed"}
	// Kyverno answers a ValidatingPolicy's error with a denial, so its failure policy forgives only a missing answer.
	if rule.Executor == policy.KyvernoCEL && rule.Stage == policy.Validate {
		outcome.FailurePolicy = policy.Fail
	}
	return outcome
}

// outage is what becomes of a request that rule matches while its evaluator does not answer.
func (impl *implementation) outage(rule *policy.Rule) policy.Outcome {
	outcome := policy.Outcome{Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: "injected fault: the evaluator does not answer"}
	family := rule.Executor.Family()
	if family == policy.GatekeeperFamily {
		outcome.FailurePolicy = impl.gatekeeperWebhook(rule.Stage).failurePolicy
	}
	// kube-apiserver knows nothing of the action of a policy behind a webhook.
	if family != policy.NativeFamily && rule.Stage == policy.Validate && cmp.Or(outcome.FailurePolicy, rule.FailurePolicy) != policy.Ignore {
		outcome.Action = policy.ActionDeny
	}
	return outcome
}

// webhook is what Gatekeeper leaves to its registration, and other engines keep in the policy.
type webhook struct {
	failurePolicy policy.FailurePolicy
	operations    []policy.Operation
}

// gatekeeperWebhook returns the webhook among the implementation's files, or else that of Gatekeeper's chart.
func (impl *implementation) gatekeeperWebhook(stage policy.Stage) webhook {
	kind := "ValidatingWebhookConfiguration"
	if stage == policy.Mutate {
		kind = "MutatingWebhookConfiguration"
	}
	for _, object := range impl.objects {
		for _, written := range doc.Get[[]any](object, "webhooks") {
			if kube.KindOf(object).Kind != kind || doc.Get[string](written, "name") == "check-ignore-label.gatekeeper.sh" {
				continue
			}
			found := webhook{failurePolicy: cmp.Or(policy.FailurePolicy(doc.Get[string](written, "failurePolicy")), policy.Fail)}
			for _, rule := range doc.Get[[]any](written, "rules") {
				for _, operation := range doc.Get[[]any](rule, "operations") {
					found.operations = append(found.operations, policy.Operation(doc.Get[string](operation)))
				}
			}
			return found
		}
	}
	return webhook{failurePolicy: policy.Ignore, operations: []policy.Operation{policy.Create, policy.Update}}
}

// isSent reports whether kube-apiserver would send rule's engine a request of this operation.
func (impl *implementation) isSent(rule *policy.Rule, operation policy.Operation) bool {
	return rule.Executor.Family() != policy.GatekeeperFamily || listed(impl.gatekeeperWebhook(rule.Stage).operations, operation)
}

const wildcard = "*"

func listed[T ~string](list []T, wanted T) bool {
	return slices.Contains(list, wanted) || slices.Contains(list, wildcard)
}
