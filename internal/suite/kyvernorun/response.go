package kyvernorun

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Status is an outcome in the words of a policy report.
type Status string

// The statuses. A failure of a policy that is not scored is a warning.
const (
	Pass  Status = "pass"
	Fail  Status = "fail"
	Warn  Status = "warn"
	Error Status = "error"
	Skip  Status = "skip"
)

// Response is what one policy said about one resource in one stage.
type Response struct {
	Policy *policy.Policy
	// Executor is the policy's family.
	Executor policy.Executor
	Stage    policy.Stage
	// VerifiesImages marks the mutating phase of verifyImages rules, which Kyverno counts as validation.
	VerifiesImages bool
	// Resource is what the policy saw, and Patched what it made of it.
	Resource, Patched doc.Object
	// Answers is empty if no rule matched.
	Answers []Answer

	alwaysListed bool
}

// Listed reports whether Kyverno has a response here at all. It has one without answers
// for some kinds of policy and none for others, which decides what it prints and passes.
func (r Response) Listed() bool { return r.alwaysListed || len(r.Answers) > 0 }

// Mutates reports whether the policy changes the resource or, at this stage, other objects.
func (r Response) Mutates() bool {
	return r.Stage == policy.Mutate && !r.VerifiesImages || r.Stage == policy.Generate && hasTargets(r.Policy)
}

func listsMismatch(rules []*policy.Rule) bool {
	switch first := rules[0]; {
	case first.Executor == policy.VAP:
		return true
	case first.Executor == policy.Kyverno:
		return first.Stage != policy.Generate || hasTargets(first.Policy)
	case first.Executor == policy.MAP, first.Stage == policy.Cleanup, isGeneratingPolicy(first.Policy), isImagePolicy(first.Policy):
		return false
	}
	// Of the other CEL kinds it leaves out those that match by one plain resource rule.
	match := doc.Get[doc.Object](rules[0].Policy.Source.Object, "spec", "matchConstraints")
	isSet := func(path ...string) bool {
		return len(doc.Get[[]any](match, path...))+len(doc.Get[doc.Object](match, path...)) > 0
	}
	selects := func(key string) bool { return isSet(key, "matchLabels") || isSet(key, "matchExpressions") }
	return len(rules) > 1 || isSet("resourceRules", "1") || isSet("resourceRules", "0", "resourceNames") ||
		isSet("excludeResourceRules") || selects("namespaceSelector") || selects("objectSelector")
}

// Answer is what one rule said, about one target if it has any.
type Answer struct {
	policy.Result
	// Name is the rule's name in Kyverno's output.
	Name   string
	Status Status
	// Target is the other object that the rule mutated.
	Target doc.Object
}

// IsOf reports whether the answer is of the rule that a policy writes under name.
func (a Answer) IsOf(name string) bool { return IsVariant(a.Name, name) }

// Written returns the rule of a classic policy from which the answer's rule was made, or nil.
func (a Answer) Written() any {
	for _, rule := range doc.Get[[]any](a.Rule.Policy.Source.Object, "spec", "rules") {
		if a.IsOf(doc.Get[string](rule, "name")) {
			return rule
		}
	}
	return nil
}

// FailedToClone reports whether the answer is an error of a classic rule that clones.
// Its source is usually in a cluster, and Kyverno reports a pass.
func (a Answer) FailedToClone() bool {
	return a.Status == Error && doc.Get[string](a.Written(), "generate", "clone", "name") != ""
}

// IsVariant reports whether a compiled rule is the written one or one that autogen made of it.
func IsVariant(compiled, written string) bool {
	const longestName = 63
	return slices.ContainsFunc([]string{"", "autogen-", "autogen-cronjob-"}, func(prefix string) bool {
		name := prefix + written
		return compiled == name || prefix != "" && compiled == name[:min(len(name), longestName)]
	})
}

func answersOf(result policy.Result) []Answer {
	if isVerifyImages(result.Rule) && len(result.Findings) > 0 {
		return answerForEachImage(result)
	}
	answer := Answer{Result: result, Name: ruleName(result), Status: statusOf(result)}
	if answer.Message == "" && result.Decision == policy.Allow {
		answer.Message = passMessage(result.Rule)
	}
	if len(result.Targets) == 0 {
		return []Answer{answer}
	}
	answers, messages := make([]Answer, len(result.Targets)), strings.Split(answer.Message, "; ")
	for i, target := range result.Targets {
		answers[i] = answer
		answers[i].Target = target.After
		if len(messages) == len(answers) {
			answers[i].Message = messages[i]
		}
	}
	return answers
}

// passMessage supplies the words that a rule does not spend on a pass.
func passMessage(rule *policy.Rule) string {
	switch {
	case rule.Stage == policy.Cleanup:
		return "resource did not match"
	case isGeneratingPolicy(rule.Policy):
		return "policy evaluated successfully"
	case rule.Executor == policy.KyvernoCEL:
		return "success"
	case rule.Executor == policy.MAP:
		return "mutation is successfully applied"
	case rule.Executor == policy.Kyverno && rule.Stage == policy.Validate:
		return "validation rule '" + rule.Name + "' passed."
	default:
		return ""
	}
}

func ruleName(result policy.Result) string {
	switch rule := result.Rule; {
	case rule.Executor == policy.KyvernoCEL && rule.Stage != policy.Cleanup && result.Reason == policy.Excepted:
		return "exception"
	case isImagePolicy(rule.Policy) && result.Decision == policy.Error:
		return "evaluation"
	case rule.Executor == policy.VAP, rule.Executor == policy.MAP, rule.Stage == policy.Cleanup, isGeneratingPolicy(rule.Policy), isImagePolicy(rule.Policy):
		return rule.Policy.Name
	case rule.Executor == policy.KyvernoCEL && result.Decision == policy.Error &&
		(rule.Stage != policy.Validate || strings.HasPrefix(result.Message, "failed to load context")):
		return "evaluation"
	default:
		return rule.Name
	}
}

func isGeneratingPolicy(p *policy.Policy) bool { return strings.HasSuffix(p.Kind, "GeneratingPolicy") }

func statusOf(result policy.Result) Status {
	switch cleanup := result.Rule.Stage == policy.Cleanup; {
	case result.Decision == policy.Error:
		return Error
	case result.Decision == policy.Skip:
		return Skip
	// A cleanup rule passes the objects that it would delete.
	case (result.Decision == policy.Violation) == cleanup:
		return Pass
	case !Scored(result.Rule.Policy):
		return Warn
	default:
		return Fail
	}
}

// Scored reports whether a policy's failures count.
func Scored(p *policy.Policy) bool { return p.Annotations.Get("policies.kyverno.io/scored") != "false" }

// Identity is what tells objects apart.
type Identity struct {
	APIVersion, Kind, Namespace, Name string
}

// IdentityOf returns an object's identity.
func IdentityOf(object doc.Object) Identity {
	return Identity{doc.Get[string](object, "apiVersion"), doc.Get[string](object, "kind"), kube.Namespace(object), kube.Name(object)}
}

// Describe names a resource as Kyverno's messages do.
func Describe(object doc.Object) string {
	id := IdentityOf(object)
	if cmp.Or(id.Namespace, id.Kind, id.Name) == "" {
		return "JSON payload"
	}
	return id.Namespace + "/" + id.Kind + "/" + id.Name
}
