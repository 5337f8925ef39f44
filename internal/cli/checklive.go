package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// liveFlags are those of check --cluster.
type liveFlags struct {
	enabled             bool
	connection          connect.Options
	exceptionNamespaces []string
	gatekeeperNamespace string
}

func (f *liveFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "cluster", false, "validate the objects in a cluster; without -p, by its own policies")
	f.connection.Register(flags)
	flags.StringArrayVar(&f.exceptionNamespaces, "exception-namespace", []string{"*"}, "a `namespace` whose PolicyExceptions count, with wildcards (repeats)")
	flags.StringVar(&f.gatekeeperNamespace, "gatekeeper-namespace", target.SystemNamespace, "the `namespace` whose Config counts")
}

// refuseMisuse refuses what would otherwise be ignored.
func (f *liveFlags) refuseMisuse(flags *pflag.FlagSet, paths []string) error {
	idle, cause := "kubeconfig context exception-namespace gatekeeper-namespace", "needs --cluster"
	if f.enabled {
		idle = "operation old-object raw json write-mutated write-generated values-file context-file userinfo"
		cause = "does not go with --cluster, which validates objects as they are stored"
		if len(paths) > 0 {
			return fmt.Errorf("%s: name files or give --cluster, not both", paths[0])
		}
	}
	for name := range strings.FieldsSeq(idle) {
		if flags.Changed(name) {
			return fmt.Errorf("--%s %s", name, cause)
		}
	}
	return nil
}

// counts is false of a stored object that has no effect where it is, or that only stands for another.
func (f *liveFlags) counts(source *policy.Source) bool {
	switch kind, namespace := kube.KindOf(source.Object), kube.Namespace(source.Object); {
	case kind.Kind == "PolicyException":
		return glob.CompileSet(f.exceptionNamespaces).Match(namespace)
	case kind.Group == gatekeeper.ConfigGroup:
		return namespace == f.gatekeeperNamespace
	default:
		return kind.Group != admissionv1.GroupName || !feed.IsOwnedByPolicy(source.Object)
	}
}

const needsUser = "every rule that matched depends on the requesting user"

// liveRun is a cluster and the policies to decide its objects by.
type liveRun struct {
	audit           *check.Audit
	cluster         *inspect.Cluster
	files, supplied manifest.Batch
	// leftOut are the policies that validate no stored object, and loadErr tells of the broken ones.
	leftOut []string
	loadErr error
}

func (c *checkCommand) openLive() (*liveRun, error) {
	ctx := c.cmd.Context()
	spec, err := c.bundle.optionalSpec(c.reader())
	if err != nil {
		return nil, err
	}
	files, filesErr := spec.Reader.Read(spec.Policies...)
	supplied, suppliedErr := spec.Reader.Read(spec.Inventory...)
	clients, err := c.live.connection.Open()
	if err := errors.Join(filesErr, suppliedErr, err); err != nil {
		return nil, err
	}
	api, err := inspect.Discover(ctx, clients)
	if err != nil {
		return nil, err
	}
	sources, own := files.Sources, len(spec.Policies) == 0
	if own {
		if sources, err = api.Policies(ctx, spec.Loader); err != nil {
			return nil, err
		}
		sources = slices.DeleteFunc(sources, func(source *policy.Source) bool { return !c.live.counts(source) })
	}
	// A cluster's policies have many owners, so there a broken one does not hold up the others.
	set, loadErr := spec.Loader.Load(sources)
	if loadErr != nil && !own {
		return nil, loadErr
	}
	c.warn(set.Warnings...)
	rules, leftOut := auditedRules(set.Rules, own)
	var namespace string
	if c.cmd.Flags().Changed("namespace") {
		namespace = c.namespace
	}
	if own {
		if rules, err = c.withExpiry(ctx, api, namespace, rules); err != nil {
			return nil, err
		}
	}

	cluster := inspect.NewCluster(ctx, api, manifest.Batch{Sources: slices.Concat(set.Inventory, supplied.Sources)}.Objects())
	if err := c.syncInventory(ctx, api, cluster, rules, slices.Concat(files.Sources, supplied.Sources)); err != nil {
		return nil, err
	}
	world := &policy.World{Cluster: cluster, Network: spec.Network, Authorizer: clients, Now: time.Now}
	world.Globals, world.Registries = globalcontext.New(world), spec.Registries.With(image.SecretsFrom(clients.Get, image.UsualNamespaces()...))
	audit := &check.Audit{
		API: api, Rules: rules, Namespace: namespace,
		Examiner: survey.Examiner{World: world, User: admission.Impersonate(c.user, c.groups), Timeout: c.timeout},
	}
	return &liveRun{audit, cluster, files, supplied, leftOut, loadErr}, nil
}

func (c *checkCommand) summarizeLeftOut(ids []string) {
	if len(ids) > 0 {
		c.summarize(fmt.Sprintf("Not run, as not for validating stored objects: %s (%s).", report.Count(len(ids), "policy"), strings.Join(ids, ", ")))
	}
}

