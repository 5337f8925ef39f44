package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// fuse is a context whose deadline passes once it has been looked at so many times.
type fuse struct {
	context.Context //nolint:containedctx // It wraps one.
	cancel          func()
	looksLeft       int
}

// Done ends the context at once, as looks at the channel cannot be counted.
func (f *fuse) Done() <-chan struct{} {
	f.looksLeft = min(f.looksLeft, 1)
	f.look()
	return f.Context.Done()
}

func (*fuse) Deadline() (time.Time, bool) { return time.Now().Add(time.Hour), true }

func (f *fuse) Err() error {
	f.look()
	return f.Context.Err()
}

func (f *fuse) look() {
	if f.looksLeft--; f.looksLeft == 0 {
		f.cancel()
	}
}

// Each policy would take a billion steps or more to allow the object.
func TestEveryLanguageStopsInMidLoop(t *testing.T) {
	const (
		inCEL  = `object.spec.l.all(a, object.spec.l.all(b, object.spec.l.all(c, object.spec.l.all(d, a + b + c + d >= 0))))`
		inRego = `l := input.review.object.spec.l; x := l[_] + l[_] + l[_] + l[_]; x < 0`
		match  = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`
		loop   = `foreach: [{list: request.object.spec.l, `
	)
	kyvernoCEL := func(spec string) []*policy.Source {
		return corpustest.Parse(t, `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validationActions: [Deny], `+match+`, `+spec+`}}`)
	}
	classic := func(validate string) []*policy.Source {
		return corpustest.Parse(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [
			{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce, `+validate+`}}]}}`)
	}
	list := make([]any, 1000)
	for i := range list {
		list[i] = int64(i)
	}
	for name, sources := range map[string][]*policy.Source{
		"Rego":                    regoPolicy(t, inRego),
		"Rego on OPA":             regoPolicy(t, onOPA+"; "+inRego),
		"Kyverno CEL":             kyvernoCEL(`validations: [{expression: "` + inCEL + `"}]`),
		"Kyverno CEL, a variable": kyvernoCEL(`variables: [{name: v, expression: "` + inCEL + `"}], validations: [{expression: variables.v}]`),
		// The fast path gives up at a map whose key is a number.
		"Kyverno CEL on cel-go": kyvernoCEL(`validations: [{expression: "size({1: object}) == 1 && ` + inCEL + `"}]`),
		"Kyverno foreach":       classic(loop + loop + loop + loop + `deny: {conditions: {all: [{key: "{{element}}", operator: LessThan, value: 0}]}}}]}]}]}]`),
		"JMESPath": classic(`deny: {conditions: {all: [{operator: LessThan, value: 0,
			key: "{{ length(map(&map(&map(&@, split('` + strings.Repeat("a", 1000) + `', '')), split('` + strings.Repeat("a", 1000) + `', '')), request.object.spec.l)) }}"}]}}`),
		"Kyverno validate.cel": classic(`cel: {expressions: [{expression: "` + inCEL + `"}]}`),
		"ValidatingAdmissionPolicy": corpustest.Parse(t, `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: p}, spec: {`+match+`, validations: [{expression: "`+inCEL+`"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: p}, spec: {policyName: p, validationActions: [Deny]}}`),
		"Gatekeeper CEL": corpustest.Parse(t, `
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: c}, spec: {crd: {spec: {names: {kind: C}}}, targets: [
  {target: admission.k8s.gatekeeper.sh, code: [{engine: K8sNativeValidation, source: {failurePolicy: Fail, validations: [{expression: "`+inCEL+`"}]}}]}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: C, metadata: {name: c}}`),
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := engine.New(mustLoad(t, load.Standard(load.Options{}), sources...))
			ctx := &fuse{looksLeft: 20}
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			defer ctx.cancel()
			verdict := snapshot.Run(ctx, policy.NewRequest(inventory.New().World(), policy.Create, doc.Set(object("Pod", "a"), doc.Path{"spec", "l"}, list)))
			if !verdict.Denied() || verdict.Results[0].Reason != policy.BudgetExceeded || !strings.Contains(verdict.Results[0].Message, "cancel") {
				t.Errorf("got %q", summary(verdict))
			}
			// A loop that is being left may look again, but one that goes on looks many times.
			if late := -ctx.looksLeft; late < 0 || late > 50 {
				t.Errorf("looked at the context %d times after it ended", late)
			}
		})
	}
}
