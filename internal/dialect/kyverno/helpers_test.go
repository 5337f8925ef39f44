package kyverno_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// build compiles the sources that the dialect claims.
func build(sources []*policy.Source, into *policy.Build) []*policy.Rule {
	dialect := kyverno.New()
	var claimed []*policy.Source
	for _, source := range sources {
		if dialect.Claims(kube.KindOf(source.Object)) {
			claimed = append(claimed, source)
		}
	}
	var rules []*policy.Rule
	for _, unit := range dialect.Units(claimed, into) {
		rules = append(rules, unit.Compile(into)...)
	}
	return rules
}

func compile(tb testing.TB, sources []*policy.Source) []*policy.Rule {
	tb.Helper()
	var result policy.Build
	rules := build(sources, &result)
	if err := result.Err(); err != nil {
		tb.Fatal(err)
	}
	return rules
}

// selected returns what the webhook would decode of object.
func selected(fields *doc.Selection, object doc.Object) doc.Object {
	if object == nil {
		return nil
	}
	header := doc.Select(doc.Path{"apiVersion"}, doc.Path{"kind"}, doc.Path{"metadata", "name"},
		doc.Path{"metadata", "generateName"}, doc.Path{"metadata", "namespace"}, doc.Path{"metadata", "labels"})
	part, _ := fields.Union(header).Apply(object).(doc.Object)
	return part
}
