package kyverno

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

type apply struct {
	resources, payloads, targets, params, exceptions, definitions []string
	variables                                                     []string
	files                                                         kyvernofile.Files
	exceptionsInResources, exceptionsInPolicies, registry         bool

	output, format                    string
	report, table, generateExceptions bool
	piped, plain, detailed            bool
	auditWarn, warnNoPass             bool
	warnExitCode                      int
	exceptionTTL                      time.Duration
}

func newApply() *cobra.Command {
	var a apply
	cmd := &cobra.Command{
		Use:     "apply POLICIES... --resource RESOURCES",
		Short:   "Run policies on resources from files",
		Example: "  kyverno apply policies/ --resource deployment.yaml\n  helm template . | kyverno apply policies/ --resource - --policy-report",
		RunE:    a.run,
	}
	flags := cmd.Flags()
	alias(flags, map[string]string{
		"resources": "resource", "target-resources": "target-resource", "exceptions": "exception",
		"exceptions-with-resources": "exceptions-within-resources", "crd-path": "crd-paths",
	})
	flags.StringSliceVarP(&a.resources, "resource", "r", nil, "Files or folders with the resources, or - for standard input")
	flags.StringSliceVar(&a.payloads, "json", nil, "Files with documents that are not Kubernetes objects")
	flags.StringSliceVar(&a.targets, "target-resource", nil, "Existing objects, for policies that mutate them")
	flags.StringSliceVar(&a.params, "parameter-resource", nil, "Parameters of native admission policies")
	flags.StringSliceVarP(&a.exceptions, "exception", "e", nil, "Files with PolicyExceptions")
	flags.BoolVar(&a.exceptionsInResources, "exceptions-within-resources", false, "Honour the PolicyExceptions among the resources")
	flags.BoolVar(&a.exceptionsInPolicies, "exceptions-within-policies", false, "Honour the PolicyExceptions among the policies")
	flags.StringSliceVar(&a.definitions, "crd-paths", nil, "Files with CustomResourceDefinitions")
	flags.StringSliceVarP(&a.variables, "set", "s", nil, "Variables, as name=value")
	flags.StringVarP(&a.files.Values, "values-file", "f", "", "File with variables and Namespaces")
	flags.StringVarP(&a.files.UserInfo, "userinfo", "u", "", "File with the user who makes the requests")
	flags.StringVar(&a.files.Context, "context-file", "", "File with the objects and images that CEL policies look up")
	flags.StringVarP(&a.output, "output", "o", "", "File (.yaml or .yml) or folder for mutated and generated objects")
	flags.BoolVarP(&a.piped, "stdin", "i", false, "Leave out the headings above mutated objects")
	flags.BoolVarP(&a.report, "policy-report", "p", false, "Print the results as reports")
	flags.StringVar(&a.format, "output-format", "yaml", "Format of reports and exceptions: yaml or json")
	flags.BoolVarP(&a.table, "table", "t", false, "Print the results as a table")
	flags.BoolVar(&a.detailed, "detailed-results", false, "Add each rule's message to the table")
	flags.BoolVar(&a.plain, "remove-color", false, "Print no colours")
	flags.BoolVar(&a.generateExceptions, "generate-exceptions", false, "Print a PolicyException for each failure")
	flags.DurationVar(&a.exceptionTTL, "generated-exception-ttl", 30*24*time.Hour, "How long such an exception lives")
	flags.BoolVar(&a.auditWarn, "audit-warn", false, "Count the failures of Audit rules as warnings")
	flags.IntVar(&a.warnExitCode, "warn-exit-code", 0, "Exit code if there are warnings but no failures or errors")
	flags.BoolVar(&a.warnNoPass, "warn-no-pass", false, "Use that exit code also if nothing passed")
	flags.BoolVar(&a.registry, "registry", false, registryUsage)
	flags.Bool("continue-on-fail", false, "Has no effect: an error always ends only its own rule")
	flags.StringP("namespace", "n", "", "Has no effect on files")
	dropin.RefuseFlags(cmd, applyRefusals()...)
	return cmd
}

