package dossier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// nearby is more than a request lasts, or clocks differ.
const nearby = 5 * time.Minute

// Trace is one request with every executor's result. Scripts rely on its JSON keys.
type Trace struct {
	Version   int               `json:"version"`
	AuditID   string            `json:"auditId"`
	Time      time.Time         `json:"time"`
	Operation policy.Operation  `json:"operation"`
	Resource  report.Resource   `json:"resource"`
	User      string            `json:"user"`
	DryRun    bool              `json:"dryRun,omitempty"`
	Admitted  bool              `json:"admitted"`
	Results   []evidence.Record `json:"results"`
}

// Find returns the write with an audit id, or nil. It needs no cluster; the folder, if it holds a migration, gives policies their ids.
func Find(ctx context.Context, auditID string, dir state.Dir, logs evidence.Logs, redactor *evidence.Redactor) (*Trace, error) {
	ids, rules, err := knownRules(dir)
	if err != nil {
		return nil, err
	}
	var found *evidence.Request
	// A client that retries sends its id again. The last attempt counts.
	find := func(request *evidence.Request) {
		if request.AuditID == auditID {
			found = request
		}
	}
	reader := evidence.Reader{Types: kube.NewTypes(), Redactor: redactor}
	if _, err := reader.Read(ctx, evidence.Logs{Audit: logs.Audit}, find); err != nil || found == nil {
		return nil, err
	}
	if at := found.Time; len(logs.Engine) > 0 {
		// A second pass, so that only the records of that moment are held.
		reader.Keep = func(record *evidence.Record) bool { return record.Time.Sub(at).Abs() < nearby }
		if _, err := reader.Read(ctx, logs, find); err != nil {
			return nil, err
		}
	}
	var about evidence.Record
	found.Stamp(&about)
	about = redactor.Export(about)
	trace := &Trace{evidence.Version, auditID, found.Time, found.Operation, about.Resource, about.User, found.DryRun, found.Admitted, []evidence.Record{}}
	for _, record := range found.Results {
		if i := slices.IndexFunc(rules, record.Identify); i >= 0 {
			record.PolicyID = ids[i]
		}
		trace.Results = append(trace.Results, redactor.Export(record))
	}
	return trace, nil
}

func knownRules(dir state.Dir) (ids []string, rules [][]*policy.Rule, err error) {
	baseline, err := dir.Baseline()
	if errors.Is(err, state.ErrNotFrozen) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	for _, id := range baseline.IDs() {
		// A policy that Sanmon cannot load keeps its name for an id.
		if pair, err := window.Load(dir, id, state.Progress{}); err == nil {
			ids, rules = append(ids, id), append(rules, slices.Concat(pair.Old, pair.New))
		}
	}
	return ids, rules, nil
}

// Line words the request.
func (t *Trace) Line() string {
	fate := "refused"
	if t.Admitted {
		fate = "admitted"
	}
	if t.DryRun {
		fate += " as a dry run"
	}
	return fmt.Sprintf("%s of %s by %s at %s was %s: %s on record", t.Operation, t.Resource, t.User, t.Time.Format(time.RFC3339), fate, report.Count(len(t.Results), "result"))
}

// WriteText writes a line for each result.
func (t *Trace) WriteText(w io.Writer, _ report.Style) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range t.Results {
		who := strings.TrimSpace(cmp.Or(r.PolicyID, r.Webhook) + " " + r.Revision)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", report.OneLine(strings.ToUpper(string(r.Decision))), report.OneLine(string(r.Action)),
			report.OneLine(string(r.Executor)), report.OneLine(who), report.OneLine(r.Message))
	}
	return table.Flush()
}
