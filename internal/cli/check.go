package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/bundle"
	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

type checkCommand struct {
	*output
	bundle            bundleFlags
	operation, failOn *choice
	oldObjects        []string
	user              string
	groups            []string
	namespace         string
	raw               bool
	timeout           time.Duration
	mutatedFile       string
	generatedFile     string
	payloads          []string
	kyvernoFiles      kyvernofile.Files
	live              liveFlags
}

func newCheck() *cobra.Command {
	c := &checkCommand{}
	cmd := &cobra.Command{
		Use:   "check -p POLICIES [RESOURCES...]",
		Short: "Decide objects from files as a cluster would, or those in a cluster",
		Long: `Check mutates, validates and generates for each object, as a cluster with these policies would.
Each path is a file, a folder or - for standard input. An AdmissionReview is decided as it stands.

With --cluster it validates the objects that a cluster holds, by -p or else by the cluster's own policies.`,
		Example: `  sanmon check -p policies/ deploy/
  helm template shop ./chart | sanmon check -p policies/ --inventory cluster/ -o sarif -
  sanmon check --cluster -n shop`,
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.output = newOutput(cmd, report.Formats())
	flags := cmd.Flags()
	c.register(flags)
	flags.StringVar(&c.mutatedFile, "write-mutated", "", "write the objects that policies changed to this YAML `file`")
	flags.StringVar(&c.generatedFile, "write-generated", "", "write the objects that policies generate to this YAML `file`")
	return cmd
}

// register adds the flags that explain has too.
func (c *checkCommand) register(flags *pflag.FlagSet) {
	c.operation, c.failOn = oneOf("", "CREATE", "UPDATE", "DELETE", "CONNECT"), oneOf("violation", "violation", "deny")
	c.bundle.register(flags)
	flags.Var(c.operation, "operation", "the request's operation (default CREATE, or UPDATE with --old-object)")
	flags.StringArrayVar(&c.oldObjects, "old-object", nil, "`path` of the objects as they were before an update (repeats)")
	flags.StringVar(&c.user, "as", "", "the requesting `user`")
	flags.StringArrayVar(&c.groups, "as-group", nil, "a `group` of the requesting user (repeats)")
	flags.StringVarP(&c.namespace, "namespace", "n", "default", "the `namespace` of objects that name none; with --cluster, the only one to check")
	flags.BoolVar(&c.raw, "raw", false, "decide objects as written, without kube-apiserver's defaults")
	flags.Var(c.failOn, "fail-on", "exit 1 for any violation, or only for one that would be denied")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Second, "time limit for one object")
	flags.StringArrayVar(&c.payloads, "json", nil, "`file` with any JSON or YAML document, for Kyverno policies in JSON mode (repeats)")
	flags.StringVar(&c.kyvernoFiles.Values, "values-file", "", "a Kyverno values `file`")
	flags.StringVar(&c.kyvernoFiles.Context, "context-file", "", "a Kyverno context `file`")
	flags.StringVar(&c.kyvernoFiles.UserInfo, "userinfo", "", "a Kyverno user-info `file`")
	c.live.register(flags)
}

func (c *checkCommand) refuseMisuse(paths []string) error {
	if operation := c.operation.value; len(c.oldObjects) > 0 && operation != "" && operation != string(policy.Update) {
		return fmt.Errorf("--old-object does not go with --operation %s: only an UPDATE has two objects", operation)
	}
	if c.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	return c.live.refuseMisuse(c.cmd.Flags(), paths)
}

// fileRun is policies and objects that were read from files, ready to be decided.
type fileRun struct {
	ctx       context.Context
	policies  *bundle.Bundle
	resources manifest.Batch
	inputs    []check.Input
	checker   check.Checker
}

func (c *checkCommand) open(paths []string) (*fileRun, error) {
	reader := c.reader()
	spec, err := c.bundle.spec(reader)
	if err != nil {
		return nil, err
	}
	resources, resourcesErr := reader.Read(paths...)
	old, oldErr := reader.Read(c.oldObjects...)
	supplied, err := kyvernofile.Read(c.kyvernoFiles)
	if err != nil {
		return nil, err
	}
	spec.Namespace, spec.Raw, spec.Beside, spec.Supplied = c.namespace, c.raw, resources.Objects(), supplied.Objects()
	policies, policiesErr := spec.Open()
	if err := errors.Join(policiesErr, resourcesErr, oldErr); err != nil {
		return nil, err
	}
	c.warn(policies.Warnings...)
	inputs, err := c.inputs(resources.Sources, policies.World)
	if err != nil {
		return nil, err
	}

	checker := check.Checker{
		Snapshot: engine.New(policies.Rules), Timeout: c.timeout,
		Requests: check.Requests{
			World: policies.World, Operation: cmp.Or(policy.Operation(c.operation.value), supplied.Values.Operation("", "")),
			Old:       old.Sources,
			Namespace: c.namespace, User: admission.Impersonate(c.user, c.groups), Raw: c.raw, Shape: supplied.Shape,
		},
	}
	ctx := supplied.Attach(c.cmd.Context(), "")
	// The objects in a Namespace meet the labels that policies have given it.
	for _, input := range inputs {
		if kube.IsNamespace(kube.KindOf(input.Source.Object)) {
			if mutated, old := checker.Mutated(ctx, input); mutated != nil {
				policies.ApplyNamespace(mutated, input.Source.Object, old)
			}
		}
	}
	return &fileRun{ctx, policies, resources, inputs, checker}, nil
}

