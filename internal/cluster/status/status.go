// Package status tells the owners of policies whether these are enforced, each in its
// own product's words, and defines the kind of each ConstraintTemplate.
package status

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/handover"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// maxMessage is well within what a condition's message may hold.
	maxMessage = 4096
	// loadLimit keeps one slow dependency from holding up every other status.
	loadLimit = time.Second
)

// Facts are what statuses are made from.
type Facts struct {
	Stored   *feed.Snapshot
	Compiled *catalog.Catalog
	// Enforced reports whether every call for an object's requests is now answered with it.
	Enforced func(*feed.Object) bool
	// Obstacle, if set, is why the rest are not.
	Obstacle error
	// Generation tells of the native policy that an object asks for.
	Generation func(*feed.Object) handover.Outcome
}

// Writer writes statuses. Only the leader uses it, for one term.
type Writer struct {
	Clients *connect.Clients
	Cluster *live.Cluster
	Globals policy.Globals
	Exempt  coverage.Exempt
	// Scans says that the controller scan runs.
	Scans bool

	// adopted holds the templates whose foreign definition was replaced, so that two products never fight over one.
	adopted map[doc.Digest]bool
	// scannable holds what was found out about the permissions that policies need to be scanned.
	scannable map[doc.Digest]scannable
}

// pass is one look at every object.
type pass struct {
	*Writer
	Facts
	rules   map[string][]*policy.Rule
	allowed map[permission]bool
	// unsettled says that some status may change without any policy changing.
	unsettled bool
}

// Write brings every status up to date. It reports whether to call it again even if no policy changes.
func (w *Writer) Write(ctx context.Context, facts Facts) (again bool, err error) {
	p := &pass{Writer: w, Facts: facts, rules: facts.Compiled.RulesByKey(), allowed: map[permission]bool{}}
	for _, object := range facts.Stored.Objects {
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		shape := shapeOf(object)
		if shape == nil {
			continue
		}
		fault, known := p.fault(ctx, object)
		if !known {
			continue
		}
		if status := shape(ctx, p, object, clipped(fault)); !holds(object.Stored["status"], status) {
			err = errors.Join(err, object.PatchStatus(ctx, w.Clients, status))
		}
	}
	maps.DeleteFunc(w.scannable, func(_ doc.Digest, known scannable) bool { return time.Now().After(known.until) })
	return p.unsettled, err
}

func clipped(message string) string { return report.Shorten(message, maxMessage) }

// fault says why object is not enforced, or "" if it is. While neither is known its status stays as it is.
func (p *pass) fault(ctx context.Context, object *feed.Object) (fault string, known bool) {
	if faults := p.Compiled.Faults[object.Key]; faults != nil {
		return strings.Join(faults, "; "), true
	}
	if reason := p.hidden(object); reason != "" {
		return reason, true
	}
	if object.Kind.Group == feed.TemplateGroup {
		served, err := p.define(ctx, object)
		if err != nil {
			p.unsettled = true
			return "its kind cannot be defined: " + err.Error(), true
		} else if !served {
			return "", false
		}
	}
	if !p.Enforced(object) {
		// A new leader has confirmed nothing yet, which is no reason to take back what the last one found.
		if p.Obstacle == nil || observedGeneration(object) == kube.Generation(object.Stored) {
			return "", false
		}
		return "not enforced yet: " + p.Obstacle.Error(), true
	}
	if err := p.dependencies(ctx, object); err != nil {
		p.unsettled = true
		return err.Error(), true
	}
	return "", true
}

// hidden says why none of an object's rules is ever sent a request, or returns "".
func (p *pass) hidden(object *feed.Object) (reason string) {
	for _, rule := range p.rules[object.Key] {
		if reason = p.Exempt.Hides(rule, p.Stored.Types); reason == "" {
			break
		}
	}
	return reason
}

func (p *pass) dependencies(ctx context.Context, object *feed.Object) error {
	ctx, cancel := context.WithTimeout(ctx, loadLimit)
	defer cancel()
	if object.Kind == globalcontext.Kind().GroupKind() {
		_, err := p.Globals.Get(ctx, kube.Name(object.Stored), "")
		return err
	}
	if rules := p.rules[object.Key]; len(rules) > 0 && live.ReadsInventory(rules[0]) {
		return p.Cluster.AwaitInventory(ctx)
	}
	return nil
}

// holds reports whether a status already has the fields of a merge patch.
func holds(stored any, patch doc.Object) bool {
	for key, wanted := range patch {
		current, _ := doc.Lookup(stored, key)
		if nested, ok := wanted.(doc.Object); ok && !holds(current, nested) || !ok && !doc.Equal(current, wanted) {
			return false
		}
	}
	return true
}

func observedGeneration(object *feed.Object) int64 {
	status := object.Stored["status"]
	return max(doc.Get[int64](status, "conditions", "0", "observedGeneration"), doc.Get[int64](status, "byPod", "0", "observedGeneration"),
		doc.Get[int64](status, "conditionStatus", "conditions", "0", "observedGeneration"))
}
