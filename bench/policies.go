package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// manyPolicies measures what more policies cost: those that match, and those that do not.
func (b *bench) manyPolicies(ctx context.Context) error {
	printHeader("More policies", "Set", "CPU µs", "Ten times the policies, µs", "×", "Ten times the constraints, µs", "×",
		"5,000 more in other namespaces, µs", "×", "Recompiled after one edit")
	for _, set := range b.load.sets {
		if err := b.manyPoliciesOf(ctx, set); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) manyPoliciesOf(ctx context.Context, set policySet) error {
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	crowded := slices.Clone(set.objects)
	policies := slices.DeleteFunc(slices.Clone(set.objects), isTemplate)
	for i := range 5000 {
		crowded = append(crowded, inNamespace(policies[i%len(policies)], fmt.Sprint("tenant-", i)))
	}
	plain, plainErr := b.serve(ctx, "plain", set.objects)
	ten, tenErr := b.serve(ctx, "tenfold", set.times(10))
	many, manyErr := b.serve(ctx, "crowded", crowded)
	if err := errors.Join(plainErr, tenErr, manyErr); err != nil {
		return err
	}
	endpoints := []endpoint{plain, ten, many}
	if set.isGatekeeper() {
		constraints, err := b.serve(ctx, "constraints", set.timesTheConstraints(10))
		if err != nil {
			return err
		}
		endpoints = append(endpoints, constraints)
	}
	measured, err := b.compare(ctx, b.load.reviews, endpoints...)
	if err != nil {
		return err
	}

	var cpu [4]float64
	copy(cpu[:], measured)

	edited := len(set.objects)
	crowded[edited] = doc.Set(crowded[edited], doc.Path{"metadata", "labels", "edited"}, "yes")
	if _, err := b.writeYAML("crowded.yaml", slices.Concat(crowded, b.load.namespaces)); err != nil {
		return err
	}
	var loads [][]string
	if err := many.server.await(func() error {
		if loads = compiledCount.FindAllStringSubmatch(many.server.output(), -1); len(loads) < 2 {
			return errors.New("the edit was not loaded")
		}
		return nil
	}); err != nil {
		return err
	}
	printRow(set.name, figure(cpu[0]), figure(cpu[1]), ratio(cpu[1], cpu[0]), figure(cpu[3]), ratio(cpu[3], cpu[0]),
		figure(cpu[2]), ratio(cpu[2], cpu[0]), loads[1][1])
	return nil
}

var compiledCount = regexp.MustCompile(`policies loaded.* compiled=(\d+)`)

func isTemplate(object doc.Object) bool { return kube.KindOf(object).Kind == "ConstraintTemplate" }

// inNamespace copies a policy so that it applies to one namespace only.
func inNamespace(object doc.Object, namespace string) doc.Object {
	object = doc.Set(object, doc.Path{"metadata", "name"}, namespace)
	kind := kube.KindOf(object)
	if kind.Group == "constraints.gatekeeper.sh" {
		return doc.Set(object, doc.Path{"spec", "match", "namespaces"}, []any{namespace})
	}
	object = doc.Set(object, doc.Path{"metadata", "namespace"}, namespace)
	if kind.Group == "kyverno.io" {
		return doc.Set(object, doc.Path{"kind"}, "Policy")
	}
	return doc.Set(doc.Set(object, doc.Path{"kind"}, "Namespaced"+kind.Kind), doc.Path{"apiVersion"}, kind.Group+"/v1")
}

func appendAt(object doc.Object, path doc.Path, element any) doc.Object {
	return doc.Set(object, path, append(slices.Clip(doc.Get[[]any](object, path...)), element))
}
