package contract

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	requestTimeout = 30 * time.Second
	// latencyRuns is odd, so that the runs have a median.
	latencyRuns = 21
)

// trial is an implementation that is set up for one case.
type trial struct {
	checker check.Checker
	inputs  kyvernofile.Inputs
	fixture *policy.Source
}

func (impl *implementation) setUp(s *scenario, fault Fault) (t *trial, err error) {
	t = &trial{inputs: impl.inputs, fixture: s.fixture}
	rules, objects := impl.rules, slices.Concat(impl.objects, s.inventory)
	if fault == MissingParameter {
		rules, err = impl.rulesWith(nil)
		objects, t.inputs.Values = slices.DeleteFunc(objects, impl.holdsParameters()), withoutVariables(t.inputs.Values)
	} else if s.Parameters != nil {
		rules, err = impl.rulesWith(s.Parameters)
	}
	switch fault {
	case ExpressionError:
		rules = breakRules(rules, expressionFailure)
	case EvaluatorUnavailable:
		rules = breakRules(rules, impl.outage)
	}

	types := kube.NewTypes(append(slices.Concat(impl.objects, s.inventory), s.subject())...)
	if s.Defaults {
		for i, object := range objects {
			// As in check, inventory that no cluster would hold stays as written.
			if stored, _, err := defaults.Normalize(object, types); err == nil {
				objects[i] = stored
			}
		}
	}
	t.checker = check.Checker{
		Snapshot: engine.New(slices.Concat(rules, impl.expansions)), Timeout: requestTimeout,
		Requests: s.requests(impl.world(types, objects), t.inputs.Shape),
	}
	return t, err
}

func (impl *implementation) world(types *kube.Types, objects []doc.Object) *policy.World {
	store := inventory.NewIn("default", types, objects)
	store.OnLookUp = func(kind schema.GroupVersionKind, namespace, name string) {
		impl.lookedUp[identity{kind.GroupKind().String(), cmp.Or(namespace, "default"), name}] = true
	}
	world := store.World()
	world.Globals = globalcontext.New(world)
	image.Connect(world, impl.registries)
	return world
}

// withoutVariables keeps of a values file only what it says of the request and the cluster.
func withoutVariables(values kyvernofile.Values) kyvernofile.Values {
	values.Policies, values.Global = nil, maps.Clone(values.Global)
	maps.DeleteFunc(values.Global, func(name string, _ any) bool { return !isAboutRequest(name) })
	return values
}

// answer is all that an implementation said of a request.
type answer struct {
	// Record is that of the rule whose decision weighs most.
	report.Record
	// messages are those of all rules that came to that decision.
	messages []string
	warnings []policy.Diagnostic
}

func (t *trial) decide(ctx context.Context) (answer, error) {
	checked, err := t.checker.Run(t.inputs.Attach(ctx, ""), []check.Input{{Source: t.fixture}})
	records := checked[0].Records
	if len(records) == 0 {
		return answer{Record: report.Record{Decision: policy.Skip, Message: "no rule matched"}, warnings: checked[0].Warnings}, err
	}
	// A violation outweighs an error, since it stands whatever the rule that failed would have said.
	weights := []policy.Decision{policy.Skip, policy.Allow, policy.Error, policy.Violation}
	a := answer{warnings: checked[0].Warnings, Record: slices.MaxFunc(records, func(a, b report.Record) int {
		return slices.Index(weights, a.Decision) - slices.Index(weights, b.Decision)
	})}
	for _, record := range records {
		a.Blocks = a.Blocks || record.Blocks
		if record.Decision == a.Decision {
			a.messages = append(a.messages, record.Message)
			for _, finding := range record.Findings {
				a.messages = append(a.messages, finding.Message)
			}
		}
	}
	return a, err
}

// latency returns the median time that the rules take, which a busy machine disturbs less than the mean.
func (t *trial) latency(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(t.inputs.Attach(ctx, ""), requestTimeout)
	defer cancel()
	request := t.checker.Requests.For(t.fixture, &policy.Build{})
	times := make([]time.Duration, 0, latencyRuns)
	for len(times) == 0 || len(times) < latencyRuns && ctx.Err() == nil {
		start := time.Now()
		t.checker.Snapshot.Run(ctx, request.WithObject(request.Object))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// decide runs a case, with its fault.
func (impl *implementation) decide(ctx context.Context, s *scenario, timed bool) (answer, error) {
	t, err := impl.setUp(s, NoFault)
	if err != nil {
		return answer{}, err
	}
	sound, err := t.decide(ctx)
	if err == nil && timed {
		if took := t.latency(ctx); took > impl.slowest.took {
			impl.slowest.name, impl.slowest.took = s.Name, took
		}
	}
	if err != nil || s.Fault == NoFault {
		return sound, err
	}
	if t, err = impl.setUp(s, s.Fault); err != nil {
		return answer{}, err
	}
	broken, err := t.decide(ctx)
	// Most engines know only that an expression failed. That it does not with its parameters tells why.
	if s.Fault == MissingParameter && broken.Decision == policy.Error && sound.Decision != policy.Error {
		broken.Reason = policy.ParameterMissing
	}
	return broken, err
}
