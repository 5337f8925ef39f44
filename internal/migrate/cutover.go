package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/probe"
	"sanmon.dev/sanmon/internal/migrate/state"
)

// party is one side of a hand-over.
type party struct {
	name   string
	stored census.Side
	form
}

// handover is the two parties, and the probes by which it is seen.
type handover struct {
	*run
	old, new party
	probes   probe.Set
}

// Cutover makes the new side deny and the old one observe. At no time does neither deny.
func (s *Session) Cutover(ctx context.Context, id string) error {
	r, done, err := s.openPolicy(ctx, state.Cutover, id)
	if err != nil {
		return err
	}
	defer done()
	h, err := r.prepareCutover(ctx)
	if err != nil {
		return err
	}
	r.say("%s: from %s to %s", id, h.old.stored, h.new.stored)
	if h.probes, err = r.findProbes(ctx, probe.Search{Taking: h.new.side, Leaving: h.old.side}); err != nil {
		return err
	}
	if err := h.passGates(ctx); err != nil {
		return err
	}
	if err := h.mustHaveParameters(ctx); err != nil {
		return err
	}
	if h.probes.Objection != "" {
		return refuse("nothing was changed: %s would refuse every object that was found to be good. %s", h.new.stored, h.probes.Objection)
	}
	if exempt := h.probes.Exempt; len(exempt) > 0 && len(r.cluster.Denying(h.old.stored)) > 0 {
		r.tell("WARNING", "%s will also deny in these namespaces, where nothing does now: %s", h.new.stored, strings.Join(exempt, ", "))
	}
	apply, err := r.propose(ctx, plan{
		{"new-denies", "The new policy takes its action", edits(h.new.stored.Own(), h.new.restore)},
		{"", "A dry run confirms that it denies", nil},
		{"old-observes", "The old policy observes", edits(h.old.stored.Own(), action.Observe)},
		{"", "A second dry run finds exactly one denier", nil},
	}, func(entry state.Entry) error {
		if err := cmp.Or(r.save(state.Old, h.old.objects), r.save(state.New, h.new.objects), r.save(state.Probes, h.probes.Objects())); err != nil {
			return err
		}
		return r.begin(entry)
	})
	if !apply || err != nil {
		return err
	}
	if err := h.handOver(ctx); err != nil {
		return err
	}
	if err := r.record(state.Entry{Event: state.Done}); err != nil {
		return err
	}
	r.say("%s is in charge, and %s observes. The way back: %s\nNext: %s, then %s",
		h.new.stored, h.old.stored, r.command("rollback %s --apply", id), r.command("verify %s", id), r.next())
	return nil
}

func (r *run) prepareCutover(ctx context.Context) (*handover, error) {
	if err := r.mustNotBeIn(state.Shadow, state.Retire); err != nil {
		return nil, err
	}
	if r.progress.New == nil || r.progress.Last == state.Retire && r.progress.Unfinished == "" {
		return nil, refuse("%s has no shadow to hand over to; first run: %s", r.id, r.command("shadow %s --new PATH --apply", r.id))
	}
	savedOld, oldErr := r.savedForm(state.Old)
	savedNew, newErr := r.savedForm(state.New)
	if err := errors.Join(oldErr, newErr); err != nil {
		return nil, err
	}
	old, updated := r.sides()
	for _, object := range savedNew.side.Own() {
		if census.Find(updated.Own(), object) == nil {
			return nil, refuse("the cluster lacks %s of the shadow; first run: %s", census.ResourceOf(object), r.command("shadow %s --new %s --apply", r.id, r.Dir.Path(r.id, state.New)))
		}
	}
	if len(old) == 0 {
		return nil, refuse("the cluster no longer has the old policy; to restore it run: %s", r.command("rollback %s --apply", r.id))
	}
	// The actions to go back to are those that the old side has when a cut-over first touches it.
	if r.progress.HandedOver.IsZero() && old.Denies() {
		savedOld = form{}
	}
	for _, object := range savedOld.side.Own() {
		if action.Denies(object) && census.Find(old.Own(), object) == nil {
			return nil, refuse("the cluster no longer has %s; to restore it run: %s", census.ResourceOf(object), r.command("rollback %s --apply", r.id))
		}
	}
	h := &handover{run: r, old: party{name: "old", stored: old}, new: party{name: "new", stored: updated}}
	h.old.form, oldErr = r.formOf(ctx, old, savedOld)
	h.new.form, newErr = r.formOf(ctx, updated, savedNew)
	if h.old.side.Denies() && !h.new.side.Denies() {
		return nil, refuse("%s denies and %s would not; run shadow again with a policy that denies on admission", old, updated)
	}
	if slices.ContainsFunc(h.old.side.Own(), action.Pins) && !slices.ContainsFunc(h.new.side.Own(), action.Pins) {
		return nil, refuse("%s pins images to digests and %s would not, so good images that have only a tag could be refused.\n"+
			"Run shadow again with a policy that has mutateDigest on, or after turning that off in the old one", old, updated)
	}
	return h, errors.Join(oldErr, newErr)
}

