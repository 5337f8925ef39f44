package classic_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

var (
	rules    = flag.Int("rules", 120, "how many rules each differential test makes up")
	firstRun = flag.Uint64("first", 0, "the seed of the first of them")
)

// differ converts made-up rules, and holds each against its source on made-up requests.
func differ(t *testing.T, write func(w writer) doc.Object) {
	t.Helper()
	objects, world := dice{rand.New(rand.NewPCG(*firstRun, 0))}, inventory.New().World()
	requests := make([]*policy.Request, 40)
	for i := range requests {
		requests[i] = policy.NewRequest(world, pick(objects, policy.Create, policy.Create, policy.Create, policy.Update, policy.Delete), objects.pod())
		if requests[i].User.Username = pick(objects, "web", "admin"); requests[i].Operation == policy.Update {
			requests[i].OldObject = objects.pod()
		}
	}
	compared, telling, forms := 0, 0, grammar()
	for seed := *firstRun; seed < *firstRun+uint64(*rules); seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w := writer{dice: dice{rand.New(rand.NewPCG(seed, 1))}, grammar: forms}
			rule := write(w)
			rule["name"], rule["match"] = "r", doc.Object{"any": []any{doc.Object{"resources": doc.Object{"kinds": []any{"Pod"}}}}}
			c := translate(t, pick(w.dice, form.KyvernoCEL, form.KyvernoCEL, form.VAP), &policy.Source{Object: doc.Object{
				"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": doc.Object{"rules": []any{rule}},
				"metadata": doc.Object{"name": "p", "annotations": doc.Object{"pod-policies.kyverno.io/autogen-controllers": "none"}},
			}})
			if c == nil {
				return
			}
			seen := map[bool]bool{}
			for _, request := range requests {
				witness := c.decide(t, request)
				seen[witness.Old.Objected()] = true
				if witness.Old.Objected() != witness.New.Objected() && !slices.ContainsFunc(c.notes, func(note form.Note) bool {
					return note.Kind == form.Quirk && note.Explains(witness)
				}) {
					t.Fatalf("%s\n%s\n%s: source %s %q, output %s %q\n%s", encode(rule["context"], rule["preconditions"], rule["validate"]), c.checks(), request.Operation,
						witness.Old.Decision, witness.Old.Message, witness.New.Decision, witness.New.Message, encode(request.Object, request.OldObject))
				}
			}
			compared, telling = compared+1, telling+len(seen)-1
		})
	}
	if t.Logf("%d of %d rules were compared, and %d of them told requests apart", compared, *rules, telling); telling < *rules/3 {
		t.Error("too few rules told requests apart")
	}
}

func deny(conditions any) doc.Object { return doc.Object{"deny": doc.Object{"conditions": conditions}} }

func TestPatternsDecideAsTheirSource(t *testing.T) {
	differ(t, func(w writer) doc.Object {
		return doc.Object{"validate": pick(w.dice, doc.Object{"pattern": w.podPattern()}, doc.Object{"pattern": w.podPattern()},
			doc.Object{"anyPattern": []any{w.podPattern(), w.podPattern()}})}
	})
}

func TestOperatorsDecideAsTheirSource(t *testing.T) {
	differ(t, func(w writer) doc.Object { return doc.Object{"validate": deny([]any{w.condition(0)})} })
}

func TestQueriesDecideAsTheirSource(t *testing.T) {
	differ(t, func(w writer) doc.Object { return doc.Object{"validate": deny([]any{w.condition(1 + w.IntN(2))})} })
}

func TestRulesDecideAsTheirSource(t *testing.T) {
	differ(t, func(w writer) doc.Object {
		inner := w
		inner.inLoop = true
		loop := pick(w.dice, deny(inner.conditions()), doc.Object{"pattern": w.containerPattern()})
		if loop["list"] = w.query("containers", 1); w.IntN(2) == 0 {
			loop["preconditions"] = doc.Object{"all": []any{inner.condition(1)}}
		}
		variable := w.some("jmesPath", w.query("text", 1), "default?", "a")
		return pick(w.dice,
			doc.Object{"validate": deny(w.conditions())},
			doc.Object{"preconditions": w.conditions(), "validate": doc.Object{"pattern": doc.Object{"spec": doc.Object{"hostNetwork": true}}}},
			doc.Object{"validate": doc.Object{"foreach": []any{loop}}},
			doc.Object{"validate": doc.Object{"foreach": []any{loop}}},
			doc.Object{
				"context":  []any{doc.Object{"name": "found", "variable": variable}},
				"validate": deny([]any{doc.Object{"key": pick(w.dice, "{{ found }}", "{{ found || 'a' }}"), "operator": "AnyIn", "value": []any{"a", "web"}}}),
			})
	})
}
