package report

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

func (r *Report) writeText(out *bufio.Writer, style Style) error {
	for _, record := range r.Records {
		// A contract's table has shown these once for all its records.
		record.Stewardship = Stewardship{}
		findings := record.problems()
		if record.grade() == gradeWarn {
			// A vacuous case has had its warning on standard error.
			findings = nil
		}
		if len(findings) == 0 && style.Verbose {
			findings = []Finding{{Message: cmp.Or(record.Problem, record.Message), Source: record.Source}}
		}
		for _, finding := range findings {
			fmt.Fprintln(out, record.line(finding, style))
		}
	}
	for _, change := range r.Changes {
		if err := change.writeText(out, style); err != nil {
			return err
		}
	}
	return nil
}

func (r *Record) line(finding Finding, style Style) string {
	message := OneLine(finding.Message)
	if r.Decision == policy.Error && finding.Policy.File != "" {
		message += style.Paint(Faint, " ("+OneLine(finding.Policy.String())+")")
	}
	resource := r.Resource.String()
	if r.Case != "" {
		resource = ""
	}
	return joinSet("  ",
		style.Paint(r.colour(), r.label()), OneLine(finding.Source.String()),
		style.Paint(Bold, OneLine(resource)), style.Paint(Cyan, OneLine(r.ruleID())), message)
}

func (r *Record) label() string {
	switch {
	case r.Status == suite.Vacuous, r.Status != "" && *r.OK:
		return fmt.Sprintf("%-7s", strings.ToUpper(string(r.Status)))
	case r.Status != "":
		return "FAIL   "
	case r.rule.Stage == policy.Cleanup && r.Decision == policy.Violation:
		return fmt.Sprintf("%-17s", "WOULD DELETE")
	default:
		return fmt.Sprintf("%-9s %-7s", strings.ToUpper(string(r.Decision)), r.Action)
	}
}

func (r *Record) colour() Colour {
	switch grade := r.grade(); {
	case r.severe():
		return Red
	case grade == gradePass:
		return Green
	case grade == gradeSkip:
		return Faint
	default:
		return Yellow
	}
}
