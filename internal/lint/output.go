package lint

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/report"
)

// Write writes the findings as text, JSON lines or SARIF.
func (r Result) Write(w io.Writer, format report.Format, style report.Style) error {
	switch format {
	case report.JSONL:
		return report.WriteJSONL(w, r.Findings)
	case report.SARIF:
		alerts := make([]report.Alert, len(r.Findings))
		for i, f := range r.Findings {
			alerts[i] = report.Alert{
				RuleID: string(f.Check), Title: catalogue()[f.Check].title, Level: map[Severity]string{Mistake: "error", Risk: "warning"}[f.Severity],
				Message: strings.TrimPrefix(f.PolicyID+": ", ": ") + f.Message + ". " + f.Fix, Source: f.Source,
			}
		}
		return report.WriteSARIF(w, alerts)
	default:
		out := bufio.NewWriter(w)
		for _, f := range r.Findings {
			label := style.Paint(map[Severity]report.Colour{Mistake: report.Red, Risk: report.Yellow}[f.Severity], fmt.Sprintf("%-7s", strings.ToUpper(string(f.Severity))))
			fmt.Fprintf(out, "%s  %s  %s  %s  %s\n         fix: %s\n", label, report.OneLine(f.Source.String()),
				style.Paint(report.Cyan, report.OneLine(f.PolicyID)), style.Paint(report.Bold, string(f.Check)), report.OneLine(f.Message), report.OneLine(f.Fix))
		}
		return out.Flush()
	}
}

// Broken reports whether a policy does not load.
func (r Result) Broken() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Check == LoadError })
}

func (r Result) String() string {
	counts := map[Severity]int{}
	for _, f := range r.Findings {
		counts[f.Severity]++
	}
	line := fmt.Sprintf("%s: %s, %s", report.Count(r.Documents, "policy document"), report.Count(counts[Mistake], "mistake"), report.Count(counts[Risk], "risk"))
	if r.Silenced > 0 {
		line += fmt.Sprintf(", %s silenced", report.Number(r.Silenced))
	}
	if r.Classic > 0 {
		line += fmt.Sprintf(". Kyverno 1.19 deprecates the classic kinds of %s; Sanmon runs them, and convert rewrites them.", report.Count(r.Classic, "policy"))
	}
	return line
}
