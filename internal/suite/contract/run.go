package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
)

// Options are the caller's choices.
type Options struct {
	// GatekeeperEngine is for the implementations that name no engine.
	GatekeeperEngine string
	// Registries may be nil.
	Registries policy.Registries
	// Implementations, if set, take the place of the contract's. Their paths are relative to the working directory.
	Implementations map[string]Implementation
	// Only, if set, names the implementations that are run.
	Only []string
	// Cluster, if set, decides the cases in place of Sanmon's own rules.
	Cluster *Live
	// Trace, if set, follows the rules through the cases.
	Trace *policy.Trace
}

// Result is how the implementations of one contract fared.
type Result struct {
	// Records has one record for each case and implementation, and one for each failure beside the cases.
	Records  []report.Record
	Warnings []policy.Diagnostic

	contract *file
	columns  []*implementation
	// rows also hold the checks that passed. Each has a record for each column.
	rows    [][]report.Record
	dropped []report.Record
}

// Failures returns the records of the cases and checks that failed.
func (r Result) Failures() []report.Record { return r.with(suite.Failed) }

// Passed returns how many cases passed. If none did, nothing was checked.
func (r Result) Passed() int { return len(r.with(suite.Passed)) }

func (r Result) with(status suite.Status) []report.Record {
	return slices.DeleteFunc(slices.Clone(r.Records), func(record report.Record) bool { return record.Status != status })
}

// run is a contract with all that it names.
type run struct {
	*file
	implementations []*implementation
	scenarios       []*scenario
	shared          []doc.Object
	// needed holds the indexes of the accepted losses that excused something.
	needed map[int]bool
	phase  string
}

// Run checks each implementation of the contract at path. Its error is a fault in the input, never a failed case.
func Run(ctx context.Context, path string, options Options) (Result, error) {
	f, err := read(path)
	if err != nil {
		return Result{}, err
	}
	r := &run{file: f, needed: map[int]bool{}, phase: report.ShiftLeft}
	dropped, resultsErr := f.applyResults()
	r.scenarios, r.shared, err = f.scenarios()
	if err := errors.Join(resultsErr, err, r.openImplementations(options), f.Err()); err != nil {
		return Result{}, err
	}
	if len(r.implementations) == 0 {
		f.Warnf(f.source, nil, "there is no implementation: no key implementations, and no folder vap, gatekeeper or kyverno in %s", f.root)
		return Result{Warnings: f.Diagnostics}, nil
	}

	result := Result{contract: f, columns: r.implementations}
	outcomes, err := r.decideCases(ctx)
	if err != nil {
		return Result{}, err
	}
	var beside, scans []report.Record
	if options.Cluster != nil && len(r.scenarios) > 0 {
		r.phase = evidence.Admission
		if beside, scans, err = r.runLive(ctx, options.Cluster, outcomes); err != nil {
			return Result{}, err
		}
		result.rows = append(result.rows, beside)
	}
	for _, s := range r.scenarios {
		row := r.judgeCase(s, outcomes)
		result.rows, result.Records = append(result.rows, row), append(result.Records, row...)
	}
	options.Trace.Stop()
	// Checks that pass must not make a contract without cases look tested.
	if len(r.scenarios) > 0 {
		for _, check := range r.checks(ctx) {
			if check.name == CheckScanExisting && scans != nil {
				result.rows, result.Records = append(result.rows, scans), append(result.Records, scans...)
				continue
			}
			row := r.runCheck(check)
			result.rows, beside = append(result.rows, row), append(beside, row...)
		}
	}
	for _, lost := range dropped {
		problem := "the contract no longer has this case; put it back, or record the loss under acceptedLosses"
		result.dropped = append(result.dropped, r.conclude(report.Record{Case: lost.name, Source: lost.location}, problem))
	}
	for _, record := range slices.Concat(beside, result.dropped) {
		if !*record.OK {
			result.Records = append(result.Records, record)
		}
	}
	// A cluster leaves cases out, and its engines' settings decide others.
	if options.Cluster == nil {
		r.warnOfIdleLosses()
	}
	for _, impl := range r.implementations {
		r.warnOfMissingInventory(impl)
	}
	for _, warning := range f.Diagnostics {
		if !slices.Contains(result.Warnings, warning) {
			result.Warnings = append(result.Warnings, warning)
		}
	}
	return result, nil
}

func (r *run) openImplementations(options Options) error {
	located := options.Implementations
	if located == nil {
		located = r.locateImplementations()
		for i, loss := range r.AcceptedLosses {
			oneOf(r.file, lossPath(i).Child("implementation"), loss.Implementation, slices.Sorted(maps.Keys(located))...)
		}
	}
	var errs []error
	names := slices.Sorted(maps.Keys(located))
	for _, name := range options.Only {
		if !slices.Contains(names, name) {
			r.errorf(nil, "there is no implementation %q, only %s", name, strings.Join(names, ", "))
		}
	}
	for _, name := range names {
		if len(options.Only) > 0 && !slices.Contains(options.Only, name) {
			continue
		}
		impl, err := r.open(name, located[name].Paths, cmp.Or(located[name].Engine, options.GatekeeperEngine), options.Trace)
		if impl != nil {
			impl.registries = options.Registries
		}
		r.implementations, errs = append(r.implementations, impl), append(errs, err)
	}
	return errors.Join(errs...)
}

