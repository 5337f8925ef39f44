package kyverno

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

type testCommand struct {
	registry                                bool
	fileName, selector, format              string
	failOnly, plain, detailed, requireTests bool

	// rows are those of all tests so far.
	rows []row
	// checked says that some expectation was more than vacuous.
	checked bool
}

func newTest() *cobra.Command {
	var t testCommand
	cmd := &cobra.Command{
		Use:     "test FOLDER...",
		Short:   "Run the test files below folders",
		Example: "  kyverno test .\n  kyverno test . --test-case-selector 'policy=require-labels, resource=bad-*'",
		Args:    arguments.Some("the folders that hold the tests"),
		RunE:    t.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&t.fileName, "file-name", "f", kyvernotest.FileName, "What the test files are called")
	flags.StringVarP(&t.selector, "test-case-selector", "t", "policy=*,rule=*,resource=*", "Run only the expectations that match these wildcards")
	flags.StringVarP(&t.format, "output-format", "o", "", "Print json, yaml, markdown or junit in place of a table")
	flags.BoolVar(&t.failOnly, "fail-only", false, "List only the failures, at the end")
	flags.BoolVar(&t.plain, "remove-color", false, "Print no colours")
	flags.BoolVar(&t.detailed, "detailed-results", false, "Add each rule's message")
	flags.BoolVar(&t.requireTests, "require-tests", true, "Fail a run that checks nothing")
	flags.BoolVar(&t.registry, "registry", false, registryUsage)
	dropin.RefuseFlags(cmd, dropin.Unsupported{Name: "git-branch", Shorthand: "b", Why: noGit})
	return cmd
}

func (t *testCommand) run(cmd *cobra.Command, folders []string) error {
	if t.format != "" && testFormats()[t.format] == nil {
		return errors.New("invalid format, expected (json, yaml, markdown, junit)")
	}
	options, err := parseSelector(t.selector)
	if err != nil {
		return err
	}
	options.Registries = registries(t.registry)
	tests, err := t.find(folders)
	if err != nil {
		return err
	}
	if len(tests) == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "\nNo test yamls available")
		return t.nothingChecked("no tests found")
	}
	for _, test := range tests {
		if test.Selected(options) {
			if err := t.runOne(cmd, test, options); err != nil {
				return err
			}
		}
	}
	return t.summarise(cmd)
}

func (t *testCommand) nothingChecked(why string) error {
	if !t.requireTests {
		return nil
	}
	return errors.New(why + " (--require-tests=false lets that pass)")
}

func parseSelector(selector string) (kyvernotest.Options, error) {
	var options kyvernotest.Options
	lists := map[string]*[]string{"policy": &options.Policies, "rule": &options.Rules, "resource": &options.Resources}
	for term := range strings.FieldsFuncSeq(selector, func(r rune) bool { return r == ',' }) {
		key, pattern, ok := strings.Cut(term, "=")
		list := lists[strings.TrimSpace(key)]
		if !ok || list == nil {
			return options, fmt.Errorf("--test-case-selector: %q is not policy=…, rule=… or resource=…", term)
		}
		*list = append(*list, strings.TrimSpace(pattern))
	}
	return options, nil
}

func (t *testCommand) find(folders []string) ([]*kyvernotest.Test, error) {
	var tests []*kyvernotest.Test
	var errs []error
	for _, folder := range folders {
		if kyvernorun.IsRemote(folder) {
			return nil, fmt.Errorf("%s: %s", folder, noGit)
		}
		// The slash follows a folder that is a link.
		err := filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && entry.Name() == t.fileName {
				found, err := kyvernotest.Read(path)
				tests, errs = append(tests, found...), append(errs, err)
			}
			return err
		})
		errs = append(errs, err)
	}
	return tests, errors.Join(errs...)
}

func (t *testCommand) runOne(cmd *cobra.Command, test *kyvernotest.Test, options kyvernotest.Options) error {
	out := cmd.OutOrStdout()
	fmt.Fprintln(out, "Loading test", report.OneLine(test.LegacyName()), "(", report.OneLine(test.File()), ") ...")
	result, err := test.Run(cmd.Context(), options)
	if err != nil {
		return err
	}
	for _, part := range result.Parts {
		fmt.Fprintln(out, "  Loading", part, "...")
	}
	fmt.Fprintf(out, "  Applying %s to %s with %s ...\n  Checking results ...\n",
		counted(result.Policies, "policy"), counted(result.Resources, "resource"), counted(result.Exceptions, "exception"))
	dropin.Warn(cmd.ErrOrStderr(), result.Warnings...)
	first := len(t.rows)
	for _, r := range result.Rows {
		t.add(cmd, r)
	}
	if !t.failOnly {
		t.print(cmd, t.rows[first:])
	}
	return nil
}

func (t *testCommand) add(cmd *cobra.Command, r kyvernotest.Row) {
	t.checked = t.checked || r.Status == suite.Passed || r.Status == suite.Failed
	if r.Status == suite.Vacuous {
		dropin.Warn(cmd.ErrOrStderr(), policy.Diagnostic{Location: r.Location, Message: r.Name + " checks nothing: " + r.Message})
	}
	if r.Reason == "" {
		return
	}
	line := row{policy: r.Policy, rule: r.Rule, resource: r.Resource, result: "Pass", reason: r.Reason, message: r.Detail}
	if r.Status == suite.Failed {
		line.result = "Fail"
	}
	t.rows = append(t.rows, line)
}

// counted groups no digits, as Kyverno does not.
func counted(n int, noun string) string { return strings.ReplaceAll(report.Count(n, noun), ",", "") }

func (t *testCommand) print(cmd *cobra.Command, rows []row) {
	out := cmd.OutOrStdout()
	fmt.Fprintln(out)
	if t.format == "" {
		writeTable(out, rows, t.detailed, styleFor(cmd, t.plain))
	} else {
		fmt.Fprintln(out, testFormats()[t.format](rows, t.detailed))
	}
	fmt.Fprintln(out)
}

func (t *testCommand) summarise(cmd *cobra.Command) error {
	out, bad := cmd.OutOrStdout(), failures(t.rows)
	if t.failOnly {
		fmt.Fprintf(out, "\nTest Summary: %d out of %d tests failed\n\n", len(bad), len(t.rows))
	} else {
		fmt.Fprintf(out, "\nTest Summary: %d tests passed and %d tests failed\n\n", len(t.rows)-len(bad), len(bad))
	}
	switch {
	case !t.checked:
		return t.nothingChecked("no expectation was checked")
	case len(bad) == 0:
		return nil
	case t.failOnly && t.format != "":
		t.print(cmd, bad)
	case t.failOnly:
		fmt.Fprintln(out, "Aggregated Failed Test Cases : ")
		writeTable(out, bad, t.detailed, styleFor(cmd, t.plain))
	}
	return fmt.Errorf("%d tests failed", len(bad))
}
