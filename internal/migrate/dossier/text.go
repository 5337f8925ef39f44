package dossier

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/report"
)

// shownDifferences is how many the text lists unless it is verbose.
const shownDifferences = 10

// WriteText writes a section for each policy.
func (b *Bundle) WriteText(w io.Writer, style report.Style) error {
	var out strings.Builder
	for _, p := range b.Policies {
		fmt.Fprintf(&out, "%s  %s\n", style.Paint(report.Bold, report.OneLine(p.ID)), p.period())
		p.writeTable(&out)
		shown := p.Window.Differences
		if !style.Verbose {
			shown = shown[:min(len(shown), shownDifferences)]
		}
		for _, d := range shown {
			fmt.Fprintf(&out, "  %s %s\n", style.Paint(report.Red, strings.ToUpper(cmp.Or(d.Direction, "different"))), report.OneLine(describe(d)))
		}
		for _, line := range p.Lines() {
			fmt.Fprintf(&out, "  %s\n", report.OneLine(line))
		}
		out.WriteString("\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (p *Policy) period() string {
	if p.New.Executor == "" {
		return "not in the shadow yet"
	}
	return fmt.Sprintf("window %s to %s, last step %s", p.Window.From.Format(time.RFC3339), p.Window.To.Format(time.RFC3339), p.Step)
}

func (p *Policy) writeTable(out io.Writer) {
	table, s := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), p.Window
	row := func(name, old, now string) {
		if old+now != "" {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", name, cmp.Or(report.OneLine(old), "-"), cmp.Or(report.OneLine(now), "-"))
		}
	}
	row("", fmt.Sprintf("OLD %s %s", p.Old.Executor, p.Old.Revision), fmt.Sprintf("NEW %s %s", p.New.Executor, p.New.Revision))
	for _, part := range []struct {
		name string
		window.Tally
	}{{"requests", s.Requests}, {"stored objects", s.Objects}} {
		row(part.name, counted(part.Old), counted(part.New))
		row(part.name+": reasons", reasons(part.Old), reasons(part.New))
	}
	row("found by scans", report.Count(s.Old.Scanned, "violation"), report.Count(s.New.Scanned, "violation"))
	row("latency", latency(s.Old), latency(s.New))
	_ = table.Flush() // It writes to memory.
}

func counted(c window.Counts) string {
	return fmt.Sprintf("%s matched, %s, %s", report.Number(c.Matched), report.Count(c.Violations, "violation"), report.Count(c.Errors, "error"))
}

func reasons(c window.Counts) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(c.Reasons)) {
		parts = append(parts, fmt.Sprintf("%s %s", reason, report.Number(c.Reasons[reason])))
	}
	return strings.Join(parts, ", ")
}

func latency(o window.Observed) string {
	if o.Calls == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f ms, the mean of %s", o.MeanSeconds*1000, report.Count(o.Calls, "call"))
}

func describe(d window.Difference) string {
	said := func(a window.Answer) string { return strings.TrimSpace(string(a.Decision) + " " + string(a.Reason)) }
	text := fmt.Sprintf("%s: %s %s: %s -> %s: %s", d.Difference, cmp.Or(string(d.Operation), "stored"), d.Resource, said(d.Old), said(d.New), cmp.Or(d.New.Message, d.Old.Message))
	if d.AuditID != "" {
		text += " (audit id " + d.AuditID + ")"
	}
	return text
}

// Lines words what the table and the differences leave out, with the verdict last.
func (p *Policy) Lines() (lines []string) {
	if replayed := p.Window.Requests.Replayed; replayed > 0 {
		lines = append(lines, fmt.Sprintf("replayed: Sanmon decided a side of %s again, since its engine left no record", report.Count(replayed, "request")))
	}
	if ignored := p.Window.New.IgnoredErrors; ignored > 0 {
		lines = append(lines, fmt.Sprintf("kube-apiserver has ignored %s of the new policy since it started; under Fail each denies", report.Count(ignored, "error")))
	}
	for _, note := range p.Window.Notes {
		lines = append(lines, "note: "+note)
	}
	if len(p.Window.Unseen) > 0 {
		lines = append(lines, "not yet seen: "+strings.Join(p.Window.Unseen, ", "))
	}
	for _, loss := range p.AcceptedLosses {
		lines = append(lines, fmt.Sprintf("accepted loss (%s): %s: %s", loss.Source, loss.Name, loss.Because))
	}
	if p.Step != state.Freeze && p.Step != state.Shadow {
		lines = append(lines, "rollback drill: "+p.drill())
	}
	if p.New.Executor == "" {
		return append(lines, "nothing was compared: there is no new policy; run sanmon migrate shadow")
	}
	return append(lines, p.Window.Line())
}

func (p *Policy) drill() string {
	for _, event := range slices.Backward(p.RollbackDrill) {
		if event.Event == state.Done {
			return "done at " + event.Time.Format(time.RFC3339)
		}
	}
	return "never done"
}
