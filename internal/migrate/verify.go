package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Finding is whether one of the old policy's duties has a new owner. Scripts rely on its JSON keys.
type Finding struct {
	PolicyID string `json:"policyId,omitempty"`
	Check    string `json:"check"`
	OK       bool   `json:"ok"`
	Message  string `json:"message"`
}

// Verify checks the policies with some ids, or else all that a step has changed, and then the migration's own rights.
func (s *Session) Verify(ctx context.Context, ids []string) (findings []Finding, err error) {
	r, done, err := s.open(ctx, "")
	if err != nil {
		return nil, err
	}
	defer done()
	if len(ids) == 0 {
		if ids = r.migrated(); len(ids) == 0 {
			return nil, fmt.Errorf("%w that has a shadow or was retired", ErrEmpty)
		}
	}
	add := func(id string, checks ...gate) error {
		for _, check := range checks {
			message, err := check.check(ctx)
			if isRefusal(err) {
				message = strings.ReplaceAll(err.Error(), "\n", "; ")
			} else if err != nil {
				return err
			}
			findings = append(findings, Finding{PolicyID: id, Check: check.name, OK: err == nil, Message: message})
		}
		return nil
	}
	for _, id := range ids {
		checks, err := r.about(id).duties(ctx)
		if err != nil {
			return nil, err
		}
		if err := add(id, checks...); err != nil {
			return nil, err
		}
	}
	err = add("", gate{"rights", r.checkRights})
	return findings, err
}

// migrated returns the ids of the policies that have sides in the journal.
func (r *run) migrated() (ids []string) {
	for _, entry := range r.journal {
		if entry.Old != nil && !slices.Contains(ids, entry.PolicyID) {
			ids = append(ids, entry.PolicyID)
		}
	}
	return ids
}

func (r *run) duties(ctx context.Context) ([]gate, error) {
	if _, err := r.baseline.Find(r.id); err != nil && r.progress.Old == nil {
		return nil, err
	}
	stored, updated := r.sides()
	old, err := r.retiring(ctx, stored)
	if err != nil {
		return nil, err
	}
	checks := append([]gate{
		{"denial", func(context.Context) (string, error) { return r.checkDenial(old, updated) }},
		{"scans", func(ctx context.Context) (string, error) { return r.checkNewScanner(ctx, old.side, updated) }},
		{"reports", func(ctx context.Context) (string, error) { return r.checkReports(ctx, old.side, updated) }},
	}, r.otherDuties(old, updated)...)
	if r.isRetiring() {
		checks = append(checks, gate{"retired", func(context.Context) (string, error) { return r.checkGone(old) }})
	}
	return checks, nil
}

// otherDuties are those that retire's gate asks for.
func (r *run) otherDuties(old form, updated census.Side) (checks []gate) {
	for _, duty := range []string{mutation, generation, cleanup} {
		checks = append(checks, gate{duty, func(context.Context) (string, error) { return r.checkSuccessor(duty, old.side) }})
	}
	return append(checks, gate{"exceptions", func(ctx context.Context) (string, error) { return r.checkExceptions(ctx, old, updated) }})
}

func (r *run) checkRest(ctx context.Context, old form, updated census.Side) (string, error) {
	if old.broken != nil {
		return "", refuse("Sanmon cannot load the old policy, so what else it does is not known: %v", old.broken)
	}
	errs := []error{r.checkDownstream(old.side)}
	for _, check := range r.otherDuties(old, updated) {
		_, err := check.check(ctx)
		errs = append(errs, err)
	}
	return "its mutation, generation, cleanup and exceptions, if any, have new owners", errors.Join(errs...)
}

func (r *run) checkDenial(old form, updated census.Side) (string, error) {
	status := r.status()
	switch {
	case !old.side.Validates():
		return "the old policy validates nothing", nil
	case status.Problem != "":
		return "", refuse("%s", status.Problem)
	case r.progress.Last != state.Cutover && r.progress.Last != state.Retire || r.progress.Unfinished != "" && !r.isRetiring():
		return "", refuse("it has not been handed over; next: %s", r.next())
	case len(r.cluster.Denying(updated)) > 0:
		wanted, err := r.savedForm(state.New)
		if err != nil {
			return "", err
		}
		return updated.String() + " is the only denier", r.mustKeepDenials(wanted.side, updated)
	case old.side.Denies():
		return "", refuse("%s does not deny", updated)
	default:
		return "neither policy is meant to deny", nil
	}
}

// acceptedLoss returns why the retirement went without a gate, if it did.
func (r *run) acceptedLoss(name string) (because string, accepted bool) {
	for _, entry := range r.progress.Entries {
		if entry.Step == state.Retire && entry.Name == name {
			because, accepted = entry.Because, entry.Event == state.GateSkipped
		}
	}
	return because, accepted && r.isRetiring()
}

// lost is the finding of a duty that has no owner. It passes if the retirement put that on record.
func (r *run) lost(gateName, format string, args ...any) (string, error) {
	if because, accepted := r.acceptedLoss(gateName); accepted {
		first, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
		return first + "; accepted, because " + because, nil
	}
	return "", refuse(format, args...)
}

