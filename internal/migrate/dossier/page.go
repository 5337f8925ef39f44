package dossier

import (
	"cmp"
	"fmt"
	"time"

	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report/page"
)

const different = "different"

// Page has a row for each difference, and one for each result.
func (b *Bundle) Page() *page.Page {
	whole := PageOf(b.Records())
	for _, p := range b.Policies {
		for _, d := range p.Window.Differences {
			var witness []page.Exhibit
			if d.Object != nil {
				witness = []page.Exhibit{page.YAML("Witness", d.Object)}
			}
			whole.Rows = append(whole.Rows, page.Row{
				Outcome: cmp.Or(d.Direction, different), Policy: p.ID, Namespace: d.Resource.Namespace, Subject: d.Resource.String(),
				Message: cmp.Or(d.New.Message, d.Old.Message), Source: cmp.Or(d.AuditID, "stored object"), Exhibits: witness,
				Verdicts: []page.Verdict{
					{Side: fmt.Sprintf("Old (%s)", p.Old.Executor), Decision: d.Old.Decision, Message: d.Old.Message},
					{Side: fmt.Sprintf("New (%s)", p.New.Executor), Decision: d.New.Decision, Message: d.New.Message},
				},
			})
		}
	}
	return whole
}

// PageOf has a row for each record.
func PageOf(records []evidence.Record) *page.Page {
	whole := &page.Page{Outcomes: []page.Outcome{
		{Name: "weaker", Tone: page.Bad}, {Name: "stricter", Tone: page.Warning}, {Name: different, Tone: page.Warning},
		{Name: string(policy.Error), Tone: page.Broken}, {Name: string(policy.Violation), Tone: page.Notice},
		{Name: string(policy.Allow), Tone: page.Good}, {Name: string(policy.Skip), Tone: page.Neutral},
	}}
	for _, r := range records {
		source := r.AuditID
		if source == "" && !r.Time.IsZero() {
			source = r.Time.Format(time.RFC3339)
		}
		whole.Rows = append(whole.Rows, page.Row{
			Outcome: string(r.Decision), Policy: r.PolicyID, Rule: r.Rule, Namespace: r.Resource.Namespace, Subject: r.Resource.String(), Message: r.Message, Source: source,
			Verdicts: []page.Verdict{{Side: string(r.Executor), Decision: r.Decision, Action: r.Action, Message: r.Message}},
		})
	}
	return whole
}
