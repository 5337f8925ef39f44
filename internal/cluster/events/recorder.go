// Package events tells of results in Kubernetes Events, worded as Kyverno words them.
// An Event is a hint: it is dropped rather than let anything wait, or flood etcd.
package events

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/flowcontrol"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/report"
)

const (
	// A replica writes perSecond Events, after a first queueLength at once.
	perSecond, queueLength = 10, 200
	// One object gets objectBurst Events, and then one each objectPause.
	objectBurst, objectPause = 25, 10 * time.Second
	// repeatPause is how long the same Event is not written again.
	repeatPause = 10 * time.Minute
	remembered  = 2048
	// The API refuses a longer note or instance.
	maxNote, maxInstance = 1024, 128
	writeLimit           = 10 * time.Second
)

// Event is something that happened to Regarding. Related may be empty.
type Event struct {
	Source             Source
	Reason             Reason
	Action             Action
	Regarding, Related report.Resource
	Message            string
}

// Options are those of a [Recorder].
type Options struct {
	Client dynamic.Interface
	// Loaded returns the stored policies and Kyverno's settings.
	Loaded  func() (*feed.Snapshot, *kyvernoconfig.Config)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Recorder writes Events. Its methods never wait.
type Recorder struct {
	Options
	queue    chan Event
	written  *lru.Cache[Event, time.Time]
	budgets  *lru.Cache[report.Resource, flowcontrol.PassiveRateLimiter]
	outcomes *prometheus.CounterVec
}

// New returns a recorder that writes nothing until it is run.
func New(options Options) *Recorder {
	r := &Recorder{Options: options, queue: make(chan Event, queueLength)}
	r.written, _ = lru.New[Event, time.Time](remembered) // Only a size below 1 is an error.
	r.budgets, _ = lru.New[report.Resource, flowcontrol.PassiveRateLimiter](remembered)
	r.outcomes = promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sanmon_events_total", Help: "Events that were written, or that were dropped as repeated, limited or failed.",
	}, []string{"outcome"})
	return r
}

// Emit queues an event, unless it is a repeat, is over a limit, or tells of a success that nobody asked to hear of.
func (r *Recorder) Emit(event Event) {
	if event.Regarding.Name == "" || event.Reason == PolicyApplied && !r.tellsOfSuccess(event.Action) {
		return
	}
	event.Message = report.Shorten(event.Message, maxNote)
	if at, known := r.written.Get(event); known && time.Since(at) < repeatPause {
		r.outcomes.WithLabelValues("repeated").Inc()
		return
	}
	// A scan leaves half of the queue to what someone may be waiting for.
	crowded := (event.Source == Scan || event.Source == Audit) && len(r.queue) >= queueLength/2
	event = detached(event)
	if !crowded && r.budgetOf(event.Regarding).TryAccept() {
		select {
		case r.queue <- event:
			r.written.Add(event, time.Now())
			return
		default:
		}
	}
	r.outcomes.WithLabelValues("limited").Inc()
}

// detached copies texts that may be parts of a whole request or page.
func detached(event Event) Event {
	event.Regarding, event.Related, event.Message = event.Regarding.Clone(), event.Related.Clone(), strings.Clone(event.Message)
	return event
}

func (r *Recorder) tellsOfSuccess(action Action) bool {
	_, config := r.Loaded()
	return config.TellsOfSuccess(string(action))
}

func (r *Recorder) budgetOf(object report.Resource) flowcontrol.PassiveRateLimiter {
	budget, known := r.budgets.Get(object)
	if !known {
		budget = flowcontrol.NewTokenBucketPassiveRateLimiter(float32(1/objectPause.Seconds()), objectBurst)
		r.budgets.Add(object, budget)
	}
	return budget
}

// Run writes what is queued until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	host, _ := os.Hostname() // The source alone will do as an instance.
	pace := flowcontrol.NewTokenBucketRateLimiter(perSecond, queueLength)
	for failing := false; pace.Wait(ctx) == nil; {
		select {
		case <-ctx.Done():
		case event := <-r.queue:
			err := r.write(ctx, event, host)
			outcome := "written"
			if err != nil {
				outcome = "failed"
			}
			r.outcomes.WithLabelValues(outcome).Inc()
			if err != nil && !failing && ctx.Err() == nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				r.Log.Warn("cannot write Events", "error", err)
			}
			failing = err != nil
		}
	}
}

func (r *Recorder) write(ctx context.Context, event Event, host string) error {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	now, namespace := metav1.NowMicro(), cmp.Or(event.Regarding.Namespace, metav1.NamespaceDefault)
	name := fmt.Sprintf("%s.%x", event.Regarding.Name, now.UnixNano())
	if validation.IsDNS1123Subdomain(name) != nil {
		name = fmt.Sprintf("%s.%x", strings.ToLower(event.Regarding.Kind), now.UnixNano())
	}
	resource := schema.GroupVersionResource{Group: "events.k8s.io", Version: "v1", Resource: "events"}
	object := doc.Object{
		"apiVersion": resource.GroupVersion().String(), "kind": "Event", "metadata": doc.Object{"name": name}, "eventTime": now,
		"reportingController": event.Source, "reportingInstance": report.Shorten(string(event.Source)+"-"+host, maxInstance),
		"type": corev1.EventTypeWarning, "reason": event.Reason, "action": event.Action, "regarding": event.Regarding, "note": event.Message,
	}
	if event.Reason == PolicyApplied || event.Reason == PolicySkipped {
		object["type"] = corev1.EventTypeNormal
	}
	if event.Related.Kind != "" {
		object["related"] = event.Related
	}
	_, err := r.Client.Resource(resource).Namespace(namespace).Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	return err
}
