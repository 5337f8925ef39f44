package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/probe"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/contract"
)

const (
	// settling lets the kube-apiservers that a probe did not reach follow. Each reloads its policies once a second.
	settling = 2 * time.Second
	// hiddenAfter is how long one side's denial may hide the other's before another way to see it is tried.
	hiddenAfter = 3 * time.Second
	// denialLimit is how long a side that is loaded may take to deny.
	denialLimit = 20 * time.Second
)

// harm is a probe's proof that users are getting wrong answers.
type harm struct{ error }

func isHarm(err error) bool {
	_, harmful := errors.AsType[harm](err)
	return harmful
}

var errHidden = errors.New("the old policy's denial hides the new one's")

// findProbes runs a search between the given sides, starting from the saved probes and the contract's fixtures.
func (r *run) findProbes(ctx context.Context, search probe.Search) (probe.Set, error) {
	known, err := r.saved(state.Probes)
	if err != nil {
		return probe.Set{}, err
	}
	// A contract that is missing or cannot be read closes its own gate.
	fixtures, _ := contract.PlainFixtures(draft.Path(r.Dir, r.id))
	for _, fixture := range fixtures {
		known = append(known, census.Manifest(fixture))
	}
	search.Census, search.Known = r.cluster, known
	return search.Run(ctx)
}

func describe(answer dryrun.Answer) string {
	var deniers []string
	for _, voice := range answer.Denials() {
		deniers = append(deniers, voice.String())
	}
	switch {
	case answer.Admitted:
		return "it is admitted"
	case probe.Outage(answer.Voices) != "":
		return "the webhook " + probe.Outage(answer.Voices) + " does not answer"
	case deniers != nil:
		return "it is denied by " + strings.Join(slices.Compact(deniers), " and ")
	default:
		return fmt.Sprintf("it is refused: %v", answer.Refusal)
	}
}

// try makes a dry run. Its error ends a wait.
func (r *run) try(ctx context.Context, object doc.Object) (dryrun.Answer, error) {
	answer, err := probe.Send(ctx, r.cluster.API, object)
	if err != nil {
		return answer, stop{err}
	}
	return answer, nil
}

func (r *run) confirmed(answer dryrun.Answer, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	r.tell("PROBE", "%s", text)
	return r.record(state.Entry{Event: state.Probe, Text: text, AuditID: answer.AuditID})
}

// awaitLoaded waits until the statuses say that the engines run what is stored.
func (r *run) awaitLoaded(ctx context.Context, side census.Side, limit time.Duration) error {
	return await(ctx, limit, 0, func() error {
		for _, i := range side {
			stored, err := r.get(ctx, i.Main)
			if err != nil {
				return stop{err}
			}
			if stored == nil || !(&census.Implementation{Main: stored}).Loaded() {
				return refuse("the status of %s does not say that its engine has loaded it: %s", i, brief(stored["status"]))
			}
		}
		return nil
	})
}

// expectLoaded is awaitLoaded where a probe has the last word: Kyverno enforces a policy that it does not call ready.
func (r *run) expectLoaded(ctx context.Context, side census.Side) error {
	err := r.awaitLoaded(ctx, side, denialLimit)
	if isRefusal(err) {
		r.tell("WARNING", "%v", err)
		return nil
	}
	return err
}

// checkGood ends a wait if the new side refuses the good probe.
func (h *handover) checkGood(ctx context.Context) error {
	if h.probes.Good == nil {
		return nil
	}
	answer, err := h.try(ctx, h.probes.Good)
	if denials := probe.Denials(answer, h.new.side); len(denials) > 0 {
		return stop{harm{fmt.Errorf("%s refuses a good %s: %s", h.new.stored, census.ResourceOf(h.probes.Good).Kind, denials[0].Message)}}
	}
	return err
}

// awaitDenial waits until each part of the new side has denied its probe for hold, and returns the last answer.
// Where the old side's denial hides that, it goes on as well as it can and returns no answer.
func (h *handover) awaitDenial(ctx context.Context, hold time.Duration) (last dryrun.Answer, err error) {
	passed, began := h.canPass(h.old), time.Now()
	seen := make([]bool, len(h.probes.Bad))
	err = await(ctx, denialLimit, hold, func() error {
		if err := h.checkGood(ctx); err != nil {
			return err
		}
		for i, bad := range h.probes.Bad {
			if last, err = h.try(ctx, action.Past(bad.Object, h.old.name)); err != nil {
				return err
			}
			if err := bad.Failure(last); err != nil {
				return stop{harm{err}}
			}
			// A webhook is called after the native policies, so it hides none: that one is silent.
			hiding := probe.Denials(last, h.old.side)
			switch hidden := len(hiding) > 0 && (!bad.By.IsNative() || hiding[0].Executor == policy.VAP); {
			case len(probe.Denials(last, h.new.side.Named(census.Side{bad.By}.Resources()))) > 0:
				seen[i] = true
			case seen[i] && hidden, len(probe.Denials(last, h.new.side)) > 0 && len(h.probes.Bad) > 1 && time.Since(began) > hiddenAfter:
				// Of two deniers either may be named.
			case hidden && !passed && time.Since(began) > hiddenAfter:
				return stop{errHidden}
			default:
				return refuse("%s does not deny a %s that it should: %s", bad.By, census.ResourceOf(bad.Object).Kind, describe(last))
			}
		}
		return nil
	})
	if errors.Is(err, errHidden) {
		return dryrun.Answer{}, h.lookBehind(ctx, last)
	}
	return last, err
}

