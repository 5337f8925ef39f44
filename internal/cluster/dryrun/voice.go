package dryrun

import (
	"strings"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// Voice is one objection to a request.
type Voice struct {
	// Executor is empty for a webhook that did not answer, or not in the words of a known engine.
	// No message tells Rego from CEL, so every constraint speaks as [policy.GatekeeperRego].
	Executor policy.Executor
	// Policy is a name, not an id. Rule is a native binding or a classic Kyverno rule, if the message names one.
	Policy, Rule string
	// Webhook is known only of a denial.
	Webhook string
	// Decision is a violation or an error.
	Decision policy.Decision
	Action   policy.Action
	Reason   policy.Reason
	Message  string
}

// NewVoice tells from the wording whether message is a violation or an error: the engines have one status for both.
func NewVoice(executor policy.Executor, name, rule string, action policy.Action, message string) Voice {
	outcome := policy.Outcome{Decision: policy.Violation, Message: message}
	if outcome.Reason = errorIn(message); outcome.Reason != "" {
		outcome.Decision = policy.Error
	}
	return Voice{Executor: executor, Policy: name, Rule: rule, Decision: outcome.Decision, Action: action, Reason: outcome.Code(), Message: message}
}

// Failed returns the voice as that of a rule which is known to have failed.
func (v Voice) Failed() Voice {
	if v.Decision != policy.Error {
		v.Decision, v.Reason = policy.Error, policy.ExpressionError
	}
	if missingConfigMap().MatchString(v.Message) {
		v.Reason = policy.ParameterMissing
	}
	return v
}

var (
	missingConfigMap = lazyregexp.New(`configmaps? "[^"]*" not found`)
	failure          = lazyregexp.New(`(?s)^(?:` + strings.Join([]string{
		// kube-apiserver, and the engines that run CEL as it does.
		`\[?expression '.*' resulted in error: `, `compilation error: `, `failed messageExpression: `,
		// Gatekeeper.
		`(?:\S+: )*(?:eval|rego)_[a-z_]+_error: `, `unable to match constraints: `,
		// Kyverno's classic rules.
		`failed to (?:check deny conditions|create foreach validator|evaluate (?:list|preconditions)|load context|process foreach|substitute variables)`,
		`variable substitution failed`, `error in parameterized resource`, `validation error: .*rule \S+ execution error: `,
	}, "|") + `)`)
)

// errorIn returns the reason of the error that message reports, or "".
func errorIn(message string) policy.Reason {
	unconfigured := strings.HasPrefix(message, "failed to configure binding: ") || strings.HasPrefix(message, "failed to configure policy: ")
	switch {
	case unconfigured && strings.Contains(message, "no params found"):
		return policy.ParameterMissing
	case unconfigured:
		return policy.DependencyUnavailable
	case strings.HasPrefix(message, "validation failed due to running out of cost budget"):
		return policy.BudgetExceeded
	case !failure().MatchString(message):
		return ""
	case missingConfigMap().MatchString(message):
		return policy.ParameterMissing
	case strings.Contains(message, "cost limit exceeded"):
		return policy.BudgetExceeded
	default:
		return policy.ExpressionError
	}
}

// IsOf reports whether the voice is that of rule, or of the native policy that the rule's engine generated from it.
func (v Voice) IsOf(rule *policy.Rule) bool {
	name := rule.Policy.Name
	switch family := rule.Executor.Family(); {
	case v.Executor == "":
		return false
	case v.Executor == policy.VAP && family == policy.GatekeeperFamily:
		generated := "gatekeeper-" + strings.ToLower(rule.Policy.Kind)
		return v.Policy == generated && (v.Rule == "" || v.Rule == generated+"-"+name || v.Rule == "gatekeeper-"+name)
	case v.Executor == policy.VAP && rule.Executor == policy.Kyverno:
		return v.Policy == "cpol-"+name
	case v.Executor == policy.VAP && rule.Executor == policy.KyvernoCEL:
		return v.Policy == "vpol-"+name
	case family == policy.GatekeeperFamily:
		return v.Executor.Family() == family && v.Policy == name
	default:
		return v.Executor == rule.Executor && v.Policy == name && (v.Rule == "" || v.Rule == rule.Name)
	}
}

// String names the speaker.
func (v Voice) String() string {
	switch {
	case v.Executor == "":
		return "webhook " + v.Webhook
	case v.Executor.Family() == policy.GatekeeperFamily:
		return "constraint " + v.Policy
	case v.Rule == "" || v.Rule == v.Policy:
		return string(v.Executor) + " " + v.Policy
	default:
		return string(v.Executor) + " " + v.Policy + "/" + v.Rule
	}
}

// Engine is a product that runs policies behind a webhook.
type Engine string

// The engines that are known by the names of their webhooks.
const (
	Sanmon     Engine = "sanmon"
	Kyverno    Engine = "kyverno"
	Gatekeeper Engine = "gatekeeper"
)

// EngineOf returns the engine behind a webhook, or "".
func EngineOf(webhook string) Engine {
	switch {
	case strings.HasSuffix(webhook, "."+names.Group):
		return Sanmon
	case strings.Contains(webhook, ".kyverno."):
		return Kyverno
	case strings.HasSuffix(webhook, ".gatekeeper.sh"):
		return Gatekeeper
	default:
		return ""
	}
}

// Runs reports whether the engine runs the policies of a family.
func (e Engine) Runs(family policy.Family) bool {
	return family == policy.KyvernoFamily && (e == Sanmon || e == Kyverno) || family == policy.GatekeeperFamily && (e == Sanmon || e == Gatekeeper)
}

// RunsPolicies tells an engine's validating webhooks on which policies decide from those that guard its own objects.
func RunsPolicies(webhook string) bool {
	switch EngineOf(webhook) {
	case Sanmon:
		return strings.HasPrefix(webhook, "validate-")
	case Kyverno:
		return strings.Contains(webhook, "validate.kyverno.svc-")
	default:
		return webhook == "validation.gatekeeper.sh"
	}
}
