package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/probe"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// shortestWatch is for a policy that nobody scans with. longestWatch is how much of a cycle the command waits out by itself.
	shortestWatch, longestWatch = 10 * time.Second, time.Minute
	// generatorLag lets a generator learn that its source is gone, before what it made is deleted.
	generatorLag = time.Second
)

// Retire deletes the old side, and watches that nothing brings it back. A nil watch means a cycle of whoever scanned with it.
func (s *Session) Retire(ctx context.Context, id string, watch *time.Duration) error {
	r, done, err := s.openPolicy(ctx, state.Retire, id)
	if err != nil {
		return err
	}
	defer done()
	stored, updated := r.sides()
	old, err := r.retiring(ctx, stored)
	if err != nil {
		return err
	}
	if err := r.mayRetire(ctx, old.side, updated); err != nil {
		return err
	}
	r.say("%s: %s is to go", id, old.side)
	r.warnOfDownstream(ctx, stored)
	if !r.isRetiring() {
		if err := r.pass(ctx,
			gate{scansGate, func(ctx context.Context) (string, error) { return r.checkScans(ctx, stored, updated, false) }},
			gate{verifyGate, func(ctx context.Context) (string, error) { return r.checkRest(ctx, old, updated) }},
		); err != nil {
			return err
		}
	}
	cycle, wait, err := r.watchFor(ctx, stored, watch)
	if err != nil {
		return err
	}
	if r.isLastReader(stored) {
		r.tell("WARNING", "%s is the last policy with ConfigMap parameters. Once it is gone, kube-apiserver may not follow those of a later one until it is restarted", stored)
	}
	p := append(r.removal(old), stage{"", fmt.Sprintf("Nothing may re-create them for %s", cycle), nil})
	apply, err := r.propose(ctx, p, func(entry state.Entry) error {
		if err := r.save(state.Old, old.objects); err != nil {
			return err
		}
		entry.Old, entry.Until = cmp.Or(r.progress.Old, old.journalled()), time.Now().Add(cycle).UTC()
		return r.begin(entry)
	})
	if !apply || err != nil {
		return err
	}
	for _, each := range p {
		if each.name == "generated" {
			time.Sleep(generatorLag)
		}
		if err := r.apply(ctx, each.changes...); err != nil {
			return err
		}
	}
	until := time.Now().Add(cycle).UTC()
	if err := r.watch(ctx, old, wait); err != nil {
		return err
	}
	if err := r.record(state.Entry{Event: state.Done, Until: until}); err != nil {
		return err
	}
	if wait < cycle {
		r.tell("NOTE", "the scan cycle ends at %s; status and verify look again", until.Format(time.RFC3339))
	}
	r.say("%s is retired. %s brings it back.\nOnce no policy needs its engine: %s", old.side, r.command("rollback %s --apply", id), r.command("retire --engine"))
	return nil
}

func (r *run) isRetiring() bool {
	return r.progress.Last == state.Retire || r.progress.Unfinished == state.Retire
}

// mayRetire makes sure that no denial goes with the old side.
func (r *run) mayRetire(ctx context.Context, old, updated census.Side) error {
	if err := r.mustNotBeIn(state.Shadow, state.Cutover, state.Rollback); err != nil {
		return err
	}
	switch {
	case r.progress.New == nil && !old.Validates() && len(old) > 1:
		return refuse("%s had the id %s at the freeze, so it is not known which is the old one; delete that yourself", old, r.id)
	case r.progress.New == nil && !old.Validates():
		return nil
	case r.progress.Last != state.Cutover && r.progress.Last != state.Retire:
		return refuse("%s has not been handed over, so the old policy is still in charge; next: %s", r.id, r.next())
	}
	wanted, err := r.savedForm(state.New)
	if err != nil {
		return err
	}
	if idle := wanted.side.Where((*census.Implementation).Denies).Without(r.cluster.Denying(updated)); len(idle) > 0 {
		return refuse("%s does not deny any more; hand over again with %s, or go back with %s", idle, r.command("cutover %s --apply", r.id), r.command("rollback %s --apply", r.id))
	}
	if err := r.mustKeepDenials(wanted.side, updated); err != nil {
		return err
	}
	return r.mustNotAdmit(ctx, wanted.side)
}

// mustKeepDenials looks at each binding, since a probe shows only that one of them denies.
func (r *run) mustKeepDenials(wanted, updated census.Side) error {
	for _, object := range wanted.Own() {
		if stored := census.Find(updated.Own(), object); action.Denies(object) && (stored == nil || !action.Denies(stored)) {
			return refuse("%s does not deny any more; put it back, or go back with %s", census.ResourceOf(object), r.command("rollback %s --apply", r.id))
		}
	}
	return nil
}

// mustNotAdmit wants each part of the new side to deny a probe, and none to refuse a good one.
func (r *run) mustNotAdmit(ctx context.Context, updated census.Side) error {
	probes, err := r.findProbes(ctx, probe.Search{Taking: updated})
	if err != nil {
		return err
	}
	if probes.Objection != "" {
		return refuse("%s refuses every object that was found to be good. %s", updated, probes.Objection)
	}
	if len(probes.Unprobed) > 0 {
		r.tell("WARNING", "no probe can confirm that %s still denies", probes.Unprobed)
	}
	for i, object := range probes.Objects() {
		answer, err := probe.Send(ctx, r.cluster.API, object)
		if err != nil {
			return err
		}
		denials, kind := probe.Denials(answer, updated), census.ResourceOf(object).Kind
		switch isBad := i < len(probes.Bad); {
		case isBad && !slices.ContainsFunc(denials, func(voice dryrun.Voice) bool { return voice.Decision == policy.Violation }):
			return refuse("%s is not seen to deny a bad %s: %s. Find out why, or go back with: %s", updated, kind, describe(answer), r.command("rollback %s --apply", r.id))
		case !isBad && len(denials) > 0:
			return refuse("%s refuses a good %s: %s", updated, kind, denials[0].Message)
		}
	}
	return nil
}

