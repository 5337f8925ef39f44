package diff

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/report/page"
)

const (
	inconclusive = "inconclusive"
	noneFound    = "no difference found"
)

// Page lays the report out for -o html: a row for each difference, and one for each pair that has none to show.
func (r *Report) Page() *page.Page {
	p := &page.Page{Outcomes: []page.Outcome{
		{Name: string(Weaker), Tone: page.Bad}, {Name: "missing", Tone: page.Broken},
		{Name: string(Stricter), Tone: page.Warning}, {Name: "added", Tone: page.Notice},
		{Name: inconclusive, Tone: page.Neutral}, {Name: noneFound, Tone: page.Good},
	}}
	for _, pair := range r.Pairs {
		for _, difference := range pair.Differences {
			p.Rows = append(p.Rows, difference.row())
		}
		switch {
		case pair.unsettled():
			p.Rows = append(p.Rows, page.Row{Outcome: inconclusive, Policy: pair.ID(), Rule: pair.names(), Message: pair.Inconclusive + "\n" + pair.effort()})
		case len(pair.Differences) == 0:
			p.Rows = append(p.Rows, page.Row{Outcome: noneFound, Policy: pair.ID(), Rule: pair.names(), Message: pair.effort()})
		}
	}
	return p
}

func (d Difference) row() page.Row {
	row := page.Row{Outcome: d.label(), Policy: d.PolicyID, Message: d.Summary}
	if d.Ability != Counterpart {
		row.Rule = "differs in " + string(d.Class)
	}
	if d.Witness == nil {
		return row
	}
	resource := report.ResourceOf(d.Object)
	row.Namespace, row.Subject, row.Source = resource.Namespace, resource.String(), cmp.Or(d.File, d.Fixture.String())
	row.Verdicts = []page.Verdict{d.Old.verdict("Old"), d.New.verdict("New")}
	if d.ParametersMissing {
		row.Message += "\nboth sides ran without their parameters"
	}
	if d.OfflineOnly {
		row.Message += "\noffline only: " + d.Because
	}
	row.Exhibits = []page.Exhibit{page.YAML(strings.TrimSpace("Witness: "+string(d.Operation)+" "+d.SubResource), d.Object)}
	if d.Operation == policy.Update && d.OldObject != nil {
		row.Exhibits = append(row.Exhibits, page.YAML("Before the update", d.OldObject))
	}
	if d.User != nil {
		row.Exhibits = append(row.Exhibits, page.YAML("User", d.User))
	}
	if len(d.Parameters) > 0 {
		row.Exhibits = append(row.Exhibits, page.YAML("Parameters", d.Parameters))
	}
	if len(d.Inventory) > 0 {
		row.Exhibits = append(row.Exhibits, page.YAML("Inventory", d.Inventory))
	}
	return row
}

func (a Answer) verdict(side string) page.Verdict {
	verdict := page.Verdict{Side: side, Decision: a.Decision, Action: a.Action, Message: a.Message}
	if a.Decision == policy.Error && a.force == 0 {
		verdict.Action = "ignored"
	}
	if len(a.Patch) > 0 {
		verdict.Exhibits = append(verdict.Exhibits, page.YAML("Patch", a.Patch))
	}
	if len(a.Objects) > 0 {
		verdict.Exhibits = append(verdict.Exhibits, page.YAML("Generated or changed", a.Objects))
	}
	return verdict
}
