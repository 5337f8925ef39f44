package journal

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

const (
	// Namespaced policies have slots apart, and each namespace a few of those, so that none can take them all.
	sharedSlots, tenantSlots, slotsPerTenant = 1024, 512, 64
	// slotWait is how long a request waits for the leader to free a slot.
	slotWait = 3 * time.Second
)

// Journal is one controller's. It implements [background.Witness] and [background.Summoner].
type Journal struct {
	loader    *trigger.Loader
	host      *background.Host
	listening atomic.Pointer[listening]
	replay    atomic.Pointer[replay]
	lost      prometheus.Counter
}

// listening is the rules that need requests, by the route on which they get them.
type listening struct {
	rules   *trigger.Rules
	byRoute map[registration.Route][]*policy.Rule
	indexes map[registration.Route]*engine.Snapshot
}

// New returns the journal of host's controller.
func New(host *background.Host) *Journal {
	j := &Journal{loader: &trigger.Loader{Host: host}, host: host}
	with, labels := promauto.With(j.host.Metrics), prometheus.Labels{"controller": string(j.host.Name)}
	j.lost = with.NewCounter(prometheus.CounterOpts{
		Name: "sanmon_pending_requests_lost_total", Help: "Requests that could not be kept, or whose work was given up.", ConstLabels: labels,
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sanmon_pending_requests", Help: "Requests that are kept for the leader to act on.", ConstLabels: labels}, func() float64 {
		if current := j.replay.Load(); current != nil {
			return float64(current.count.Load())
		}
		return 0
	})
	host.PublishQueueAge(func() time.Duration {
		if current := j.replay.Load(); current != nil {
			return max(current.queue.Age(), current.handler.Age())
		}
		return 0
	})
	return j
}

// Rules returns the controller's latest, or nil at first, and a channel that closes when there may be newer ones.
func (j *Journal) Rules() (*trigger.Rules, <-chan struct{}) {
	state, newer := j.host.State()
	if state == nil {
		return nil, newer
	}
	return j.loader.Of(state), newer
}

func (j *Journal) listen(state *background.State) *listening {
	rules := j.loader.Of(state)
	if last := j.listening.Load(); last != nil && last.rules == rules {
		return last
	}
	l := &listening{rules: rules, byRoute: map[registration.Route][]*policy.Rule{}, indexes: map[registration.Route]*engine.Snapshot{}}
	for _, rule := range rules.All {
		if !rule.OnAdmission || !rule.NeedsRequest {
			continue
		}
		route := registration.Route{Phase: webhook.Validate, OnFailure: policy.Fail}
		if rule.FailurePolicy == policy.Ignore || doc.Get[string](rule.Policy.Source.Object, "spec", "failurePolicy") == string(policy.Ignore) {
			route.OnFailure = policy.Ignore
		}
		indexed := *rule.Rule
		indexed.Scope.Operations, indexed.Evaluator = slices.Compact(slices.Sorted(slices.Values(rule.Operations))), candidate(rule.ID)
		l.byRoute[route] = append(l.byRoute[route], &indexed)
	}
	for route, listed := range l.byRoute {
		l.indexes[route] = engine.New(listed)
	}
	j.listening.Store(l)
	return l
}

// candidate makes an index answer with the IDs of the rules that may match.
type candidate string

func (c candidate) Evaluate(context.Context, *policy.Request) policy.Outcome {
	return policy.Outcome{Decision: policy.Skip, Message: string(c)}
}

// Summons implements [background.Summoner].
func (j *Journal) Summons(state *background.State, route registration.Route) []*policy.Rule {
	return j.listen(state).byRoute[route]
}

// NeedsWhole implements [background.Summoner].
func (j *Journal) NeedsWhole(state *background.State, route registration.Route, request *policy.Request) bool {
	index := j.listen(state).indexes[route]
	return index != nil && index.Fields(request, policy.Generate) == nil
}