func applyRefusals() []dropin.Unsupported {
	const noCluster, noAuthorization = "a cluster is not read; export the objects to files", "HTTP and Envoy authorization are out of scope"
	return []dropin.Unsupported{
		{Name: "cluster", Shorthand: "c", Why: noCluster, Switch: true}, {Name: "cluster-wide-resources", Why: noCluster, Switch: true},
		{Name: "continue-on-error", Why: noCluster, Switch: true}, {Name: "show-performance", Why: noCluster, Switch: true},
		{Name: "kubeconfig", Why: noCluster}, {Name: "context", Why: noCluster}, {Name: "concurrent", Why: noCluster}, {Name: "batch-size", Why: noCluster},
		{Name: "git-branch", Shorthand: "b", Why: noGit}, {Name: "username", Why: noGit}, {Name: "password", Why: noGit},
		{Name: "http-payload", Why: noAuthorization}, {Name: "envoy-payload", Why: noAuthorization},
	}
}

func (a *apply) checkArguments(policyPaths []string) error {
	switch {
	case a.files.Values != "" && a.variables != nil:
		return errors.New("pass the values either using set flag or values_file flag")
	case len(policyPaths) == 0:
		return errors.New("require policy")
	case slices.Contains(policyPaths, "-") && slices.Contains(a.resources, "-"):
		return errors.New("a stdin pipe can be used for either policies or resources, not both")
	case len(a.resources) > 0 && len(a.payloads) > 0:
		return errors.New("both resource and json files can not be used together, use one or the other")
	case len(a.resources)+len(a.payloads) == 0:
		return errors.New("resource file(s) or cluster required")
	case a.format != "yaml" && a.format != "json":
		return fmt.Errorf("--output-format: %q is neither yaml nor json", a.format)
	}
	return nil
}

// job is all that apply has read.
type job struct {
	setup    *kyvernorun.Setup
	payloads []doc.Object
	policies *kyvernorun.Policies
	// broken holds the faults of the policies that are left out.
	broken     error
	exceptions int
}

func (a *apply) run(cmd *cobra.Command, policyPaths []string) error {
	if err := a.checkArguments(policyPaths); err != nil {
		return err
	}
	reader := &kyvernorun.Reader{Files: manifest.Reader{Stdin: cmd.InOrStdin()}}
	j, err := a.read(reader, policyPaths)
	dropin.Warn(cmd.ErrOrStderr(), reader.Warnings...)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	if !a.piped && !a.report && !a.generateExceptions {
		j.announce(out)
	}
	responses := j.decide(cmd.Context())
	if err := a.writeObjects(out, responses); err != nil {
		return err
	}
	counts := a.count(responses)
	if j.broken != nil {
		counts[kyvernorun.Error]++
	}
	if len(counts) == 0 {
		dropin.Warn(cmd.ErrOrStderr(), policy.Diagnostic{Message: "no rule matched any resource"})
	}
	a.writeResults(cmd, out, responses, counts)
	verdict := a.conclude(out, counts)
	if err := errors.Join(j.broken, out.Flush()); err != nil {
		return err
	}
	return verdict
}

