package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type evaluator func(*policy.Request) policy.Outcome

func (e evaluator) Evaluate(_ context.Context, request *policy.Request) policy.Outcome {
	return e(request)
}

func rule(name string, stage policy.Stage, evaluate evaluator) *policy.Rule {
	return &policy.Rule{Policy: &policy.Policy{Name: name}, Name: name, Stage: stage, Action: policy.ActionDeny, Evaluator: evaluate}
}

func allow(*policy.Request) policy.Outcome { return policy.Outcome{Decision: policy.Allow} }

// setter sets a field to what value computes from the object.
func setter(field string, repeat policy.Repeat, value func(doc.Object) any) *policy.Rule {
	r := rule("set-"+field, policy.Mutate, func(request *policy.Request) policy.Outcome {
		if wanted := value(request.Object); !doc.Equal(request.Object[field], wanted) {
			return policy.Outcome{Decision: policy.Allow, Patched: doc.Set(request.Object, doc.Path{field}, wanted)}
		}
		return policy.Outcome{Decision: policy.Skip}
	})
	r.Repeat = repeat
	return r
}

func object(kind, namespace string) doc.Object {
	return doc.Object{"apiVersion": "v1", "kind": kind, "metadata": doc.Object{"name": "x", "namespace": namespace}}
}

func run(ctx context.Context, rules ...*policy.Rule) engine.Verdict {
	return engine.New(rules).Run(ctx, policy.NewRequest(inventory.New().World(), policy.Create, object("Pod", "a")))
}

func summary(verdict engine.Verdict) (lines []string) {
	for _, result := range verdict.Results {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(result.Rule.Name, " ", result.Decision, " ", result.Message)))
	}
	return lines
}

func expect(t *testing.T, verdict engine.Verdict, denied bool, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, summary(verdict)); diff != "" || verdict.Denied() != denied {
		t.Errorf("denied = %v, want %v\n%s", verdict.Denied(), denied, diff)
	}
}

func TestIndexFindsWhatALinearScanFinds(t *testing.T) {
	kinds, namespaces := []string{"Pod", "Service", "Node", "Namespace"}, []string{"a", "b", ""}
	operations := []policy.Operation{policy.Create, policy.Delete}
	corpustest.Check(t, 500, func(t *rapid.T) {
		request := policy.NewRequest(inventory.New().World(), rapid.SampledFrom(operations).Draw(t, "operation"),
			object(rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.SampledFrom(namespaces).Draw(t, "namespace")))
		var rules []*policy.Rule
		var want []string
		for i := range 12 {
			r := rule(fmt.Sprint(i), policy.Validate, allow)
			r.Reads.Fields = doc.Select(doc.Path{r.Name})
			r.Scope = policy.Scope{
				Kinds:      rapid.SliceOfN(rapid.SampledFrom(kinds), 0, 2).Draw(t, "kinds"),
				Resources:  rapid.SliceOfN(rapid.SampledFrom([]string{"pods", "nodes"}), 0, 2).Draw(t, "resources"),
				Namespaces: rapid.SliceOfN(rapid.SampledFrom(namespaces[:2]), 0, 2).Draw(t, "namespaces"),
				Operations: rapid.SliceOfN(rapid.SampledFrom(operations), 0, 1).Draw(t, "operations"),
			}
			rules = append(rules, r)
			if inScope(r.Scope, request) {
				want = append(want, r.Name+" allow")
			}
		}
		snapshot := engine.New(rules)
		verdict := snapshot.Run(t.Context(), request)
		if diff := cmp.Diff(want, summary(verdict)); diff != "" {
			t.Fatal(diff)
		}
		for _, result := range verdict.Results {
			if _, decoded := snapshot.Fields(request, policy.Validate).Field(result.Rule.Name); !decoded {
				t.Fatalf("the field that rule %s reads is not decoded", result.Rule.Name)
			}
		}
	})
}

