package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/probe"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Rollback makes the new side observe, and then the old one act as it did. It brings back a policy that was retired.
func (s *Session) Rollback(ctx context.Context, id string) error {
	r, done, err := s.openPolicy(ctx, state.Rollback, id)
	if err != nil {
		return err
	}
	defer done()
	if r.progress.Old == nil {
		return refuse("no step has changed %s, so there is nothing to roll back", id)
	}
	old, err := r.savedForm(state.Old)
	if err != nil {
		return err
	}
	stored, updated := r.sides()
	if r.progress.HandedOver.IsZero() && !r.progress.Proposed {
		// No cut-over has touched the old side, so what denies now was set so by its owner, perhaps after the shadow.
		denying := form{objects: stored.Where((*census.Implementation).Denies).Own()}
		for i, object := range old.objects {
			old.objects[i] = denying.restore(object)
		}
		old = newForm(old.objects)
	}
	r.say("%s: from %s back to %s", id, updated, old.side)
	if err := r.pass(ctx, gate{engineGate, func(context.Context) (string, error) { return r.checkEngine(old.side) }}); err != nil {
		return err
	}
	r.warnOfOlderReaders(ctx, updated)
	missing, err := r.missing(ctx, old)
	if err != nil {
		return err
	}
	p := plan{
		{"new-observes", "The new policy observes", edits(bindingsFirst(updated), func(object doc.Object) doc.Object { return action.WithoutPass(action.Observe(object)) })},
		{"old-denies", "The old policy takes its action again", edits(stored.Own(), func(object doc.Object) doc.Object { return action.WithoutPass(old.restore(object)) })},
		{"", "A dry run confirms that, and what was admitted in between is listed", nil},
	}
	if missing != nil {
		// An engine takes seconds to load a policy, which must not lengthen the gap.
		p = slices.Insert(p, 0, stage{"restore", "What is missing of the old policy is created again", changes(state.Create, missing...)})
	}
	if apply, err := r.propose(ctx, p, r.begin); !apply || err != nil {
		return err
	}
	if err := r.goBack(ctx, p, missing); err != nil {
		return err
	}
	confirmErr := r.confirmBack(ctx, old, updated)
	if err := errors.Join(r.listGap(ctx, old), r.removeCanaries(ctx), confirmErr); err != nil {
		return err
	}
	if err := r.record(state.Entry{Event: state.Done}); err != nil {
		return err
	}
	r.say("%s is in charge again, and %s observes. To try again: %s", old.side, updated, r.next())
	return nil
}

func (r *run) checkEngine(old census.Side) (string, error) {
	if orphans := old.Where(func(i *census.Implementation) bool { return !r.cluster.HasEngine(i) }); len(orphans) > 0 {
		return "", refuse("no engine has a webhook for %s, so nobody would deny; bring that engine back first", orphans)
	}
	return "the cluster has an engine for " + old.String(), nil
}

// missing returns the objects of a form that the cluster lacks. Without its parameters it might refuse every request.
// An exception is never retired, so whoever deleted one meant it; and the folder does not have a Secret's data.
func (r *run) missing(ctx context.Context, f form) (missing []doc.Object, err error) {
	for _, object := range slices.Concat(slices.DeleteFunc(f.side.ParametersIn(f.objects), isSecret), f.side.Templates(), f.side.Own()) {
		stored, err := r.get(ctx, object)
		if err != nil {
			return nil, err
		}
		if stored == nil {
			missing = append(missing, object)
		}
	}
	return missing, nil
}

func (r *run) goBack(ctx context.Context, p plan, missing []doc.Object) error {
	if missing != nil {
		if err := r.apply(ctx, p[0].changes...); err != nil {
			return err
		}
		p = p[1:]
		restored := census.Group(missing, nil)
		if err := r.expectLoaded(ctx, restored); err != nil {
			return err
		}
		if slices.ContainsFunc(restored, readsConfigMaps) {
			r.tell("WARNING", "kube-apiserver may not follow the ConfigMaps of %s. %s", restored, frozenAdvice)
		}
	}
	if err := r.record(state.Entry{Event: state.Gap}); err != nil {
		return err
	}
	if err := r.apply(ctx, p[0].changes...); err != nil {
		return err
	}
	if err := r.apply(ctx, p[1].changes...); err != nil {
		return refuse("%v\nNEITHER POLICY DENIES until this step is run again", err)
	}
	return nil
}

