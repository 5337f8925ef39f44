package lint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// mutationLimit is the time for one rule on one sample.
const mutationLimit = 5 * time.Second

// mutation is a rule that can be run on its own, once.
type mutation struct {
	*policy.Rule
	alone *engine.Snapshot
}

func (m mutation) String() string {
	return strings.TrimSuffix(m.Policy.ID+"/"+kyverno.WrittenName(m.Rule), "/")
}

// sample is a made-up object in a world that has only its Namespace, and no network.
type sample struct {
	object doc.Object
	world  *policy.World
	aim    hints.Aim
}

// tryMutations runs the mutating rules on objects that are made to match them, so that each finding has a witness.
func (l *linter) tryMutations(ctx context.Context, rules []*policy.Rule) {
	var mutations []mutation
	var samples []sample
	seen := map[doc.Digest]bool{}
	for _, rule := range rules {
		if rule.Stage != policy.Mutate {
			continue
		}
		once := *rule
		once.Repeat = policy.Once
		mutations = append(mutations, mutation{rule, engine.New([]*policy.Rule{&once})})
		for _, s := range l.samplesFor(rule) {
			if key := doc.Hash([]any{s.object, s.aim.NamespaceLabels, s.aim.Username, s.aim.Group}); !seen[key] {
				seen[key], samples = true, append(samples, s)
			}
		}
	}
	told := map[[2]string]bool{}
	for _, s := range samples {
		var active []mutation
		for _, m := range mutations {
			if !doc.Equal(s.object, s.apply(ctx, m, policy.Create, s.object)) {
				active = append(active, m)
			}
		}
		for _, m := range active {
			if pair := [2]string{m.String()}; !told[pair] {
				told[pair] = l.checkSettles(ctx, s, m)
			}
			for _, other := range mutations {
				if pair := [2]string{min(m.String(), other.String()), max(m.String(), other.String())}; m.Policy != other.Policy && !told[pair] {
					told[pair] = l.checkOrder(ctx, s, m, other)
				}
			}
		}
	}
}

func (l *linter) samplesFor(rule *policy.Rule) (samples []sample) {
	for known := range l.types.All() {
		if !rule.Scope.Names(known.Kind, known.Resource) && (!rule.Scope.AllKinds() || known.Kind != "Pod") || len(known.Versions) == 0 {
			continue
		}
		for _, aim := range append(hints.From(rule.Policy.Source.Object).Aims, hints.Aim{}) {
			metadata := doc.Object{"name": "sample", "namespace": cmp.Or(rule.Policy.Namespace, "default")}
			if maps.Copy(metadata, aim.Metadata); !known.Namespaced {
				delete(metadata, "namespace")
			}
			version := kubeschema.GroupVersion{Group: known.Group, Version: known.Versions[0]}
			object := admissible.Complete(doc.Object{"apiVersion": version.String(), "kind": known.Kind, "metadata": metadata}, l.types)
			namespace := doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": kube.Namespace(object), "labels": aim.NamespaceLabels}}
			samples = append(samples, sample{object, inventory.NewIn("default", l.types, []doc.Object{namespace}).World(), aim})
		}
	}
	return samples
}

// apply returns what m makes of object.
func (s sample) apply(ctx context.Context, m mutation, operation policy.Operation, object doc.Object) doc.Object {
	ctx, cancel := context.WithTimeout(ctx, mutationLimit)
	defer cancel()
	request := policy.NewRequest(s.world, operation, object)
	request.User = admission.Impersonate(cmp.Or(s.aim.Username, "someone"), strings.Fields(s.aim.Group))
	if operation == policy.Update {
		request.OldObject = object
	}
	mutated := m.alone.Run(ctx, request, policy.Mutate).Object
	if doc.Equal(mutated, object) {
		return object
	}
	// kube-apiserver drops the fields that a kind does not have.
	_, unknown, _ := defaults.Normalize(mutated, s.world.Cluster.Types())
	for _, path := range unknown {
		mutated = doc.Delete(mutated, path)
	}
	return mutated
}

// checkSettles reports a rule under which an object grows each time that it is updated, or mutated again.
func (l *linter) checkSettles(ctx context.Context, s sample, m mutation) (found bool) {
	again := policy.Update
	if m.Repeat != policy.Once {
		again = policy.Create
	}
	first := s.apply(ctx, m, policy.Create, s.object)
	second := s.apply(ctx, m, again, first)
	third := s.apply(ctx, m, again, second)
	// A time or a random value is new each time, and is meant to be.
	if len(doc.Brief(first)) >= len(doc.Brief(second)) || len(doc.Brief(second)) >= len(doc.Brief(third)) || !doc.Equal(first, s.apply(ctx, m, policy.Create, s.object)) {
		return false
	}
	l.documentAt(m.Policy.Source.Location).reportAt(NeverSettles, m.Location,
		fmt.Sprintf("%s adds to %s of a %s again each time that it runs", m, doc.Diff(second, third)[0]["path"], s.object["kind"]),
		"Skip an object that has the change already, or match only CREATE.")
	return true
}

// checkOrder reports two rules that both write a field, whose value depends on which runs first. A changes the sample.
func (l *linter) checkOrder(ctx context.Context, s sample, a, b mutation) (found bool) {
	run := func(m mutation, object doc.Object) doc.Object { return s.apply(ctx, m, policy.Create, object) }
	afterA, afterB := run(a, s.object), run(b, s.object)
	afterAB := run(b, afterA)
	if doc.Equal(afterB, s.object) && doc.Equal(afterAB, afterA) {
		return false
	}
	before, byA, byB, ab, ba := leaves(s.object), leaves(afterA), leaves(afterB), leaves(afterAB), leaves(run(a, afterB))
	for _, field := range slices.Sorted(maps.Keys(byA)) {
		if byA[field] != before[field] && (byB[field] != before[field] || ab[field] != byA[field]) && ab[field] != ba[field] {
			l.documentAt(b.Policy.Source.Location).reportAt(MutationConflict, b.Location,
				fmt.Sprintf("%s and %s (%s) both write %s of a %s, which is %s or %s by their order", b, a, a.Location, field, s.object["kind"],
					cmp.Or(ab[field], "absent"), cmp.Or(ba[field], "absent")),
				"Let one of them own the field, or make them match different objects.")
			return true
		}
	}
	return false
}

// leaves returns each scalar of an object by its path. The order in a list is no part of that.
func leaves(object doc.Object) map[string]string {
	found := map[string]string{}
	var visit func(at string, value any)
	visit = func(at string, value any) {
		switch value := value.(type) {
		case doc.Object:
			for key, below := range value {
				visit(strings.TrimPrefix(at+"."+key, "."), below)
			}
		case []any:
			for _, element := range value {
				if name := doc.Get[string](element, "name"); name != "" {
					visit(at+"["+name+"]", element)
				} else {
					found[at+"["+doc.Brief(element)+"]"] = "present"
				}
			}
		default:
			found[at] = doc.Brief(value)
		}
	}
	visit("", object)
	return found
}
