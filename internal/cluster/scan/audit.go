package scan

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// maxViolation is the length at which Gatekeeper cuts a message.
const maxViolation = 256

// violation is an entry of a constraint's status.violations.
type violation struct {
	Group              string   `json:"group"`
	Version            string   `json:"version"`
	Kind               string   `json:"kind"`
	Namespace          string   `json:"namespace,omitempty"`
	Name               string   `json:"name"`
	Message            string   `json:"message"`
	EnforcementAction  string   `json:"enforcementAction"`
	EnforcementActions []string `json:"enforcementActions,omitempty"`
}

func (a violation) compare(b violation) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Kind, b.Kind),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Message, b.Message))
}

// audit gathers what constraints find in one scan.
type audit struct {
	limit int
	// totals and listed are by the constraint's key. Listed are the first in Gatekeeper's order.
	totals map[string]int64
	listed map[string][]violation
	// violating has, by UID, a digest of the violations of each object that has any.
	violating map[string]uint64
}

func newAudit(limit int) *audit {
	return &audit{limit: limit, totals: map[string]int64{}, listed: map[string][]violation{}, violating: map[string]uint64{}}
}

// isViolation also counts an error, as Gatekeeper does, so that it cannot pass for clean.
func isViolation(result *policy.Result) bool {
	return isConstraint(result.Rule) && (result.Decision == policy.Violation || result.Decision == policy.Error)
}

// violationsDigest is 0 if there are none.
func violationsDigest(results []policy.Result) (digest uint64) {
	for i := range results {
		if result := &results[i]; isViolation(result) {
			hash := fnv.New64a()
			hash.Write([]byte(catalog.KeyOf(result.Rule) + "\n" + result.Message))
			digest += hash.Sum64()
		}
	}
	return digest
}

func (a *audit) add(object report.Resource, results []policy.Result) {
	digest := violationsDigest(results)
	if digest == 0 {
		return
	}
	object = object.Clone()
	a.violating[object.UID] = digest
	kind := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)
	for i := range results {
		result := &results[i]
		if !isViolation(result) {
			continue
		}
		key, v := catalog.KeyOf(result.Rule), violation{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
		for _, finding := range result.Failures() {
			a.totals[key]++
			v.Message = report.Shorten(finding.Message, maxViolation)
			if at, _ := slices.BinarySearchFunc(a.listed[key], v, violation.compare); at < a.limit {
				v.Message = strings.Clone(v.Message)
				v.EnforcementAction, v.EnforcementActions = actionsOf(result)
				listed := slices.Insert(a.listed[key], at, v)
				a.listed[key] = listed[:min(len(listed), a.limit)]
			}
		}
	}
}

// actionsOf returns the action as the constraint writes it, and those that it scopes to the audit.
func actionsOf(result *policy.Result) (action string, scoped []string) {
	spec := result.Rule.Policy.Source.Object["spec"]
	if action = cmp.Or(doc.Get[string](spec, "enforcementAction"), "deny"); action != "scoped" {
		// An expansion can replace the action.
		if result.Action != result.Rule.Action {
			action = strings.Replace(string(result.Action), string(policy.ActionObserve), "dryrun", 1)
		}
		return action, nil
	}
	for _, entry := range doc.Get[[]any](spec, "scopedEnforcementActions") {
		if slices.ContainsFunc(doc.Get[[]any](entry, "enforcementPoints"), func(point any) bool {
			return doc.Get[string](point, "name") == target.Audit.Name() || doc.Get[string](point, "name") == "*"
		}) {
			scoped = append(scoped, doc.Get[string](entry, "action"))
		}
	}
	return action, scoped
}

// statuses brings constraints' statuses to what the last scan found, once. A status that
// is already right is not written, so its auditTimestamp is that of the last change.
type statuses struct {
	// pending are by key.
	pending map[string]*expected
}

type expected struct {
	// of is the constraint as it was scanned, and tried the stored version that was last patched.
	of, tried *feed.Object
	status    doc.Object
}

func (s *statuses) expect(scanned *plan, found *audit, summary *scanstate.Summary) {
	s.pending = map[string]*expected{}
	for _, constraint := range scanned.state.Stored.Of(feed.ConstraintGroup, "") {
		key := constraint.Key
		status := doc.Object{"auditTimestamp": nil, "totalViolations": nil, "violations": nil, "auditedGeneration": nil, "auditGaps": nil}
		if !summary.Scans(key) {
			// What Gatekeeper itself has written is not ours to take away.
			if doc.Get[any](constraint.Stored, "status", "auditedGeneration") != nil {
				s.pending[key] = &expected{of: constraint, status: status}
			}
			continue
		}
		status["auditedGeneration"] = kube.Generation(constraint.Stored)
		if gaps := summary.Gaps[key]; gaps != nil {
			status["auditGaps"] = doc.List(gaps)
		}
		// No violation in a part of the objects must not read as none at all.
		if found.totals[key] > 0 || status["auditGaps"] == nil {
			status["auditTimestamp"], status["totalViolations"] = summary.Started.Format(time.RFC3339), found.totals[key]
			status["violations"], _ = doc.From(found.listed[key]) // Strings always encode.
		}
		s.pending[key] = &expected{of: constraint, status: status}
	}
}

func (e *expected) isMetBy(stored doc.Object) bool {
	for key, wanted := range e.status {
		current := doc.Get[any](stored, "status", key)
		if key == "auditTimestamp" && (current == nil) != (wanted == nil) || key != "auditTimestamp" && !doc.Equal(current, wanted) {
			return false
		}
	}
	return true
}

// write is repeated, because a patch is void if the constraint has changed in the meantime.
func (s *statuses) write(ctx context.Context, clients *connect.Clients, stored *feed.Snapshot) (err error) {
	if len(s.pending) == 0 {
		return nil
	}
	still := map[string]*expected{}
	for _, constraint := range stored.Of(feed.ConstraintGroup, "") {
		switch e := s.pending[constraint.Key]; {
		case e == nil || e.of.Fingerprint != constraint.Fingerprint || e.isMetBy(constraint.Stored):
		case e.tried == constraint:
			still[constraint.Key] = e
		default:
			e.tried, still[constraint.Key] = constraint, e
			err = errors.Join(err, constraint.PatchStatus(ctx, clients, e.status))
		}
	}
	s.pending = still
	return err
}
