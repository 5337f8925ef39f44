package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/report"
)

type doctorCommand struct {
	*output
	cluster clusterFlags
	failOn  *choice
}

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what keeps a cluster's admission control from working",
		Long: `Doctor inspects the webhooks, their Deployments and permissions, and the policies of any cluster,
whether it runs Sanmon, Kyverno or Gatekeeper. It changes nothing.`,
		Example: `  sanmon doctor
  sanmon doctor --context staging --fail-on error -o json`,
	}
	c := &doctorCommand{output: newOutput(cmd, dataFormats()), failOn: oneOf("warning", "warning", "error")}
	c.cluster.register(cmd, c.run)
	cmd.Flags().Var(c.failOn, "fail-on", "exit 1 for a warning too, or only for an error")
	cmd.Flags().Lookup("verbose").Usage = "also list the notes"
	return cmd
}

func (c *doctorCommand) run(ctx context.Context, clients *connect.Clients) error {
	found, err := doctor.Examine(ctx, clients)
	if err != nil {
		return err
	}
	switch out := c.cmd.OutOrStdout(); c.format {
	case report.JSON:
		err = report.WriteJSON(out, found)
	case report.JSONL:
		err = report.WriteJSONL(out, found.Findings)
	default:
		for _, finding := range found.Findings {
			if finding.Severity != doctor.Note || c.verbose {
				fmt.Fprintln(out, findingText(finding, c.style()))
			}
		}
	}
	c.summarize(doctorSummary(found))
	switch {
	case err != nil:
		return err
	case found.Count(doctor.Unknown) > 0:
		return exit.With(exit.RuleError)
	case found.Count(doctor.Error) > 0, found.Count(doctor.Warning) > 0 && c.failOn.value == "warning":
		return exit.With(exit.Violation)
	case found.Webhooks+found.Policies == 0:
		return c.nothingChecked("the cluster has no webhook and no policy")
	default:
		return nil
	}
}

func findingText(finding doctor.Finding, style report.Style) string {
	colours := map[doctor.Severity]report.Colour{doctor.Error: report.Red, doctor.Unknown: report.Red, doctor.Warning: report.Yellow, doctor.Note: report.Faint}
	subject := finding.Resource.String()
	if finding.Webhook != "" {
		subject += ", webhook " + finding.Webhook
	}
	const indent = "\n         "
	text := fmt.Sprintf("%s  %s  %s", style.Paint(colours[finding.Severity], fmt.Sprintf("%-7s", strings.ToUpper(string(finding.Severity)))),
		style.Paint(report.Cyan, string(finding.Check)), style.Paint(report.Bold, report.OneLine(subject)))
	text = strings.TrimRight(text, " ") + indent + report.OneLine(finding.Message)
	if finding.Remedy != "" {
		text += indent + style.Paint(report.Faint, "-> "+report.OneLine(finding.Remedy))
	}
	return text
}

func doctorSummary(found *doctor.Report) string {
	line := report.Count(found.Webhooks, "webhook")
	if len(found.Engines) > 0 {
		line += " (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(found.Engines), "[]"), " ", ", ") + ")"
	}
	line += ", " + report.Count(found.Policies, "policy") + ": " + report.Count(found.Count(doctor.Error), "error") + ", " + report.Count(found.Count(doctor.Warning), "warning")
	if notes := found.Count(doctor.Note); notes > 0 {
		line += ", " + report.Count(notes, "note")
	}
	if unknown := found.Count(doctor.Unknown); unknown > 0 {
		line += ", " + report.Count(unknown, "check") + " not made"
	}
	return line
}