func (r *run) checkNewScanner(ctx context.Context, old, updated census.Side) (string, error) {
	scanners, err := r.cluster.Scanners(ctx)
	if err != nil {
		return "", err
	}
	switch names := census.Names(scanners.Of(updated)); {
	case len(names) > 0:
		return strings.Join(names, " and ") + " scans with " + updated.String(), nil
	case !slices.ContainsFunc(old, (*census.Implementation).WantsScans) && len(scanners.Of(old)) == 0:
		return "the old policy does not scan", nil
	default:
		return r.lost(scansGate, "nobody scans with the new policy\n%s", scanAdvice(updated))
	}
}

// checkReports wants results on record for the new side, if there were violations on record for the old one.
func (r *run) checkReports(ctx context.Context, old, updated census.Side) (string, error) {
	records, _, err := evidence.Scans(ctx, r.cluster.API, updated.Rules(), "")
	if err != nil {
		return "", err
	}
	scanners, err := r.cluster.Scanners(ctx)
	if err != nil {
		return "", err
	}
	frozen, _ := r.baseline.Find(r.id) // A later freeze no longer has a retired policy.
	switch names := census.Names(scanners.Of(updated)); {
	case len(records) > 0:
		return fmt.Sprintf("%s has %s on record", updated, report.Count(len(records), "result")), nil
	case slices.Equal(names, []string{string(doctor.Gatekeeper)}):
		return "gatekeeper writes what it finds to the constraint's status, and no policy reports", nil
	case len(names) > 0:
		return strings.Join(names, " and ") + " writes what it finds, and has no result yet", nil
	case len(frozen.Results) == 0:
		return old.String() + " had no results on record at the freeze", nil
	default:
		return r.lost(scansGate, "%s had results on record, and nobody writes any for the new policy", old)
	}
}

// The duties of a rule that changes the cluster.
const (
	mutation   = "mutation"
	generation = "generation"
	cleanup    = "cleanup"
)

func dutyOf(rule *policy.Rule) string {
	switch {
	case rule.Stage == policy.Mutate && rule.Action == policy.ActionMutate, rule.HasTargets:
		return mutation
	case rule.Stage == policy.Generate:
		return generation
	case rule.Stage == policy.Cleanup:
		return cleanup
	default:
		return ""
	}
}

// checkSuccessor looks among the policies that have the old one's id, or that of one of its parts.
func (r *run) checkSuccessor(duty string, old census.Side) (string, error) {
	does := func(i *census.Implementation) bool {
		return slices.ContainsFunc(i.Rules, func(rule *policy.Rule) bool { return dutyOf(rule) == duty })
	}
	if len(old.Where(does)) == 0 {
		return "the old policy has none", nil
	}
	successors := r.cluster.All.Without(old).Where(func(i *census.Implementation) bool {
		isPart := strings.HasPrefix(i.ID, r.id+"-") && !slices.Contains(r.baseline.IDs(), i.ID)
		return (i.ID == r.id || isPart) && does(i) && r.cluster.HasEngine(i)
	})
	if len(successors) == 0 {
		return r.lost(verifyGate, "the %s of %s has no new owner\napply a policy that does it, with the annotation %s: %s", duty, old.Where(does), policy.IDAnnotation, r.id)
	}
	return successors.String() + " has it", nil
}

// checkExceptions looks for a request that an exception lets past the old side, and that the new one denies.
func (r *run) checkExceptions(ctx context.Context, old form, updated census.Side) (string, error) {
	count := len(old.side.Exceptions())
	if count == 0 || len(updated) == 0 {
		return "the old policy has none for a validation", nil
	}
	wanted, err := r.savedForm(state.New)
	if err == nil {
		wanted, err = r.formOf(ctx, updated, wanted)
	}
	if err != nil {
		return "", err
	}
	found, err := r.compare(ctx, withoutGrace(old), wanted)
	if err != nil {
		return "", refuse("the exceptions cannot be compared: %v", err)
	}
	for _, difference := range found.Differences() {
		if difference.Witness != nil && difference.Direction == diff.Stricter && difference.Old.Reason == policy.Excepted {
			return r.lost(verifyGate, "%s denies what an exception of the old policy allows: %s", updated, difference.Summary)
		}
	}
	return fmt.Sprintf("no request was found that the old policy's %s would allow and %s denies", report.Count(count, "exception"), updated), nil
}

func (r *run) checkGone(old form) (string, error) {
	switch back, until := r.cameBack(old), r.progress.WatchUntil; {
	case r.progress.Unfinished == state.Retire:
		return "", refuse("the retirement was not finished; go on with: %s", r.next())
	case len(back) > 0:
		return "", refuse("%s", describeReturn(back[0]))
	case time.Now().Before(until):
		return "nothing has re-created it so far; the scan cycle ends at " + until.Format(time.RFC3339), nil
	default:
		return "nothing re-created it in a full scan cycle", nil
	}
}
