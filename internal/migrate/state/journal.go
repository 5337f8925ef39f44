package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/report"
)

const journalFile = "journal.jsonl"

// Step is a command that leaves entries in the journal.
type Step string

// The steps.
const (
	Freeze   Step = "freeze"
	Shadow   Step = "shadow"
	Cutover  Step = "cutover"
	Rollback Step = "rollback"
	Retire   Step = "retire"
)

// Event is what an entry tells.
type Event string

// A run of a step has [Begin] first, and [Done] or [Undone] last unless it was interrupted or failed.
const (
	Begin Event = "begin"
	// GatePassed and GateSkipped have the gate's Name, and what it found as Text.
	GatePassed  Event = "gate-passed"
	GateSkipped Event = "gate-skipped"
	// Create, Patch and Delete are written before the request is sent.
	Create Event = "create"
	Patch  Event = "patch"
	Delete Event = "delete"
	// Probe has what a dry run confirmed as Text.
	Probe Event = "probe"
	// Gap starts a time in which neither side may deny. Admitted is an object written in it.
	Gap      Event = "gap"
	Admitted Event = "admitted"
	// Emitted says that the step's changes were written to the folder in Text, and not applied.
	Emitted Event = "emitted"
	Done    Event = "done"
	// Undone says that the step took its changes back, and Text why.
	Undone Event = "undone"
)

// Entry is one line of the journal. Users store it, so a key never changes its meaning within a version.
type Entry struct {
	Version  int       `json:"version"`
	Time     time.Time `json:"time"`
	Step     Step      `json:"step"`
	Event    Event     `json:"event"`
	PolicyID string    `json:"policyId,omitempty"`
	// Engine is set in place of PolicyID when an engine is retired.
	Engine string `json:"engine,omitempty"`

	// Old and New are the two sides, from the entry that has them on.
	Old *Side `json:"old,omitempty"`
	New *Side `json:"new,omitempty"`

	Name    string `json:"name,omitempty"`
	Text    string `json:"text,omitempty"`
	Because string `json:"because,omitempty"`

	Resource report.Resource `json:"resource,omitzero"`
	// Patch is a JSON merge patch.
	Patch   doc.Object `json:"patch,omitempty"`
	AuditID string     `json:"auditId,omitempty"`
	// Until ends the scan cycle in which nothing may re-create what was retired.
	Until time.Time `json:"until,omitzero"`
}

// Side is the old or the new form of a policy.
type Side struct {
	Revision string `json:"revision"`
	// Objects are policies and constraints, without their bindings and templates.
	Objects []report.Resource `json:"objects"`
}

// Journal is all entries, the oldest first.
type Journal []Entry

// Journal reads the folder's. A last line that a kill cut short is left out: its step had not acted on it.
func (d Dir) Journal() (Journal, error) {
	text, err := d.wholeLines()
	if err != nil {
		return nil, err
	}
	var journal Journal
	for line := range bytes.Lines(text) {
		where := fmt.Sprintf("%s:%d", d.Join(journalFile), len(journal)+1)
		var entry Entry
		if err := decode(where, line, &entry); err != nil {
			return nil, err
		}
		journal = append(journal, entry)
	}
	return journal, nil
}

func (d Dir) wholeLines() ([]byte, error) {
	text, err := os.ReadFile(d.Join(journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text[:bytes.LastIndexByte(text, '\n')+1], err
}

// Append returns once entry is on the disk, with its version and time. The caller holds the [Dir.Lock].
func (d Dir) Append(entry Entry) (Entry, error) {
	entry.Version, entry.Time = Version, time.Now().UTC()
	line, err := json.Marshal(entry)
	if err != nil {
		return entry, err
	}
	whole, err := d.wholeLines()
	if err != nil {
		return entry, err
	}
	// Windows cannot truncate a file that is open for appending.
	file, err := os.OpenFile(d.Join(journalFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return entry, err
	}
	if err = file.Truncate(int64(len(whole))); err == nil {
		_, err = file.WriteAt(append(line, '\n'), int64(len(whole)))
	}
	return entry, errors.Join(err, file.Sync(), file.Close())
}
