// Package window compares the old and the new form of a policy on what a cluster has been sent and on what it holds.
package window

import (
	"fmt"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Verdict is what a window shows.
type Verdict string

const (
	// Differ says that the sides part on a request or on a stored object.
	Differ Verdict = "differ"
	// Agree says that they were compared on real requests, and part on none.
	Agree Verdict = "agree"
	// ObjectsOnly says that no request could be compared, and that they part on no stored object.
	ObjectsOnly Verdict = "objects-only"
	// Empty says that nothing was compared.
	Empty Verdict = "empty"
)

// maxDifferences limits those that a summary lists. All are counted.
const maxDifferences = 100

// Summary is one policy's window. Scripts rely on its JSON keys.
type Summary struct {
	Verdict Verdict   `json:"verdict"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to"`

	Requests    Tally        `json:"requests"`
	Objects     Tally        `json:"objects"`
	Old         Observed     `json:"old"`
	New         Observed     `json:"new"`
	Differences []Difference `json:"differences,omitempty"`
	// Unseen are the situations that the window has not had, and Notes what could not be read or compared.
	Unseen []string `json:"unseen,omitempty"`
	Notes  []string `json:"notes,omitempty"`

	// Records are those of the requests that a side objected to, in the window or not, and those of scans and stored objects.
	Records []evidence.Record `json:"-"`
}

// Tally counts requests or stored objects that either side matches.
type Tally struct {
	Compared int `json:"compared"`
	// Replayed counts those of Compared for which Sanmon had to decide in place of an engine.
	Replayed int `json:"replayed"`
	// NotCompared counts those for which a side's decision is not on record, or says nothing of its rules.
	NotCompared int    `json:"notCompared"`
	Differ      int    `json:"differ"`
	Old         Counts `json:"old"`
	New         Counts `json:"new"`

	// checked says that the new side has decided one of Compared.
	checked bool
}

// Counts are one side's decisions.
type Counts struct {
	Matched    int                   `json:"matched"`
	Violations int                   `json:"violations"`
	Errors     int                   `json:"errors"`
	Reasons    map[policy.Reason]int `json:"reasons,omitempty"`
}

// Observed is what a side's engine and kube-apiserver have counted by themselves.
type Observed struct {
	// Scanned counts the violations in constraint statuses and policy reports.
	Scanned int `json:"scanViolations"`
	// The rest is from kube-apiserver's metrics, so since it started. A webhook's are for all of its policies.
	Calls       int     `json:"calls"`
	MeanSeconds float64 `json:"meanSeconds"`
	// IgnoredErrors are those of a native policy that fails open, as it does in the shadow. No log has them.
	IgnoredErrors int `json:"ignoredErrors"`
}

// Difference is a request or a stored object on which the sides part.
type Difference struct {
	// Difference is match, decision or reason, and Direction is weaker or stricter if one side admits.
	Difference string           `json:"difference"`
	Direction  string           `json:"direction,omitempty"`
	Old        Answer           `json:"old"`
	New        Answer           `json:"new"`
	Resource   report.Resource  `json:"resource"`
	Operation  policy.Operation `json:"operation,omitempty"`
	AuditID    string           `json:"auditId,omitempty"`
	// Object is nil if the audit log has no bodies.
	Object doc.Object `json:"-"`
}

// Answer is one side of a [Difference].
type Answer struct {
	Decision policy.Decision `json:"decision"`
	Reason   policy.Reason   `json:"reason,omitempty"`
	Message  string          `json:"message,omitempty"`
}

// Line words the verdict.
func (s *Summary) Line() string {
	requests, objects := report.Count(s.Requests.Compared, "request"), report.Count(s.Objects.Compared, "stored object")
	var line string
	switch s.Verdict {
	case Differ:
		line = fmt.Sprintf("old and new differ on %s of %s and on %s of %s", report.Number(s.Requests.Differ), requests, report.Number(s.Objects.Differ), objects)
	case Agree:
		line = "old and new agree on " + requests + " and " + objects
	case ObjectsOnly:
		line = "no request was compared; old and new decide " + objects + " alike"
	default:
		line = "nothing was compared"
	}
	if s.Requests.NotCompared+s.Objects.NotCompared > 0 {
		line += fmt.Sprintf("; for %s and %s a side's decision is not on record or checks nothing",
			report.Count(s.Requests.NotCompared, "request"), report.Count(s.Objects.NotCompared, "stored object"))
	} else if s.Verdict == Empty {
		line += ": the window has no request and the cluster no object that the policy matches"
	}
	return line
}

func (s *Summary) leaveOut(tally *Tally, count int, why doubt) {
	tally.NotCompared += count
	if note := "not compared where " + string(why); !slices.Contains(s.Notes, note) {
		s.Notes = append(s.Notes, note)
	}
}

func (s *Summary) conclude() {
	for _, tally := range []*Tally{&s.Requests, &s.Objects} {
		if tally.Compared > 0 && tally.Differ == 0 && !tally.checked {
			s.leaveOut(tally, tally.Compared, unchecked)
			tally.Compared, tally.Replayed = 0, 0
		}
	}
	switch {
	case s.Requests.Differ+s.Objects.Differ > 0:
		s.Verdict = Differ
	case s.Requests.Compared > 0:
		s.Verdict = Agree
	case s.Objects.Compared > 0:
		s.Verdict = ObjectsOnly
	default:
		s.Verdict = Empty
	}
}

func (s *Summary) redact(redactor *evidence.Redactor) {
	for i, record := range s.Records {
		s.Records[i] = redactor.Export(record)
	}
	for i := range s.Differences {
		d := &s.Differences[i]
		about := d.Resource
		d.Object = redactor.Object(replay.AsWritten(d.Object, ""))
		for _, answer := range []*Answer{&d.Old, &d.New} {
			clean := redactor.Export(evidence.Record{Record: report.Record{Resource: about, Reason: answer.Reason, Message: answer.Message}})
			d.Resource, answer.Reason, answer.Message = clean.Resource, clean.Reason, clean.Message
		}
	}
	for _, counts := range []Counts{s.Requests.Old, s.Requests.New, s.Objects.Old, s.Objects.New} {
		for reason := range counts.Reasons {
			if redactor.Text(string(reason)) != string(reason) {
				delete(counts.Reasons, reason)
			}
		}
	}
	for i, note := range s.Notes {
		s.Notes[i] = redactor.Text(note)
	}
}
