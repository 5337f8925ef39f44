package gator

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/gatortest"
)

type verifyFlags struct {
	engineFlags
	filter  string
	verbose bool
}

func newVerifyCommand() *cobra.Command {
	var f verifyFlags
	command := &cobra.Command{
		Use:     "verify PATH",
		Short:   "Run Suite files",
		Long:    "PATH is a Suite, a folder of them, or FOLDER/... for those at any depth.",
		Example: "  gator verify suite.yaml\n  gator verify ./... --run 'owner//^missing'",
		Args:    arguments.One("one Suite, one folder, or FOLDER/..."),
		RunE:    func(command *cobra.Command, args []string) error { return f.run(command, args[0]) },
	}
	command.Flags().StringVarP(&f.filter, "run", "r", "", "a regular expression for the names of tests or cases, or one for each as TEST//CASE")
	command.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "also list what passed and what was skipped")
	f.register(command)
	dropin.RefuseFlags(command, traceFlag())
	return command
}

func (f *verifyFlags) run(command *cobra.Command, path string) (err error) {
	var options gatortest.Options
	if options.Gatekeeper, err = f.options(); err != nil {
		return err
	}
	if options.Filter, err = gatortest.ParseFilter(f.filter); err != nil {
		return err
	}
	files, err := findSuiteFiles(path)
	if err != nil {
		return fmt.Errorf("listing test files: %w", err)
	}
	p := verifyPrinter{stderr: command.ErrOrStderr(), verbose: f.verbose}
	for _, file := range files {
		start := time.Now()
		result, err := gatortest.Verify(command.Context(), file, options)
		if err != nil {
			return err
		}
		if result != nil {
			p.printSuite(result, time.Since(start))
		}
	}
	// Only a suite's own skip may leave a run with nothing to do.
	if p.ran == 0 && (p.skipped == 0 || f.filter != "") {
		return fmt.Errorf("nothing was checked: no case to run at %s", path)
	}
	if p.failures > 0 {
		fmt.Fprintf(command.OutOrStdout(), "%sFAIL\n\n", p.printable())
		return errors.New("FAIL")
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%sPASS\n\n", p.printable())
	return err
}

// findSuiteFiles returns the candidates in order, each spelt as path begins.
func findSuiteFiles(path string) ([]string, error) {
	recursive := strings.HasSuffix(path, "/...")
	if recursive {
		path = strings.TrimSuffix(path, "...")
	}
	files, err := findFiles(path, recursive, ".yaml", ".yml")
	if err != nil || slices.Equal(files, []string{path}) {
		return files, err
	}
	for i, file := range files {
		below, err := filepath.Rel(path, file)
		if err != nil {
			return nil, err
		}
		files[i] = strings.TrimSuffix(path, "/") + string(os.PathSeparator) + below
	}
	slices.Sort(files)
	return files, nil
}

// verifyPrinter writes reports in the manner of go test.
type verifyPrinter struct {
	text    strings.Builder
	stderr  io.Writer
	verbose bool

	ran, skipped, failures int
}

// printable escapes what names and messages have brought into the text, and keeps the tabs of its layout.
func (p *verifyPrinter) printable() string {
	columns := strings.Split(p.text.String(), "\t")
	for i, column := range columns {
		columns[i] = report.PrintableLines(column)
	}
	return strings.Join(columns, "\t")
}

func (p *verifyPrinter) printSuite(result *gatortest.Report, elapsed time.Duration) {
	dropin.Warn(p.stderr, result.Warnings...)
	status, before := "ok", p.failures
	if result.Skipped {
		p.skipped++
	} else {
		for _, test := range result.Tests {
			p.printTest(test)
		}
	}
	if p.failures > before {
		status = "FAIL"
	}
	fmt.Fprintf(&p.text, "%s\t%s\t%.3fs\n", status, result.File, elapsed.Seconds())
}

func (p *verifyPrinter) printTest(test gatortest.Test) {
	if !p.begin("", test.Name, test.Skipped) {
		return
	}
	before := p.failures
	for _, c := range test.Cases {
		p.printCase(c)
	}
	if test.Err != nil || test.ExpectsInvalid {
		p.ran++
	}
	p.end("", test.Name, test.Elapsed, test.Err != nil || p.failures > before)
	if test.Err != nil {
		fmt.Fprintf(&p.text, "  %v\n", test.Err)
	}
}

func (p *verifyPrinter) printCase(c gatortest.Case) {
	const indent = "    "
	if !p.begin(indent, c.Name, c.Status == suite.Skipped) {
		return
	}
	p.ran++
	p.end(indent, c.Name, c.Elapsed, c.Status == suite.Failed)
	switch c.Status {
	case suite.Failed:
		fmt.Fprintf(&p.text, "%s%s%s\n", indent, indent, c.Message)
	case suite.Vacuous:
		dropin.Warn(p.stderr, policy.Diagnostic{Location: c.Location, Message: fmt.Sprintf("case %q passes, but %s", c.Name, c.Message)})
	}
}

// begin announces a test or case, and reports whether it ran.
func (p *verifyPrinter) begin(indent, name string, skipped bool) bool {
	verb := "RUN"
	if skipped {
		verb = "SKIP"
		p.skipped++
	}
	if p.verbose {
		fmt.Fprintf(&p.text, "%s=== %-5s %s\n", indent, verb, name)
	}
	return !skipped
}

func (p *verifyPrinter) end(indent, name string, elapsed time.Duration, failed bool) {
	status := "PASS"
	if failed {
		status = "FAIL"
		p.failures++
	}
	if failed || p.verbose {
		fmt.Fprintf(&p.text, "%s--- %s: %s\t(%.3fs)\n", indent, status, name, elapsed.Seconds())
	}
}
