package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// manyPolicies measures what more policies cost: those that match, and those that do not.
func (b *bench) manyPolicies(ctx context.Context) error {
	printHeader("More policies", "Set", "CPU µs", "Ten times the policies, µs", "×", "5,000 more in other namespaces, µs", "×", "Recompiled after one edit")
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
	cpu, err := b.compare(ctx, b.load.reviews, plain, ten, many)
	if err != nil {
		return err
	}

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
	printRow(set.name, figure(cpu[0]), figure(cpu[1]), ratio(cpu[1], cpu[0]), figure(cpu[2]), ratio(cpu[2], cpu[0]), loads[1][1])
	return nil
}

var compiledCount = regexp.MustCompile(`policies loaded.* compiled=(\d+)`)

func isTemplate(object doc.Object) bool { return kube.KindOf(object).Kind == "ConstraintTemplate" }

func (s policySet) times(copies int) []doc.Object {
	objects := slices.Clone(s.objects)
	for i := range copies - 1 {
		for _, object := range s.objects {
			objects = append(objects, variant(object, i))
		}
	}
	return objects
}

// variant copies a document under another name. Each copy of a policy exempts a different
// name or namespace, which no request has, so that the copies differ and the verdicts stay.
func variant(object doc.Object, n int) doc.Object {
	suffix, exempt := fmt.Sprint("Copy", n), fmt.Sprint("exempt-", n)
	object = doc.Set(object, doc.Path{"metadata", "name"}, kube.Name(object)+strings.ToLower(suffix))
	switch kind := kube.KindOf(object); kind.Group {
	case "templates.gatekeeper.sh":
		path := doc.Path{"spec", "crd", "spec", "names", "kind"}
		return doc.Set(object, path, doc.Get[string](object, path...)+suffix)
	case "constraints.gatekeeper.sh":
		return appendAt(doc.Set(object, doc.Path{"kind"}, kind.Kind+suffix), doc.Path{"spec", "match", "excludedNamespaces"}, exempt)
	case "kyverno.io":
		for i := range doc.Get[[]any](object, "spec", "rules") {
			object = appendAt(object, doc.Path{"spec", "rules"}.Index(i).Child("exclude", "any"), doc.Object{"resources": doc.Object{"namespaces": []any{exempt}}})
		}
		return object
	default:
		return appendAt(object, doc.Path{"spec", "matchConditions"}, doc.Object{"name": exempt, "expression": "object.metadata.name != '" + exempt + "'"})
	}
}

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
