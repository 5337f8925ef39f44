package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Engines returns those that can be retired.
func Engines() []string { return []string{string(doctor.Gatekeeper), string(doctor.Kyverno)} }

// installation is what a cluster has of an engine.
type installation struct {
	*run
	family      policy.Family
	webhooks    []doc.Object
	deployments []doc.Object
	accounts    []report.Resource
	// bindings are the role bindings that name one of the accounts.
	bindings []doc.Object
	// inherited says that Sanmon runs the same policies, and answers kube-apiserver.
	inherited bool
}

// RetireEngine takes Kyverno or Gatekeeper out of service. With no name it is the one that the cluster has.
func (s *Session) RetireEngine(ctx context.Context, name string, watch *time.Duration) error {
	r, done, err := s.open(ctx, state.Retire)
	if err != nil {
		return err
	}
	defer done()
	e, err := r.findEngine(ctx, name)
	if err != nil {
		return err
	}
	r.say("%s is to go", r.engine)
	if denying := r.cluster.Denying(e.dependants()); len(denying) > 0 {
		return refuse("nothing was changed: only %s denies for %s. Migrate and retire them, or install Sanmon to run them", r.engine, denying)
	}
	if !r.isRetiringEngine(r.engine) {
		if err := r.pass(ctx, gate{policiesGate, e.checkPolicies}, gate{scansGate, e.checkOtherScanners}, gate{watchGate, e.checkWatched}, gate{helmGate, e.checkHelm}); err != nil {
			return err
		}
	}
	saved := r.Dir.Join("engines", r.engine+".yaml")
	// Its rights go before it is scaled down, or it would put its webhooks back with nobody left to answer them.
	p := plan{
		{"webhooks", "Remove its webhooks", e.own(changes(state.Delete, e.webhooks...))},
		{"rights", "Revoke its rights", e.own(e.revocations())},
		{"scale", "Scale it down", e.own(e.scaleDown())},
	}
	apply, err := r.propose(ctx, p, func(entry state.Entry) error {
		if err := e.saveTo(saved); err != nil {
			return err
		}
		return r.begin(entry)
	})
	if !apply || err != nil {
		return err
	}
	length := shortestWatch
	if watch != nil {
		length = *watch
	}
	if err := e.remove(ctx, p, length); err != nil {
		return err
	}
	if err := r.record(state.Entry{Event: state.Done}); err != nil {
		return err
	}
	e.listLeft(ctx)
	r.say("%s is retired. kubectl apply -f %s brings it back.\nLast, give up the migration's rights and run: %s", r.engine, saved, r.command("verify"))
	return nil
}

// saveTo adds the installation to a file. What an earlier run saved stays, since this one finds only what that left.
func (e *installation) saveTo(path string) error {
	var earlier manifest.Batch
	if _, err := os.Stat(path); err == nil {
		if earlier, err = (&manifest.Reader{}).Read(path); err != nil {
			return err
		}
	}
	return writeExport(path, census.Distinct(slices.Concat(earlier.Objects(), e.bindings, e.deployments, e.webhooks)))
}

func (r *run) isRetiringEngine(name string) (unfinished bool) {
	for _, entry := range r.journal {
		if entry.Engine == name && (entry.Event == state.Begin || entry.Event == state.Done) {
			unfinished = entry.Event == state.Begin
		}
	}
	return unfinished
}

func (r *run) findEngine(ctx context.Context, name string) (*installation, error) {
	workloads, err := r.cluster.Workloads(ctx)
	if err != nil {
		return nil, err
	}
	present := slices.DeleteFunc(Engines(), func(engine string) bool {
		return !r.isRetiringEngine(engine) && len(r.cluster.Webhooks.Configurations(doctor.Engine(engine))) == 0 && !slices.ContainsFunc(workloads, func(w census.Workload) bool {
			return string(w.Engine) == engine && (name == engine || doc.Get[int64](w.Object, "spec", "replicas") > 0)
		})
	})
	if len(present) == 0 {
		// Once more for an engine that is retired: that confirms it.
		present = slices.DeleteFunc(Engines(), func(engine string) bool {
			return !slices.ContainsFunc(r.journal, func(entry state.Entry) bool { return entry.Engine == engine })
		})
	}
	switch {
	case name == "" && len(present) > 1:
		return nil, fmt.Errorf("the cluster has both engines; name one: --engine %s", strings.Join(present, " or --engine "))
	case name == "" && len(present) == 1:
		name = present[0]
	case !slices.Contains(present, name):
		return nil, refuse("the cluster has no webhook and no Deployment of %s; sanmon uninstall removes Sanmon itself", cmp.Or(name, "Kyverno or Gatekeeper"))
	}
	r.engine = name
	e := &installation{run: r, family: policy.GatekeeperFamily}
	if name == string(doctor.Kyverno) {
		e.family = policy.KyvernoFamily
	}
	for _, workload := range workloads {
		if string(workload.Engine) == name {
			e.deployments = append(e.deployments, workload.Object)
			e.addAccount(kube.Namespace(workload.Object), workload.Account())
		}
	}
	if slices.Contains(r.cluster.Webhooks.Running(e.family), doctor.Sanmon) {
		_, err := registration.Probe(ctx, r.Clients)
		if e.inherited = err == nil; err != nil {
			r.tell("WARNING", "Sanmon is not seen to answer, so it does not count as running any policy: %v", err)
		}
	}
	if err := e.readWebhooks(ctx); err != nil {
		return nil, err
	}
	return e, e.readBindings(ctx)
}

