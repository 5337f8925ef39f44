package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

// evidenceFlags are those that record and report share.
type evidenceFlags struct {
	connection connect.Options
	logs       evidence.Logs
	plain      bool
}

func (f *evidenceFlags) register(cmd *cobra.Command) {
	f.connection.Register(cmd.Flags())
	f.logs.Register(cmd.Flags())
	cmd.Flags().BoolVar(&f.plain, "no-redact", false, "keep user names, e-mail addresses, tokens and Secret data")
}

func (f *evidenceFlags) redactor() *evidence.Redactor {
	if f.plain {
		return nil
	}
	return evidence.NewRedactor()
}

// frozenIDs returns the ids that are named, or all in the freeze.
func frozenIDs(dir state.Dir, named []string) ([]string, error) {
	baseline, err := dir.Baseline()
	if err != nil {
		return nil, err
	}
	if len(named) == 0 {
		return baseline.IDs(), nil
	}
	for _, id := range named {
		if _, err := baseline.Find(id); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(named))), nil
}

type recordCommand struct {
	evidenceFlags
	replace bool
}

func newMigrateRecord() *cobra.Command {
	c := &recordCommand{}
	cmd := &cobra.Command{
		Use:   "record [ID...]",
		Short: "Draft a contract and fixtures from what the old policy does today",
		Long: `Record drafts a contract for each frozen policy, in contracts/ID of the state folder. Its fixtures are requests
from the audit log, objects in the cluster, and made-up violations. It only reads the cluster.`,
		Example: `  sanmon migrate record
  sanmon migrate record deployment-owner --audit-log audit.log && sanmon test .sanmon/contracts`,
		RunE: c.run,
	}
	c.register(cmd)
	cmd.Flags().BoolVar(&c.replace, "replace", false, "draft again where there is a contract, and lose its edits")
	return cmd
}

func (c *recordCommand) run(cmd *cobra.Command, named []string) error {
	dir, out := stateDir(cmd), cmd.OutOrStdout()
	all, err := frozenIDs(dir, named)
	if err != nil {
		return err
	}
	api, err := openAPI(cmd.Context(), c.connection)
	if err != nil {
		return err
	}
	ids := slices.DeleteFunc(slices.Clone(all), func(id string) bool {
		_, err := os.Stat(draft.Path(dir, id))
		if err == nil && !c.replace {
			fmt.Fprintf(out, "%s: kept %s (--replace drafts it again)\n", report.OneLine(id), report.OneLine(draft.Path(dir, id)))
		}
		return err == nil && !c.replace
	})
	drafter := draft.Drafter{API: api, Dir: dir, Logs: c.logs, Redactor: c.redactor()}
	results, err := drafter.Draft(cmd.Context(), ids)
	var empty []string
	for _, result := range results {
		line := "no contract, for want of a case"
		if cases := result.Allowed + result.Violations; cases > 0 {
			line = fmt.Sprintf("%d allowed and %s (%d logged, %d stored, %d made up) in %s", result.Allowed, report.Count(result.Violations, "violation"),
				result.Origins[draft.Logged], result.Origins[draft.Stored], result.Origins[draft.MadeUp], draft.Path(dir, result.PolicyID))
		} else {
			empty = append(empty, result.PolicyID)
		}
		fmt.Fprintln(out, report.OneLine(result.PolicyID+": "+line))
		for _, note := range result.Notes {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", report.OneLine(result.PolicyID+": "+note))
		}
	}
	if err == nil && (len(empty) == len(all) || len(named) > 0 && len(empty) > 0) {
		return &exit.Error{Code: exit.NothingChecked, Err: errors.New(strings.TrimSuffix("nothing was recorded: "+strings.Join(empty, ", "), ": "))}
	}
	return err
}