// decideCases returns what Sanmon's own rules answer.
func (r *run) decideCases(ctx context.Context) (map[*implementation]map[*scenario]*outcome, error) {
	outcomes := map[*implementation]map[*scenario]*outcome{}
	for _, impl := range r.implementations {
		outcomes[impl] = map[*scenario]*outcome{}
	}
	for _, s := range r.scenarios {
		for _, impl := range r.implementations {
			o := &outcome{problem: s.noFixture}
			if outcomes[impl][s] = o; s.fixture == nil {
				continue
			}
			var err error
			if o.answer, err = impl.decide(ctx, s, r.latency > 0); err != nil {
				return nil, errors.Join(policy.Diagnostic{Location: s.location, Message: fmt.Sprintf("the case %s cannot run on %s", s.Name, impl.name)}, err)
			}
			r.Diagnostics = append(r.Diagnostics, o.warnings...)
		}
	}
	return outcomes, nil
}

func (r *run) judgeCase(s *scenario, outcomes map[*implementation]map[*scenario]*outcome) (row []report.Record) {
	for _, impl := range r.implementations {
		o := *outcomes[impl][s]
		if o.Decision != "" {
			o.problem, o.Actual = s.judge(&o.answer, r.Budgets.Availability), o.actual()
		}
		if s.fixture != nil {
			o.Resource = cmp.Or(o.Resource, report.ResourceOf(s.subject()))
		}
		o.Case, o.Expected, o.Fixture, o.Source, o.Phase = s.Name, string(s.Expected), s.fixtureName(), s.location, r.phase
		o.Implementation, o.Executor = impl.name, cmp.Or(o.Executor, impl.rules[0].Executor)
		if s.Fault != NoFault {
			o.Fault = string(s.Fault)
		}
		row = append(row, r.concludeOutcome(o))
	}
	return row
}

func (r *run) concludeOutcome(o outcome) report.Record {
	record := r.conclude(o.Record, o.problem)
	if o.problem == "" && o.notRun != "" {
		record.Status, record.Message = suite.Skipped, "not run: "+o.notRun
	}
	return record
}

func (r *run) runCheck(check sideCheck) (row []report.Record) {
	for _, impl := range r.implementations {
		record := report.Record{Check: string(check.name), Implementation: impl.name, Executor: impl.rules[0].Executor, Source: r.source.At(check.at)}
		row = append(row, r.conclude(record, check.problem(impl)))
	}
	return row
}

// conclude completes the record of a case or a check, which fails for its problem unless that loss was accepted.
func (r *run) conclude(record report.Record, problem string) report.Record {
	record.PolicyID, record.Revision, record.Phase = r.PolicyID, cmp.Or(r.Revision, record.Revision), cmp.Or(record.Phase, report.ShiftLeft)
	record.ExceptionOwner, record.RollbackSwitch, record.EvidenceLocation = r.ExceptionOwner, r.RollbackSwitch, r.EvidenceLocation
	record.Problem, record.Status = problem, suite.Passed
	if problem != "" {
		record.Status = suite.Failed
		for i, loss := range r.AcceptedLosses {
			if loss.Case == record.Case && string(loss.Check) == record.Check && cmp.Or(loss.Implementation, record.Implementation) == record.Implementation {
				record.Status, record.Accepted, r.needed[i] = suite.Skipped, loss.Because, true
			}
		}
	}
	record.OK = new(record.Status != suite.Failed)
	return record
}

// warnOfIdleLosses keeps an acceptance from outliving its cause, and then hiding a regression.
// One for a case that is gone altogether stays as the record of that decision.
func (r *run) warnOfIdleLosses() {
	names := make([]string, len(r.Cases))
	for i, c := range r.Cases {
		names[i] = c.Name
	}
	for i, loss := range r.AcceptedLosses {
		switch suggestion := policy.Suggest(loss.Case, names); {
		case r.needed[i]:
		case loss.Implementation != "" && !slices.ContainsFunc(r.implementations, func(impl *implementation) bool { return impl.name == loss.Implementation }):
		case loss.Check != "", slices.Contains(names, loss.Case):
			r.Warnf(r.source, lossPath(i), "nothing fails that this accepts; remove it")
		case suggestion != "":
			r.Warnf(r.source, lossPath(i).Child("case"), "there is no case %q%s", loss.Case, suggestion)
		}
	}
}

// warnOfMissingInventory tells of a rule that may pass every case for want of data.
func (r *run) warnOfMissingInventory(impl *implementation) {
	// A values file stands in for look-ups.
	if len(impl.inputs.Values.Policies)+len(impl.inputs.Values.Global) > 0 {
		return
	}
	supplied := slices.Clone(impl.objects)
	for _, s := range r.scenarios {
		supplied = append(supplied, s.inventory...)
	}
	for _, rule := range impl.rules {
		for _, kind := range rule.Reads.Kinds {
			if rule.Reads.Inventory && !slices.ContainsFunc(supplied, func(object doc.Object) bool { return kube.KindOf(object).GroupKind() == kind }) {
				r.Warnf(r.source, nil, "%s reads %s, but no case has any in its inventory", impl.name, kind)
			}
		}
	}
}
