package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/lint"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

type lintCommand struct {
	*output
	inventory, ignore []string
}

func newLint() *cobra.Command {
	c := &lintCommand{}
	cmd := &cobra.Command{
		Use:   "lint PATH...",
		Short: "Find mistakes and risks in policies",
		Long: `Lint reads the policies at the paths as those of one cluster, and lists mistakes and risks, each with a fix.
It exits 1 for any finding, and 2 if a policy does not load.

To silence checks for one policy, list them in its annotation ` + lint.IgnoreAnnotation + `.`,
		Example: `  sanmon lint policies/
  sanmon lint --inventory crds/ --ignore wildcard-match -o sarif policies/ > lint.sarif`,
		Args: arguments.Some("the policies to lint: files, folders or -"),
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, []string{string(report.Text), string(report.JSONL), string(report.SARIF)})
	flags := cmd.Flags()
	flags.StringArrayVar(&c.inventory, "inventory", nil, "`path` of CustomResourceDefinitions, whose kinds and fields are then checked too (repeats)")
	flags.StringSliceVar(&c.ignore, "ignore", nil, "a `check` to silence for all policies (repeats)")
	flags.Lookup("verbose").Hidden = true
	return cmd
}

func (c *lintCommand) run(paths []string) error {
	for _, name := range c.ignore {
		if known := lint.Names(); !slices.Contains(known, name) {
			return fmt.Errorf("--ignore: %q is not one of %s%s", name, strings.Join(known, ", "), policy.Suggest(name, known))
		}
	}
	reader := c.reader()
	policies, policiesErr := reader.Read(paths...)
	inventory, inventoryErr := reader.Read(c.inventory...)
	result := lint.Run(c.cmd.Context(), policies.Sources, lint.Options{Inventory: inventory.Objects(), Ignore: c.ignore})
	writeErr := result.Write(c.cmd.OutOrStdout(), c.format, c.style())
	c.summarize(result.String())
	switch err := errors.Join(policiesErr, inventoryErr, writeErr); {
	case err != nil:
		return err
	case result.Broken():
		return exit.With(exit.BadInput)
	case len(result.Findings) > 0:
		return exit.With(exit.Violation)
	case result.Documents == 0:
		return c.nothingChecked("there is no policy in " + strings.Join(paths, ", "))
	default:
		return nil
	}
}
