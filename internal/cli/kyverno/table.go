package kyverno

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/report"
)

// row is a line of the table that apply and test share. Its ID is its position.
type row struct {
	policy, rule, resource, result, reason, message string
}

func (r row) failed() bool { return r.result == "Fail" }

func columnTitles(detailed bool) []string {
	titles := []string{"ID", "POLICY", "RULE", "RESOURCE", "RESULT", "REASON"}
	if detailed {
		return append(titles, "MESSAGE")
	}
	return titles
}

func (r row) cells(id int, detailed bool) []string {
	cells := []string{strconv.Itoa(id), r.policy, r.rule, r.resource, r.result, r.reason, r.message}[:len(columnTitles(detailed))]
	for i, cell := range cells {
		cells[i] = report.Printable(cell)
	}
	return cells
}

const (
	resultColumn = 4
	// countedFrom is the number of rows from which the header tells how many there are.
	countedFrom = 11
)

func writeTable(out io.Writer, rows []row, detailed bool, style report.Style) {
	if len(rows) == 0 {
		return
	}
	lines := [][]string{columnTitles(detailed)}
	if len(rows) >= countedFrom {
		lines[0][0] = fmt.Sprintf("ID (%d) ", len(rows))
	}
	for i, r := range rows {
		// A message of several lines goes on in rows of its own.
		first, rest, more := strings.Cut(strings.TrimRight(r.message, "\n"), "\n")
		r.message = first
		lines = append(lines, r.cells(i+1, detailed))
		for more && detailed {
			continued := make([]string, len(lines[0]))
			first, rest, more = strings.Cut(rest, "\n")
			continued[len(continued)-1] = report.Printable(first)
			lines = append(lines, continued)
		}
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule strings.Builder
	for _, width := range widths {
		rule.WriteString("│" + strings.Repeat("─", width+2))
	}
	colours := map[string]report.Colour{"Pass": report.Green, "Fail": report.Red, "Error": report.Red, "Warn": report.Yellow, "Skip": report.Cyan}
	for n, line := range lines {
		if n <= 1 {
			fmt.Fprintln(out, rule.String()+"│")
		}
		for i, cell := range line {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if colour, ok := colours[cell]; ok && i == resultColumn {
				cell = style.Paint(colour, cell)
			}
			fmt.Fprint(out, "│ ", cell, padding, " ")
		}
		fmt.Fprintln(out, "│")
	}
	fmt.Fprintln(out, rule.String()+"│")
}