func (c *checkCommand) runLive() error {
	run, err := c.openLive()
	if err != nil {
		return err
	}
	audit := run.audit
	audit.ProblemsOnly = c.format.ShowsOnlyProblems() && !c.verbose
	summary, auditErr := c.audit(c.cmd.Context(), audit)
	skipped := slices.DeleteFunc(slices.Clone(summary.Matched), func(rule *policy.Rule) bool { return !audit.Skips(rule) })
	c.summarize(c.uncovered(summary, slices.Concat(run.files.LeftOut, run.supplied.LeftOut), slices.Concat(run.files.Hidden, run.supplied.Hidden)))
	c.summarizeLeftOut(run.leftOut)
	if ids := policyIDs(skipped); len(ids) > 0 {
		c.summarize(fmt.Sprintf("Skipped for lack of a requesting user, whom --as names: %s (%s).", report.Count(len(ids), "policy"), strings.Join(ids, ", ")))
	}
	switch err := errors.Join(run.loadErr, auditErr, run.cluster.Err()); {
	case err != nil:
		return err
	case summary.Policies() == 0:
		return c.nothingChecked("there is no policy that validates stored objects")
	case summary.Objects == 0:
		return c.nothingChecked("the cluster has no object of a kind that the policies match")
	case len(skipped) > 0 && len(skipped) == len(summary.Matched):
		return c.nothingChecked(needsUser)
	default:
		return c.conclude(summary)
	}
}

// withExpiry adds the TTL label to a cluster's own rules, if any object has it.
func (c *checkCommand) withExpiry(ctx context.Context, api *inspect.API, namespace string, rules []*policy.Rule) ([]*policy.Rule, error) {
	expiry, forbidden, err := check.Expiring(ctx, api, namespace)
	if forbidden > 0 {
		c.warn(policy.Diagnostic{Message: "TTL labels were not looked for in " + report.Count(forbidden, "kind") + " that you may not list"})
	}
	if expiry != nil {
		rules = append(rules, expiry)
	}
	return rules, err
}

// audit prints what it finds. It keeps only the records that the format needs at the end, which for jsonl are none.
func (c *checkCommand) audit(ctx context.Context, audit *check.Audit) (check.Summary, error) {
	var kept check.Checked
	var readErr, writeErr error
	deciding := slices.DeleteFunc(slices.Clone(audit.Rules), func(rule *policy.Rule) bool { return !survey.Decides(rule) })
	summary := check.Summarize(deciding, func(count func(check.Checked) bool) {
		readErr = audit.Run(ctx, func(checked check.Checked) {
			count(checked)
			if c.format != report.JSONL {
				kept.Records = append(kept.Records, checked.Records...)
			} else if writeErr == nil {
				writeErr = c.write(&report.Report{Records: checked.Records})
			}
		})
	})
	return summary, errors.Join(readErr, writeErr, c.print([]check.Checked{kept}, summary))
}

func policyIDs(rules []*policy.Rule) (ids []string) {
	for _, rule := range rules {
		ids = append(ids, rule.Policy.ID)
	}
	return slices.Compact(ids)
}

// auditedRules also returns the policies that validate nothing. Of a cluster's own policies,
// those that Kyverno is told not to scan with are among them: they need a request's user.
func auditedRules(all []*policy.Rule, own bool) (rules []*policy.Rule, leftOut []string) {
	validates := map[*policy.Source]bool{}
	for _, rule := range all {
		if !own || rule.Policy.Scans || rule.Executor.Family() != policy.KyvernoFamily {
			rules = append(rules, rule)
			validates[rule.Policy.Source] = validates[rule.Policy.Source] || survey.Decides(rule)
		}
	}
	for _, rule := range all {
		if !validates[rule.Policy.Source] {
			validates[rule.Policy.Source], leftOut = true, append(leftOut, rule.Policy.ID)
		}
	}
	return rules, leftOut
}

// syncInventory gives Rego the kinds that are synced, and those that it names, which need not be yet.
func (c *checkCommand) syncInventory(ctx context.Context, api *inspect.API, cluster *inspect.Cluster, rules []*policy.Rule, files []*policy.Source) error {
	readers := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool {
		return rule.Executor != policy.GatekeeperRego || !rule.Reads.Inventory
	})
	if len(readers) == 0 {
		return nil
	}
	syncs, err := api.Syncs(ctx)
	if err != nil {
		return err
	}
	kinds := inspect.SyncedKinds(slices.Concat(syncs, manifest.Batch{Sources: files}.Objects())...)
	for _, rule := range readers {
		for _, kind := range rule.Reads.Kinds {
			for _, stored := range api.Meant(kind) {
				named := schema.GroupKind{Group: stored.Group, Kind: stored.Kind}
				if !slices.ContainsFunc(kinds, func(synced schema.GroupVersionKind) bool { return synced.GroupKind() == named }) {
					kinds = append(kinds, named.WithVersion(stored.Versions[0]))
				}
			}
		}
	}
	for _, rule := range readers {
		if len(kinds) == 0 && len(cluster.Inventory()) == 0 {
			c.warn(policy.Diagnostic{Location: rule.Location, Message: rule.Policy.ID + " reads data.inventory, which is empty; name its kinds in a SyncSet"})
		}
	}
	return cluster.Sync(ctx, kinds)
}
