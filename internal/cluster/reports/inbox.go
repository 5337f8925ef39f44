package reports

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// maxWaiting bounds the memory of a replica whose leader is away.
	maxWaiting = 10000
	// Each try waits twice as long as the last. Together they outlast a change of leader.
	firstPause, tries = 250 * time.Millisecond, 9
	// looks is how often an admitted object is looked for. Later webhooks may be slow, or deny it.
	looks = 5
	// clockSkew is how much kube-apiserver's clock may be behind.
	clockSkew = 5 * time.Second
)

// Inbox takes the results that no scan could find again, on any replica, and brings them to
// the leader's [Store]. Its methods never wait, and those of the nil Inbox do nothing.
type Inbox struct {
	clients *connect.Clients
	courier *Courier
	log     *slog.Logger
	dropped prometheus.Counter

	store   atomic.Pointer[Store]
	due     chan *delivery
	waiting atomic.Int64
	failing atomic.Bool
}

// parcel is results about one object. Replicas send it to the leader as JSON.
type parcel struct {
	Object  report.Resource `json:"object"`
	Results []Result        `json:"results"`
}

type delivery struct {
	// encoded is a parcel. Unlike that, it keeps no request alive.
	encoded []byte
	// admitted is set until the request is known to have been stored.
	admitted *admitted
	tries    int
}

type admitted struct {
	resource schema.GroupVersionResource
	// replaces is the version that an UPDATE started from.
	replaces uint64
	creates  bool
	at       time.Time
}

// NewInbox returns an inbox that delivers nothing until it is run.
func NewInbox(clients *connect.Clients, courier *Courier, metrics prometheus.Registerer, log *slog.Logger) *Inbox {
	return &Inbox{
		clients: clients, courier: courier, log: log, due: make(chan *delivery, maxWaiting),
		dropped: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "sanmon_report_results_dropped_total", Help: "Requests and triggers whose results never reached their report.",
		}),
	}
}

// Lead delivers to store, and no longer to another replica, until that is set to nil.
func (in *Inbox) Lead(store *Store) { in.store.Store(store) }

// Add reports what a controller has done because of trigger, which is a stored object.
// As in Kyverno, what a MutatingPolicy has changed goes to the report of each target instead.
func (in *Inbox) Add(trigger doc.Object, result policy.Result) {
	if in == nil {
		return
	}
	objects := []doc.Object{trigger}
	if result.Rule.Executor == policy.KyvernoCEL && result.Decision == policy.Allow && len(result.Targets) > 0 {
		objects = nil
		for _, target := range result.Targets {
			// A Scale has its parent's UID, but cannot own a report.
			if target.Subresource == "" || target.Subresource == "status" {
				objects = append(objects, target.Before)
			}
		}
		result.Targets = nil
	}
	for _, stored := range objects {
		if object := report.ResourceOf(stored); object.UID != "" {
			in.accept(object, []*policy.Result{&result}, nil)
		}
	}
}

// Admitted reports what a webhook has decided, once the request proves to have been stored.
func (in *Inbox) Admitted(request *policy.Request, results []policy.Result) {
	if in == nil || request.DryRun || request.Name == "" || request.Operation != policy.Create && request.Operation != policy.Update ||
		request.Operation == policy.Create && request.SubResource != "" {
		return
	}
	var unscanned []*policy.Result
	for i := range results {
		if results[i].Blocks() {
			return
		}
		if !IsScanned(results[i].Rule) {
			unscanned = append(unscanned, &results[i])
		}
	}
	if unscanned != nil {
		in.accept(report.SubjectOf(request), unscanned, &admitted{request.Resource, watch.VersionOf(request.OldObject), request.Operation == policy.Create, time.Now()})
	}
}

// IsScanned reports whether the leader finds rule's results by itself.
func IsScanned(rule *policy.Rule) bool {
	operations := rule.Scope.Operations
	return rule.Executor.Family() == policy.GatekeeperFamily || rule.Policy.Scans && !rule.Reads.User &&
		(rule.Stage == policy.Validate || rule.Stage == policy.Mutate && rule.Executor == policy.KyvernoCEL) &&
		(len(operations) == 0 || slices.Contains(operations, policy.Create))
}

func (in *Inbox) accept(object report.Resource, found []*policy.Result, request *admitted) {
	p := parcel{Object: object}
	for _, result := range found {
		if r, reported := resultOf(result); reported {
			r.Timestamp = stampOf(time.Now())
			p.Results = append(p.Results, r)
		}
	}
	if p.Results == nil || !reportable(object) {
		return
	}
	if in.waiting.Add(1) > maxWaiting {
		in.drop(errors.New("too many are waiting"))
		return
	}
	encoded, _ := json.Marshal(p) // Strings and numbers always encode.
	in.schedule(&delivery{encoded: encoded, admitted: request})
}

func (in *Inbox) schedule(d *delivery) {
	time.AfterFunc(firstPause<<d.tries, func() { in.due <- d })
}

func (in *Inbox) drop(cause error) {
	in.waiting.Add(-1)
	in.dropped.Inc()
	if !in.failing.Swap(true) {
		in.log.Warn("results are missing from reports", "error", cause)
	}
}

// Run delivers until ctx ends.
func (in *Inbox) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range Writers {
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case d := <-in.due:
					in.try(ctx, d)
				}
			}
		})
	}
	workers.Wait()
}

var errNotStored = errors.New("the request was not stored")

func (in *Inbox) try(ctx context.Context, d *delivery) {
	err := in.deliver(ctx, d)
	switch d.tries++; {
	case err == nil:
		in.failing.Store(false)
		in.waiting.Add(-1)
	case errors.Is(err, errNotStored) && d.tries >= looks:
		in.waiting.Add(-1)
	case d.tries >= tries, d.admitted != nil && watch.IsRefusal(err):
		in.drop(err)
	default:
		in.schedule(d)
	}
}

func (in *Inbox) deliver(ctx context.Context, d *delivery) error {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	var p parcel
	if err := json.Unmarshal(d.encoded, &p); err != nil {
		return err
	}
	if d.admitted != nil {
		stored, err := in.clients.Get(ctx, d.admitted.resource, p.Object.Namespace, p.Object.Name)
		if err != nil {
			return err
		}
		if !d.admitted.led(p.Object, stored) {
			return errNotStored
		}
		p.Object, d.admitted = report.ResourceOf(stored), nil
		d.encoded, _ = json.Marshal(p) // It has been encoded before.
	}
	if store := in.store.Load(); store != nil {
		return store.keep(ctx, p.Object, p.Results)
	}
	return in.courier.send(ctx, d.encoded)
}

// led reports whether stored, which may be nil, can have come of the request about object.
func (a *admitted) led(object report.Resource, stored doc.Object) bool {
	switch {
	case stored == nil || object.UID != "" && object.UID != kube.UID(stored):
		return false
	case !a.creates:
		return a.replaces == 0 || watch.VersionOf(stored) != a.replaces
	default:
		// A new object has no UID yet while it is being mutated.
		return object.UID != "" || kube.Created(stored).After(a.at.Add(-clockSkew))
	}
}