// retiring returns the old side as a rollback is to restore it.
func (r *run) retiring(ctx context.Context, stored census.Side) (form, error) {
	saved, err := r.savedForm(state.Old)
	switch {
	case err != nil, r.isRetiring(), slices.ContainsFunc(saved.side.Own(), func(object doc.Object) bool { return census.Find(stored.Own(), object) == nil }):
		return saved, err
	default:
		return r.formOf(ctx, stored, saved)
	}
}

// remains returns what the cluster has of a form: bindings, then policies. A binding counts by the policy that it names.
func (r *run) remains(old form) (bindings, policies []doc.Object) {
	for _, i := range old.side {
		bindings = append(bindings, r.bindingsOf(i)...)
		if stored := census.Find(r.cluster.Objects, i.Main); stored != nil {
			policies = append(policies, stored)
		}
	}
	return bindings, policies
}

// generatedOf returns what engines made of a form, bindings first, less a policy that other constraints share.
func (r *run) generatedOf(old form) (generated []doc.Object) {
	shared := r.cluster.All.Without(old.side).Generated()
	for _, i := range old.side {
		for _, object := range census.Group(append([]doc.Object{i.Main}, r.cluster.Objects...), nil)[0].Generated {
			if census.Find(shared, object) == nil && !r.staysWithTemplate(i, object) {
				generated = append(generated, object)
			}
		}
	}
	return census.Distinct(generated)
}

// staysWithTemplate is true of the native policy that is made of a template which is another's, and so is not deleted.
func (r *run) staysWithTemplate(i *census.Implementation, generated doc.Object) bool {
	if i.Template == nil || !strings.HasPrefix(owner.GeneratorOf(generated), "ConstraintTemplate/") {
		return false
	}
	_, owned := owner.Of(census.Find(r.cluster.Objects, i.Template), doc.Path{})
	return owned
}

// removal deletes bindings before policies, but a generator's source before what it made: else that would come back.
func (r *run) removal(old form) plan {
	bindings, policies := r.remains(old)
	generated := changes(state.Delete, r.generatedOf(old)...)
	for i := range generated {
		generated[i].overruled = true
	}
	var templates []change
	for _, template := range old.side.Templates() {
		stored := census.Find(r.cluster.Objects, template)
		if stored == nil || census.Find(r.cluster.All.Without(old.side).Templates(), stored) != nil {
			continue
		}
		// A template without constraints does nothing, so one that is another's need not hold up the step.
		if found, owned := owner.Of(stored, doc.Path{}); owned && r.Emit == "" {
			r.tell("NOTE", "%s stays, since %s owns it", census.ResourceOf(stored), found)
		} else {
			templates = append(templates, changes(state.Delete, stored)...)
		}
	}
	if r.Emit != "" {
		// No repository has them, and they go with their owner.
		generated = nil
	}
	return slices.DeleteFunc(plan{
		{"bindings", "Delete the bindings", changes(state.Delete, bindings...)},
		{"policies", "Delete the policy", changes(state.Delete, policies...)},
		{"templates", "Delete the template, which no other constraint has", templates},
		{"generated", "Delete what was generated from it, bindings first", generated},
	}, func(s stage) bool { return len(s.changes) == 0 })
}

// watchFor returns the scan cycle, and how much of it to wait out.
func (r *run) watchFor(ctx context.Context, old census.Side, chosen *time.Duration) (cycle, wait time.Duration, err error) {
	if chosen != nil {
		return *chosen, *chosen, nil
	}
	scanners, err := r.cluster.Scanners(ctx)
	if err != nil {
		return 0, 0, err
	}
	cycle = shortestWatch
	for _, scanner := range scanners.Of(old) {
		cycle = max(cycle, scanner.Cycle)
	}
	// A step that is resumed no longer finds who scanned.
	for _, entry := range r.progress.Entries {
		cycle = max(cycle, time.Until(entry.Until).Round(time.Second))
	}
	return cycle, min(cycle, longestWatch), nil
}

// cameBack returns what the cluster has of a retired form, and is not on its way out.
func (r *run) cameBack(old form) []doc.Object {
	bindings, policies := r.remains(old)
	return slices.DeleteFunc(slices.Concat(bindings, policies, r.generatedOf(old)), func(object doc.Object) bool {
		return doc.Get[any](object, "metadata", "deletionTimestamp") != nil
	})
}

func (r *run) watch(ctx context.Context, old form, length time.Duration) error {
	r.tell("WATCH", "for %s, that nothing re-creates %s", length, old.side)
	for end := time.Now().Add(length); ; {
		if err := r.look(ctx); err != nil {
			return err
		}
		if back := r.cameBack(old); len(back) > 0 {
			return refuse("%s.\nRemove it at its source, and run this step again", describeReturn(back[0]))
		}
		if !time.Now().Before(end) {
			return nil
		}
		// What is re-created stays, so a few looks miss nothing.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(time.Until(end), max(time.Second, length/10))):
		}
	}
}

func describeReturn(object doc.Object) string {
	text := fmt.Sprintf("%s was re-created by %s", report.ResourceOf(object), cmp.Or(strings.Join(owner.Writers(object), " and "), "someone"))
	if action.Denies(object) {
		text += ", and is set to deny"
	}
	return text
}