// Hear implements [background.Witness].
func (j *Journal) Hear(ctx context.Context, state *background.State, route registration.Route, request *policy.Request, verdict *engine.Verdict) error {
	l := j.listen(state)
	if l.indexes[route] == nil || request.DryRun || verdict.Denied() {
		return nil
	}
	// The answer must not be late, or a webhook that fails open would lose its warnings.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	candidates := l.indexes[route].Run(ctx, request, policy.Generate).Results
	if len(candidates) == 0 || l.rules.Excluded(ctx, request) {
		return nil
	}
	byNamespace, withOld := map[string][]claim{}, false
	for _, result := range candidates {
		rule := l.rules.Find(result.Message)
		if rule == nil {
			return j.lose(errors.New(result.Message))
		}
		if found := j.decide(ctx, l.rules, rule, request); found != "" {
			namespace := rule.Policy.Namespace
			byNamespace[namespace] = append(byNamespace[namespace], claim{rule.ID, kube.UID(rule.Policy.Source.Object), found})
			withOld = withOld || rule.ReadsOld
		}
	}
	if len(byNamespace) > 0 && !leavesTrace(request) {
		// Another of Sanmon's webhooks may be denying it, and the cluster will not tell.
		var all engine.Verdict
		if err := state.Judges.All.Run(ctx, &all, request.WithObject(request.Object), webhook.Validate.Stages()...); err == nil && ctx.Err() == nil && all.Denied() {
			return nil
		}
	}
	for namespace, claims := range byNamespace {
		if err := j.store(ctx, namespace, newEntry(request, claims, withOld, j.host.Sign)); err != nil {
			return j.lose(err)
		}
	}
	return nil
}

func (j *Journal) lose(cause error) error {
	j.lost.Inc()
	return fmt.Errorf("the controller %s needs this request, which cannot be kept for it: %w", j.host.Name, cause)
}

// decide returns "" if rule has no use for request.
func (j *Journal) decide(ctx context.Context, rules *trigger.Rules, rule *trigger.Rule, request *policy.Request) finding {
	if !rule.SeesOwnWrites && names.WritesInBackground(names.User(j.host.Namespace, names.Account), request.User.Username) {
		return ""
	}
	switch outcome := rules.Evaluate(ctx, rule, trigger.Evaluation{Duty: policy.Decide, Request: request}); {
	case trigger.Applies(outcome):
		return applies
	case !trigger.Declines(outcome):
		return undecided
	case rule.Synchronize && request.Operation == policy.Update &&
		trigger.Applies(rules.Evaluate(ctx, rule, trigger.Evaluation{Duty: policy.Decide, Request: request.WithObject(request.OldObject)})):
		return withdrawn
	default:
		return ""
	}
}

// store puts an entry into a free slot of those for the policies of a namespace, or for the cluster's.
func (j *Journal) store(ctx context.Context, namespace string, e entry) error {
	spec, err := doc.From(e)
	if err != nil {
		return err
	}
	for started, attempt := time.Now(), 1; ; attempt++ {
		_, err := j.host.Clients.Dynamic.Resource(resource()).Namespace(j.host.Namespace).Create(ctx, &unstructured.Unstructured{Object: doc.Object{
			"apiVersion": resource().GroupVersion().String(), "kind": "PendingRequest", "spec": spec,
			"metadata": doc.Object{"name": fmt.Sprintf("%s-%d", j.host.Name, anySlot(namespace)), "labels": doc.Object{controllerLabel: string(j.host.Name)}},
		}}, metav1.CreateOptions{})
		switch {
		case !apierrors.IsAlreadyExists(err):
			return err
		case time.Since(started) > slotWait:
			return errors.New("too many requests are pending")
		case attempt > 4:
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func anySlot(namespace string) uint32 {
	if namespace == "" {
		return rand.Uint32N(sharedSlots)
	}
	first := fnv.New32a()
	first.Write([]byte(namespace))
	return sharedSlots + (first.Sum32()+rand.Uint32N(slotsPerTenant))%tenantSlots
}