// readWebhooks also finds the configurations that Kyverno keeps without a webhook while it has no policy.
func (e *installation) readWebhooks(ctx context.Context) (err error) {
	if e.cluster.Webhooks, err = doctor.ReadWebhooks(ctx, e.cluster.API); err != nil {
		return err
	}
	all, err := e.webhookConfigurations(ctx)
	e.webhooks = slices.DeleteFunc(all, func(configuration doc.Object) bool {
		return kube.Labels(configuration).Get("webhook.kyverno.io/managed-by") != e.engine &&
			!slices.Contains(e.cluster.Webhooks.Configurations(doctor.Engine(e.engine)), census.ResourceOf(configuration))
	})
	return err
}

func (r *run) webhookConfigurations(ctx context.Context) ([]doc.Object, error) {
	validating, err := r.cluster.API.All(ctx, schema.GroupKind{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"})
	mutating, mutatingErr := r.cluster.API.All(ctx, schema.GroupKind{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"})
	return append(validating, mutating...), errors.Join(err, mutatingErr)
}

// scaleDown goes through the subresource, since a policy about Deployments may refuse an edit of the engine's own.
func (e *installation) scaleDown() []change {
	all := edits(e.deployments, func(object doc.Object) doc.Object { return doc.Set(object, doc.Path{"spec", "replicas"}, int64(0)) })
	for i := range all {
		all[i].subresource = []string{"scale"}
	}
	return all
}

// own lets changes pass that only the engine itself or, behind its gate, Helm would undo.
func (e *installation) own(all []change) []change {
	for i, c := range all {
		found, _ := c.owner()
		all[i].overruled = found.Name == owner.Helm || found.Generator && strings.Contains(strings.ToLower(found.Name), e.engine) && strings.HasSuffix(kube.KindOf(c.object).Kind, "WebhookConfiguration")
	}
	return all
}

// dependants returns the policies that nobody else would run.
func (e *installation) dependants() census.Side {
	return e.cluster.All.Where(func(i *census.Implementation) bool {
		runners := e.cluster.Runners(i)
		return i.Family() == e.family && (!e.inherited || len(i.Rules) == 0 || slices.Contains(runners, e.engine) && !slices.Contains(runners, string(doctor.Sanmon)))
	})
}

func (e *installation) checkPolicies(context.Context) (string, error) {
	if dependants := e.dependants(); len(dependants) > 0 {
		return "", refuse("only %s runs %s\nmigrate and retire them, or install Sanmon to run them", e.engine, dependants)
	}
	return "no policy needs it", nil
}

func (e *installation) checkOtherScanners(ctx context.Context) (string, error) {
	scanners, err := e.cluster.Scanners(ctx)
	if err != nil {
		return "", err
	}
	orphans := e.cluster.All.Where(func(i *census.Implementation) bool {
		return slices.Equal(census.Names(scanners.Of(census.Side{i})), []string{e.engine})
	})
	if len(orphans) > 0 {
		return "", refuse("%s is the only scanner of %s", e.engine, orphans)
	}
	return "no policy has it as its only scanner", nil
}

// checkWatched completes the watch of each retired policy: what was re-created in its cycle is still there.
func (e *installation) checkWatched(context.Context) (string, error) {
	var open []string
	for _, id := range e.migrated() {
		r := e.about(id)
		if r.progress.Last != state.Retire {
			continue
		}
		old, err := r.savedForm(state.Old)
		if err != nil {
			return "", err
		}
		if back := r.cameBack(old); len(back) > 0 {
			open = append(open, describeReturn(back[0]))
		} else if until := r.progress.WatchUntil; time.Now().Before(until) && old.side[0].Family() == e.family {
			open = append(open, fmt.Sprintf("the scan cycle in which nothing may re-create %s ends at %s", old.side, until.Format(time.RFC3339)))
		}
	}
	if open != nil {
		return "", refuse("%s", strings.Join(open, "\n"))
	}
	return "nothing that was retired has come back", nil
}

func (e *installation) checkHelm(context.Context) (string, error) {
	for _, object := range slices.Concat(e.deployments, e.webhooks) {
		if found, _ := owner.Of(object, doc.Path{}); found.Name == owner.Helm {
			return "", refuse("%s owns %s, and the next upgrade would bring the engine back\n"+
				"helm uninstall removes it for good, but Kyverno's chart also deletes its definitions and so every policy", found, census.ResourceOf(object))
		}
	}
	return "no Helm release holds it", nil
}

func (e *installation) remove(ctx context.Context, p plan, watch time.Duration) error {
	if err := e.apply(ctx, slices.Concat(p[0].changes, p[1].changes)...); err != nil {
		return err
	}
	// While it can put its webhooks back, it must be there to answer them.
	if err := e.confirmRevoked(ctx); err != nil {
		return err
	}
	if err := e.readWebhooks(ctx); err != nil {
		return err
	}
	if err := e.apply(ctx, slices.Concat(e.own(changes(state.Delete, e.webhooks...)), p[2].changes)...); err != nil {
		return err
	}
	e.tell("WATCH", "for %s, that nothing re-creates its webhooks", watch)
	return await(ctx, 0, watch, func() error {
		if err := e.readWebhooks(ctx); err != nil || len(e.webhooks) == 0 {
			return err
		}
		return refuse("%s.\nStop whatever runs %s, and run this step again", describeReturn(e.webhooks[0]), e.engine)
	})
}
