package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

type diffCommand struct {
	*output
	registry                     registryFlags
	old, new                     []string
	engine, oldEngine, newEngine *choice
	fixtures, inventory, compare []string
	options                      diff.Options
	folder                       string
}

func newDiff() *cobra.Command {
	c := &diffCommand{}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Find requests that two policies, or two sets, decide differently",
		Long: `Diff pairs policies by id, in any two languages, and searches each pair for requests that it decides
differently. It shows the smallest request for each cause, and abilities that were lost.
The search is a sample: it can find a difference, but not rule one out.`,
		Example: `  sanmon diff classic/ rewritten/ --save witnesses/
  sanmon diff template.yaml template.yaml --old-engine rego --new-engine cel
  sanmon diff --old template.yaml --old constraint.yaml --new vap/ --fixtures audit.log`,
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, dataFormats(report.HTML))
	flags := cmd.Flags()
	flags.StringArrayVar(&c.old, "old", nil, "`path` of old policies, in place of OLD (repeats)")
	flags.StringArrayVar(&c.new, "new", nil, "`path` of new policies, in place of NEW (repeats)")
	c.engine, c.oldEngine, c.newEngine = engineFlag(flags, "engine"), engineFlag(flags, "old-engine"), engineFlag(flags, "new-engine")
	flags.StringArrayVar(&c.fixtures, "fixtures", nil, "`path` of objects, AdmissionReviews, a cluster dump or an audit log to replay (repeats)")
	flags.StringArrayVar(&c.inventory, "inventory", nil, "`path` of objects that already exist in the cluster (repeats)")
	flags.StringSliceVar(&c.compare, "compare", nil, "also compare the `reasons,messages` of violations")
	c.registry.register(flags)
	flags.IntVar(&c.options.Budget, "budget", diff.DefaultBudget, "requests to make up for each pair; 0 only replays the fixtures")
	flags.Uint64Var(&c.options.Seed, "seed", 1, "the seed of the search")
	flags.StringVarP(&c.options.Namespace, "namespace", "n", "default", "the `namespace` of objects that name none")
	flags.BoolVar(&c.options.Raw, "raw", false, "decide objects as written, without kube-apiserver's defaults")
	flags.BoolVar(&c.options.Invalid, "invalid", false, "also list differences that show only on objects which kube-apiserver refuses")
	flags.StringVar(&c.folder, "save", "", "write the witnesses to this `folder`, with contracts that sanmon test runs")
	return cmd
}

func (c *diffCommand) parse(paths []string) error {
	if len(paths) == 2 && len(c.old)+len(c.new) == 0 {
		c.old, c.new, paths = paths[:1], paths[1:], nil
	}
	c.options.Reasons, c.options.Messages = slices.Contains(c.compare, "reasons"), slices.Contains(c.compare, "messages")
	switch {
	case len(paths) > 0 || len(c.old) == 0 || len(c.new) == 0:
		return errors.New("name two paths, OLD and NEW, or give both --old and --new")
	case slices.ContainsFunc(c.compare, func(what string) bool { return what != "reasons" && what != "messages" }):
		return errors.New("--compare takes reasons, messages or both")
	case c.options.Budget < 0:
		return errors.New("--budget must not be negative")
	default:
		return nil
	}
}

func (c *diffCommand) run(paths []string) error {
	if err := c.parse(paths); err != nil {
		return err
	}
	reader := c.reader()
	old, oldErr := reader.Read(c.old...)
	updated, newErr := reader.Read(c.new...)
	inventory, inventoryErr := reader.Read(c.inventory...)
	var registryErr error
	c.options.Registries, registryErr = c.registry.ifOnline()
	if err := errors.Join(oldErr, newErr, inventoryErr, registryErr, c.readFixtures(reader)); err != nil {
		return err
	}
	oldSide, newSide := diff.Side{Sources: old.Sources, Engine: c.oldEngine.or(c.engine)}, diff.Side{Sources: updated.Sources, Engine: c.newEngine.or(c.engine)}

	update, finish := c.progress("policy")
	c.options.Inventory, c.options.Progress = inventory.Objects(), update
	found, err := diff.Compare(c.cmd.Context(), oldSide, newSide, c.options)
	finish()
	if err != nil {
		return err
	}
	c.warn(found.Warnings...)
	var saveErr error
	if c.folder != "" {
		saveErr = found.Save(c.folder, diff.Saved{Paths: c.new, Engine: newSide.Engine, Inventory: c.inventory, Raw: c.options.Raw})
	}
	if err := errors.Join(c.print(found), saveErr); err != nil {
		return err
	}
	return c.conclude(found)
}

func (c *diffCommand) readFixtures(reader *manifest.Reader) error {
	batch, err := reader.Read(c.fixtures...)
	if err != nil {
		return err
	}
	fixtures, bodiless, err := diff.Fixtures(batch.Sources)
	if bodiless > 0 {
		c.warn(policy.Diagnostic{Message: report.Count(bodiless, "write") + " in the audit log cannot be replayed; that takes the audit level RequestResponse"})
	}
	if err == nil && len(c.fixtures) > 0 && len(fixtures) == 0 {
		return c.nothingChecked("--fixtures holds no request")
	}
	c.options.Fixtures = fixtures
	return err
}

func (c *diffCommand) print(found *diff.Report) (err error) {
	switch out := c.cmd.OutOrStdout(); c.format {
	case report.JSONL:
		err = report.WriteJSONL(out, found.Differences())
	case report.JSON:
		err = report.WriteJSON(out, found)
	case report.HTML:
		c.page = found.Page()
	default:
		err = found.WriteText(out, c.style())
	}
	if c.format != report.Text && c.format != report.HTML {
		for _, pair := range found.Pairs {
			c.summarize(pair.Line(report.Style{}))
		}
	}
	c.summarize(fmt.Sprintf("%s: %s, %d inconclusive", report.Count(len(found.Pairs), "policy"), report.Count(len(found.Differences()), "difference"), len(found.Unsettled())))
	return err
}

func (c *diffCommand) conclude(found *diff.Report) error {
	hasOld := slices.ContainsFunc(found.Pairs, func(pair diff.Pair) bool { return len(pair.OldIDs) > 0 })
	hasNew := slices.ContainsFunc(found.Pairs, func(pair diff.Pair) bool { return len(pair.NewIDs) > 0 })
	switch unsettled := found.Unsettled(); {
	case !hasOld || !hasNew:
		return c.nothingChecked("one side has no policy")
	case len(found.Differences()) > 0:
		return exit.With(exit.Violation)
	case len(unsettled) > 0:
		return c.nothingChecked(unsettled[0].ID() + ": " + unsettled[0].Inconclusive)
	default:
		return nil
	}
}
