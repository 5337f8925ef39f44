// Package evidence reads what kube-apiserver and the policy engines leave on record into the
// result record, joins it by request, and redacts it for export.
package evidence

import (
	"cmp"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Version is that of exported evidence. A key never changes its meaning within a version.
// A record that names none, as in the decision log, has version 1.
const Version = 1

// The executors of what other programs have recorded.
const (
	APIServer         policy.Executor = "kube-apiserver"
	GatekeeperWebhook policy.Executor = "gatekeeper-webhook"
	GatekeeperAudit   policy.Executor = "gatekeeper-audit"
	KyvernoReport     policy.Executor = "kyverno-report"
)

// Admission is the phase of a decision about a request.
const Admission = "admission"

// Record is the result record, with what is known of its request. The decision log has the same keys.
type Record struct {
	Version int       `json:"version,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	report.Record
	Operation   policy.Operation `json:"operation,omitempty"`
	Subresource string           `json:"subresource,omitempty"`
	User        string           `json:"user,omitempty"`
	RequestUID  string           `json:"requestUid,omitempty"`
	DryRun      bool             `json:"dryRun,omitempty"`
	Shadow      bool             `json:"shadow,omitempty"`
	Bypass      string           `json:"bypass,omitempty"`
	// Webhook is the one that denied or did not answer.
	Webhook string `json:"webhook,omitempty"`
	// Replayed says that no engine recorded this: Sanmon has decided the request or the object again.
	Replayed bool `json:"replayed,omitempty"`

	// speaker names the policy as another program does. It is zero in Sanmon's own records, which have its id.
	speaker dryrun.Voice
	// kind is a constraint's, and namespace a Kyverno policy's, where the source tells.
	kind, namespace string
}

// newRecord describes what voice said. Until [Record.Identify], the policy's name stands for its id.
func newRecord(voice dryrun.Voice, executor policy.Executor, phase string) Record {
	return Record{speaker: voice, Webhook: voice.Webhook, Record: report.Record{
		PolicyID: voice.Policy, Rule: voice.Rule, Executor: executor, Phase: phase,
		Decision: voice.Decision, Action: voice.Action, Reason: voice.Reason, Message: voice.Message,
	}}
}

// IsOf reports whether rule gave this result.
func (r *Record) IsOf(rule *policy.Rule) bool {
	if r.speaker.Policy != "" {
		return r.speaker.IsOf(rule) && cmp.Or(r.kind, rule.Policy.Kind) == rule.Policy.Kind && cmp.Or(r.namespace, rule.Policy.Namespace) == rule.Policy.Namespace &&
			(rule.Policy.Namespace == "" || rule.Policy.Namespace == r.Resource.Namespace)
	}
	// A revision that is a hash changes with the action, which is the one thing that a migration changes.
	sameRevision := !rule.Policy.Annotations.Has(policy.RevisionAnnotation) || r.Revision == rule.Policy.Revision
	return r.PolicyID == rule.Policy.ID && r.Executor == rule.Executor && r.Rule == rule.Name && sameRevision
}

// Identify gives the record the id and revision of the one of rules that it is of, and reports whether there is one.
func (r *Record) Identify(rules []*policy.Rule) bool {
	i := slices.IndexFunc(rules, r.IsOf)
	if i < 0 {
		return false
	}
	r.PolicyID, r.Revision, r.Action = rules[i].Policy.ID, cmp.Or(r.Revision, rules[i].Policy.Revision), cmp.Or(r.Action, rules[i].Action)
	return true
}

// NameOf keeps what every source tells of an object: some lack its UID, or have another version of its kind.
func NameOf(resource report.Resource) report.Resource {
	return report.Resource{Kind: resource.Kind, Namespace: resource.Namespace, Name: resource.Name}
}

// Objects reports whether the record is a violation or an error.
func (r *Record) Objects() bool { return r.Decision == policy.Violation || r.Decision == policy.Error }

// Weightiest returns the record that speaks for all: a violation outweighs an error, an error an allow, and that a skip.
func Weightiest(records []Record) Record {
	weights := []policy.Decision{policy.Skip, policy.Allow, policy.Error, policy.Violation}
	return slices.MaxFunc(records, func(a, b Record) int { return slices.Index(weights, a.Decision) - slices.Index(weights, b.Decision) })
}

// IsOutageOf reports whether the record says that a webhook did not answer on which rule may run.
func (r *Record) IsOutageOf(rule *policy.Rule) bool {
	return r.PolicyID == "" && r.Reason == policy.EvaluatorUnavailable && dryrun.EngineOf(r.Webhook).Runs(rule.Executor.Family())
}
