package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/migrate"
	"sanmon.dev/sanmon/internal/report"
)

// newListing returns a step that prints rows, and exits 1 if one of them is at fault.
func newListing[Row any](cmd *cobra.Command, find func(*migrate.Session, context.Context, []string) ([]Row, error), text func(io.Writer, []Row), atFault func(Row) bool) *cobra.Command {
	format := oneOf(string(report.Text), dataFormats()...)
	cmd.Flags().VarP(format, "output", "o", "the format")
	return newStep(cmd, cobra.ArbitraryArgs, func(ctx context.Context, s *migrate.Session, ids []string) error {
		rows, err := find(s, ctx, ids)
		if err != nil {
			return err
		}
		switch report.Format(format.value) {
		case report.JSON:
			err = report.WriteJSON(s.Out, rows)
		case report.JSONL:
			err = report.WriteJSONL(s.Out, rows)
		default:
			table := tabwriter.NewWriter(s.Out, 0, 0, 3, ' ', 0)
			text(table, rows)
			err = table.Flush()
		}
		if err == nil && slices.ContainsFunc(rows, atFault) {
			return exit.With(exit.Violation)
		}
		return err
	}).reading()
}

func newMigrateStatus() *cobra.Command {
	return newListing(&cobra.Command{
		Use:     "status [ID...]",
		Short:   "Show who denies, observes, scans and writes each policy",
		Long:    "Status reads the cluster, and needs no freeze. It exits 1 if a policy has two deniers, or has lost its only one.",
		Example: `  sanmon migrate status`,
	}, (*migrate.Session).Statuses, writeStatuses, func(status migrate.Status) bool { return status.Problem != "" })
}

func writeStatuses(out io.Writer, statuses []migrate.Status) {
	list := func(words []string) string { return report.OneLine(cmp.Or(strings.Join(words, ", "), "none")) }
	duties := func(all []migrate.Duty) string {
		var words []string
		for _, duty := range all {
			words = append(words, duty.Policy)
		}
		return list(words)
	}
	for _, s := range statuses {
		deny := "DENY " + duties(s.Deny)
		if len(s.Deny)+len(s.Observe) == 0 && len(s.Other) > 0 {
			deny = "CHANGE " + duties(s.Other)
		}
		fmt.Fprintf(out, "%s %s\t%s\tobserve %s\tscan %s\twritten by %s\n", report.OneLine(s.PolicyID), report.OneLine(s.Revision), deny, duties(s.Observe), list(s.Scan), list(s.WrittenBy))
	}
	for _, s := range statuses {
		id := report.OneLine(s.PolicyID)
		if s.Problem != "" {
			fmt.Fprintf(out, "PROBLEM  %s: %s\n", id, report.OneLine(s.Problem))
		}
		if s.Unfinished != "" {
			fmt.Fprintf(out, "STOPPED  %s: the %s was not finished; go on with: %s\n", id, s.Unfinished, s.Next)
		} else if s.Next != "" {
			fmt.Fprintf(out, "NEXT     %s\n", s.Next)
		}
	}
}

func newMigrateVerify() *cobra.Command {
	return newListing(&cobra.Command{
		Use:   "verify [ID...]",
		Short: "Check that all that the old policy did has a new owner",
		Long: `Verify checks the denial, scans, reports, mutation, generation, cleanup and exceptions of each policy that
is being migrated, that nothing re-created a retired one, and that the migration's own rights are gone.`,
		Example: `  sanmon migrate verify deployment-owner`,
	}, (*migrate.Session).Verify, func(out io.Writer, findings []migrate.Finding) {
		missing := 0
		for _, finding := range findings {
			word := "OK"
			if !finding.OK {
				word, missing = "FAILED", missing+1
			}
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\n", word, report.OneLine(finding.PolicyID), finding.Check, report.OneLine(finding.Message))
		}
		fmt.Fprintf(out, "%s: %d failed\n", report.Count(len(findings), "check"), missing)
	}, func(finding migrate.Finding) bool { return !finding.OK })
}

func newMigrateRole() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "role",
		Short: "Print the rights that a migration needs, as a role that expires",
		Long: `Role prints a service account, a ClusterRole and their binding, for the kinds that the cluster's policies name.
A token of the account expires by itself. Verify fails while the binding outlives its time or the migration.`,
		Example: `  sanmon migrate role --ttl 4h | kubectl apply -f -`,
	}
	ttl := cmd.Flags().Duration("ttl", 8*time.Hour, "how long the rights are to last")
	engine := cmd.Flags().Bool("engine", false, "add the rights of retire --engine")
	new(clusterFlags).register(cmd, func(ctx context.Context, clients *connect.Clients) error {
		if *ttl <= 0 {
			return errors.New("--ttl must be positive")
		}
		objects, err := migrate.Role(ctx, clients, time.Now().Add(*ttl), *engine)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "# A token that ends with the role: kubectl -n %s create token %s --duration %s\n", migrate.RoleNamespace, migrate.RoleName, *ttl)
		return report.WriteYAML(cmd.OutOrStdout(), objects)
	})
	return cmd
}
