package kyverno_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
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

// scenario is one request to one rule. Its texts are YAML.
type scenario struct {
	name string
	// rule may leave out its name and its match, which is then Pod. settings are further fields of the policy's spec.
	rule, settings string
	// header overrides the policy's kind and metadata, and others are its exceptions and the cluster's objects.
	header, others string
	// object and old are laid over a Pod named web in the namespace shop.
	object, old string
	prepare     func(*policy.Request)
	inputs      *kyverno.Inputs

	want policy.Decision
	// message is a part of the expected one.
	message string
	inspect func(t *testing.T, result policy.Result)
}

func parse(tb testing.TB, text string) doc.Object {
	tb.Helper()
	if text == "" {
		return nil
	}
	return corpustest.Object(tb, text)
}

func overlay(under, over doc.Object) doc.Object {
	merged := doc.Object{}
	maps.Copy(merged, under)
	for key, value := range over {
		if metadata, isObject := value.(doc.Object); isObject && key == "metadata" {
			value = overlay(doc.Get[doc.Object](under, key), metadata)
		}
		merged[key] = value
	}
	return merged
}

func (s scenario) sources(t *testing.T) []*policy.Source {
	t.Helper()
	written := overlay(parse(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}}`), parse(t, s.header))
	if written["spec"] == nil {
		rule := overlay(parse(t, `{name: r, match: {any: [{resources: {kinds: [Pod]}}]}}`), parse(t, s.rule))
		written["spec"] = overlay(doc.Object{"rules": []any{rule}}, parse(t, s.settings))
	}
	return append(corpustest.Parse(t, s.others), &policy.Source{Object: written})
}

func (s scenario) request(t *testing.T, sources []*policy.Source) *policy.Request {
	t.Helper()
	var objects []doc.Object
	for _, source := range sources {
		objects = append(objects, source.Object)
	}
	pod := parse(t, `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}`)
	request := policy.NewRequest(inventory.New(objects...).World(), policy.Create, overlay(pod, parse(t, s.object)))
	if s.old != "" {
		request.Operation, request.OldObject = policy.Update, overlay(pod, parse(t, s.old))
	}
	if s.prepare != nil {
		s.prepare(request)
	}
	return request
}

// play also checks that neither Exhaustive nor decoding only the rule's fields changes the answer,
// and that the request's objects are left as they were.
func play(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			sources := s.sources(t)
			snapshot, ctx := engine.New(compile(t, sources)), kyverno.WithInputs(t.Context(), s.inputs)
			decide := func(request *policy.Request) policy.Result {
				if results := snapshot.Run(ctx, request).Results; len(results) > 0 {
					return results[len(results)-1]
				}
				return policy.Result{Outcome: policy.Outcome{Decision: policy.NoMatch}}
			}
			whole, partial := s.request(t, sources), s.request(t, sources)
			whole.Exhaustive = true
			before := doc.Hash(doc.OrNull(whole.Object))
			got := decide(whole)
			if got.Decision != s.want || !strings.Contains(got.Message, s.message) {
				t.Fatalf("got %s %q, want %s %q", got.Decision, got.Message, s.want, s.message)
			}
			if doc.Hash(doc.OrNull(whole.Object)) != before {
				t.Error("the request's object was changed in place")
			}
			fields := snapshot.Fields(partial, policy.Mutate, policy.Validate, policy.Generate, policy.Cleanup)
			partial.Object, partial.OldObject = selected(fields, partial.Object), selected(fields, partial.OldObject)
			if other := decide(partial); other.Decision != got.Decision || other.Message != got.Message {
				t.Errorf("on the selected fields alone got %s %q", other.Decision, other.Message)
			}
			if s.inspect != nil {
				s.inspect(t, got)
			}
		})
	}
}

func deleting(request *policy.Request) { withOperation(request, policy.Delete) }

func fromCLI(request *policy.Request) { request.Origin = policy.KyvernoCLI }

func sentBy(username string, groups ...string) func(*policy.Request) {
	return func(request *policy.Request) { request.User.Username, request.User.Groups = username, groups }
}

// denyIf is the validate block of a rule with one condition.
func denyIf(key, operator, value string) string {
	return fmt.Sprintf("validate: {deny: {conditions: {all: [{key: %s, operator: %s, value: %s}]}}}", key, operator, value)
}

// says is the validate block of a rule that always denies.
func says(message string) string { return fmt.Sprintf("validate: {message: %q, deny: {}}", message) }

func equalAt(t *testing.T, got doc.Object, path, want string) {
	t.Helper()
	if value, _ := doc.Lookup(got, strings.Split(path, " ")...); !doc.Equal(value, parse(t, "value: "+want)["value"]) {
		t.Errorf("%s is %s, want %s", path, encode(value), want)
	}
}