// confirmDenial returns once the new side is known to deny, and has had the time to do so everywhere.
func (h *handover) confirmDenial(ctx context.Context) error {
	if err := h.awaitLoaded(ctx, h.probes.Unprobed, patience); err != nil {
		return err
	}
	if err := h.expectLoaded(ctx, h.new.stored); err != nil {
		return err
	}
	if len(h.probes.Unprobed) > 0 {
		h.tell("WARNING", "no probe can confirm that %s denies", h.probes.Unprobed)
	}
	answer, err := h.awaitDenial(ctx, settling)
	if err != nil || answer.AuditID == "" {
		return err
	}
	return h.confirmed(answer, "%s denies a bad %s%s", h.new.stored, census.ResourceOf(h.probes.Bad[0].Object).Kind, h.andGood())
}

func (h *handover) andGood() string {
	if h.probes.Good == nil {
		return ""
	}
	return " and not a good one"
}

// lookBehind sees the new side at work although kube-apiserver reports only the old one's denial. Warnings all
// arrive, so it has the new side warn, and takes the end of those warnings for the start of its denials.
func (h *handover) lookBehind(ctx context.Context, hiding dryrun.Answer) error {
	blocked := slices.ContainsFunc(edits(h.new.stored.Own(), action.Observe), change.isOwned)
	if blocked || hiding.Denials()[0].Executor == policy.VAP && !h.new.stored[0].IsNative() {
		h.tell("WARNING", "%s hides what %s says. Its status has to do until the second probe", h.old.stored, h.new.stored)
		return await(ctx, 0, settling, func() error { return h.checkGood(ctx) })
	}
	var last dryrun.Answer
	for _, warns := range []bool{true, false} {
		edit, hold := func(object doc.Object) doc.Object { return action.Warn(h.new.deny(object)) }, time.Duration(0)
		if !warns {
			edit, hold = h.new.deny, settling
		}
		if err := h.apply(ctx, edits(h.new.stored.Own(), edit)...); err != nil {
			return err
		}
		err := await(ctx, denialLimit, hold, func() (err error) {
			if err := h.checkGood(ctx); err != nil {
				return err
			}
			for _, bad := range h.probes.Bad {
				if last, err = h.try(ctx, bad.Object); err != nil {
					return err
				}
				if warned := len(last.Of(h.new.side.Rules()...)) > len(probe.Denials(last, h.new.side)); warned != warns {
					return refuse("%s does not follow a change of its action, or does not see a %s that it should deny", bad.By, census.ResourceOf(bad.Object).Kind)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return h.confirmed(last, "%s denies behind %s: it warned of a bad %s until it was set to deny", h.new.stored, h.old.stored, census.ResourceOf(h.probes.Bad[0].Object).Kind)
}

// confirmAlone returns once the old side no longer denies. A probe that gets through is a [harm].
func (h *handover) confirmAlone(ctx context.Context) error {
	var last dryrun.Answer
	passed := h.canPass(h.new)
	check := func() (err error) {
		if err := h.checkGood(ctx); err != nil {
			return err
		}
		for _, bad := range h.probes.Bad {
			kind := census.ResourceOf(bad.Object).Kind
			if last, err = h.try(ctx, bad.Object); err != nil {
				return err
			}
			if last.Admitted {
				return stop{harm{fmt.Errorf("a bad %s was admitted once %s only observed", kind, h.old.stored)}}
			}
			if err := bad.Failure(last); err != nil {
				return stop{harm{err}}
			}
			behind := last
			if passed {
				if behind, err = h.try(ctx, action.Past(bad.Object, h.new.name)); err != nil {
					return err
				}
			}
			if len(probe.Denials(last, h.new.side)) == 0 || len(probe.Denials(last, h.old.side))+len(probe.Denials(behind, h.old.side)) > 0 {
				return refuse("%s is set to observe, but of a bad %s the cluster says: %s; behind the new policy, %s", h.old.stored, kind, describe(last), describe(behind))
			}
			if passed && len(probe.Denials(behind, h.new.side)) > 0 {
				return refuse("%s does not let the probe past", h.new.stored)
			}
		}
		return nil
	}
	err := await(ctx, patience, settling/2, check)
	if err == nil && !passed {
		// The old side's denial could be the hidden one, so it must have followed the change before a probe counts.
		if err = h.expectLoaded(ctx, h.old.stored); err == nil {
			err = await(ctx, patience, 0, check)
		}
	}
	if err != nil || len(h.probes.Bad) == 0 {
		return err
	}
	return h.confirmed(last, "%s is the only denier", h.new.stored)
}

// warnOfUnguarded names the namespaces that the new side's engine leaves out, and the old side did not.
func (h *handover) warnOfUnguarded(ctx context.Context) error {
	var open []string
	for _, object := range h.probes.Guarded {
		answer, err := probe.Send(ctx, h.cluster.API, object)
		if err != nil {
			return err
		}
		if answer.Admitted {
			open = append(open, kube.Namespace(object))
		}
	}
	if open == nil {
		return nil
	}
	text := fmt.Sprintf("nothing denies any more in these namespaces, which the engine of %s exempts: %s", h.new.stored, strings.Join(open, ", "))
	h.tell("WARNING", "%s", text)
	return h.record(state.Entry{Event: state.Probe, Text: text})
}
