package convert

import (
	"cmp"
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

// Printer reports on conversions as text. It spells out each loss and quirk once.
type Printer struct {
	Out   io.Writer
	Style report.Style

	told map[string]bool
}

// line prints below a heading, depth steps in.
func (p *Printer) line(depth int, format string, args ...any) {
	fmt.Fprintln(p.Out, strings.Repeat(" ", len(Converted)+2+2*depth)+report.OneLine(fmt.Sprintf(format, args...)))
}

// Print reports on one conversion.
func (p *Printer) Print(r *Result) {
	colour := map[Status]report.Colour{Converted: report.Green, Refused: report.Red, Unchanged: report.Faint}[r.Status]
	where := r.Source.Location.String()
	if len(r.Files) > 0 {
		where += " -> " + strings.Join(r.paths(), ", ")
	}
	status := p.Style.Paint(colour, fmt.Sprintf("%-9s", strings.ToUpper(string(r.Status))))
	fmt.Fprintf(p.Out, "%s  %s  %s\n", status, p.Style.Paint(report.Bold, report.OneLine(r.ID)), report.OneLine(where))
	p.findings(r)
	if s := r.Search; s != nil {
		tried := fmt.Sprintf("%s; branches reached: old %d of %d, new %d of %d", report.Count(s.Requests, "request"), s.Old.Reached, s.Old.Branches, s.New.Reached, s.New.Branches)
		switch {
		case s.Inconclusive != "":
			p.line(0, "UNCHECKED, since %s: %s", s.Inconclusive, tried)
		case r.Status == Refused:
			p.line(0, "tried %s", tried)
		default:
			p.line(0, "no unexplained difference in %s", tried)
		}
	}
	for _, test := range r.Tests {
		outcome := fmt.Sprintf("%d passed, %d failed", test.Passed, len(test.Problems))
		if test.Loosened > 0 {
			outcome += fmt.Sprintf(", %d loosened to the verdict", test.Loosened)
		}
		if len(test.LeftOut) > 0 {
			outcome += fmt.Sprintf(", %d left out", len(test.LeftOut))
		}
		p.line(0, "test %s -> %s: %s", test.Source, cmp.Or(test.Output, "nothing"), outcome)
		for _, left := range test.LeftOut {
			p.line(1, "left out %s", left)
		}
		for _, problem := range test.Problems {
			p.line(1, "FAILED %s", abridged(problem))
		}
	}
}

func (p *Printer) findings(r *Result) {
	if p.told == nil {
		p.told = map[string]bool{}
	}
	var advice, again []string
	rank := map[form.NoteKind]int{form.Refusal: 0, form.Quirk: 1, form.Loss: 2}
	for _, finding := range slices.SortedStableFunc(slices.Values(r.Findings), func(a, b Finding) int { return rank[a.Kind] - rank[b.Kind] }) {
		text := fmt.Sprintf("%s %s: %s", finding.label(), finding.Name, finding.Text)
		witnessed := finding.Difference != nil && finding.Difference.Witness != nil
		known := p.told[text] && finding.Kind != form.Refusal && !p.Style.Verbose
		switch p.told[text] = true; {
		case known && !witnessed:
			again = append(again, finding.Name)
			continue
		case known:
			text = fmt.Sprintf("%s %s, as above", finding.label(), finding.Name)
		}
		if finding.At != r.Source.Location && finding.At.File != "" {
			text += " (" + finding.At.String() + ")"
		}
		if finding.Because != "" {
			text += "; because " + finding.Because
		}
		if p.line(0, "%s", text); witnessed {
			p.witness(finding)
		}
		if next := r.advice(finding); next != "" && !slices.Contains(advice, next) {
			advice = append(advice, next)
		}
	}
	if len(again) > 0 {
		p.line(0, "lost, as above: %s", strings.Join(slices.Compact(again), ", "))
	}
	for _, next := range advice {
		p.line(0, "%s", next)
	}
}

func (p *Printer) witness(finding Finding) {
	d := finding.Difference
	p.line(1, "witness: %s -> %s, %s", d.Old.Decision, d.New.Decision, d.Summary)
	if !p.Style.Verbose && !finding.Refuses() {
		return
	}
	for i, answer := range []diff.Answer{d.Old, d.New} {
		side := []string{"old", "new"}[i]
		if answer.Message != "" {
			p.line(1, "%s: %s", side, abridged(answer.Message))
		}
		if changes := slices.Concat(answer.Patch, answer.Objects); len(changes) > 0 {
			p.line(1, "%s: %s", side, asJSON(changes))
		}
	}
	p.line(1, "%s", asJSON(d.Witness))
}

func asJSON(value any) []byte {
	text, _ := json.Marshal(value) // Documents always encode.
	return text
}

// abridged drops the middle of a long message, where an error quotes its whole expression.
func abridged(message string) string {
	const head, tail = 80, 140
	runes := []rune(report.OneLine(message))
	if len(runes) <= head+tail {
		return message
	}
	return string(runes[:head]) + " ... " + string(runes[len(runes)-tail:])
}

func (r *Result) paths() []string {
	var paths []string
	for _, file := range r.Files {
		paths = append(paths, file.Path)
	}
	return paths
}

func (f Finding) label() string {
	if f.Because != "" {
		return "accepted"
	}
	return map[form.NoteKind]string{form.Refusal: "cannot keep", form.Loss: "lost", form.Quirk: "quirk"}[f.Kind]
}

func (r *Result) advice(f Finding) string {
	// Accepting a loss is no way out if no document would be left.
	mayAccept := acceptable(f.Name) && len(r.Documents) > 0 && (f.Name != "shadow" || slices.ContainsFunc(r.Policies, (*form.Policy).Validates))
	accept := fmt.Sprintf("--accept-loss %s --because TEXT", f.Name)
	switch {
	case !f.Refuses(), !mayAccept && f.KeptBy == "":
		return ""
	case !mayAccept:
		return fmt.Sprintf("Convert --to %s, which keeps it.", f.KeptBy)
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
	Tests    []Test          `json:"tests,omitempty"`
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

// Record returns the result for -o jsonl.
func (r *Result) Record() Record {
	record := Record{PolicyID: r.ID, Status: r.Status, Source: r.Source.Location, Output: r.paths(), Search: r.Search, Tests: r.Tests}
	for _, f := range r.Findings {
		record.Notes = append(record.Notes, NoteRecord{f.Kind, f.Name, f.Text, f.At, f.KeptBy, f.Because, f.Difference})
	}
	return record
}