func inScope(s policy.Scope, r *policy.Request) bool {
	return (len(s.Kinds)+len(s.Resources) == 0 || slices.Contains(s.Kinds, r.Kind.Kind) || slices.Contains(s.Resources, r.Resource.Resource)) &&
		(len(s.Operations) == 0 || slices.Contains(s.Operations, r.Operation)) &&
		(len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, r.Namespace) || r.Namespace == "" || kube.IsNamespace(r.Kind))
}

func TestARuleThatCannotAnswerIsItsOwnError(t *testing.T) {
	panics := rule("panics", policy.Validate, func(*policy.Request) policy.Outcome { panic("boom") })
	silent := rule("silent", policy.Validate, func(*policy.Request) policy.Outcome { return policy.Outcome{} })
	expect(t, run(t.Context(), panics, silent, rule("next", policy.Validate, allow)), true,
		"panics error internal error: boom", "silent error internal error: the rule gave no decision", "next allow")

	panics.FailurePolicy = policy.Ignore
	expect(t, run(t.Context(), panics), false, "panics error internal error: boom")
}

func TestWorkStopsWithTheCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	first := rule("first", policy.Validate, func(r *policy.Request) policy.Outcome { cancel(); return allow(r) })
	expect(t, run(ctx, first, rule("second", policy.Validate, allow)), true, "first allow", "second error not evaluated: context canceled")
}

func TestFirstRuleOnlyEndsItsOwnPolicy(t *testing.T) {
	skips := rule("skips", policy.Validate, func(*policy.Request) policy.Outcome { return policy.Outcome{Decision: policy.Skip} })
	applies, later := rule("applies", policy.Validate, allow), rule("later", policy.Validate, allow)
	skips.Policy.FirstRuleOnly, applies.Policy, later.Policy = true, skips.Policy, skips.Policy
	expect(t, run(t.Context(), skips, applies, later, rule("other", policy.Validate, allow)), false, "skips skip", "applies allow", "other allow")
}

func TestMutationRepeatsOnlyWhereAsked(t *testing.T) {
	copyOfC := func(o doc.Object) any { return o["c"] }
	sees := rule("sees", policy.Validate, func(r *policy.Request) policy.Outcome {
		return policy.Outcome{Decision: policy.Allow, Message: fmt.Sprintf("%v %v %v", r.Object["once"], r.Object["more"], r.Object["stable"])}
	})
	verdict := run(t.Context(), sees, setter("once", policy.Once, copyOfC), setter("more", policy.OnceMore, copyOfC),
		setter("stable", policy.UntilStable, copyOfC), setter("c", policy.UntilStable, func(doc.Object) any { return "v" }))
	expect(t, verdict, false, "set-once skip", "set-more allow", "set-stable allow", "set-c allow", "sees allow <nil> v v")
}

func TestMutationThatNeverSettlesIsAnError(t *testing.T) {
	grows := setter("n", policy.UntilStable, func(o doc.Object) any { return doc.Get[int64](o, "n") + 1 })
	expect(t, run(t.Context(), grows), true, "set-n error mutation not converging after 2 passes: budget exceeded")
}

func TestImpliedObjectsAreMutatedAndValidated(t *testing.T) {
	expander := rule("pods", policy.Expand, func(*policy.Request) policy.Outcome {
		return policy.Outcome{Decision: policy.Allow, Action: policy.ActionWarn, Generated: []doc.Object{object("Service", "a")}}
	})
	mutator := setter("m", policy.UntilStable, func(doc.Object) any { return "mutated" })
	validator := rule("no", policy.Validate, func(r *policy.Request) policy.Outcome {
		return policy.Outcome{Decision: policy.Violation, Message: fmt.Sprint(r.Object["m"], " ", r.Operation)}
	})
	blind := rule("blind", policy.Validate, allow)
	expander.Scope.Kinds = []string{"Pod"}
	for _, r := range []*policy.Rule{mutator, validator, blind} {
		r.Scope.Kinds, r.SeesImplied = []string{"Service"}, r != blind
	}
	expect(t, run(t.Context(), expander, mutator, validator, blind), false, "no violation [Implied by pods] mutated CREATE")

	expander.Scope.Kinds = nil
	expect(t, run(t.Context(), expander), true, "pods error maximum recursion depth of 30 reached: budget exceeded")
}
