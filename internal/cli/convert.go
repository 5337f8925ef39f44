package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	kubeversion "k8s.io/apimachinery/pkg/util/version"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/testfile"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// standardOutput as the folder prints the policies, and moves the report to standard error.
const standardOutput = "-"

type convertCommand struct {
	*output
	registry                     registryFlags
	to, engine                   *choice
	folder, kubeVersion          string
	accepted, because, inventory []string
	options                      convert.Options
}

func newConvert() *cobra.Command {
	c := &convertCommand{to: oneOf("", string(form.KyvernoCEL), string(form.VAP), string(form.Gatekeeper))}
	cmd := &cobra.Command{
		Use:   "convert PATH... --to kyverno-cel|vap|gatekeeper --out DIR",
		Short: "Rewrite policies in another language, and check the result with diff",
		Long: `Convert rewrites each policy, then searches for a request that the source and the output decide differently.
It refuses a policy that the target cannot keep, or that differs in a way which no named loss or quirk explains,
and goes on with the others. Test files are converted along with their policies. No source is ever overwritten.`,
		Example: `  sanmon convert policies/ --to kyverno-cel --out converted/
  sanmon convert template.yaml constraint.yaml --to vap --out shadow/ --observe
  sanmon convert quota/ --to vap --out out/ --accept-loss inventory --because ADR-41`,
		Args: arguments.Some("the policies to convert: files, folders or -"),
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, dataFormats())
	flags := cmd.Flags()
	flags.Var(c.to, "to", "the language to write")
	flags.StringVar(&c.folder, "out", "", "the `folder` to write to, or - to print the policies")
	flags.StringArrayVar(&c.accepted, "accept-loss", nil, "convert in spite of the refusal of this `name` (repeats)")
	flags.StringArrayVar(&c.because, "because", nil, "the `reason` to record in the output: one for all --accept-loss, or one for each")
	flags.BoolVar(&c.options.Observe, "observe", false, "write a shadow, which records violations and cannot deny")
	flags.StringVar(&c.kubeVersion, "kube-version", "", "use only the CEL that this `release` of Kubernetes accepts, such as 1.31")
	flags.StringArrayVar(&c.inventory, "inventory", nil, "`path` of objects that already exist in the cluster (repeats)")
	c.registry.register(flags)
	flags.IntVar(&c.options.Budget, "budget", convert.DefaultBudget, "requests to make up for each policy")
	flags.Uint64Var(&c.options.Seed, "seed", 1, "the seed of the search")
	c.engine = engineFlag(flags, "engine")
	return cmd
}

func (c *convertCommand) parse() error {
	switch {
	case c.to.value == "":
		return errors.New("--to is required: " + strings.Join(c.to.allowed, ", "))
	case c.folder == "":
		return errors.New("--out is required: a folder, or - to print the policies")
	case c.options.Budget < 1:
		return errors.New("--budget must be at least 1, since every conversion is checked")
	case len(c.accepted) == 0 && len(c.because) > 0:
		return errors.New("--because needs --accept-loss NAME")
	case len(c.because) != 1 && len(c.because) != len(c.accepted), slices.ContainsFunc(c.because, func(text string) bool { return strings.TrimSpace(text) == "" }):
		return errors.New("--accept-loss needs --because TEXT: one for all, or one for each")
	}
	c.options.Target, c.options.Engine, c.options.Accepted = form.Target(c.to.value), c.engine.value, map[string]string{}
	for i, names := range c.accepted {
		for name := range strings.SplitSeq(names, ",") {
			c.options.Accepted[name] = report.OneLine(c.because[i%len(c.because)])
		}
	}
	if c.kubeVersion != "" {
		if c.options.Target == form.KyvernoCEL {
			c.warn(policy.Diagnostic{Message: "--kube-version has no effect: Kyverno brings its own CEL"})
		}
		release, err := kubeversion.ParseGeneric(c.kubeVersion)
		if err != nil || release.Major() != 1 || release.Minor() < 30 {
			return fmt.Errorf("--kube-version %q is not a release from 1.30 on, which made ValidatingAdmissionPolicy stable", c.kubeVersion)
		}
		c.options.KubeVersion = release
	}
	return nil
}

