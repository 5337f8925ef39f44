package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schedule"
)

// followPolicies keeps one job for each rule. An edit of the policy, or of one of its
// exceptions, makes a new rule, and so stops a sweep that is under way.
func (c *Controller) followPolicies(ctx context.Context, jobs *sync.WaitGroup) {
	running := map[*policy.Rule]context.CancelFunc{}
	for ctx.Err() == nil {
		state, newer := c.State()
		kept := map[*policy.Rule]context.CancelFunc{}
		// While a watch is broken, the policy may have been deleted. The last good version of a broken one is not what its owner wants either.
		if state != nil && !state.Stored.Stale {
			for _, rule := range state.RulesOf(c.Name) {
				stored := state.Stored.Find(catalog.KeyOf(rule))
				if stored == nil || state.Compiled.Faults[stored.Key] != nil {
					continue
				}
				if kept[rule] = running[rule]; kept[rule] == nil {
					job, stop := context.WithCancel(ctx)
					kept[rule] = stop
					jobs.Go(func() { c.keepSchedule(job, rule, stored) })
				}
			}
		}
		for rule, stop := range running {
			if kept[rule] == nil {
				stop()
			}
		}
		running = kept
		select {
		case <-ctx.Done():
		case <-newer:
		}
	}
}

// keepSchedule counts from status.lastExecutionTime, so the runs that were missed are made up for by one.
func (c *Controller) keepSchedule(ctx context.Context, rule *policy.Rule, stored *feed.Object) {
	times, err := schedule.Extended(doc.Get[string](stored.Stored, "spec", "schedule"))
	if err != nil {
		c.Log.Error("a policy has no schedule", "policy", stored.Key, "error", err)
		return
	}
	last := cmp.Or(kube.TimeAt(stored.Stored, "status", "lastExecutionTime"), rule.Policy.Created)
	for due := times.Next(last.UTC()); !due.IsZero() && watch.Sleep(ctx, time.Until(due)); due = times.Next(time.Now().UTC()) {
		c.run(ctx, rule, stored)
	}
}

// run gives up soon, since its owner chose when objects may go.
func (c *Controller) run(ctx context.Context, rule *policy.Rule, stored *feed.Object) {
	defer c.overdue.note(time.Now())()
	for _, step := range []func() error{func() error { return c.sweep(ctx, rule) }, func() error { return c.noteRun(ctx, stored) }} {
		for retry := firstRetry; retry <= lastRetry; retry *= 2 {
			err := step()
			if err == nil || ctx.Err() != nil {
				break
			}
			c.Failed()
			c.Log.Error("a cleanup failed", "policy", stored.Key, "error", err)
			watch.Sleep(ctx, retry)
		}
	}
}

func (c *Controller) noteRun(ctx context.Context, stored *feed.Object) error {
	patch, err := json.Marshal(doc.Object{
		"metadata": doc.Object{"uid": kube.UID(stored.Stored)},
		"status":   doc.Object{"lastExecutionTime": time.Now().UTC().Format(time.RFC3339)},
	})
	if err != nil {
		return err
	}
	client := c.Clients.Dynamic.Resource(stored.Resource).Namespace(kube.Namespace(stored.Stored))
	if _, err = client.Patch(ctx, kube.Name(stored.Stored), types.MergePatchType, patch, metav1.PatchOptions{}, "status"); isPassing(err) {
		return err
	} else if err != nil {
		c.Log.Warn("a cleanup's time is not recorded", "policy", stored.Key, "error", err)
	}
	return nil
}