// confirmBack waits until the old side is the one that denies. A webhook that refuses the probes for being down admits nothing either.
func (r *run) confirmBack(ctx context.Context, old form, updated census.Side) error {
	probes, err := r.findProbes(ctx, probe.Search{Taking: old.side, Lagging: updated})
	if err != nil {
		return err
	}
	if probes.Objection != "" {
		return refuse("%s is restored, but refuses every object that was found to be good. %s\nMend that and run this step again, or run: %s",
			old.side, probes.Objection, r.command("cutover %s --apply", r.id))
	}
	if len(probes.Bad) == 0 {
		if old.side.Denies() {
			r.tell("WARNING", "no probe can confirm that %s denies", old.side)
		}
		return r.awaitLoaded(ctx, old.side, denialLimit)
	}
	var last dryrun.Answer
	var down string
	err = await(ctx, denialLimit, settling, func() (err error) {
		down = ""
		for _, bad := range probes.Bad {
			if last, err = r.try(ctx, bad.Object); err != nil {
				return err
			}
			if down = probe.Outage(last.Voices); down == "" && (len(probe.Denials(last, old.side)) == 0 || len(probe.Denials(last, updated)) > 0) {
				return refuse("%s is restored, but of a bad %s the cluster says: %s.\nSee whether its engine runs, with sanmon doctor. Then run this step again",
					old.side, census.ResourceOf(bad.Object).Kind, describe(last))
			}
			if err := bad.Failure(last); err != nil {
				return refuse("%v\nIt is restored. Mend that and run this step again", err)
			}
		}
		if probes.Good == nil {
			return nil
		}
		good, err := r.try(ctx, probes.Good)
		if webhook := probe.Outage(good.Voices); webhook != "" {
			down = webhook
		} else if denials := probe.Denials(good, old.side); len(denials) > 0 {
			return stop{refuse("%s is restored, but refuses a good %s: %s\nMend that and run this step again, or run: %s",
				old.side, census.ResourceOf(probes.Good).Kind, denials[0].Message, r.command("cutover %s --apply", r.id))}
		} else if len(probe.Denials(good, updated)) > 0 {
			return refuse("%s is set to observe, but still refuses a good %s; see whether its engine runs", updated, census.ResourceOf(probes.Good).Kind)
		}
		return err
	})
	if err != nil {
		return err
	}
	if down != "" {
		advice, command, _ := strings.Cut(r.outageAdvice(down), "\n")
		r.tell("WARNING", "good requests are refused too: %s", advice)
		r.tell("", "%s", command)
	}
	if len(probe.Denials(last, old.side)) == 0 {
		r.tell("WARNING", "no probe reaches %s until then; run this step again to confirm it", old.side)
		return nil
	}
	return r.confirmed(last, "%s denies a bad %s, and %s does not", old.side, census.ResourceOf(probes.Bad[0].Object).Kind, updated)
}

// listGap prints and records what was written while neither side may have denied.
func (r *run) listGap(ctx context.Context, old form) error {
	from, to := r.progress.Gap, time.Now()
	records, err := window.Admitted(ctx, r.cluster.API, old.side.Rules(), from, to, r.Logs)
	if err != nil {
		r.tell("WARNING", "what was admitted since %s cannot be listed: %v", from.Format(time.RFC3339), err)
		return nil
	}
	// Of an object's records, a violation says the most.
	slices.SortStableFunc(records, func(a, b evidence.Record) int { return cmp.Compare(rank(a), rank(b)) })
	listed, broke := map[report.Resource]bool{}, 0
	for _, record := range records {
		if listed[record.Resource] || record.DryRun {
			continue
		}
		listed[record.Resource] = true
		text := "the old policy's decision: " + cmp.Or(string(record.Decision), "not known")
		if record.Decision == policy.Violation {
			text, broke = "VIOLATION "+record.Message, broke+1
		}
		r.tell("ADMITTED", "%s: %s", record.Resource, text)
		if err := r.record(state.Entry{Event: state.Admitted, Resource: record.Resource, Text: text, AuditID: record.AuditID}); err != nil {
			return err
		}
	}
	r.tell("GAP", "at most %s from %s: %s written, %d against the old policy", to.Sub(from).Round(pause), from.Format(time.RFC3339), report.Count(len(listed), "object"), broke)
	return nil
}

func rank(record evidence.Record) int {
	return -slices.Index([]policy.Decision{policy.Error, policy.Violation}, record.Decision)
}