func (a *apply) read(reader *kyvernorun.Reader, policyPaths []string) (*job, error) {
	inputs, err := kyvernofile.Read(a.files)
	errs := []error{err, a.setVariables(inputs)}
	sources := func(paths []string) []*policy.Source {
		found, err := reader.Sources(paths...)
		errs = append(errs, err)
		return found
	}
	j := &job{setup: &kyvernorun.Setup{Inputs: inputs, APICalls: true, Registries: registries(a.registry)}}
	j.setup.Definitions = reader.Complete(sources(a.definitions))
	reader.Types = kube.NewTypes(j.setup.Definitions...)
	j.setup.Targets, j.setup.Params = reader.Complete(sources(a.targets)), reader.Complete(sources(a.params))
	resources, exceptions := sources(a.resources), sources(a.exceptions)
	for i, object := range reader.Complete(resources) {
		if kube.KindOf(object).GroupKind() == globalcontext.Kind().GroupKind() {
			j.setup.Definitions = append(j.setup.Definitions, object)
			continue
		}
		if a.exceptionsInResources && kyvernorun.IsException(object) {
			exceptions = append(exceptions, resources[i])
		}
		j.setup.Resources = append(j.setup.Resources, object)
	}
	for _, file := range a.payloads {
		payload, err := kyvernorun.Payload(file)
		j.payloads, errs = append(j.payloads, payload), append(errs, err)
	}
	policies := sources(policyPaths)
	if !a.exceptionsInPolicies {
		policies = reader.WithoutExceptions(policies, "--exceptions-within-policies is given")
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return j, j.compile(reader, slices.Concat(policies, exceptions))
}

func (a *apply) setVariables(inputs *kyvernofile.Inputs) error {
	for _, variable := range a.variables {
		name, value, _ := strings.Cut(variable, "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); name == "" || value == "" {
			return fmt.Errorf("--set: %q is not name=value", variable)
		}
		// As in Kyverno the first value counts, and none reaches into the resource.
		if _, taken := inputs.Set[name]; !taken && !strings.Contains(name, "request.object.") {
			inputs.Set = doc.Set(inputs.Set, doc.Path{name}, value)
		}
	}
	return (&kyvernofile.Values{Global: inputs.Set}).Validate()
}

func (j *job) compile(reader *kyvernorun.Reader, sources []*policy.Source) error {
	for _, source := range sources {
		if kyvernorun.IsException(source.Object) {
			j.exceptions++
		}
	}
	j.policies, j.broken = kyvernorun.Compile(sources, nil)
	reader.Warnings = append(reader.Warnings, j.policies.Warnings...)
	switch {
	case len(j.policies.All) == 0 && j.broken != nil:
		return j.broken
	case len(j.policies.All) == 0:
		return errors.New("no policy was found, so nothing can be checked")
	case len(j.setup.Resources)+len(j.payloads) == 0:
		return errors.New("no resource was found, so nothing can be checked")
	}
	return nil
}

func (j *job) announce(out io.Writer) {
	rules := 0
	for _, p := range j.policies.All {
		if own := j.policies.Rules(p); own[0].Executor == policy.Kyverno {
			rules += len(own)
		} else {
			rules++
		}
	}
	fmt.Fprintf(out, "\nApplying %d policy rule(s) to %d resource(s)", rules, len(j.setup.Resources)+len(j.payloads))
	if j.exceptions > 0 {
		fmt.Fprintf(out, " with %d exception(s)", j.exceptions)
	}
	fmt.Fprintln(out, "...")
}

// decide works on all cores and returns the responses in the order of the resources.
func (j *job) decide(ctx context.Context) []kyvernorun.Response {
	runner := j.policies.Runner(j.setup)
	each := make([][]kyvernorun.Response, len(j.setup.Resources))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, object := range j.setup.Resources {
		group.Go(func() error {
			each[i] = runner.Resource(ctx, object, "")
			return nil
		})
	}
	_ = group.Wait() // Faults are answers.
	for _, payload := range j.payloads {
		each = append(each, runner.Payload(ctx, payload))
	}
	return slices.DeleteFunc(slices.Concat(each...), func(r kyvernorun.Response) bool { return !r.Listed() })
}

func (a *apply) conclude(out io.Writer, counts map[kyvernorun.Status]int) error {
	switch {
	case counts[kyvernorun.Fail]+counts[kyvernorun.Error] > 0:
		return exit.With(exit.Violation)
	case counts[kyvernorun.Warn] > 0 && a.warnExitCode != 0:
		fmt.Fprintf(out, "exit as warnExitCode is %d", a.warnExitCode)
	case counts[kyvernorun.Pass] == 0 && a.warnNoPass:
		fmt.Fprintln(out, "exit as no objects satisfied policy")
	default:
		return nil
	}
	return exit.With(a.warnExitCode)
}
