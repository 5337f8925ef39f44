package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/contract"
	"sanmon.dev/sanmon/internal/suite/coverage"
	"sanmon.dev/sanmon/internal/suite/gatortest"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

type testCommand struct {
	*output
	engine     *choice
	strict     bool
	only       []string
	live       liveTestFlags
	cover      bool
	reached    coverage.Coverage
	registry   registryFlags
	registries policy.Registries
}

func newTest() *cobra.Command {
	c := &testCommand{}
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run Kyverno tests, gator suites and policy contracts",
		Long: `Test runs every kyverno-test.yaml, gator Suite and policy contract at or below the paths.
A contract is a file with the keys policyId and cases.

A case is vacuous if the original tool passes it although it checks nothing: it names no real
rule or resource, or its rule never matched. Each gets a warning, and a file with nothing else exits 4.

With --cluster, the cluster's own engines decide the contracts' cases by server-side dry run. They get
copies of the policies that match only scratch namespaces, and all is removed at the end.`,
		Example: `  sanmon test policies/
  sanmon test --coverage policies/
  sanmon test --strict -o junit . > results.xml
  sanmon test --cluster --implementation vap policies/replica-floor`,
		Args: arguments.Some("the tests to run: files or folders"),
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, report.Formats())
	c.engine = engineFlag(cmd.Flags(), "engine")
	c.registry.register(cmd.Flags())
	cmd.Flags().BoolVar(&c.strict, "strict", false, "fail vacuous cases")
	cmd.Flags().BoolVar(&c.cover, "coverage", false, "list the rules and branches that no case reaches")
	cmd.Flags().StringArrayVar(&c.only, "implementation", nil, "run only the contracts' implementation of this `name` (repeats)")
	c.live.register(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("coverage", "cluster")
	return cmd
}

func (c *testCommand) run(paths []string) error {
	ctx, stop, err := c.live.open(c.cmd)
	if err != nil {
		return err
	}
	defer stop()
	if c.registries, err = c.registry.open(); err != nil {
		return err
	}
	files, findErr := suite.Find(paths...)
	if c.live.enabled {
		files = c.contractsAmong(files)
	}
	results, errs := make([]testedFile, len(files)), make([]error, len(files))
	update, finish := c.progress("file")
	var done atomic.Int64
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range files {
		group.Go(func() error {
			results[i], errs[i] = c.runFile(ctx, file)
			update(int(done.Add(1)), len(files))
			return nil
		})
	}
	_ = group.Wait() // Errors are in errs, in the files' order.
	finish()

	counts, hollow := map[string]int{"files": len(files), "pass": 0, "fail": 0, "vacuous": 0, "skipped": 0}, []string(nil)
	found := &report.Report{Summary: counts}
	for i, result := range results {
		c.warn(result.warnings...)
		if c.format == report.Text {
			errs = append(errs, result.contract.WriteTable(c.cmd.OutOrStdout(), c.style()))
		}
		for _, record := range result.records {
			counts[string(record.Status)]++
		}
		found.Records = append(found.Records, result.records...)
		if result.hollow {
			hollow = append(hollow, files[i].Path)
		}
	}
	var writeErr error
	if c.cover {
		writeErr = c.writeWithCoverage(found, paths)
	} else {
		writeErr = c.write(found)
	}
	c.summarize(fmt.Sprintf("%s: %d passed, %d failed, %d vacuous, %d skipped",
		report.Count(len(files), "test file"), counts["pass"], counts["fail"], counts["vacuous"], counts["skipped"]))

	switch err := errors.Join(findErr, errors.Join(errs...), writeErr); {
	case err != nil:
		return err
	case counts["fail"] > 0, c.strict && counts["vacuous"] > 0:
		return exit.With(exit.Violation)
	case len(files) == 0:
		return c.nothingChecked("there is no test file in " + strings.Join(paths, ", "))
	case len(hollow) > 0:
		return c.nothingChecked("no case of " + strings.Join(hollow, ", ") + " reaches a rule")
	case counts["pass"] == 0:
		return c.nothingChecked("every case is skipped")
	default:
		return nil
	}
}

// testedFile is the result of a test file of any format.
type testedFile struct {
	records  []report.Record
	warnings []policy.Diagnostic
	// hollow says that no case checked anything, although not all were turned off.
	hollow   bool
	contract contract.Result
}

func (c *testCommand) runFile(ctx context.Context, file suite.File) (testedFile, error) {
	var trace *policy.Trace
	if c.cover {
		var end func()
		trace, end = c.reached.Begin()
		defer end()
	}
	switch file.Format {
	case suite.Contract:
		result, err := contract.Run(ctx, file.Path, contract.Options{GatekeeperEngine: c.engine.value, Only: c.only, Cluster: c.live.cluster, Trace: trace, Registries: c.registries})
		checked := slices.ContainsFunc(result.Records, func(record report.Record) bool { return record.Status != suite.Skipped })
		return testedFile{records: result.Records, warnings: result.Warnings, hollow: !checked, contract: result}, err
	case suite.GatorSuite:
		return c.describe(gatortest.Run(ctx, file.Path, gatortest.Options{Gatekeeper: gatekeeper.Options{Engine: c.engine.value}, Trace: trace}))
	default:
		return c.describe(kyvernotest.Run(ctx, file.Path, kyvernotest.Options{Trace: trace, Registries: c.registries}))
	}
}

func (c *testCommand) describe(result suite.Result, err error) (testedFile, error) {
	file := testedFile{
		warnings: result.Warnings,
		hollow:   result.Count(suite.Passed)+result.Count(suite.Failed) == 0 && (len(result.Cases) == 0 || result.Count(suite.Vacuous) > 0),
	}
	for _, tested := range result.Cases {
		file.records = append(file.records, report.CaseRecord(tested, c.strict))
		if tested.Status == suite.Vacuous && !c.strict {
			file.warnings = append(file.warnings, policy.Diagnostic{Location: tested.Location, Message: "vacuous: " + tested.Name + ": " + tested.Message})
		}
	}
	return file, err
}
