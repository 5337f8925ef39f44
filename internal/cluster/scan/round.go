package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/events"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// maxFailures is how many reports may fail in a row before a scan stops writing them.
	maxFailures = 50
	// A policy's first maxGaps reasons are kept, each cut at maxGap bytes.
	maxGaps, maxGap = 5, 256
)

// round is one scan.
type round struct {
	*term
	plan    *plan
	summary scanstate.Summary
	audit   *audit
	counts  map[tally]int

	failures atomic.Int64
	// failed is the first report that could not be written.
	failed error
}

// scan returns an error for what is worth trying again soon. The rest of its work is done even so.
func (t *term) scan(ctx context.Context, current *plan) error {
	r := &round{
		term: t, plan: current, audit: newAudit(t.StatusLimit), counts: map[tally]int{},
		summary: scanstate.Summary{Started: time.Now().UTC(), Interval: t.Interval, Gaps: map[string][]string{}},
	}
	api, err := inspect.Discover(ctx, t.Clients)
	if err != nil {
		return err
	}
	// Listing the reports mends what others have done to them. Between periodic scans the index will do.
	if time.Since(t.listed) >= t.Interval {
		if r.failed = t.store.Load(ctx); r.failed == nil {
			t.listed = time.Now()
		} else {
			r.failures.Store(maxFailures)
		}
	}
	kinds, gaps := survey.Kinds(api, current.rules)
	surveyor := &survey.Survey{Clients: t.Clients, Examine: current.examine}
	t.followers.follow(ctx, &subject{surveyor, kinds, current.state.Judges})
	running, stop := t.whileCurrent(ctx, current)
	defer stop()
	gaps = append(gaps, surveyor.Run(running, kinds, func(batch []survey.Found) { r.take(running, batch) })...)
	if running.Err() != nil {
		t.patience *= 2
		return context.Cause(running)
	}
	t.patience = firstPatience
	swept := t.store.Sweep(ctx, func(kind schema.GroupKind) bool {
		return slices.ContainsFunc(gaps, func(gap survey.Gap) bool {
			return gap.Group == kind.Group && (gap.Type.Kind == "" || gap.Type.Kind == kind.Kind)
		})
	})
	return errors.Join(r.failed, swept, r.finish(ctx, gaps))
}

// whileCurrent gives up a long scan once its policies have changed, perhaps to mend the one that makes it slow.
func (t *term) whileCurrent(ctx context.Context, current *plan) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func(pause time.Duration) {
		for ; watch.Sleep(ctx, pause); pause = time.Second {
			if state, _ := t.State(); state.Compiled != current.state.Compiled {
				cancel(errors.New("it was given up, because the policies have changed"))
			}
		}
	}(t.patience)
	return ctx, func() { cancel(nil) }
}

func (r *round) take(ctx context.Context, batch []survey.Found) {
	var writers errgroup.Group
	writers.SetLimit(reports.Writers)
	for _, found := range batch {
		object := report.ResourceOf(found.Object)
		writers.Go(func() error { return r.write(ctx, object, found.Results) })
		r.summary.Objects++
		r.audit.add(object, found.Results)
		for i := range found.Results {
			r.note(ctx, object, &found.Results[i])
		}
	}
	if err := writers.Wait(); r.failed == nil {
		r.failed = err
	}
}

func (r *round) write(ctx context.Context, object report.Resource, results []policy.Result) error {
	if r.failures.Load() >= maxFailures {
		r.store.Spare(object)
		return nil
	}
	fresh, err := r.store.Scanned(ctx, object, results)
	if err != nil {
		r.failures.Add(1)
	} else if fresh != nil {
		r.failures.Store(0)
	}
	for _, result := range fresh {
		r.Events.Scanned(object, result)
	}
	return err
}

