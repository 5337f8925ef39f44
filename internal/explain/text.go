package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// Without Verbose, a text or a value is cut at widest characters, and a list after mostListed entries.
	widest     = 120
	mostListed = 10
	margin     = 12
)

// WriteText writes the explanations about one object. Unless style is verbose,
// long values are cut, and a rule that did not match takes one line.
func WriteText(w io.Writer, heading string, all []Explanation, style report.Style) error {
	t := &text{bufio.NewWriter(w), style}
	fmt.Fprintln(t, style.Paint(report.Bold, report.OneLine(heading)))
	isBrief := func(x *Explanation) bool {
		return x.Decision == policy.NoMatch && len(x.Steps)+len(x.Variables) == 0 && !style.Verbose
	}
	for i := range all {
		if isBrief(&all[i]) {
			t.unmatched(&all[i])
		}
	}
	for i := range all {
		if isBrief(&all[i]) {
			continue
		}
		if err := t.explanation(&all[i]); err != nil {
			return err
		}
	}
	fmt.Fprintln(t)
	return t.Flush()
}

type text struct {
	*bufio.Writer
	report.Style
}

func (t *text) title(x *Explanation) string {
	label, name := strings.ToUpper(string(x.Decision))+" "+string(x.Action), x.PolicyID
	if x.Rule != "" && x.Rule != name {
		name += "/" + x.Rule
	}
	colour := map[policy.Decision]report.Colour{policy.Allow: report.Green, policy.Violation: report.Red, policy.Error: report.Red}[x.Decision]
	return t.Paint(cmp.Or(colour, report.Faint), strings.TrimSpace(strings.ReplaceAll(label, "-", " "))) + "  " + t.Paint(report.Cyan, report.OneLine(name))
}

func (t *text) unmatched(x *Explanation) {
	if len(x.DecidedBy) == 0 {
		fmt.Fprintf(t, "%s  %s%s\n", t.title(x), x.Note, t.place(x.Policy))
		return
	}
	step := x.DecidedBy[0]
	line := "wants " + t.cut(step.Text)
	if step.Result == policy.True || strings.HasPrefix(step.Text, "excludedNamespaces") {
		line = "is excluded by " + t.cut(step.Text)
	}
	for _, fact := range step.Facts {
		line += "; " + t.fact(fact)
	}
	fmt.Fprintf(t, "%s  %s%s\n", t.title(x), line, t.place(step.Source))
}

func (t *text) explanation(x *Explanation) error {
	fmt.Fprintf(t, "\n%s  %s%s\n", t.title(x), x.Executor, t.place(x.Policy))
	if x.Implied.Kind != "" {
		t.section("about", []string{report.OneLine(x.Implied.String()) + ", which an expansion implies"})
	}
	if x.Message != "" && x.Decision != policy.Allow {
		t.section("message", []string{report.OneLine(x.Message)})
	}
	t.section("match", t.steps(x.Match, ""))
	var variables []string
	for _, variable := range x.Variables {
		if variable.Error == "" {
			variables = append(variables, t.fact(policy.Fact{Name: variable.Name, Value: variable.Value}))
		} else {
			variables = append(variables, t.cut(variable.Name)+" failed: "+t.cut(variable.Error))
		}
	}
	t.section("variables", t.few(variables))
	if t.Verbose {
		t.section("steps", t.steps(x.Steps, ""))
	} else {
		t.section("decided by", t.steps(x.Steps, ""))
	}
	for _, change := range x.Changes {
		if change.before == nil {
			t.section("makes", []string{report.OneLine(change.Resource.String())})
			continue
		}
		t.section("changes", []string{report.OneLine(change.Resource.String())})
		if err := report.WriteDiff(t, change.before, change.after, t.Style); err != nil {
			return err
		}
	}
	if len(x.Unread) > 0 {
		t.section("never reads", []string{report.OneLine(strings.Join(t.few(x.Unread), ", "))})
	}
	if x.Note != "" {
		t.section("note", []string{x.Note})
	}
	return nil
}

func (t *text) section(label string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(t, "  %s %s\n", t.Paint(report.Faint, fmt.Sprintf("%-*s", margin, label)), line)
		label = ""
	}
}

// steps returns the lines of steps, with their facts and parts below them.
func (t *text) steps(steps []Step, indent string) (lines []string) {
	for i, step := range steps {
		if i == mostListed && !t.Verbose {
			return append(lines, indent+more(len(steps)-i))
		}
		result := string(step.Result)
		if step.Role == policy.Change {
			result = map[policy.Truth]string{policy.True: "sets", policy.False: "same", policy.Undecided: "error", "": "runs"}[step.Result]
		}
		clause := t.cut(step.Text)
		innermost := step.Decisive && !slices.ContainsFunc(step.Steps, func(part Step) bool { return part.Decisive })
		if innermost {
			clause = t.Paint(report.Bold, clause)
		}
		if result = fmt.Sprintf("%-5s", cmp.Or(result, "value")); t.Verbose && step.Decisive {
			result += "*"
		} else {
			result += " "
		}
		lines = append(lines, indent+result+" "+clause+t.place(step.Source))
		for _, fact := range step.Facts {
			lines = append(lines, indent+"       "+t.Paint(report.Faint, t.fact(fact)))
		}
		if step.Error != "" && len(having(step.Steps, policy.Undecided)) == 0 {
			lines = append(lines, indent+"       "+t.Paint(report.Red, report.OneLine(step.Error)))
		}
		lines = append(lines, t.steps(step.Steps, indent+"  ")...)
	}
	return lines
}

func (t *text) fact(fact policy.Fact) string {
	if fact.Absent {
		return t.cut(fact.Name) + " is absent"
	}
	// The spaces of a value matter.
	return t.cut(fact.Name) + " = " + report.Printable(t.shorten(doc.Brief(fact.Value)))
}

func (t *text) place(at policy.Location) string {
	if at.File == "" {
		return ""
	}
	return "  " + t.Paint(report.Faint, "("+report.OneLine(at.String())+")")
}

func (t *text) cut(written string) string { return t.shorten(report.OneLine(written)) }

func (t *text) shorten(line string) string {
	if letters := []rune(line); len(letters) > widest && !t.Verbose {
		return string(letters[:widest]) + "..."
	}
	return line
}

func (t *text) few(entries []string) []string {
	if len(entries) <= mostListed || t.Verbose {
		return entries
	}
	return append(entries[:mostListed:mostListed], more(len(entries)-mostListed))
}

func more(n int) string { return fmt.Sprintf("and %d more (-v)", n) }
