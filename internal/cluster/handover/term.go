package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	firstRetry = 200 * time.Millisecond
	maxRetry   = time.Minute
)

// term is one replica's time as the leader.
type term struct {
	*Controller
	// mirrors are by kind, and records by the UID of the source.
	mirrors map[string]*watch.Mirror
	records map[string]*record
	// proving paces the proofs, and has the error of the last.
	proving pace
	// again is when the next pass is due, if nothing changes.
	again time.Time
}

// record is what is remembered of an order between passes.
type record struct {
	pace
	wanted doc.Digest
	// proven says that kube-apiserver was seen to have loaded the order's objects, and that they have not changed since.
	proven bool
}

// pace spaces out attempts that follow one another closely, whether they fail or another writer undoes them.
type pace struct {
	next  time.Time
	delay time.Duration
	err   error
}

// try calls attempt unless it is too early, and returns the error of the last one.
func (t *term) try(p *pace, attempt func() error) error {
	if now := time.Now(); now.After(p.next) {
		if now.Sub(p.next) > maxRetry {
			p.delay = 0
		}
		earlier := p.err
		if p.err = attempt(); p.err != nil {
			t.host.Failed()
			if earlier == nil || earlier.Error() != p.err.Error() {
				t.host.Log.Warn("a native policy is not generated", "error", p.err)
			}
		}
		p.delay = min(max(2*p.delay, firstRetry), maxRetry)
		p.next = time.Now().Add(p.delay)
	}
	t.due(p.next)
	return p.err
}

func (t *term) due(at time.Time) {
	if at.Before(t.again) {
		t.again = at
	}
}

func (t *term) pass(ctx context.Context, state *background.State) {
	var unreadable error
	for _, mirror := range t.mirrors {
		if mirror.Refused() {
			unreadable = fmt.Errorf("native policies cannot be read: %w", mirror.Err())
		} else if mirror.Contents() == nil {
			return
		}
	}
	p := &planner{Options: t.options, stored: state.Stored, compiled: state.Compiled, now: time.Now()}
	p.bypasses = bypass.OpenIn(state.Stored, p.now)
	for _, open := range p.bypasses {
		t.due(open.Closes)
	}
	outcomes, kept := map[string]found{}, map[string]bool{}
	var unproven []*record
	for _, o := range p.orders() {
		uid, outcome := kube.UID(o.source.Stored), Outcome{State: Generated}
		r, template := t.recordOf(o), Outcome{State: Generated}
		if o.template != nil {
			template = outcomes[kube.UID(o.template.source.Stored)].Outcome
		}
		switch err := errors.Join(o.refusal, unreadable); {
		case err != nil:
			outcome = Outcome{Failed, err.Error()}
		case template.State != Generated:
			outcome = Outcome{template.State, "its template's policy: " + template.Message}
		default:
			outcome = t.bringUp(ctx, o, r)
		}
		r.proven = r.proven && outcome.State == Generated
		if outcome.State == Generated && !r.proven {
			unproven, outcome = append(unproven, r), t.awaitingProof()
		}
		outcomes[uid], kept[uid] = found{outcome, kube.Generation(o.source.Stored)}, outcome.State != Failed || o.lasting
	}
	maps.DeleteFunc(t.records, func(uid string, _ *record) bool { return outcomes[uid].State == "" })
	t.publish(outcomes)
	if unreadable != nil {
		return
	}
	t.sweep(ctx, kept)
	if unproven != nil {
		_ = t.try(&t.proving, func() error { return t.prove(ctx, unproven) }) // The next pass reports it.
	}
}

func (t *term) recordOf(o *order) *record {
	uid, wanted := kube.UID(o.source.Stored), doc.Hash(doc.List(o.objects()))
	switch r := t.records[uid]; {
	case r == nil:
		t.records[uid] = &record{wanted: wanted, proven: o.source.Generated}
	case r.wanted != wanted:
		*r = record{wanted: wanted}
	}
	return t.records[uid]
}

func (t *term) awaitingProof() Outcome {
	if t.proving.err != nil {
		return Outcome{Waiting, t.proving.err.Error()}
	}
	return Outcome{Waiting, "kube-apiserver has not loaded it yet"}
}

// bringUp writes the first of an order's objects that is not stored as wanted. Its state is Generated if there is none.
func (t *term) bringUp(ctx context.Context, o *order, r *record) Outcome {
	for _, wanted := range o.objects() {
		stored := t.stored(wanted)
		switch err := mayReplace(stored, wanted); {
		case err != nil:
			return Outcome{Failed, err.Error()}
		case isAsWanted(stored, wanted):
			continue
		case wanted["kind"] == bindingKind && time.Now().Before(o.notBefore):
			t.due(o.notBefore)
			return Outcome{Waiting, "kube-apiserver may not know the kind of the parameters before " + o.notBefore.Format(time.RFC3339)}
		}
		// kube-apiserver will not change its mind about an expression.
		if apierrors.IsInvalid(r.err) || t.try(&r.pace, func() error { return t.write(ctx, stored, wanted) }) != nil {
			// A failure takes the order's objects away, which a busy kube-apiserver is no reason for.
			if !apierrors.IsInvalid(r.err) && !watch.IsRefusal(r.err) {
				return Outcome{Waiting, r.err.Error()}
			}
			return Outcome{Failed, r.err.Error()}
		}
		return Outcome{Waiting, "it is being written"}
	}
	return Outcome{State: Generated}
}
