package handover

import (
	"cmp"
	"context"
	"maps"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/kube"
)

// passPause gathers a burst of changes into one pass.
const passPause = 20 * time.Millisecond

// State is how far an object's generation has come, in the words of Gatekeeper's status.
type State string

// The zero State is that of an object that asks for nothing.
const (
	Generated State = "generated"
	Waiting   State = "waiting"
	Failed    State = "error"
)

// Outcome is what an object's status says of its generation.
type Outcome struct {
	State   State
	Message string
}

// found is the outcome for one generation of an object.
type found struct {
	Outcome
	generation int64
}

// Controller keeps the generated policies and bindings as their sources want them.
type Controller struct {
	host    *background.Host
	options Options
	changed func()
	// outcomes are by UID, and nil until the first pass of a term.
	outcomes atomic.Pointer[map[string]found]
}

// New returns a controller that calls changed when some [Controller.Outcome] has.
func New(host *background.Host, options Options, changed func()) *Controller {
	return &Controller{host: host, options: options, changed: changed}
}

// Outcome returns that of an object. A nil Controller is one that is switched off.
func (c *Controller) Outcome(object *feed.Object) Outcome {
	var outcomes *map[string]found
	if c != nil {
		outcomes = c.outcomes.Load()
	}
	last, known := (*cmp.Or(outcomes, &map[string]found{}))[kube.UID(object.Stored)]
	switch {
	case c == nil && asks(object):
		return Outcome{Failed, "the controller " + string(names.VAP) + " is not among --controller"}
	case c != nil && outcomes == nil && object.Generated:
		// A new leader has no reason yet to take back what the last one found.
		return Outcome{State: Generated}
	case known && last.generation != kube.Generation(object.Stored), !known && asks(object):
		return Outcome{Waiting, "it is being written"}
	default:
		return last.Outcome
	}
}

// Lead implements [background.Controller].
func (c *Controller) Lead(ctx context.Context) {
	defer c.outcomes.Store(nil)
	var edited watch.Signal
	watching := c.host.Watching
	watching.Changed = edited.Notify
	t := &term{Controller: c, mirrors: map[string]*watch.Mirror{}, records: map[string]*record{}}
	for _, kind := range []string{policyKind, bindingKind} {
		t.mirrors[kind] = watch.Start(ctx, watch.Source{Resource: resourceOf(kind)}, watching)
	}
	for ctx.Err() == nil {
		changed := edited.Next()
		state, newer := c.host.State()
		// Exceptions and bypasses expire without any change.
		t.again = time.Now().Add(maxRetry)
		if state != nil {
			t.pass(ctx, state)
		}
		time.Sleep(passPause)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-newer:
		case <-time.After(time.Until(t.again)):
		}
	}
}

func (c *Controller) publish(outcomes map[string]found) {
	if earlier := c.outcomes.Swap(&outcomes); earlier == nil || !maps.Equal(*earlier, outcomes) {
		c.changed()
	}
}
