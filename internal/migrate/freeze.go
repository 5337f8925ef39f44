package migrate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Freeze exports the cluster's admission control to the state folder. An earlier export is kept beside it.
func (s *Session) Freeze(ctx context.Context) error {
	unlock, err := s.Dir.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	r := &run{Session: s, step: state.Freeze}
	if r.baseline, err = s.Dir.Baseline(); err != nil && !errors.Is(err, state.ErrNotFrozen) {
		return err
	}
	if err := r.read(ctx); err != nil {
		return err
	}
	if len(r.cluster.All) == 0 {
		return fmt.Errorf("%w in the cluster", ErrEmpty)
	}
	earlier := r.baseline
	r.baseline = &state.Baseline{Version: state.Version, Time: time.Now().UTC(), Cluster: r.clusterUID, Engines: []string{}}
	if err := r.record(state.Entry{Event: state.Begin}); err != nil {
		return err
	}
	// The export takes its place whole, so that a kill leaves the last one.
	partial := s.Dir.Join("." + state.FreezeFolder + ".partial")
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := r.export(ctx, partial); err != nil {
		return err
	}
	if err := r.freezePolicies(ctx); err != nil {
		return err
	}
	if err := r.publish(partial, earlier); err != nil {
		return err
	}
	for _, unread := range r.baseline.Unread {
		r.tell("WARNING", "not exported: %s", unread)
	}
	r.say("%s frozen in %s. The cluster was not changed.\nNext, for one policy: %s, then %s\nThe rights that the steps need: sanmon migrate role",
		report.Count(len(r.baseline.Policies), "policy"), s.Dir.Join(state.FreezeFolder), r.command("record ID"), r.command("shadow ID --new PATH"))
	return r.record(state.Entry{Event: state.Done})
}

func (r *run) publish(partial string, earlier *state.Baseline) error {
	if err := state.WriteJSON(filepath.Join(partial, state.FreezeIndex), r.baseline); err != nil {
		return err
	}
	final := r.Dir.Join(state.FreezeFolder)
	if earlier != nil {
		if err := os.Rename(final, final+"-"+earlier.Time.Format("20060102T150405.000Z")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(partial, final)
}

// optional notes a part that could not be read. A migration can do without it.
func (r *run) optional(what string, err error) {
	if err != nil {
		r.baseline.Unread = append(r.baseline.Unread, what+": "+report.OneLine(err.Error()))
	}
}

func (r *run) export(ctx context.Context, folder string) error {
	files := map[string][]doc.Object{"policies": nil, "exceptions": nil, "generated": r.cluster.All.Generated()}
	for _, object := range r.cluster.Objects {
		if kube.KindOf(object).Kind == "PolicyException" {
			files["exceptions"] = append(files["exceptions"], object)
		} else if census.Find(files["generated"], object) == nil {
			files["policies"] = append(files["policies"], object)
		}
	}
	var err error
	if files["parameters"], err = r.cluster.Parameters(ctx, r.cluster.All); err != nil {
		return err
	}
	if files["webhooks"], err = r.webhookConfigurations(ctx); err != nil {
		return err
	}
	files["engines"] = r.engineSettings(ctx)
	files["generated"] = append(files["generated"], r.generatedByRules(ctx)...)
	for name, objects := range files {
		if err := writeExport(filepath.Join(folder, name+".yaml"), objects); err != nil {
			return err
		}
	}
	for _, engine := range r.cluster.Webhooks.Engines() {
		r.baseline.Engines = append(r.baseline.Engines, string(engine))
	}
	version, err := r.Clients.Discovery.ServerVersion()
	if r.optional("the version of Kubernetes", err); err == nil {
		r.baseline.Kubernetes = version.GitVersion
	}
	r.baseline.Definitions, err = r.definitions(ctx)
	r.optional("the definitions' versions", err)
	return errors.Join(r.exportMetrics(ctx, folder), r.exportHelmValues(ctx, folder, slices.Concat(files["policies"], files["engines"], files["webhooks"])))
}

// engineSettings returns the engines' Deployments, Kyverno's ConfigMap and what Gatekeeper syncs.
func (r *run) engineSettings(ctx context.Context) (objects []doc.Object) {
	workloads, err := r.cluster.Workloads(ctx)
	r.optional("the engines' Deployments", err)
	namespaces := []string{"kyverno"}
	for _, workload := range workloads {
		objects, namespaces = append(objects, evidence.NewRedactor().Object(workload.Object)), append(namespaces, kube.Namespace(workload.Object))
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		settings, err := r.get(ctx, census.Stub(report.Resource{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: "kyverno"}))
		if r.optional("Kyverno's ConfigMap", err); settings != nil {
			objects = append(objects, settings)
		}
	}
	syncs, err := r.cluster.API.Syncs(ctx)
	r.optional("what Gatekeeper syncs", err)
	return append(objects, syncs...)
}

func (r *run) exportMetrics(ctx context.Context, folder string) error {
	text, err := r.Clients.REST.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if r.optional("kube-apiserver's metrics", err); err != nil {
		return nil
	}
	var kept []byte
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "apiserver_admission_webhook_") || strings.Contains(line, "_admission_policy_") {
			kept = append(kept, line...)
		}
	}
	return state.WriteFile(filepath.Join(folder, "metrics.txt"), kept)
}

// freezePolicies lists each id, and saves the old form of those that no step has saved.
func (r *run) freezePolicies(ctx context.Context) error {
	records, _, err := evidence.Scans(ctx, r.cluster.API, r.cluster.All.Rules(), "")
	r.optional("the results of scans", err)
	byID := map[string][]evidence.Record{}
	for _, record := range records {
		byID[record.PolicyID] = append(byID[record.PolicyID], record)
	}
	for _, id := range r.ids() {
		focused := r.about(id)
		side := focused.implementations()
		if len(side) == 0 {
			continue
		}
		if focused.progress.Old == nil {
			old, err := focused.formOf(ctx, side, form{})
			if err == nil {
				err = focused.save(state.Old, old.objects)
			}
			if err != nil {
				return err
			}
			if old.broken != nil {
				r.tell("WARNING", "Sanmon cannot load %s, so no gate or probe can vouch for it: %v", side, old.broken)
			}
		}
		frozen := state.Frozen{ID: id, Revision: side.Revision(), Objects: side.Resources(), Denies: side.Denies(), Writers: side.Writers(), Results: totals(side, byID)}
		r.baseline.Policies = append(r.baseline.Policies, frozen)
		r.tell("FROZEN", "%s %s  %s  written by %s", id, frozen.Revision, side, strings.Join(frozen.Writers, ", "))
	}
	return nil
}

// totals counts a side's results by decision. A constraint's status lists only some, but has their number.
func totals(side census.Side, byID map[string][]evidence.Record) map[string]int {
	counts := map[string]int{}
	for _, i := range side {
		if total := doc.Get[int64](i.Main, "status", "totalViolations"); total > 0 {
			counts[string(policy.Violation)] += int(total)
		} else if len(i.Rules) > 0 {
			for _, record := range byID[i.Rules[0].Policy.ID] {
				if slices.ContainsFunc(i.Rules, record.IsOf) {
					counts[string(record.Decision)]++
				}
			}
		}
	}
	return counts
}
