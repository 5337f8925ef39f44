package cli

import (
	"bufio"
	"cmp"
	"errors"
	"strings"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/report/page"
)

// writePage ends a command that has -o html, and passes its result on. The page is read apart
// from the log and the exit code, so it must itself say that a run failed or checked nothing.
func (o *output) writePage(result error) error {
	code, cause := exit.Split(result, exit.BadInput)
	p := cmp.Or(o.page, &page.Page{})
	p.Title, p.Summary, p.Warnings = o.cmd.CommandPath(), o.summary, o.warnings
	p.Status = map[int]page.Outcome{
		exit.OK:             {Name: "passed", Tone: page.Good},
		exit.Violation:      {Name: "failed", Tone: page.Bad},
		exit.BadInput:       {Name: "incomplete: bad input", Tone: page.Broken},
		exit.RuleError:      {Name: "a rule could not be evaluated", Tone: page.Broken},
		exit.NothingChecked: {Name: "nothing was checked", Tone: page.Warning},
	}[code]
	if cause != nil {
		for line := range strings.Lines(cause.Error()) {
			p.Errors = append(p.Errors, report.OneLine(line))
		}
	}
	out := bufio.NewWriter(o.cmd.OutOrStdout())
	if err := errors.Join(p.Write(out), out.Flush()); err != nil {
		return errors.Join(cause, err)
	}
	return result
}
