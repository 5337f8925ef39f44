package kyvernorun

import (
	"cmp"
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
	// Resource is what the policy saw, and Patched what it made of it.
	Resource, Patched doc.Object
	// Answers is empty if no rule matched.
	Answers []Answer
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

func answersOf(result policy.Result) []Answer {
	answer := Answer{Result: result, Name: ruleName(result.Rule), Status: statusOf(result)}
	if len(result.Targets) == 0 {
		return []Answer{answer}
	}
	answers := make([]Answer, len(result.Targets))
	for i, target := range result.Targets {
		answers[i] = answer
		answers[i].Target = target.After
	}
	return answers
}

func ruleName(rule *policy.Rule) string {
	if rule.Executor == policy.VAP || rule.Executor == policy.MAP || rule.Stage == policy.Cleanup || isGeneratingPolicy(rule.Policy) {
		return rule.Policy.Name
	}
	return rule.Name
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