// warnings tell of input that the run did not use, or lacked.
func (r *fileRun) warnings(checked []check.Checked, summary check.Summary) []policy.Diagnostic {
	return slices.Concat(r.checker.Requests.UnusedOld(r.resources.Sources), check.UnknownNamespaces(r.policies.Rules, checked), r.policies.Unsupplied(summary.Matched))
}

func (c *checkCommand) run(paths []string) error {
	if err := c.refuseMisuse(paths); err != nil {
		return err
	}
	if c.live.enabled {
		return c.runLive()
	}
	run, err := c.open(paths)
	if err != nil {
		return err
	}
	update, finish := c.progress("object")
	run.checker.Progress, run.checker.ProblemsOnly = update, c.format.ShowsOnlyProblems() && !c.verbose
	checked, inputErr := run.checker.Run(run.ctx, run.inputs)
	finish()

	summary := check.Summarize(run.policies.Rules, slices.Values(checked))
	c.warn(run.warnings(checked, summary)...)
	printErr := c.print(checked, summary)
	c.summarize(c.uncovered(summary, slices.Concat(run.policies.LeftOut, run.resources.LeftOut), slices.Concat(run.policies.Hidden, run.resources.Hidden)))
	if err := errors.Join(inputErr, printErr); err != nil {
		return err
	}
	return c.conclude(summary)
}

func (c *checkCommand) inputs(objects []*policy.Source, world *policy.World) ([]check.Input, error) {
	inputs := make([]check.Input, len(objects))
	for i, source := range objects {
		inputs[i].Source = source
	}
	for _, file := range c.payloads {
		documents, err := manifest.ParseFile(file)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			if document.Source.Object == nil {
				return nil, policy.Diagnostic{Location: document.Source.Location, Message: "expected an object, found " + doc.TypeName(document.Value)}
			}
			inputs = append(inputs, check.Input{Source: document.Source, Request: kyvernocel.NewPayloadRequest(world, document.Source.Object)})
		}
	}
	return inputs, nil
}

func (c *checkCommand) print(checked []check.Checked, summary check.Summary) error {
	found := &report.Report{Summary: summary.Counts()}
	records := make([][]report.Record, len(checked))
	for i, object := range checked {
		c.warn(object.Warnings...)
		records[i], found.Changes = object.Records, append(found.Changes, object.Changes...)
	}
	found.Records = slices.Concat(records...)
	var mutated, generated []doc.Object
	for _, change := range found.Changes {
		if change.Before == nil {
			generated = append(generated, change.After)
		} else {
			mutated = append(mutated, change.After)
		}
	}
	err := errors.Join(c.write(found), writeObjects(c.mutatedFile, mutated), writeObjects(c.generatedFile, generated))
	c.summarize(summary.String())
	return err
}

func writeObjects(file string, objects []doc.Object) error {
	if file == "" {
		return nil
	}
	var text bytes.Buffer
	if err := report.WriteYAML(&text, objects); err != nil {
		return err
	}
	return os.WriteFile(file, text.Bytes(), 0o666)
}

// uncovered says what the run did not look at. With --verbose it names each.
func (c *checkCommand) uncovered(summary check.Summary, others []policy.Location, hidden []string) string {
	var sentences []string
	note := func(names []string, noun, predicate string) {
		if len(names) == 0 {
			return
		}
		sentence := report.Count(len(names), noun) + " " + predicate
		if c.verbose {
			sentence += " (" + strings.Join(names, ", ") + ")"
		}
		sentences = append(sentences, sentence+".")
	}
	var idle, leftOut []string
	for _, p := range summary.Idle {
		idle = append(idle, p.ID)
	}
	for _, location := range others {
		leftOut = append(leftOut, location.String())
	}
	note(idle, "policy", "matched nothing")
	if summary.Unmatched > 0 {
		sentences = append(sentences, fmt.Sprintf("No rule matched %s.", report.Count(summary.Unmatched, "object")))
	}
	note(leftOut, "document", "left out as not Kubernetes YAML")
	note(hidden, "hidden path", "not read")
	return strings.Join(sentences, " ")
}

func (c *checkCommand) conclude(summary check.Summary) error {
	switch {
	case summary.Decisions[policy.Error] > 0:
		return exit.With(exit.RuleError)
	case summary.Blocking > 0, summary.Decisions[policy.Violation] > 0 && c.failOn.value == "violation":
		return exit.With(exit.Violation)
	case summary.Policies() == 0:
		return c.nothingChecked("there is no policy in " + strings.Join(c.bundle.policies, ", "))
	case summary.Objects == 0:
		return c.nothingChecked("there is no object; name files, folders or - for standard input")
	case len(summary.Matched) == 0:
		return c.nothingChecked("no rule matched any object")
	default:
		return nil
	}
}
