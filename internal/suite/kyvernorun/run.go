// Package kyvernorun decides objects the way Kyverno's command line does: policy by
// policy, in the order of their files, with files in place of a cluster.
package kyvernorun

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// Policies is a compiled set.
type Policies struct {
	// All lists the policies that compiled, in the order of their sources.
	All      []*policy.Policy
	Warnings []policy.Diagnostic
	steps    []step
}

// step is the rules of one policy in one stage.
type step struct {
	phase
	policy   *policy.Policy
	rules    []*policy.Rule
	snapshot *engine.Snapshot
	// alwaysListed is [Response.Listed] for a resource that no rule matches.
	alwaysListed bool
}

type phase struct {
	executor policy.Executor
	stage    policy.Stage
	images   imagePhase
}

// phases is the order in which Kyverno's command line runs the families.
func phases() []phase {
	return []phase{
		{policy.Kyverno, policy.Mutate, noImages}, {policy.Kyverno, policy.Mutate, verifying}, {policy.Kyverno, policy.Validate, noImages},
		{policy.MAP, policy.Mutate, noImages}, {policy.KyvernoCEL, policy.Mutate, noImages}, {policy.KyvernoCEL, policy.Validate, noImages},
		{policy.KyvernoCEL, policy.Generate, noImages}, {policy.Kyverno, policy.Generate, noImages}, {policy.VAP, policy.Validate, noImages},
		{policy.KyvernoCEL, policy.Validate, verifying}, {policy.KyvernoCEL, policy.Validate, requiring},
		{policy.KyvernoCEL, policy.Cleanup, noImages}, {policy.Kyverno, policy.Cleanup, noImages},
	}
}

// Compile loads policies and their exceptions. Trace may be nil. Beside an error it returns the policies that are sound.
func Compile(sources []*policy.Source, trace *policy.Trace) (*Policies, error) {
	// A loader that was used before would return rules that point to the sources of that time.
	loader := load.Standard(load.Options{Unbound: true})
	loader.Lenient, loader.Trace = true, trace
	set, err := loader.Load(sources)
	compiled, errs := &Policies{Warnings: set.Warnings}, []error{err}
	for _, source := range set.Inventory {
		compiled.Warnings = append(compiled.Warnings, policy.Diagnostic{
			Location: source.Location, Message: kube.KindOf(source.Object).Kind + " is not a policy and is left out", Warning: true,
		})
	}
	rulesOf := map[*policy.Source][]*policy.Rule{}
	for _, rule := range set.Rules {
		rulesOf[rule.Policy.Source] = append(rulesOf[rule.Policy.Source], rule)
	}
	for _, source := range sources {
		rules := rulesOf[source]
		if len(rules) == 0 {
			continue
		}
		if !slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return slices.Contains(phases(), phaseOf(rule)) }) {
			errs = append(errs, policy.Diagnostic{Location: source.Location, Message: "Kyverno does not run a " + rules[0].Policy.Kind + "; use sanmon check"})
			continue
		}
		compiled.add(rules)
	}
	order := phases()
	slices.SortStableFunc(compiled.steps, func(a, b step) int { return slices.Index(order, a.phase) - slices.Index(order, b.phase) })
	return compiled, errors.Join(errs...)
}

func (p *Policies) add(rules []*policy.Rule) {
	p.All = append(p.All, rules[0].Policy)
	for _, at := range phases() {
		own := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return at != phaseOf(rule) })
		if len(own) > 0 {
			p.steps = append(p.steps, step{phase: at, policy: own[0].Policy, rules: own, snapshot: engine.New(own), alwaysListed: listsMismatch(own)})
		}
	}
}

// Rules returns the compiled rules of one of [Policies.All].
func (p *Policies) Rules(of *policy.Policy) []*policy.Rule {
	var rules []*policy.Rule
	for _, s := range p.steps {
		if s.policy.Source == of.Source {
			rules = append(rules, s.rules...)
		}
	}
	return rules
}

// Runner decides resources. It is safe for concurrent use.
type Runner struct {
	steps  []step
	inputs *kyvernofile.Inputs
	worlds worlds
}

// Runner returns a runner of the policies in a setup.
func (p *Policies) Runner(setup *Setup) *Runner {
	return &Runner{steps: p.steps, inputs: setup.Inputs, worlds: setup.worlds()}
}

