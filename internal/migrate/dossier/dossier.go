// Package dossier is what migrate report prints: each policy's window, and what its migration has put on record.
package dossier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// Bundle is the whole report. Users store it, so a key never changes its meaning within a version.
type Bundle struct {
	Version  int       `json:"version"`
	Time     time.Time `json:"time"`
	Redacted bool      `json:"redacted"`
	Policies []Policy  `json:"policies"`
}

// Policy is one policy's part.
type Policy struct {
	ID string `json:"policyId"`
	// Step is the last one that was done.
	Step state.Step `json:"step"`
	Old  Side       `json:"old"`
	New  Side       `json:"new,omitzero"`

	Window *window.Summary `json:"window"`
	// Diff is the last comparison, as diff -o json prints it.
	Diff doc.Object `json:"diff,omitempty"`
	// Denials are all that the logs have, in the window or not.
	Denials        []evidence.Record `json:"denials"`
	AcceptedLosses []Loss            `json:"acceptedLosses"`
	// RollbackDrill is what the journal has of rollbacks. It is empty if the way back was never tried.
	RollbackDrill []Event `json:"rollbackDrill"`
}

// Side is one form of a policy.
type Side struct {
	Executor policy.Executor `json:"executor,omitempty"`
	Revision string          `json:"revision,omitempty"`
}

// Loss is a decision to do without something.
type Loss struct {
	// Source is contract, convert or gate.
	Source  string `json:"source"`
	Name    string `json:"name"`
	Because string `json:"because"`
}

// Event is a journal's entry.
type Event struct {
	Time     time.Time   `json:"time"`
	Event    state.Event `json:"event"`
	Text     string      `json:"text,omitempty"`
	Resource string      `json:"resource,omitempty"`
	AuditID  string      `json:"auditId,omitempty"`
}

// Compile returns the bundle of some policies. With a nil redactor nothing in it is hidden.
func Compile(ctx context.Context, api *inspect.API, dir state.Dir, ids []string, logs evidence.Logs, redactor *evidence.Redactor) (*Bundle, error) {
	if _, err := dir.CheckCluster(ctx, api.Clients); err != nil {
		return nil, err
	}
	journal, err := dir.Journal()
	if err != nil {
		return nil, err
	}
	pairs := make([]window.Pair, len(ids))
	for i, id := range ids {
		if pairs[i], err = window.Load(dir, id, journal.Progress(id)); err != nil {
			return nil, err
		}
	}
	summaries, err := window.CompareAll(ctx, api, pairs, logs, redactor)
	if err != nil {
		return nil, err
	}
	bundle := &Bundle{Version: evidence.Version, Time: time.Now().UTC(), Redacted: redactor != nil, Policies: []Policy{}}
	for i, pair := range pairs {
		progress := journal.Progress(pair.ID)
		p := Policy{
			ID: pair.ID, Step: progress.Last, Old: sideOf(pair.Old, progress.Old), New: sideOf(pair.New, progress.New), Window: summaries[i],
			Denials: []evidence.Record{}, AcceptedLosses: []Loss{}, RollbackDrill: []Event{},
		}
		for _, record := range p.Window.Records {
			if record.Blocks && !record.Shadow && record.Bypass == "" {
				p.Denials = append(p.Denials, record)
			}
		}
		if err := errors.Join(p.readDiff(dir), p.readContract(dir)); err != nil {
			return nil, err
		}
		p.addConversion(pair.New)
		p.addJournal(progress.Entries)
		p.redact(redactor)
		bundle.Policies = append(bundle.Policies, p)
	}
	return bundle, nil
}

func sideOf(rules []*policy.Rule, journalled *state.Side) (side Side) {
	if len(rules) > 0 {
		side = Side{rules[0].Executor, rules[0].Policy.Revision}
	}
	if journalled != nil {
		side.Revision = journalled.Revision
	}
	return side
}

func (p *Policy) readDiff(dir state.Dir) error {
	text, err := os.ReadFile(dir.Path(p.ID, state.Diff))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	value, decodeErr := doc.Decode(string(text))
	if p.Diff = doc.Get[doc.Object](value); err == nil && decodeErr != nil {
		return fmt.Errorf("%s: %w", dir.Path(p.ID, state.Diff), decodeErr)
	}
	return err
}

func (p *Policy) readContract(dir state.Dir) error {
	if _, err := os.Stat(draft.Path(dir, p.ID)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	agreed, err := contract.Read(draft.Path(dir, p.ID))
	for _, loss := range agreed.AcceptedLosses {
		p.accept(Loss{"contract", loss.Case + string(loss.Check), loss.Because})
	}
	return err
}

func (p *Policy) addConversion(rules []*policy.Rule) {
	for _, rule := range rules {
		for line := range strings.Lines(rule.Policy.Annotations.Get(convert.AcceptedAnnotation)) {
			name, because, _ := strings.Cut(strings.TrimSpace(line), ": ")
			p.accept(Loss{"convert", name, because})
		}
	}
}

func (p *Policy) addJournal(entries state.Journal) {
	for _, entry := range entries {
		if entry.Event == state.GateSkipped {
			p.accept(Loss{"gate", entry.Name, entry.Because})
		}
		if entry.Step == state.Rollback {
			p.RollbackDrill = append(p.RollbackDrill, Event{entry.Time, entry.Event, entry.Text, entry.Resource.String(), entry.AuditID})
		}
	}
}

func (p *Policy) accept(loss Loss) {
	if !slices.Contains(p.AcceptedLosses, loss) {
		p.AcceptedLosses = append(p.AcceptedLosses, loss)
	}
}

func (p *Policy) redact(redactor *evidence.Redactor) {
	p.Diff = redactor.Object(p.Diff)
	for i, loss := range p.AcceptedLosses {
		p.AcceptedLosses[i].Because = redactor.Text(loss.Because)
	}
	for i, event := range p.RollbackDrill {
		p.RollbackDrill[i].Text, p.RollbackDrill[i].Resource = redactor.Text(event.Text), redactor.Text(event.Resource)
	}
}

// Records returns the results of all policies.
func (b *Bundle) Records() (records []evidence.Record) {
	for _, p := range b.Policies {
		records = append(records, p.Window.Records...)
	}
	return records
}
