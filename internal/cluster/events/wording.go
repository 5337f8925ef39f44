package events

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Source is an Event's reporting component. Users' filters know those of the original engines.
type Source string

// The sources.
const (
	Admission Source = "kyverno-admission"
	Scan      Source = "kyverno-scan"
	Generate  Source = "kyverno-generate"
	Mutate    Source = "kyverno-mutate"
	Cleanup   Source = "kyverno-cleanup"
	Webhook   Source = "gatekeeper-webhook"
	Audit     Source = "gatekeeper-audit"
)

// Reason is why there is an Event.
type Reason string

// The reasons.
const (
	PolicyViolation Reason = "PolicyViolation"
	PolicyApplied   Reason = "PolicyApplied"
	PolicyError     Reason = "PolicyError"
	PolicySkipped   Reason = "PolicySkipped"
)

// Action is what became of the object.
type Action string

// The actions.
const (
	ResourceBlocked   Action = "Resource Blocked"
	ResourcePassed    Action = "Resource Passed"
	ResourceGenerated Action = "Resource Generated"
	ResourceMutated   Action = "Resource Mutated"
	ResourceCleanedUp Action = "Resource Cleaned Up"
	None              Action = "None"
)

// About names a policy.
func About(p *policy.Policy) report.Resource { return named(p.Source.Object) }

// named uses the version in which Kyverno names its CEL kinds, whichever was read.
func named(stored doc.Object) report.Resource {
	resource := report.ResourceOf(stored)
	if kube.KindOf(stored).Group == feed.KyvernoCELGroup {
		resource.APIVersion = feed.KyvernoCELGroup + "/v1beta1"
	}
	return resource
}

// Failed tells that a controller could not carry out rule for trigger.
func (r *Recorder) Failed(source Source, rule *policy.Rule, trigger doc.Object, err error) {
	name := strings.TrimSuffix(rule.Policy.Name+"/"+rule.Name, "/")
	r.Emit(Event{source, PolicyError, None, About(rule.Policy), report.ResourceOf(trigger), fmt.Sprintf("policy %s error: %v", name, err)})
}

// Generated tells that rule has made target.
func (r *Recorder) Generated(rule *policy.Rule, target doc.Object) {
	made := report.ResourceOf(target)
	r.Emit(Event{Generate, PolicyApplied, ResourceGenerated, About(rule.Policy), made, "resource generated"})
	r.Emit(Event{
		Source: Generate, Reason: PolicyApplied, Action: None, Regarding: made,
		Message: fmt.Sprintf("Created %s %s as a result of applying policy %s/%s", made.Kind, made.Name, rule.Policy.Name, cmp.Or(rule.Name, rule.Policy.Name)),
	})
}

// Mutated tells that rule has changed the existing object target.
func (r *Recorder) Mutated(rule *policy.Rule, target doc.Object) {
	r.Emit(Event{Mutate, PolicyApplied, ResourceMutated, About(rule.Policy), report.ResourceOf(target), "resource mutated"})
}

// Deleted tells that a cleanup or deleting policy has deleted target or, with an error, has not.
func (r *Recorder) Deleted(p *policy.Policy, target doc.Object, err error) {
	gone, do, done := report.ResourceOf(target), "clean up", "cleaned up"
	if strings.HasSuffix(p.Kind, "DeletingPolicy") {
		do, done = "delete", "deleted"
	}
	what := fmt.Sprintf("the target resource %s/%s/%s", gone.Kind, gone.Namespace, gone.Name)
	if err != nil {
		r.Emit(Event{Cleanup, PolicyError, None, About(p), gone, fmt.Sprintf("failed to %s %s: %v", do, what, err)})
		return
	}
	r.Emit(Event{Cleanup, PolicyApplied, ResourceCleanedUp, About(p), gone, "successfully " + done + " " + what})
}

// Admitted tells what a webhook has decided about a request.
func (r *Recorder) Admitted(request *policy.Request, results []policy.Result) {
	// An Event about an Event could set off the next.
	if request.DryRun || request.Resource.Resource == "events" {
		return
	}
	object, blocked := report.SubjectOf(request), slices.ContainsFunc(results, func(result policy.Result) bool { return result.Blocks() })
	for i := range results {
		source := Admission
		if results[i].Rule.Executor.Family() == policy.GatekeeperFamily {
			source = Webhook
		}
		r.decided(source, &results[i], object, blocked)
	}
}

// Scanned tells of a result that a scan had not found before.
func (r *Recorder) Scanned(object report.Resource, result *policy.Result) {
	source := Scan
	if result.Rule.Executor.Family() == policy.GatekeeperFamily {
		source = Audit
	}
	r.decided(source, result, object, false)
}

func (r *Recorder) decided(source Source, result *policy.Result, object report.Resource, blocked bool) {
	switch p := result.Rule.Policy; {
	case result.Decision == policy.Violation, result.Decision == policy.Error:
		r.objected(source, result, object, blocked)
	case blocked:
	case result.Decision == policy.Skip && len(result.Exceptions) > 0:
		r.excepted(source, result, object)
	case result.Decision != policy.Allow || result.Rule.Executor.Family() == policy.GatekeeperFamily:
	case result.Rule.Stage == policy.Mutate && r.tellsOfSuccess(ResourceMutated):
		r.Emit(Event{source, PolicyApplied, ResourceMutated, About(p), object, object.String() + " is successfully mutated"})
	case result.Rule.Stage == policy.Validate && r.tellsOfSuccess(ResourcePassed):
		r.Emit(Event{source, PolicyApplied, ResourcePassed, About(p), object, object.String() + ": pass"})
	}
}

func (r *Recorder) objected(source Source, result *policy.Result, object report.Resource, blocked bool) {
	p, rule, word := result.Rule.Policy, result.Rule.Name, "fail"
	if result.Decision == policy.Error {
		word = "error"
	}
	if result.Rule.Executor == policy.VAP {
		rule = p.Name
	}
	action, verdict := ResourcePassed, word
	if rule != "" {
		verdict = "[" + rule + "] " + word
	}
	if blocked {
		action, verdict = ResourceBlocked, verdict+" (blocked)"
	}
	r.Emit(Event{source, PolicyViolation, action, About(p), object, strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", object, verdict, result.Message), "; ")})
	if !blocked {
		r.Emit(Event{
			Source: source, Reason: PolicyViolation, Action: action, Regarding: object,
			Message: fmt.Sprintf("policy %s/%s %s: %s", p.Name, rule, word, result.Message),
		})
	}
}

func (r *Recorder) excepted(source Source, result *policy.Result, object report.Resource) {
	p, rule := result.Rule.Policy, cmp.Or(result.Rule.Name, "exception")
	opening := "resource " + strings.Replace(object.String(), " ", "/", 1) + " was skipped from "
	stored, _ := r.Loaded()
	for _, name := range result.Exceptions {
		key := "PolicyException." + kube.KindOf(p.Source.Object).Group + "/" + name
		if exception := stored.Find(key); exception != nil {
			message := opening + "policy rule " + strings.TrimPrefix(p.Namespace+"/"+p.Name, "/") + "/" + rule
			r.Emit(Event{source, PolicySkipped, ResourcePassed, named(exception.Stored), object, message})
		}
	}
	message := opening + "rule " + rule + " due to policy exceptions " + strings.Join(result.Exceptions, ", ")
	r.Emit(Event{source, PolicySkipped, ResourcePassed, About(p), object, message})
}
