package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// onOPA is an expression that makes its template fall back to OPA's interpreter.
const onOPA = "true with input as 1"

// regoPolicy returns a template that says x for each solution of body, and its constraint.
func regoPolicy(t *testing.T, body string) []*policy.Source {
	return corpustest.Parse(t, `
apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: says}
spec:
  crd: {spec: {names: {kind: Says}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package says
        violation[{"msg": sprintf("%v", [x]), "details": x}] { `+body+` }
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Says, metadata: {name: says}}`)
}

func mustLoad(t rapid.TB, loader *load.Loader, sources ...*policy.Source) []*policy.Rule {
	set, err := loader.Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	return set.Rules
}

func TestCacheServesOnlyWhereItPays(t *testing.T) {
	for body, hits := range map[string]uint64{
		onOPA + `; x := input.review.object.spec.a`:                     1,
		onOPA + `; x := count(data.inventory)`:                          1,
		`x := input.review.object.spec.a`:                               0,
		onOPA + `; x := input.review.uid`:                               0,
		onOPA + `; x := count(input.review)`:                            0,
		onOPA + `; x := time.now_ns()`:                                  0,
		onOPA + `; x := rand.intn("a", 9)`:                              0,
		onOPA + `; x := external_data({"provider": "p", "keys": [""]})`: 0,
	} {
		cache, world := engine.NewCache(8, time.Minute), inventory.New().World()
		snapshot := engine.NewCached(mustLoad(t, load.Standard(load.Options{}), regoPolicy(t, body)...), cache)
		for _, unread := range []string{"one", "two"} {
			request := policy.NewRequest(world, policy.Create, doc.Set(object("Pod", "a"), doc.Path{"spec"}, doc.Object{"a": "a", "b": unread}))
			request.UID = unread
			if verdict := snapshot.Run(t.Context(), request); !verdict.Denied() {
				t.Errorf("%s: %v", body, summary(verdict))
			}
		}
		// A rule that cannot hit is not even looked up.
		if gotHits, misses := cache.Counts(); gotHits != hits || misses != hits {
			t.Errorf("%s: %d hits and %d misses, want %d of each", body, gotHits, misses, hits)
		}
	}
}

func TestCacheNeverChangesAnAnswer(t *testing.T) {
	var policies [][]*policy.Source
	for _, body := range []string{
		`x := [input.review.object.spec.a, input.parameters.a]`,
		`x := input.review.object.spec[_]; x != input.parameters.a`,
		`not input.review.object.spec.b; x := [input.review.operation, input.review.userInfo, input.review.dryRun]`,
		`x := [input.review.oldObject.spec.b, input.review.object.spec.a]`,
		`x := data.inventory.cluster.v1.Namespace[input.review.namespace].spec`,
		`x := input.review.namespaceObject.spec`,
		`x := [input.review.uid, input.parameters]`,
		`x := [time.now_ns(), input.parameters]`,
		`x := base64.decode("/w==")`,
	} {
		policies = append(policies, regoPolicy(t, onOPA+"; "+body))
	}
	values := rapid.SampledFrom([]any{nil, false, "a", int64(1), 1.5, int64(1_000_000), []any{}, doc.Object{}})
	specs := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), values)
	names := rapid.SampledFrom([]string{"a", "b"})
	withSpec := func(t *rapid.T, object doc.Object) doc.Object {
		return doc.Set(doc.Set(object, doc.Path{"spec"}, specs.Draw(t, "spec")), doc.Path{"metadata", "labels", "tier"}, names.Draw(t, "tier"))
	}
	var hits, misses uint64
	corpustest.Check(t, 40, func(t *rapid.T) {
		cache, loader, now := engine.NewCache(4, time.Minute), load.Standard(load.Options{}), time.Unix(1e9, 0)
		current := rapid.SampledFrom(policies).Draw(t, "policy")
		constraint, store := current[1].Object, inventory.New()
		request := *policy.NewRequest(store.World(), policy.Update, withSpec(t, object("Pod", "a")))
		request.OldObject = request.Object
		changes := []func(){
			func() { current = rapid.SampledFrom(policies).Draw(t, "policy") },
			func() {
				constraint = doc.Set(constraint, doc.Path{"spec", "parameters", "a"}, values.Draw(t, "parameter"))
			},
			func() {
				selector := rapid.SampledFrom([]string{"labelSelector", "namespaceSelector"}).Draw(t, "selector")
				constraint = doc.Set(constraint, doc.Path{"spec", "match"}, doc.Object{selector: doc.Object{"matchLabels": doc.Object{"tier": "a"}}})
			},
			func() {
				store = inventory.New(withSpec(t, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": "a"}}))
			},
			func() { request.Object = withSpec(t, request.Object) },
			func() { request.OldObject = withSpec(t, request.OldObject) },
			func() { request.Object = doc.Set(request.Object, doc.Path{"status"}, values.Draw(t, "status")) },
			func() { request.User.Username, request.DryRun = names.Draw(t, "user"), rapid.Bool().Draw(t, "dry run") },
			func() {
				request.Operation = rapid.SampledFrom([]policy.Operation{policy.Update, policy.Delete, ""}).Draw(t, "operation")
			},
			func() { now = now.Add(20 * time.Second) },
		}
		for i := range 40 {
			changes[rapid.IntRange(0, 1<<20).Draw(t, "change")%len(changes)]()
			rules := mustLoad(t, loader, current[0], &policy.Source{Object: constraint})
			request.UID, request.World = fmt.Sprint(i), store.World()
			request.World.Now = func() time.Time { return now }
			want := engine.New(rules).Run(t.Context(), request.WithObject(request.Object))
			got := engine.NewCached(rules, cache).Run(t.Context(), request.WithObject(request.Object))
			if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b *policy.Rule) bool { return a == b })); diff != "" {
				t.Fatal(diff)
			}
		}
		hit, missed := cache.Counts()
		hits, misses = hits+hit, misses+missed
	})
	// With -short, rapid runs a fifth of the checks.
	if t.Logf("%d hits, %d misses", hits, misses); hits < 50 || misses < 50 {
		t.Error("the cache had too little to do")
	}
}

func TestCacheIsBoundedAndExpires(t *testing.T) {
	evaluations := 0
	counted := rule("counted", policy.Validate, func(r *policy.Request) policy.Outcome { evaluations++; return allow(r) })
	counted.Reads = policy.Reads{Cacheable: true, Fields: doc.Select(doc.Path{"read"})}
	cache, world, now := engine.NewCache(2, time.Minute), inventory.New().World(), time.Now()
	world.Now = func() time.Time { return now }
	snapshot := engine.NewCached([]*policy.Rule{counted}, cache)
	for i, step := range []struct {
		field string
		value any
		later time.Duration
		hit   bool
	}{
		{"unread", "a", 0, false}, {"unread", "b", 0, true}, {"read", nil, 0, false}, {"read", nil, 0, true},
		{"read", nil, time.Minute, false}, {"read", "c", 0, false}, {"read", "d", 0, false}, {"read", nil, 0, false},
	} {
		before := evaluations
		now = now.Add(step.later)
		snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, doc.Set(object("Pod", "a"), doc.Path{step.field}, step.value)))
		if hit := evaluations == before; hit != step.hit {
			t.Errorf("step %d: hit = %v", i, hit)
		}
	}
	if hits, misses := cache.Counts(); hits != 2 || misses != 6 {
		t.Errorf("counted %d hits and %d misses", hits, misses)
	}
}