func (h *handover) passGates(ctx context.Context) error {
	if h.progress.Unfinished == state.Cutover || h.progress.Last == state.Cutover {
		h.tell("NOTE", "this cut-over passed its gates when it began, and goes on from what the cluster shows")
		return nil
	}
	return h.pass(ctx,
		gate{contractGate, func(ctx context.Context) (string, error) { return h.checkContract(ctx, h.new.form) }},
		gate{diffGate, func(ctx context.Context) (string, error) { return h.checkDiff(ctx, h.old.form, h.new.form) }},
		gate{shadowGate, func(ctx context.Context) (string, error) { return h.checkWindow(ctx, h.old.form, h.new.form) }},
		gate{scansGate, func(ctx context.Context) (string, error) { return h.checkScans(ctx, h.old.stored, h.new.stored, true) }},
		gate{parametersGate, func(ctx context.Context) (string, error) { return h.checkParameters(ctx, h.new.stored) }},
		gate{probeGate, func(context.Context) (string, error) { return h.checkProbes() }},
	)
}

// mustHaveParameters is the part of the gate that cannot be skipped: a policy that fails closed would refuse all that it matches.
func (h *handover) mustHaveParameters(ctx context.Context) error {
	parameters, err := h.cluster.Parameters(ctx, h.new.stored)
	closed := h.new.side.Where(func(i *census.Implementation) bool {
		return i.Denies() && doc.Get[string](i.Main, "spec", "failurePolicy") != "Ignore"
	})
	if missing := missingParameters(closed, parameters, false); err == nil && missing != nil {
		return refuse("nothing was changed: the cluster lacks %s, so %s would refuse every object", strings.Join(missing, " and "), closed)
	}
	return err
}

func (h *handover) checkProbes() (string, error) {
	switch {
	case len(h.probes.Unprobed) > 0:
		return "", refuse("no object was found that you may create by dry run and that %s denies, so only statuses could confirm the hand-over\n"+
			"add one to the contract as a CREATE that expects a violation", h.probes.Unprobed)
	case len(h.probes.Bad) == 0:
		return "neither policy denies, so there is nothing to probe", nil
	case h.probes.Good == nil:
		return fmt.Sprintf("%s is to be denied; no object of its kind was found that is admitted", census.ResourceOf(h.probes.Bad[0].Object)), nil
	default:
		return fmt.Sprintf("one %s is to be denied, and another admitted", census.ResourceOf(h.probes.Bad[0].Object).Kind), nil
	}
}

