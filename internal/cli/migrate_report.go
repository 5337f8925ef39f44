package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/migrate/dossier"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/report"
)

type reportCommand struct {
	*output
	evidenceFlags
	auditID string
}

func newMigrateReport() *cobra.Command {
	c := &reportCommand{}
	cmd := &cobra.Command{
		Use:   "report [ID...]",
		Short: "Compare the old and the new policy on the same requests",
		Long: `Report compares both forms of each policy that is in the shadow: on the requests in the logs that it is given,
and on the objects in the cluster. -o json is the bundle to keep: it adds revisions, the diff, denials,
accepted losses and the rollback drill. It only reads the cluster.

It exits 1 if the two differ, and 4 if nothing was compared, or none of the requests in the logs.`,
		Example: `  sanmon migrate report deployment-owner --audit-log audit.log
  sanmon migrate report --audit-log audit.log --engine-log gatekeeper.log -o json > bundle.json
  sanmon migrate report --audit-log audit.log --audit-id 7a1c6f0e-0d5b-4b0c-9a39-5d1c1c0f8e21`,
		RunE: func(_ *cobra.Command, ids []string) error { return c.run(ids) },
	}
	c.output = newOutput(cmd, dataFormats(report.HTML))
	c.register(cmd)
	cmd.Flags().StringVar(&c.auditID, "audit-id", "", "list every executor's result for the request with this `id`")
	return cmd
}

func (c *reportCommand) run(named []string) error {
	if c.cmd.Flags().Changed("audit-id") {
		return c.trace(named)
	}
	dir := stateDir(c.cmd)
	ids, err := reportedIDs(dir, named)
	if err != nil {
		return err
	}
	api, err := openAPI(c.cmd.Context(), c.connection)
	if err != nil {
		return err
	}
	bundle, err := dossier.Compile(c.cmd.Context(), api, dir, ids, c.logs, c.redactor())
	if err != nil {
		return err
	}
	switch out := c.cmd.OutOrStdout(); c.format {
	case report.JSON:
		err = report.WriteJSON(out, bundle)
	case report.JSONL:
		err = report.WriteJSONL(out, bundle.Records())
	case report.HTML:
		c.page = bundle.Page()
	default:
		err = bundle.WriteText(out, c.style())
	}
	var differ bool
	var unproven []string
	for _, p := range bundle.Policies {
		// Whoever gives a log asks about requests.
		verdict, logged := p.Window.Verdict, len(c.logs.Audit)+len(c.logs.Engine) > 0
		if differ = differ || verdict == window.Differ; verdict == window.Empty || verdict == window.ObjectsOnly && logged {
			unproven = append(unproven, p.ID)
		}
		if c.format != report.Text {
			c.summarize(p.ID + ": " + strings.Join(p.Lines(), "; "))
		}
	}
	switch {
	case err != nil:
		return err
	case differ:
		return exit.With(exit.Violation)
	case len(ids) == 0:
		return c.nothingChecked("the freeze has no policy")
	case len(unproven) > 0:
		return c.nothingChecked("no request was compared for " + strings.Join(unproven, ", "))
	default:
		return nil
	}
}

// reportedIDs returns those that are named, else those that have a new form, else all.
func reportedIDs(dir state.Dir, named []string) ([]string, error) {
	ids, err := frozenIDs(dir, named)
	if err != nil || len(named) > 0 {
		return ids, err
	}
	journal, err := dir.Journal()
	if begun := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return journal.Progress(id).New == nil }); len(begun) > 0 {
		return begun, err
	}
	return ids, err
}

func (c *reportCommand) trace(ids []string) error {
	switch {
	case c.auditID == "" || len(c.logs.Audit) == 0:
		return errors.New("--audit-id needs an id, and kube-apiserver's audit log in --audit-log")
	case len(ids) > 0:
		return errors.New("--audit-id lists the results of every policy, so it takes no ID")
	}
	trace, err := dossier.Find(c.cmd.Context(), c.auditID, stateDir(c.cmd), c.logs, c.redactor())
	if err != nil {
		return err
	}
	if trace == nil {
		return c.nothingChecked("the audit log has no finished write with the id " + c.auditID)
	}
	switch out := c.cmd.OutOrStdout(); c.format {
	case report.JSON:
		err = report.WriteJSON(out, trace)
	case report.JSONL:
		err = report.WriteJSONL(out, trace.Results)
	case report.HTML:
		c.page = dossier.PageOf(trace.Results)
	default:
		err = trace.WriteText(out, c.style())
	}
	c.summarize(trace.Line())
	return err
}
