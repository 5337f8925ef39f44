package handover

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/native"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// Backstop is the webhook's part. It is for one goroutine.
type Backstop struct {
	options Options
	loader  *load.Loader
}

// NewBackstop returns one that agrees with a [Controller] of the same options.
func NewBackstop(options Options) *Backstop {
	return &Backstop{options: options, loader: load.New(native.New())}
}

// Rules returns those that run on admission, with each that kube-apiserver enforces put behind it. A nil Backstop changes none.
func (b *Backstop) Rules(stored *feed.Snapshot, compiled *catalog.Catalog) []*policy.Rule {
	if b == nil || !slices.ContainsFunc(stored.Objects, func(object *feed.Object) bool { return object.Generated }) {
		return compiled.Rules
	}
	// Bypasses are left out, so that the webhook still tells of what they admit.
	p := &planner{Options: b.options, stored: stored, compiled: compiled, now: time.Now()}
	actions := map[string][]admissionv1.ValidationAction{}
	var sources []*policy.Source
	for _, o := range p.orders() {
		if !o.source.Generated || o.binding == nil {
			continue
		}
		// A template's CEL means the same to both. A Kyverno policy's does not quite, and the generated one is what holds.
		actions[o.source.Key] = o.binding.Spec.ValidationActions
		if o.policy != nil {
			for _, object := range o.objects() {
				sources = append(sources, &policy.Source{Object: object, Location: policy.Location{File: o.source.Key}})
			}
		}
	}
	set, _ := b.loader.Load(sources) // What does not compile here stays with the webhook.
	twins := map[string]*policy.Rule{}
	for _, twin := range set.Rules {
		twins[catalog.KeyOf(twin)] = twin
	}
	rules := slices.Clone(compiled.Rules)
	for i, rule := range rules {
		key, twin := catalog.KeyOf(rule), rule
		if rule.Executor.Family() == policy.KyvernoFamily {
			twin = twins[key]
		}
		if twin != nil && actions[key] != nil && !strings.HasPrefix(rule.Name, spec.AutogenPrefix) {
			rules[i] = putBehind(rule, twin, actions[key])
		}
	}
	return rules
}

func putBehind(rule, twin *policy.Rule, actions []admissionv1.ValidationAction) *policy.Rule {
	moved := *rule
	moved.Reads.Fields = rule.Reads.Fields.Union(twin.Reads.Fields)
	moved.Evaluator = behind{rule: rule, twin: twin, quiet: slices.Contains(actions, admissionv1.Warn)}
	// The rule's place is now the webhook that fails open, unless it denies what the binding does not.
	if rule.Action != policy.ActionDeny || slices.Contains(actions, admissionv1.Deny) {
		moved.FailurePolicy = policy.Ignore
	}
	return &moved
}

// behind decides the requests that a generated policy has let through, as that should have.
type behind struct {
	rule, twin *policy.Rule
	// quiet says that kube-apiserver has warned already.
	quiet bool
}

func (b behind) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	deciding, seen := b.rule, request.Origin == policy.Admission && !request.Implied
	if seen {
		deciding = b.twin
	}
	outcome := deciding.Evaluator.Evaluate(ctx, request)
	outcome.FailurePolicy = cmp.Or(outcome.FailurePolicy, deciding.FailurePolicy, policy.Fail)
	if !seen {
		return outcome
	}
	outcome.AuditAnnotations = nil
	if b.quiet && cmp.Or(outcome.Action, b.rule.Action) != policy.ActionDeny {
		outcome.Action, outcome.Warn = policy.ActionObserve, false
	}
	return outcome
}
