package convert

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// WriteText reports on the conversion. Files are where the output went, if anywhere.
func (r *Result) WriteText(out io.Writer, style report.Style, files []string) {
	line := func(format string, args ...any) {
		fmt.Fprintln(out, strings.Repeat(" ", len(Converted)+2)+report.OneLine(fmt.Sprintf(format, args...)))
	}
	colour := map[Status]report.Colour{Converted: report.Green, Refused: report.Red, Unchanged: report.Faint}[r.Status]
	where := r.Source.Location.String()
	if len(files) > 0 {
		where += " -> " + strings.Join(files, ", ")
	}
	fmt.Fprintf(out, "%s  %s  %s\n", style.Paint(colour, fmt.Sprintf("%-9s", strings.ToUpper(string(r.Status)))), style.Paint(report.Bold, report.OneLine(r.ID)), report.OneLine(where))

	var advice []string
	for _, finding := range r.Findings {
		text := fmt.Sprintf("%s %s: %s", finding.label(), finding.Name, finding.Text)
		if finding.At != r.Source.Location && finding.At.File != "" {
			text += " (" + finding.At.String() + ")"
		}
		if finding.Because != "" {
			text += "; because " + finding.Because
		}
		line("%s", text)
		if d := finding.Difference; d != nil && d.Witness != nil {
			line("  witness: %s -> %s  %s", d.Old.Decision, d.New.Decision, d.Summary)
			if style.Verbose || finding.Refuses() {
				whole, _ := json.Marshal(d) // Documents and answers always encode.
				line("  %s", whole)
			}
		}
		if next := finding.advice(); next != "" && !slices.Contains(advice, next) {
			advice = append(advice, next)
		}
	}
	for _, next := range advice {
		line("%s", next)
	}
	if s := r.Search; s != nil {
		tried := fmt.Sprintf("%s; branches reached: old %d of %d, new %d of %d", report.Count(s.Requests, "request"), s.Old.Reached, s.Old.Branches, s.New.Reached, s.New.Branches)
		switch {
		case s.Inconclusive != "":
			line("UNCHECKED, since %s: %s", s.Inconclusive, tried)
		case r.Status == Refused:
			line("tried %s", tried)
		default:
			line("no unexplained difference in %s", tried)
		}
	}
}

func (f Finding) label() string {
	if f.Because != "" {
		return "accepted"
	}
	return map[form.NoteKind]string{form.Refusal: "cannot keep", form.Loss: "lost", form.Quirk: "quirk"}[f.Kind]
}

func (f Finding) advice() string {
	accept := fmt.Sprintf("--accept-loss %s --because TEXT", f.Name)
	switch {
	case !f.Refuses(), !acceptable(f.Name):
		return ""
	case f.KeptBy != "":
		return fmt.Sprintf("Convert --to %s, or record the decision: %s", f.KeptBy, accept)
	default:
		return "To convert without it, record the decision: " + accept
	}
}

// Record is a result as scripts read it.
type Record struct {
	PolicyID string          `json:"policyId"`
	Status   Status          `json:"status"`
	Source   policy.Location `json:"source"`
	Output   []string        `json:"output,omitempty"`
	Notes    []NoteRecord    `json:"notes,omitempty"`
	Search   *Search         `json:"diff,omitempty"`
}

// NoteRecord is a finding as scripts read it.
type NoteRecord struct {
	Kind       form.NoteKind    `json:"kind"`
	Name       string           `json:"name"`
	Text       string           `json:"text"`
	Source     policy.Location  `json:"source,omitzero"`
	KeptBy     form.Target      `json:"keptBy,omitempty"`
	Because    string           `json:"because,omitempty"`
	Difference *diff.Difference `json:"difference,omitempty"`
}

// Record returns the result for -o jsonl. Files are where the output went, if anywhere.
func (r *Result) Record(files []string) Record {
	record := Record{PolicyID: r.ID, Status: r.Status, Source: r.Source.Location, Output: files, Search: r.Search}
	for _, f := range r.Findings {
		record.Notes = append(record.Notes, NoteRecord{f.Kind, f.Name, f.Text, f.At, f.KeptBy, f.Because, f.Difference})
	}
	return record
}
