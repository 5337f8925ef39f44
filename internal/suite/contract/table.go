package contract

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
)

type cell struct {
	text   string
	colour report.Colour
}

// WriteTable writes the table of case by executor, and below it what the contract puts on record.
func (r Result) WriteTable(w io.Writer, style report.Style) error {
	if len(r.rows) == 0 {
		return nil
	}
	var out strings.Builder
	title := report.OneLine(r.contract.PolicyID + " " + r.contract.Revision)
	fmt.Fprintf(&out, "%s  %s\n", style.Paint(report.Bold, title), report.OneLine(r.contract.source.Location.File))
	writeCells(&out, r.cells(), style)
	for _, record := range slices.Concat(append(slices.Clone(r.rows), r.dropped)...) {
		if record.Accepted != "" {
			lost := cmp.Or(record.Case, record.Check) + " in " + cmp.Or(record.Implementation, "every implementation")
			fmt.Fprintf(&out, "  accepted loss of %s: %s\n", report.OneLine(lost), report.OneLine(record.Accepted))
		}
	}
	var causes []string
	for _, record := range slices.Concat(r.rows...) {
		if wasNotRun(&record) && !slices.Contains(causes, record.Message) {
			causes = append(causes, record.Message)
			fmt.Fprintf(&out, "  %s\n", report.OneLine(record.Message))
		}
	}
	for _, line := range r.rows[0][0].Lines() {
		fmt.Fprintf(&out, "  %s\n", report.OneLine(line))
	}
	_, err := fmt.Fprintln(w, out.String())
	return err
}

func (r Result) cells() [][]cell {
	names, executors := []cell{{"CASE", report.Bold}, {"EXPECTED", report.Bold}}, []cell{{}, {}}
	for _, impl := range r.columns {
		names = append(names, cell{report.OneLine(impl.name), report.Bold})
		executors = append(executors, cell{"(" + string(impl.rules[0].Executor) + ")", report.Faint})
	}
	table := [][]cell{names, executors}
	for _, row := range r.rows {
		cells := []cell{{text: report.OneLine(cmp.Or(row[0].Case, "check: "+row[0].Check))}, {text: row[0].Expected}}
		for i := range row {
			cells = append(cells, cellOf(&row[i]))
		}
		table = append(table, cells)
	}
	return table
}

func wasNotRun(record *report.Record) bool {
	return record.Status == suite.Skipped && record.Accepted == ""
}

func cellOf(record *report.Record) cell {
	text := string(record.Decision)
	switch {
	case wasNotRun(record):
		return cell{"not run", report.Yellow}
	case record.Phase == report.InventoryAudit && record.Decision != "":
		text = "existing violation found"
	case record.Phase == evidence.Admission && record.Decision == policy.Error:
		text = string(record.Reason) + ", " + fate(record.Blocks)
	case record.Decision == policy.Error, record.Decision == policy.Violation && !record.Blocks:
		text += ", " + fate(record.Blocks)
	case record.Decision == "" && record.Case != "" && record.Resource.Kind == "":
		text = "no fixture"
	}
	switch record.Status {
	case suite.Failed:
		return cell{strings.TrimSpace("FAIL " + text), report.Red}
	case suite.Skipped:
		return cell{strings.TrimSpace("ACCEPTED " + text), report.Yellow}
	default:
		return cell{cmp.Or(text, "ok"), report.Green}
	}
}

// writeCells pads by itself, because text/tabwriter would count the colours' escape codes.
func writeCells(out *strings.Builder, table [][]cell, style report.Style) {
	widths := make([]int, len(table[0]))
	for _, row := range table {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	for _, row := range table {
		line := ""
		for i, c := range row {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text))
			if c.colour != "" {
				c.text = style.Paint(c.colour, c.text)
			}
			line += "  " + c.text + padding
		}
		fmt.Fprintln(out, strings.TrimRight(line, " "))
	}
}
