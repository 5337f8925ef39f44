package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract/scratch"
)

// maxCopies limits those of one implementation that are in a cluster at once.
const maxCopies = 4

// Live is a cluster whose own engines decide the cases.
type Live struct {
	API *inspect.API
	// Disruptive allows an evaluator to be cut off, and fixtures to be stored.
	Disruptive bool
	// Patience limits each wait: for a policy to take effect, and for a scan.
	Patience time.Duration
}

// outcome is what came of one case on one implementation.
type outcome struct {
	answer
	// problem is why the case fails, whatever it expects. If it did not run, the answer has no decision.
	problem string
	notRun  string
}

// liveRun is one implementation in a cluster.
type liveRun struct {
	*Live
	lab  *scratch.Lab
	impl *implementation
	// outcomes hold at first what Sanmon's own rules have answered.
	outcomes map[*scenario]*outcome
	// scan stores a violation before the policy exists. It is nil unless the contract asks for scans.
	scan *scenario

	mutex   sync.Mutex
	illness error
}

// runLive replaces the outcomes with the cluster's. It returns the rows of the checks that only a cluster has.
func (r *run) runLive(ctx context.Context, live *Live, outcomes map[*implementation]map[*scenario]*outcome) (health, scans []report.Record, err error) {
	lab := scratch.Open(ctx, live.API, live.Patience)
	var runs []*liveRun
	var group errgroup.Group
	for _, impl := range r.implementations {
		l := &liveRun{Live: live, lab: lab, impl: impl, outcomes: outcomes[impl]}
		if r.ScanExisting {
			l.prepareScan(r.scenarios)
		}
		runs = append(runs, l)
		group.Go(func() error { return l.run(ctx, r.scenarios) })
	}
	if err := errors.Join(group.Wait(), lab.Close(ctx)); err != nil || ctx.Err() != nil {
		return nil, nil, cmp.Or(err, errors.New("interrupted; all that the test had created is removed"))
	}
	for _, l := range runs {
		record := report.Record{Check: string(CheckHealth), Implementation: l.impl.name, Executor: l.impl.rules[0].Executor, Source: r.source.Location}
		var problem string
		if l.illness != nil {
			problem = l.illness.Error()
		}
		health = append(health, r.conclude(record, problem))
		if r.ScanExisting {
			scans = append(scans, r.concludeScan(l))
		}
	}
	r.warnOfExistingViolations(ctx, live.API)
	return health, scans, nil
}

// run returns an error only for what it could not clean up.
func (l *liveRun) run(ctx context.Context, scenarios []*scenario) error {
	l.illness = l.lab.Examine(ctx, manifest.Batch{Sources: l.impl.policies}.Objects(), l.impl.rules)
	if l.scan != nil {
		scenarios = append(slices.Clip(scenarios), l.scan)
	}
	var group errgroup.Group
	// One copy's objects would be in the inventory of another.
	if group.SetLimit(maxCopies); slices.ContainsFunc(l.impl.rules, func(rule *policy.Rule) bool { return rule.Reads.Inventory }) && hasOwnInventory(scenarios) {
		group.SetLimit(1)
	}
	var leftovers []error
	for _, b := range l.batches(scenarios) {
		group.Go(func() error {
			installed := l.lab.NewCopy(b.Setup)
			l.runBatch(ctx, installed, b.scenarios)
			err := installed.Close(ctx)
			l.mutex.Lock()
			defer l.mutex.Unlock()
			leftovers = append(leftovers, err)
			return nil
		})
	}
	_ = group.Wait() // Errors are in leftovers.
	return errors.Join(leftovers...)
}

func hasOwnInventory(scenarios []*scenario) bool {
	return slices.ContainsFunc(scenarios, func(s *scenario) bool { return len(s.Inventory) > 0 })
}

func (l *liveRun) runBatch(ctx context.Context, installed *scratch.Copy, scenarios []*scenario) {
	ill := func(err error) bool {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.illness = cmp.Or(l.illness, err)
		return l.illness != nil
	}
	var setUpErr error
	if !ill(nil) {
		setUpErr = installed.Furnish(ctx)
	}
	sick := setUpErr == nil && (ill(nil) || ill(installed.Enact(ctx)))
	for _, s := range scenarios {
		switch o := l.outcomes[s]; {
		case sick:
			*o = outcome{notRun: "its executor is not healthy"}
		case setUpErr != nil:
			*o = outcome{problem: "the case cannot be set up: " + setUpErr.Error()}
		case s == l.scan:
			*o = outcome{}
			found, err := installed.AwaitScan(ctx, s.subject())
			if o.Record = found.Record; err != nil {
				o.problem = err.Error()
			}
		default:
			*o = l.ask(ctx, installed, s, o.answer)
		}
	}
}

// prepareScan picks the first violation that could have been stored before the policy was.
func (l *liveRun) prepareScan(scenarios []*scenario) {
	i := slices.IndexFunc(scenarios, func(s *scenario) bool {
		return s.isPlain() && l.outcomes[s].Decision == policy.Violation && l.lab.IsNamespaced(s.subject()) && report.ResourceOf(s.subject()).Name != ""
	})
	if i >= 0 && eachRule(scanProblem)(l.impl) == "" {
		l.scan = new(*scenarios[i])
		l.outcomes[l.scan] = &outcome{}
	}
}

func (r *run) concludeScan(l *liveRun) report.Record {
	o := outcome{problem: eachRule(scanProblem)(l.impl), notRun: "no case is a violation that can be stored in a scratch namespace"}
	if l.scan != nil {
		o = *l.outcomes[l.scan]
		o.Fixture, o.Resource = l.scan.fixtureName(), report.ResourceOf(l.scan.subject())
	}
	o.Check, o.Implementation, o.Executor, o.Source = string(CheckScanExisting), l.impl.name, cmp.Or(o.Executor, l.impl.rules[0].Executor), r.source.At(doc.Path{"scanExisting"})
	o.Phase = report.InventoryAudit
	return r.concludeOutcome(o)
}

// warnOfExistingViolations tells of the cluster's own objects that admission will never be asked about.
func (r *run) warnOfExistingViolations(ctx context.Context, api *inspect.API) {
	const maxNamed = 5
	impl := r.implementations[0]
	judge, err := replay.New(ctx, api, slices.Concat(impl.rules, impl.expansions), slices.Concat(impl.objects, r.shared))
	var violating []string
	if err == nil {
		err = replay.EachStored(ctx, api, impl.rules, func(object doc.Object) {
			records := judge.Decide(impl.inputs.Attach(ctx, ""), replay.Write{Operation: policy.Create, Object: object})
			if len(records) > 0 && evidence.Weightiest(records).Decision == policy.Violation {
				violating = append(violating, report.ResourceOf(object).String())
			}
		})
	}
	if err != nil {
		r.Warnf(r.source, nil, "existing objects were not checked: %v", err)
	}
	if named := strings.Join(violating[:min(len(violating), maxNamed)], ", "); len(violating) > 0 {
		if len(violating) > maxNamed {
			named += fmt.Sprintf(" and %d more", len(violating)-maxNamed)
		}
		r.Warnf(r.source, nil, "the cluster has %s, which only a scan finds: %s", report.Count(len(violating), "existing violation"), named)
	}
}