func (c *convertCommand) run(paths []string) error {
	if err := c.parse(); err != nil {
		return err
	}
	reader := c.reader()
	batch, readErr := reader.Read(paths...)
	inventory, err := reader.Read(c.inventory...)
	// An unreadable file may hold an exception or a binding, without which a policy would come out wrong.
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	if c.options.Registries, err = c.registry.ifOnline(); err != nil {
		return err
	}
	update, finish := c.progress("policy")
	c.options.Inventory, c.options.Progress = inventory.Sources, update
	found, loadErr := convert.Run(c.cmd.Context(), batch.Sources, c.options)
	finish()
	c.warn(found.Warnings...)
	// Whoever puts the output in place of the sources would lose these.
	for _, result := range found.Results {
		if result.Status == convert.Unchanged {
			c.warn(policy.Diagnostic{Location: result.Source.Location, Message: result.ID + " is already in that language and was not written; keep its source"})
		}
	}

	folder := &convert.Folder{Path: c.folder}
	for _, source := range slices.Concat(batch.Sources, inventory.Sources) {
		folder.Sources = append(folder.Sources, source.Location.File)
	}
	if c.folder == standardOutput {
		c.printPolicies(found.Results)
	} else if err := folder.Write(found.Results); err != nil {
		return errors.Join(loadErr, err)
	} else {
		c.warn((&testfile.Converter{Folder: folder, Results: found.Results, Target: c.options.Target, Registries: c.options.Registries}).Convert(c.cmd.Context(), paths)...)
		for _, file := range folder.Leftovers(found.Results) {
			c.warn(policy.Diagnostic{Location: policy.Location{File: file}, Message: "this is left from an earlier run, and no longer follows from its source"})
		}
	}
	if err := errors.Join(loadErr, c.print(found.Results)); err != nil {
		return err
	}
	return c.conclude(found.Results)
}

func (c *convertCommand) printPolicies(results []*convert.Result) {
	for _, result := range results {
		switch {
		case result.Status == convert.Converted:
			fmt.Fprintf(c.cmd.OutOrStdout(), "---\n%s%s", result.Heading(), result.YAML)
		case c.verbose && len(result.YAML) > 0:
			fmt.Fprintf(c.cmd.ErrOrStderr(), "--- # refused\n%s", result.YAML)
		}
	}
	c.cmd.SetOut(c.cmd.ErrOrStderr())
}

func (c *convertCommand) print(results []*convert.Result) error {
	records, text := make([]convert.Record, len(results)), &convert.Printer{Out: c.cmd.OutOrStdout(), Style: c.style()}
	for i, result := range results {
		records[i] = result.Record()
		if c.format == report.Text && (result.Status != convert.Unchanged || c.verbose) {
			text.Print(result)
		}
	}
	switch c.format {
	case report.JSONL:
		return report.WriteJSONL(c.cmd.OutOrStdout(), records)
	case report.JSON:
		return report.WriteJSON(c.cmd.OutOrStdout(), records)
	default:
		return nil
	}
}

// warnOfNeedlessAcceptance catches a misspelt name.
func (c *convertCommand) warnOfNeedlessAcceptance(results []*convert.Result) {
	met := map[string]bool{}
	for _, result := range results {
		for _, finding := range result.Findings {
			met[finding.Name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.options.Accepted)) {
		if !met[name] {
			c.warn(policy.Diagnostic{Message: fmt.Sprintf("--accept-loss %s: nothing was refused for that%s", name, policy.Suggest(name, slices.Sorted(maps.Keys(met))))})
		}
	}
}

func (c *convertCommand) conclude(results []*convert.Result) error {
	c.warnOfNeedlessAcceptance(results)
	count, unchecked, failedCases, leftOut, matched := map[convert.Status]int{}, 0, 0, 0, false
	for _, result := range results {
		if count[result.Status]++; result.Status != convert.Converted {
			continue
		}
		if matched = matched || result.Search.Matched; result.Search.Inconclusive != "" {
			unchecked++
		}
		for _, test := range result.Tests {
			failedCases, leftOut = failedCases+len(test.Problems), leftOut+len(test.LeftOut)
		}
	}
	summary := fmt.Sprintf("%s: %d converted", report.Count(len(results), "policy"), count[convert.Converted])
	if unchecked > 0 {
		summary += fmt.Sprintf(" (%d unchecked)", unchecked)
	}
	summary += fmt.Sprintf(", %d refused", count[convert.Refused])
	if count[convert.Unchanged] > 0 {
		summary += fmt.Sprintf(", %d already in that language", count[convert.Unchanged])
	}
	if failedCases > 0 {
		summary += "; " + report.Count(failedCases, "converted test case") + " failed"
	}
	if leftOut > 0 {
		summary += "; " + report.Count(leftOut, "test case") + " left out"
	}
	switch c.summarize(summary); {
	case count[convert.Refused] > 0:
		return exit.With(exit.Violation)
	case count[convert.Converted] == 0:
		return c.nothingChecked("there is no policy to convert")
	case !matched:
		return c.nothingChecked("the output is written, but the comparison found no request that its source matches")
	default:
		return nil
	}
}