// handOver takes itself back if the new side is not seen to do its work.
func (h *handover) handOver(ctx context.Context) error {
	if err := h.removeCanaries(ctx); err != nil {
		return err
	}
	// In a step that is resumed, the old side may observe already.
	disarmed := len(stage{changes: edits(h.old.stored.Own(), h.old.restore)}.needed()) > 0
	err := h.takeOver(ctx)
	if isRefusal(err) || isHarm(err) {
		return h.undo(ctx, err, disarmed)
	}
	if err == nil {
		err = h.apply(ctx, edits(h.old.stored.Own(), action.Observe)...)
	}
	if err == nil {
		if err = h.confirmAlone(ctx); isHarm(err) {
			return h.undo(ctx, err, true)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nThe cut-over stopped half-way, and both policies may deny. Go on with: %s\nor go back with: %s", err, h.next(), h.command("rollback %s --apply", h.id))
	}
	if err := h.apply(ctx, h.withoutPasses()...); err != nil {
		return err
	}
	return h.warnOfUnguarded(ctx)
}

// takeOver makes the new side deny, while the old one still does.
func (h *handover) takeOver(ctx context.Context) error {
	if err := h.apply(ctx, h.passes(h.old, h.new)...); err != nil {
		return err
	}
	// A native policy first denies only violations: were its parameters not found, it would refuse every request.
	// Kyverno's failure policy chooses the webhook, so there one write does both, and what a probe sees is final.
	native := h.new.stored.Where((*census.Implementation).IsNative)
	lenient := edits(native.Own(), h.new.deny)
	if len(native) == len(h.new.stored) && len(stage{changes: lenient}.needed()) > 0 {
		if err := h.apply(ctx, lenient...); err != nil {
			return err
		}
		if _, err := h.awaitDenial(ctx, 0); err != nil {
			return err
		}
	}
	if err := h.apply(ctx, edits(h.new.stored.Own(), h.new.restore)...); err != nil {
		return err
	}
	return h.confirmDenial(ctx)
}

// passes lets probes past the native policies of a party that would hide the other's answer. Another's object is left alone.
func (h *handover) passes(parties ...party) (all []change) {
	for _, p := range parties {
		if h.canPass(p) {
			all = append(all, edits(p.stored.Own(), func(object doc.Object) doc.Object { return action.WithPass(object, p.name) })...)
		}
	}
	return all
}

func (h *handover) canPass(p party) bool {
	return len(h.probes.Bad) > 0 && (p.name == h.new.name || p.stored.Denies()) && !slices.ContainsFunc(p.stored, func(i *census.Implementation) bool {
		// A tool that writes any of the policy would see the pass as drift.
		_, owned := owner.Of(i.Main, doc.Path{"spec"})
		return owned || !i.IsNative()
	})
}

func (h *handover) withoutPasses() []change {
	return edits(slices.Concat(h.old.stored.Own(), h.new.stored.Own()), action.WithoutPass)
}

// rearm gives the old side its action back, and returns once it is seen to deny or, behind the new side, to be loaded.
func (h *handover) rearm(ctx context.Context) error {
	if _, err := h.checkEngine(h.old.stored); err != nil {
		return err
	}
	if err := h.apply(ctx, edits(h.old.stored.Own(), h.old.restore)...); err != nil {
		return err
	}
	if len(h.probes.Bad) == 0 || !h.old.side.Denies() {
		return await(ctx, denialLimit, settling, func() error { return h.awaitLoaded(ctx, h.old.stored, 0) })
	}
	return await(ctx, denialLimit, settling, func() error {
		answer, err := h.try(ctx, action.Past(h.probes.Bad[0].Object, h.new.name))
		switch {
		case err != nil, len(probe.Denials(answer, h.old.side)) > 0:
			return err
		case !h.canPass(h.new) && len(probe.Denials(answer, h.new.side)) > 0:
			return h.awaitLoaded(ctx, h.old.stored, 0)
		default:
			return refuse("%s is restored, but of a bad object the cluster says: %s", h.old.stored, describe(answer))
		}
	})
}

// undo takes the new denial away, after it has restored the old one if that may be gone.
func (h *handover) undo(ctx context.Context, cause error, rearm bool) (err error) {
	h.tell("UNDO", "%v", cause)
	if rearm {
		if err := h.rearm(ctx); err != nil {
			return refuse("%v\n%s still denies, since the old policy is not seen to: %v\nTo take it away all the same: %s", cause, h.new.stored, err, h.command("rollback %s --apply", h.id))
		}
	}
	err = h.apply(ctx, slices.Concat(edits(bindingsFirst(h.new.stored), action.Observe), h.withoutPasses())...)
	if err == nil {
		err = h.record(state.Entry{Event: state.Undone, Text: cause.Error()})
	}
	if err != nil {
		return refuse("%v\nThe cut-over could not be undone: %v\nGo back with: %s", cause, err, h.command("rollback %s --apply", h.id))
	}
	return refuse("%v\nThe cut-over was undone: %s is in charge as before, and %s observes", cause, h.old.stored, h.new.stored)
}

func bindingsFirst(side census.Side) []doc.Object {
	objects := side.Own()
	slices.Reverse(objects)
	return objects
}