// Resource runs every policy on object. Each sees the mutations before it. An empty
// operation is the one that the values ask for, or CREATE.
func (r *Runner) Resource(ctx context.Context, object doc.Object, operation policy.Operation) []Response {
	ctx = r.inputs.Attach(ctx, operation)
	responses, original := make([]Response, 0, len(r.steps)), object
	var request *policy.Request
	for i := range r.steps {
		s := &r.steps[i]
		if s.stage == policy.Cleanup || isImagePolicy(s.policy) {
			object = original
		}
		// Image policies share a request, in which each finds what the others have verified.
		if i == 0 || !isImagePolicy(s.policy) || !isImagePolicy(r.steps[i-1].policy) {
			request = r.request(s, object, operation)
		}
		response := s.run(ctx, request)
		if s.stage == policy.Mutate {
			object = response.Patched
		}
		responses = append(responses, response)
	}
	showLastMutation(responses)
	return responses
}

// showLastMutation gives each MutatingPolicy the object that all of them made together.
func showLastMutation(responses []Response) {
	var last doc.Object
	for i, response := range slices.Backward(responses) {
		if response.Executor == policy.KyvernoCEL && response.Stage == policy.Mutate {
			if last == nil {
				last = response.Patched
			}
			responses[i].Patched = last
		}
	}
}

// Payload runs the policies that can decide a document which is no Kubernetes object.
func (r *Runner) Payload(ctx context.Context, payload doc.Object) []Response {
	ctx = r.inputs.Attach(ctx, "")
	var responses []Response
	for i := range r.steps {
		if s := &r.steps[i]; s.executor == policy.KyvernoCEL {
			request := kyvernocel.NewPayloadRequest(r.worlds.cel, payload)
			request.Origin = policy.KyvernoCLI
			responses = append(responses, s.run(ctx, request))
		}
	}
	return responses
}

func (r *Runner) request(s *step, object doc.Object, operation policy.Operation) *policy.Request {
	world, chosen := r.worlds.cel, r.inputs.Values.Operation("", "")
	switch s.executor {
	case policy.Kyverno:
		world = r.worlds.classic
		chosen = cmp.Or(policy.Operation(doc.Get[string](r.inputs.Set, kyvernofile.OperationKey)), r.inputs.Values.Operation(s.policy.Name, kube.Name(object)))
		if s.stage == policy.Generate && hasTargets(s.policy) {
			world = r.worlds.targets
		} else if s.stage == policy.Generate {
			world = r.worlds.generate
		}
	case policy.VAP, policy.MAP:
		world, operation = r.worlds.native, policy.Create
	}
	operation = cmp.Or(operation, chosen)
	if operation != policy.Update && operation != policy.Delete || s.stage == policy.Cleanup {
		operation = policy.Create
	}
	request := policy.NewRequest(world, operation, object)
	// Unlike kube-apiserver, Kyverno's command line does not put a Namespace in itself.
	request.Origin, request.Namespace = policy.KyvernoCLI, kube.Namespace(object)
	if operation == policy.Update {
		request.OldObject = object
	}
	r.inputs.Shape(request)
	if parent, _, ok := r.inputs.Values.ParentOf(request.Kind); ok && s.executor != policy.Kyverno {
		// The other families take a subresource for its parent.
		request.Kind, request.RequestKind, request.SubResource, request.RequestSubResource = parent, parent, "", ""
	}
	return request
}

// hasTargets reports whether a policy with rules in the generate stage mutates objects other than the request's own.
func hasTargets(p *policy.Policy) bool {
	return strings.HasSuffix(p.Kind, "MutatingPolicy") || slices.ContainsFunc(doc.Get[[]any](p.Source.Object, "spec", "rules"), func(rule any) bool {
		return len(doc.Get[[]any](rule, "mutate", "targets")) > 0
	})
}

func (s *step) run(ctx context.Context, request *policy.Request) Response {
	verdict := s.snapshot.Run(ctx, request, s.stage)
	response := Response{Policy: s.policy, Executor: s.executor, Stage: s.stage, Resource: request.Subject(), Patched: verdict.Object, alwaysListed: s.alwaysListed}
	response.VerifiesImages = isVerifyImages(s.rules[0])
	if response.Patched == nil {
		response.Patched = response.Resource
	}
	results := verdict.Results
	if len(results) > 1 && (s.executor == policy.VAP || s.executor == policy.MAP) {
		results = []policy.Result{decisive(results)}
	}
	for _, result := range results {
		response.Answers = append(response.Answers, answersOf(result)...)
	}
	return response
}

// decisive picks the one result that stands for all bindings of a native policy. Kyverno
// reports the last, which would hide the denial of an earlier one.
func decisive(results []policy.Result) policy.Result {
	for _, result := range slices.Backward(results) {
		if result.Decision == policy.Violation || result.Decision == policy.Error {
			return result
		}
	}
	return results[len(results)-1]
}
