package report

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report/page"
	"sanmon.dev/sanmon/internal/suite"
)

// Page lays the report out for -o html.
func (r *Report) Page() *page.Page {
	p := &page.Page{Outcomes: []page.Outcome{
		{Name: string(suite.Failed), Tone: page.Bad}, {Name: blocked, Tone: page.Bad},
		{Name: string(policy.Error), Tone: page.Broken},
		{Name: string(policy.Violation), Tone: page.Warning}, {Name: string(suite.Vacuous), Tone: page.Warning},
		{Name: mutated, Tone: page.Notice}, {Name: generated, Tone: page.Notice},
		{Name: string(policy.Allow), Tone: page.Good}, {Name: string(suite.Passed), Tone: page.Good},
		{Name: string(policy.Skip), Tone: page.Neutral}, {Name: string(suite.Skipped), Tone: page.Neutral},
	}}
	for i := range r.Records {
		p.Rows = append(p.Rows, r.Records[i].row())
	}
	for _, change := range r.Changes {
		p.Rows = append(p.Rows, change.row())
	}
	return p
}

// The outcomes that are neither a decision nor a test's status.
const (
	blocked   = "blocked"
	mutated   = "mutated"
	generated = "generated"
)

func (r *Record) row() page.Row {
	row := page.Row{
		Outcome: string(r.Decision), Policy: r.PolicyID, Rule: cmp.Or(r.Case, r.Check, r.Rule),
		Namespace: r.Resource.Namespace, Subject: r.Resource.String(), Source: r.Source.String(), Message: r.Message,
		Verdicts: []page.Verdict{{Decision: r.Decision}},
	}
	switch {
	case r.OK != nil && !*r.OK:
		row.Outcome = string(suite.Failed)
	case r.Status != "":
		row.Outcome = string(r.Status)
	case r.Blocks && r.Decision == policy.Violation:
		row.Outcome = blocked
	}
	if findings := r.problems(); len(findings) > 0 {
		lines := make([]string, len(findings))
		for i, finding := range findings {
			lines[i] = finding.Message
		}
		row.Message, row.Verdicts[0].Action = strings.Join(lines, "\n"), r.Action
		row.Source = cmp.Or(findings[0].Source.String(), row.Source)
	}
	return row
}

func (c Change) row() page.Row {
	row := page.Row{
		Outcome: generated, Policy: strings.Join(c.Policies, ", "),
		Namespace: c.Resource.Namespace, Subject: c.Resource.String(), Source: c.Source.String(),
	}
	if c.Before == nil {
		row.Exhibits = []page.Exhibit{page.YAML("Object", c.After)}
		return row
	}
	var text strings.Builder
	if err := WriteDiff(&text, c.Before, c.After, Style{}); err != nil {
		row.Message = err.Error()
	}
	row.Outcome, row.Exhibits = mutated, []page.Exhibit{{Title: "Change", Text: text.String()}}
	return row
}
