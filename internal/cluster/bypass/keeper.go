package bypass

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// settle lets the requests that were admitted at the last moment reach storage before the scan.
const settle = 5 * time.Second

// The values of status.phase.
const (
	phaseOpen    = "Open"
	phaseScanned = "Scanned"
	phaseInvalid = "Invalid"
)

// Keeper takes each Bypass from open to scanned. Only the leader uses it.
type Keeper struct {
	Clients *connect.Clients
	Exempt  coverage.Exempt
	Log     *slog.Logger
	// Found hears of each violation that a scan finds.
	Found func(bypass string, result *policy.Result, resource report.Resource)
}

// Reconcile does what is due, and returns when more will be, or the zero time. A bypass
// is reported open once honoured says that every replica knows of it.
func (k *Keeper) Reconcile(ctx context.Context, stored *feed.Snapshot, policies Policies, honoured func(*feed.Object) bool) (next time.Time, err error) {
	for _, object := range stored.Of(names.Group, "Bypass") {
		phase := doc.Get[string](object.Stored, "status", "phase")
		switch b, invalid := Parse(object.Stored); {
		case phase == phaseScanned || phase == phaseInvalid:
			err = errors.Join(err, k.release(ctx, object))
		case invalid != nil:
			err = errors.Join(err, object.PatchStatus(ctx, k.Clients, doc.Object{"phase": phaseInvalid, "message": invalid.Error()}))
		case time.Since(b.Closes) >= settle:
			err = errors.Join(err, k.scan(ctx, object, b, policies))
		default:
			if due := b.Closes.Add(settle); next.IsZero() || due.Before(next) {
				next = due
			}
			if phase == "" && honoured(object) {
				err = errors.Join(err, object.PatchStatus(ctx, k.Clients, doc.Object{"phase": phaseOpen, "expires": b.Closes.UTC().Format(time.RFC3339)}))
			}
		}
	}
	return next, err
}

func (k *Keeper) scan(ctx context.Context, object *feed.Object, b *Bypass, policies Policies) error {
	// The cache may not show yet that the last pass has scanned it.
	current, err := k.Clients.Get(ctx, object.Resource, "", b.Name)
	if err != nil || current == nil || doc.Get[string](current, "status", "phase") == phaseScanned {
		return err
	}
	s := &scanner{Bypass: b, clients: k.Clients, exempt: k.Exempt, policies: policies, found: func(result *policy.Result, resource report.Resource) {
		k.Log.Warn("the scan after a bypass found a violation", "bypass", b.Name, "resource", resource.String(), "policy", result.Rule.Policy.ID, "message", result.Message)
		k.Found(b.Name, result, resource)
	}}
	if err := s.run(ctx); err != nil {
		return err
	}
	k.Log.Warn("a bypass has closed and was scanned", "bypass", b.Name, "openedBy", b.OpenedBy,
		"objects", s.result.Objects, "violations", s.result.Violations, "unread", s.result.Unread)
	return object.PatchStatus(ctx, k.Clients, doc.Object{"phase": phaseScanned, "expires": b.Closes.UTC().Format(time.RFC3339), "scan": s.result})
}

func (k *Keeper) release(ctx context.Context, object *feed.Object) error {
	finalizers := doc.Get[[]any](object.Stored, "metadata", "finalizers")
	if i := slices.Index(finalizers, finalizer); i >= 0 {
		return object.Patch(ctx, k.Clients, doc.Object{"metadata": doc.Object{"finalizers": slices.Delete(slices.Clone(finalizers), i, i+1)}})
	}
	return nil
}
