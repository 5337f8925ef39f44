package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/explain"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

type explainCommand struct {
	*checkCommand
	explainer *explain.Explainer
	// all gathers the explanations for -o json.
	all []explain.Explanation
}

func newExplain() *cobra.Command {
	c := &explainCommand{checkCommand: &checkCommand{}, explainer: explain.New(), all: []explain.Explanation{}}
	cmd := &cobra.Command{
		Use:   "explain -p POLICIES RESOURCE",
		Short: "Show why each rule matched, passed or failed",
		Long: `Explain decides an object as check does, and shows for each rule why it matched or did not, its variables,
the clauses that decided, what it changed, and which of the object's fields it never reads.

RESOURCE is a file or - with an object or an AdmissionReview. With --cluster it is KIND/NAME.`,
		Example: `  sanmon explain -p policies/ deploy/web.yaml
  sanmon explain -p policies/ --old-object before.yaml --as alice -v after.yaml
  sanmon explain --cluster -n shop deployment/web`,
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, dataFormats())
	c.register(cmd.Flags())
	c.bundle.trace = c.explainer.Trace
	cmd.Flags().Lookup("verbose").Usage = "show every step, and values in full"
	cmd.Flags().Lookup("cluster").Usage = "explain an object of a cluster; without -p, by the cluster's own policies"
	cmd.Flags().Lookup("namespace").Usage = "the `namespace` of an object that names none"
	return cmd
}

func (c *explainCommand) run(paths []string) error {
	if err := c.refuseMisuse(nil); err != nil {
		return err
	}
	if c.explainer.AllSteps = c.verbose; c.live.enabled {
		return c.explainLive(paths)
	}
	run, err := c.open(paths)
	if err != nil {
		return err
	}
	c.explainer.Forget()
	var checked []check.Checked
	var errs []error
	for _, input := range run.inputs {
		found, err := run.checker.Run(run.ctx, []check.Input{input})
		request := input.Request
		if request == nil {
			request = run.checker.Requests.For(input.Source, &policy.Build{})
		}
		c.warn(found[0].Warnings...)
		if checked, errs = append(checked, found[0]), append(errs, err); request != nil {
			subject := explain.Subject{Source: input.Source, Checked: found[0], Request: func(*policy.Rule) *policy.Request { return request }}
			heading := fmt.Sprintf("%s %s (%s)", request.Operation, report.ResourceOf(request.Subject()), input.Source.Location)
			errs = append(errs, c.show(run.ctx, heading, run.policies.Rules, subject))
		}
	}
	summary := check.Summarize(run.policies.Rules, slices.Values(checked))
	c.warn(run.warnings(checked, summary)...)
	return c.finish(summary, errors.Join(errs...))
}

func (c *explainCommand) explainLive(references []string) error {
	if len(references) != 1 {
		return errors.New("name one object of the cluster as KIND/NAME, as in deployment/web")
	}
	run, err := c.openLive()
	if err != nil {
		return err
	}
	ctx, audit := c.cmd.Context(), run.audit
	audit.Namespace = c.namespace
	object, checked, err := audit.Object(ctx, references[0])
	if err != nil {
		return errors.Join(run.loadErr, err)
	}
	rules := slices.DeleteFunc(slices.Clone(audit.Rules), func(rule *policy.Rule) bool { return !survey.Decides(rule) })
	subject := explain.Subject{Source: &policy.Source{Object: object}, Checked: checked, Request: func(rule *policy.Rule) *policy.Request {
		return audit.RequestFor(rule, object)
	}}
	showErr := c.show(ctx, report.ResourceOf(object).String()+", as the cluster stores it", rules, subject)
	c.summarizeLeftOut(run.leftOut)
	err = c.finish(check.Summarize(rules, slices.Values([]check.Checked{checked})), errors.Join(run.loadErr, showErr, run.cluster.Err()))
	if err == nil && len(checked.Tally) > 0 && !slices.ContainsFunc(checked.Tally, func(t check.Tallied) bool { return !audit.Skips(t.Rule) }) {
		return c.nothingChecked(needsUser)
	}
	return err
}

func (c *explainCommand) show(ctx context.Context, heading string, rules []*policy.Rule, subject explain.Subject) error {
	explanations := c.explainer.Explain(ctx, rules, subject)
	switch c.format {
	case report.JSON:
		c.all = append(c.all, explanations...)
		return nil
	case report.JSONL:
		return report.WriteJSONL(c.cmd.OutOrStdout(), explanations)
	default:
		return explain.WriteText(c.cmd.OutOrStdout(), heading, explanations, c.style())
	}
}

func (c *explainCommand) finish(summary check.Summary, err error) error {
	if c.format == report.JSON {
		err = errors.Join(err, report.WriteJSON(c.cmd.OutOrStdout(), map[string]any{"results": c.all, "summary": summary.Counts()}))
	}
	if c.summarize(summary.String()); err != nil {
		return err
	}
	return c.conclude(summary)
}
