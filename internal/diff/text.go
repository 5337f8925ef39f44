package diff

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Differences returns those of all pairs.
func (r *Report) Differences() []Difference {
	differences := []Difference{}
	for _, pair := range r.Pairs {
		differences = append(differences, pair.Differences...)
	}
	return differences
}

// Unsettled returns the pairs that have neither a witness nor a search that could have found one.
func (r *Report) Unsettled() []Pair {
	return slices.DeleteFunc(slices.Clone(r.Pairs), func(pair Pair) bool { return !pair.unsettled() })
}

func (p Pair) unsettled() bool {
	return p.Inconclusive != "" && !slices.ContainsFunc(p.Differences, func(d Difference) bool { return d.Witness != nil })
}

// WriteText writes a line for each difference, and one on the search of each pair.
func (r *Report) WriteText(out io.Writer, style report.Style) error {
	for _, pair := range r.Pairs {
		for _, difference := range pair.Differences {
			fmt.Fprintln(out, difference.Line(style))
			if style.Verbose && difference.Witness != nil {
				if err := difference.writeDetail(out); err != nil {
					return err
				}
			}
		}
		if line := pair.Line(style); line != "" {
			fmt.Fprintln(out, line)
		}
	}
	return nil
}

// Line says what was tried on the pair. It is empty for a policy without a counterpart.
func (p Pair) Line(style report.Style) string {
	if len(p.OldIDs) == 0 || len(p.NewIDs) == 0 {
		return ""
	}
	tried := report.OneLine(p.names()) + "  " + p.effort()
	switch {
	case p.unsettled():
		return style.Paint(report.Yellow, "INCONCLUSIVE") + "  " + tried + "; " + report.OneLine(p.Inconclusive)
	case len(p.Differences) == 0:
		return style.Paint(report.Green, "no difference found") + "  " + tried
	default:
		return style.Paint(report.Faint, "searched  "+tried)
	}
}

func (p Pair) names() string {
	if slices.Equal(p.OldIDs, p.NewIDs) {
		return strings.Join(p.OldIDs, ", ")
	}
	return strings.Join(p.OldIDs, ", ") + " -> " + strings.Join(p.NewIDs, ", ")
}

func (p Pair) effort() string {
	text := fmt.Sprintf("%s; branches reached: old %d of %d, new %d of %d",
		report.Count(p.Requests, "request"), p.Old.Reached, p.Old.Branches, p.New.Reached, p.New.Branches)
	if p.Unlisted > 0 {
		text += fmt.Sprintf("; %d more only on invalid objects (--invalid)", p.Unlisted)
	}
	return text
}

// Line is the difference as text.
func (d Difference) Line(style report.Style) string {
	label, colour := strings.ToUpper(d.label()), report.Red
	if d.Direction == Stricter {
		colour = report.Yellow
	}
	parts := []string{style.Paint(colour, fmt.Sprintf("%-8s", label)), style.Paint(report.Bold, report.OneLine(d.PolicyID))}
	if d.Ability != Counterpart {
		parts = append(parts, string(d.Class))
	}
	if d.Witness == nil {
		return strings.Join(append(parts, report.OneLine(d.Summary)), "  ")
	}
	parts = append(parts, d.Old.word(d.New)+" -> "+d.New.word(d.Old), report.OneLine(d.Summary))
	var notes []string
	if len(d.Parameters) > 0 {
		parameters, _ := json.Marshal(d.Parameters) // A document tree always encodes.
		notes = append(notes, "parameters "+string(parameters))
	}
	for _, answer := range []Answer{d.Old, d.New} {
		if answer.Decision == policy.Error {
			notes = append(notes, answer.gist())
		}
	}
	if d.OfflineOnly {
		notes = append(notes, "offline only: "+d.Because)
	}
	if d.Fixture.File != "" {
		notes = append(notes, "from "+d.Fixture.String())
	}
	if len(notes) > 0 {
		parts = append(parts, style.Paint(report.Faint, "("+report.OneLine(strings.Join(notes, "; "))+")"))
	}
	if d.File != "" {
		parts = append(parts, report.OneLine(d.File))
	}
	return strings.Join(parts, "  ")
}

func (d Difference) label() string {
	if d.Ability == Counterpart {
		return map[Direction]string{Weaker: "missing", Stricter: "added"}[d.Direction]
	}
	return string(d.Direction)
}

// word is the answer in as few words as tell it from the other.
func (a Answer) word(other Answer) string {
	switch {
	case a.Decision == policy.Error && a.force == 0:
		return "error (ignored)"
	case a.objects() && a.Decision == other.Decision && a.force != other.force:
		return fmt.Sprintf("%s (%s)", a.Decision, a.Action)
	case !a.objects() && len(a.Patch) > 0:
		return "mutated"
	case !a.objects() && a.changes():
		return "generated"
	default:
		return string(a.Decision)
	}
}

func (d Difference) writeDetail(out io.Writer) error {
	var text strings.Builder
	for i, answer := range []Answer{d.Old, d.New} {
		if answer.Message != "" {
			fmt.Fprintf(&text, "# %s: %s\n", []string{"old", "new"}[i], report.OneLine(answer.Message))
		}
	}
	err := report.WriteYAML(&text, []doc.Object{d.Object})
	for line := range strings.Lines(strings.Replace(text.String(), "---\n", "", 1)) {
		fmt.Fprintln(out, "    "+report.Printable(strings.TrimSuffix(line, "\n")))
	}
	return err
}
