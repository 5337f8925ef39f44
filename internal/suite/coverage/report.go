package coverage

import (
	"fmt"
	"io"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Report is what tests reach and leave out. Scripts rely on its JSON keys.
type Report struct {
	Rules    Share `json:"rules"`
	Branches Share `json:"branches"`
	// Untested counts the policies that no test loads. Their rules and branches are not among the others.
	Untested int   `json:"untested"`
	Gaps     []Gap `json:"gaps"`
}

// Share is how many of some things were reached.
type Share struct {
	Reached int `json:"reached"`
	Total   int `json:"total"`
}

func (s *Share) count(reached bool) {
	if s.Total++; reached {
		s.Reached++
	}
}

// Gap is something that no case does to a policy, one of its rules or one of its clauses.
type Gap struct {
	PolicyID string          `json:"policyId"`
	Rule     string          `json:"rule,omitempty"`
	Clause   string          `json:"clause,omitempty"`
	Missing  Missing         `json:"missing"`
	Source   policy.Location `json:"source"`
}

// Missing names what a [Gap] lacks.
type Missing string

// What a policy, a rule and a clause can lack.
const (
	Test Missing = "test"

	Match     Missing = "match"
	Allow     Missing = "allow"
	Violation Missing = "violation"
	Change    Missing = "change"

	Evaluation Missing = "evaluation"
	True       Missing = "true"
	False      Missing = "false"
)

func (m Missing) words() string {
	return map[Missing]string{
		Test: "no test loads this policy", Match: "no case matches this rule", Allow: "no case passes this rule",
		Violation: "no case violates this rule", Change: "no case has this rule change or make anything",
		Evaluation: "never evaluated: ", True: "never true: ", False: "never false: ",
	}[m]
}

// WriteText writes a line for each gap.
func (r Report) WriteText(w io.Writer, style report.Style) error {
	const widest = 160
	for _, gap := range r.Gaps {
		name, clause := gap.PolicyID, []rune(report.OneLine(gap.Clause))
		if gap.Rule != "" && gap.Rule != name {
			name += "/" + gap.Rule
		}
		if len(clause) > widest && !style.Verbose {
			clause = append(clause[:widest], []rune("...")...)
		}
		if _, err := fmt.Fprintf(w, "%s  %s  %s  %s%s\n", style.Paint(report.Yellow, "UNREACHED"), report.OneLine(gap.Source.String()),
			style.Paint(report.Cyan, report.OneLine(name)), gap.Missing.words(), string(clause)); err != nil {
			return err
		}
	}
	return nil
}

func (r Report) String() string {
	line := fmt.Sprintf("Cases reach %s of %s and %s of %s.", report.Number(r.Rules.Reached), report.Count(r.Rules.Total, "rule"),
		report.Number(r.Branches.Reached), report.Count(r.Branches.Total, "branch"))
	if r.Untested > 0 {
		line += fmt.Sprintf(" No test loads %s.", report.Count(r.Untested, "policy"))
	}
	return line
}