func (r *round) note(ctx context.Context, object report.Resource, result *policy.Result) {
	r.counts[tally{result.Decision, result.Action}]++
	switch {
	case result.Reason == policy.UserRequired:
		r.addGap(catalog.KeyOf(result.Rule), result.Message)
	case result.Rule.Stage != policy.Validate:
		r.addGaps([]*policy.Rule{result.Rule}, fmt.Sprintf("what %s implies is not known: %s", object, result.Message))
	}
	r.plan.state.Judges.Record(ctx, result, object)
}

// addGaps says why rules have missed objects. An expansion that has, or a mutator within one, stands for all constraints.
func (r *round) addGaps(rules []*policy.Rule, reason string) (affected []*policy.Rule) {
	implying := slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.Stage != policy.Validate })
	for _, rule := range r.plan.rules {
		if implying && isConstraint(rule) || rule.Stage == policy.Validate && slices.Contains(rules, rule) {
			r.addGap(catalog.KeyOf(rule), reason)
			affected = append(affected, rule)
		}
	}
	return affected
}

func (r *round) addGap(key, reason string) {
	if known, reason := r.summary.Gaps[key], report.Shorten(reason, maxGap); len(known) < maxGaps && !slices.Contains(known, reason) {
		r.summary.Gaps[key] = append(known, reason)
	}
}

// noteGaps puts into the summary each policy that took part, with what it has missed. It counts the resources that were
// not read. The error has the gaps that may close by themselves; a follower notices when a refusal ends.
func (r *round) noteGaps(gaps []survey.Gap) (unread int, err error) {
	told := map[string]bool{}
	tell := func(reason string) (isNew bool) {
		told[reason] = true
		if !r.logged[reason] {
			r.Log.Warn("a scan is incomplete", "reason", reason)
		}
		return !r.logged[reason]
	}
	for _, gap := range gaps {
		affected := r.addGaps(gap.Rules, gap.Err.Error())
		if tell(gap.Err.Error()) {
			for _, rule := range affected {
				r.Events.Emit(events.Event{
					Source: events.Scan, Reason: events.PolicyError, Action: events.None, Regarding: events.About(rule.Policy),
					Message: "existing objects were not scanned: " + gap.Err.Error(),
				})
			}
		}
		if !watch.IsRefusal(gap.Err) {
			err = errors.Join(err, gap.Err)
		}
	}
	for key, faults := range r.plan.natives.faults {
		r.addGap(key, "it cannot be compiled: "+faults[0])
		tell(key + " cannot be compiled: " + faults[0])
	}
	unread = len(gaps)
	if r.plan.natives.unread != nil {
		unread++
		tell("native policies are left out: " + r.plan.natives.unread.Error())
	}
	for _, rule := range r.plan.rules {
		switch key := catalog.KeyOf(rule); {
		case rule.Stage != policy.Validate:
		case r.plan.state.Compiled.Faults[key] != nil:
			r.addGap(key, "it does not run as written: "+r.plan.state.Compiled.Faults[key][0])
		case !r.summary.Scans(key):
			r.summary.Gaps[key] = nil
		}
	}
	r.logged = told
	return unread, err
}

// finish publishes what the scan has found.
func (r *round) finish(ctx context.Context, gaps []survey.Gap) error {
	unread, err := r.noteGaps(gaps)
	r.summary.Finished = time.Now().UTC()
	r.statuses.expect(r.plan, r.audit, &r.summary)
	r.followers.audited(r.audit.violating)
	err = errors.Join(err, scanstate.Write(ctx, r.Clients, r.Namespace, r.summary))
	stored, withheld := r.store.Counts()
	if withheld > 0 {
		r.Log.Warn("reports were not written, because of --max-reports or because other tools' have their names", "withheld", withheld)
	}
	r.Log.Info("scanned", "objects", r.summary.Objects, "reports", stored, "took", r.summary.Finished.Sub(r.summary.Started).Round(time.Millisecond))
	r.metrics.finished(&r.summary, r.counts, unread)
	return err
}
