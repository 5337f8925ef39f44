package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// output is how a native command prints. Standard output holds only the chosen format.
type output struct {
	cmd        *cobra.Command
	format     report.Format
	colour     *choice
	verbose    bool
	allowEmpty bool
}

func newOutput(cmd *cobra.Command, formats []string) *output {
	o := &output{cmd: cmd, format: report.Text, colour: oneOf("auto", "auto", "always", "never")}
	flags := cmd.Flags()
	flags.VarP(&o.format, "output", "o", "one of "+strings.Join(formats, ", "))
	flags.Var(o.colour, "color", "when to colour text")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "also list what passed")
	flags.BoolVar(&o.allowEmpty, "allow-empty", false, "exit 0, not 4, when nothing was checked")
	return o
}

func (o *output) style() report.Style {
	automatic := isTerminal(o.cmd.OutOrStdout()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return report.Style{Colour: o.colour.value == "always" || o.colour.value == "auto" && automatic, Verbose: o.verbose}
}

func (o *output) write(r *report.Report) error {
	return r.Write(o.cmd.OutOrStdout(), o.format, o.style())
}

// summarize prints a closing line: as part of text, and beside any other format.
func (o *output) summarize(line string) {
	out := o.cmd.ErrOrStderr()
	if o.format == report.Text {
		out = o.cmd.OutOrStdout()
	}
	if line != "" {
		fmt.Fprintln(out, report.OneLine(line))
	}
}

func (o *output) warn(warnings ...policy.Diagnostic) {
	for _, warning := range warnings {
		fmt.Fprintln(o.cmd.ErrOrStderr(), "warning:", report.OneLine(warning.Error()))
	}
}

// nothingChecked ends a run that must not pass for a clean one.
func (o *output) nothingChecked(cause string) error {
	if o.allowEmpty {
		return nil
	}
	return &exit.Error{Code: exit.NothingChecked, Err: errors.New("nothing was checked: " + cause + " (--allow-empty accepts that)")}
}

// progress returns a function that draws a bar on a terminal, and one that removes it.
func (o *output) progress(total int, noun string) (update func(done int), finish func()) {
	out := o.cmd.ErrOrStderr()
	if !isTerminal(out) {
		return func(int) {}, func() {}
	}
	const width, interval = 30, 100 * time.Millisecond
	var mu sync.Mutex
	drawn := time.Now()
	update = func(done int) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(drawn) >= interval {
			drawn = time.Now()
			fmt.Fprintf(out, "\r[%-*s] %s of %s", width, strings.Repeat("=", width*done/total), report.Number(done), report.Count(total, noun))
		}
	}
	return update, func() { fmt.Fprint(out, "\r\x1b[K") }
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
