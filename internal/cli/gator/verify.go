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

	"sanmon.dev/sanmon/internal/policy"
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
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return f.run(command, args[0]) },
	}
	command.Flags().StringVarP(&f.filter, "run", "r", "", "a regular expression for the names of tests or cases, or one for each as TEST//CASE")
	command.Flags().BoolVarP(&f.verbose, "verbose", "v", false, "also list what passed and what was skipped")
	f.register(command)
	refuse(command, traceFlag())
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
		report, err := gatortest.Verify(command.Context(), file, options)
		if err != nil {
			return err
		}
		if report != nil {
			p.printSuite(report, time.Since(start))
		}
	}
	// Only a suite's own skip may leave a run with nothing to do.
	if p.ran == 0 && (p.skipped == 0 || f.filter != "") {
		return fmt.Errorf("nothing was checked: no case to run at %s", path)
	}
	if p.failures > 0 {
		fmt.Fprintf(command.OutOrStdout(), "%sFAIL\n\n", &p.text)
		return errors.New("FAIL")
	}
	_, err = fmt.Fprintf(command.OutOrStdout(), "%sPASS\n\n", &p.text)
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

func (p *verifyPrinter) printSuite(report *gatortest.Report, elapsed time.Duration) {
	warn(p.stderr, report.Warnings...)
	status, before := "ok", p.failures
	if report.Skipped {
		p.skipped++
	} else {
		for _, test := range report.Tests {
			p.printTest(test)
		}
	}
	if p.failures > before {
		status = "FAIL"
	}
	fmt.Fprintf(&p.text, "%s\t%s\t%.3fs\n", status, report.File, elapsed.Seconds())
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
		warn(p.stderr, policy.Diagnostic{Location: c.Location, Message: fmt.Sprintf("case %q passes, but %s", c.Name, c.Message)})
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
