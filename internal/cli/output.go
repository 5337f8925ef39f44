package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/manifest/kustomize"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/report/page"
)

// output is how a native command prints. Standard output holds only the chosen format.
type output struct {
	cmd        *cobra.Command
	format     report.Format
	colour     *choice
	verbose    bool
	allowEmpty bool
	// page is what -o html writes when the command ends, with the summary and warnings that it has given by then.
	page              *page.Page
	summary, warnings []string
}

func newOutput(cmd *cobra.Command, formats []string) *output {
	o := &output{cmd: cmd, format: report.Text, colour: oneOf("auto", "auto", "always", "never")}
	flags := cmd.Flags()
	flags.VarP(&o.format, "output", "o", "one of "+strings.Join(formats, ", "))
	completeWith(cmd, "output", formats)
	flags.Var(o.colour, "color", "when to colour text")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "also list what passed")
	flags.BoolVar(&o.allowEmpty, "allow-empty", false, "exit 0, not 4, when nothing was checked")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(formats, string(o.format)) {
			return fmt.Errorf("%s cannot write %s; it has %s", cmd.Name(), o.format, strings.Join(formats, ", "))
		}
		if run := cmd.RunE; o.format == report.HTML {
			cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.writePage(run(cmd, args)) }
		}
		return nil
	}
	return o
}

// reader reads the command's paths.
func (o *output) reader() *manifest.Reader {
	return &manifest.Reader{Stdin: o.cmd.InOrStdin(), Build: kustomize.Builder{Warn: o.warn}.Build}
}

func (o *output) style() report.Style {
	automatic := isTerminal(o.cmd.OutOrStdout()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return report.Style{Colour: o.colour.value == "always" || o.colour.value == "auto" && automatic, Verbose: o.verbose}
}

func (o *output) write(r *report.Report) error {
	if o.format == report.HTML {
		o.page = r.Page()
		return nil
	}
	return r.Write(o.cmd.OutOrStdout(), o.format, o.style())
}

// summarize prints a closing line: as part of text, and beside any other format.
func (o *output) summarize(line string) {
	out := o.cmd.ErrOrStderr()
	if o.format == report.Text {
		out = o.cmd.OutOrStdout()
	}
	if line != "" {
		o.summary = append(o.summary, report.OneLine(line))
		fmt.Fprintln(out, report.OneLine(line))
	}
}

func (o *output) warn(warnings ...policy.Diagnostic) {
	for _, warning := range warnings {
		line := report.OneLine(warning.Error())
		o.warnings = append(o.warnings, line)
		fmt.Fprintln(o.cmd.ErrOrStderr(), "warning:", line)
	}
}

// nothingChecked ends a run that must not pass for a clean one.
func (o *output) nothingChecked(cause string) error {
	if o.allowEmpty {
		o.summary = append(o.summary, "Nothing was checked: "+report.OneLine(cause)+".")
		return nil
	}
	return &exit.Error{Code: exit.NothingChecked, Err: errors.New("nothing was checked: " + cause + " (--allow-empty accepts that)")}
}

// progress returns a function that draws a bar on a terminal, from any goroutine, and one that removes it.
func (o *output) progress(noun string) (update func(done, total int), finish func()) {
	out := o.cmd.ErrOrStderr()
	if !isTerminal(out) {
		return func(int, int) {}, func() {}
	}
	const width, interval = 30, 100 * time.Millisecond
	var mu sync.Mutex
	drawn := time.Now()
	update = func(done, total int) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(drawn) >= interval {
			drawn = time.Now()
			fmt.Fprintf(out, "\r[%-*s] %s of %s", width, strings.Repeat("=", width*done/total), report.Number(done), report.Count(total, noun))
		}
	}
	return update, func() { fmt.Fprint(out, "\r\x1b[K") }
}

// dataFormats are those of a command whose results are not records, as text or JSON, and more.
func dataFormats(more ...report.Format) (names []string) {
	for _, format := range append([]report.Format{report.Text, report.JSONL, report.JSON}, more...) {
		names = append(names, string(format))
	}
	return names
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
