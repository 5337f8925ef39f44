package gatekeeper_test

import (
	"cmp"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const forPods = `applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}], `

func mutator(kind, name, location, parameters string) string {
	spec := "location: '" + location + "', parameters: {" + parameters + "}"
	if kind != "AssignMetadata" {
		spec = forPods + spec
	}
	return document("mutations.gatekeeper.sh/v1alpha1", kind, name, spec)
}

func assign(location, value string, tests ...string) string {
	return mutator("Assign", "m", location, "assign: {value: "+value+"}, pathTests: ["+strings.Join(tests, ", ")+"]")
}

func named(name, policies string) string {
	return strings.Replace(policies, "{name: m}", "{name: "+name+"}", 1)
}

func pathTest(condition, subPath string) string {
	return "{subPath: '" + subPath + "', condition: " + condition + "}"
}

func podWith(spec string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {tier: front}}, spec: ` + spec + "}"
}

func TestMutators(t *testing.T) {
	const two = "{c: [{name: a, v: 1}, {name: b}]}"
	modify := func(operation, values string) string {
		return mutator("ModifySet", "m", "spec.s.l", "operation: "+operation+", values: {fromList: "+values+"}")
	}
	image := func(parameters string) string { return mutator("AssignImage", "m", "spec.image", parameters) }
	for _, c := range []struct{ name, policies, before, after string }{
		{"missing parents", assign("spec.a.b", "false"), "{}", "{a: {b: false}}"},
		{"quoted names", assign(`spec . "a.b"."\"1"`, "1"), "{}", `{a.b: {'"1': 1}}`},
		{"every element", assign("spec.c[name: *].v", "2"), two, "{c: [{name: a, v: 2}, {name: b, v: 2}]}"},
		{"of no list", assign("spec.a.c[name: *].v", "2"), "{}", "{}"},
		{"one element", assign("spec.c[name: b].v", "2"), two, "{c: [{name: a, v: 1}, {name: b, v: 2}]}"},
		{"a new element", assign("spec.c[name: z].v", "2"), "{}", "{c: [{name: z, v: 2}]}"},
		{"a number as key", assign("spec.c[v: 1].w", "2"), two, "{c: [{name: a, v: 1, w: 2}, {name: b}]}"},
		{"a whole element", assign("spec.c[name: a]", "{name: a}"), two, "{c: [{name: a}, {name: b}]}"},
		{"a whole new element", assign("spec.c[name: z]", "{name: z}"), two, "{c: [{name: a, v: 1}, {name: b}, {name: z}]}"},
		{"MustNotExist", assign("spec.c[name: *].v", "2", pathTest("MustNotExist", "spec.c[name: *].v")), two, "{c: [{name: a, v: 1}, {name: b, v: 2}]}"},
		{"MustExist", assign("spec.c[name: z].v", "2", pathTest("MustExist", "spec.c[name: z]")), two, two},
		{"a failed test makes no parents", assign("spec.a.b", "2", pathTest("MustExist", "spec.a.b")), "{}", "{}"},
		{"fromMetadata", mutator("Assign", "m", "spec.a", "assign: {fromMetadata: {field: name}}"), "{}", "{a: web}"},
		{"merge", modify("merge", "[{a: 1}, b, b]"), "{s: {l: [{a: 1}]}}", "{s: {l: [{a: 1}, b]}}"},
		{"merge is the default", modify("null", "[b]"), "{}", "{s: {l: [b]}}"},
		{"prune", modify("prune", "[{a: 1}]"), "{s: {l: [{a: 1}, b, {a: 1}]}}", "{s: {l: [b]}}"},
		{"prune makes parents but no list", modify("prune", "[b]"), "{}", "{s: {}}"},
		{"a domain is added", image("assignDomain: r.example"), "{image: team/app}", "{image: r.example/team/app}"},
		{"a domain is replaced", image("assignDomain: r.example"), "{image: 'localhost:5000/app:1'}", "{image: 'r.example/app:1'}"},
		{"a tag replaces the digest too", image("assignPath: b, assignTag: ':2'"), "{image: 'r.example/a:1@sha256:00'}", "{image: 'r.example/b:2'}"},
		{"the later name wins", named("b", assign("spec.a", "2")) + named("a", assign("spec.a", "1")), "{}", "{a: 2}"},
		{"the kind sorts first", named("a", image("assignTag: ':2'")) + named("z", assign("spec.image", "app")), "{}", "{image: 'app:2'}"},
		{"until stable", named("a", assign("spec.c[name: *].v", "2")) + named("b", assign("spec.c[name: z].w", "3")), "{}", "{c: [{name: z, v: 2, w: 3}]}"},
		{"conflicting types disable both", named("a", assign("spec.c.v", "1")) + named("b", assign("spec.c[name: z].v", "1")) + named("c", assign("spec.d", "1")), "{}", "{d: 1}"},
		{"so do conflicting keys", named("a", assign("spec.c[id: z].v", "1")) + named("b", assign("spec.c[name: z].v", "1")), "{}", "{}"},
		{"and a path below an image", named("a", assign("spec.image.v", "1")) + image("assignTag: ':2'"), "{}", "{}"},
		{"other kinds do not conflict", named("a", assign("spec.c.v", "1")) + strings.Replace(assign("spec.c[name: z].v", "1"), "[Pod]", "[Node]", 1), "{}", "{c: {v: 1}}"},
		{"another version", strings.Replace(assign("spec.a", "1"), "[v1]", "[v2]", 1), "{}", "{}"},
		{"another operation", strings.Replace(assign("spec.a", "1"), "[Pod]", "[Pod], operations: [UPDATE]", 1), "{}", "{}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var original doc.Object
			verdict := scene{policies: c.policies, object: podWith(c.before), adjust: func(r *policy.Request) { original = r.Object }}.run(t)
			if !doc.Equal(verdict.Object, corpustest.Object(t, podWith(c.after))) || verdict.Denied() {
				t.Errorf("got %v (%s), want %s", verdict.Object["spec"], summary(verdict), c.after)
			}
			if !doc.Equal(original, corpustest.Object(t, podWith(c.before))) {
				t.Errorf("the request's own object was changed to %v", original)
			}
		})
	}
}

func TestAssignMetadata(t *testing.T) {
	policies := mutator("AssignMetadata", "a", "metadata.labels.tier", "assign: {value: back}") +
		mutator("AssignMetadata", "b", `metadata.annotations."example.com/home"`, "assign: {fromMetadata: {field: namespace}}")
	// kube-apiserver may send an object whose namespace is only in the request.
	verdict := scene{policies: policies, adjust: func(r *policy.Request) { r.Object = doc.Delete(r.Object, doc.Path{"metadata", "namespace"}) }}.run(t)
	want := doc.Object{"name": "web", "labels": doc.Object{"tier": "front"}, "annotations": doc.Object{"example.com/home": "shop"}}
	if !doc.Equal(verdict.Object["metadata"], want) {
		t.Errorf("got %v, want %v", verdict.Object["metadata"], want)
	}
}

func TestMutatorOutcomes(t *testing.T) {
	nested := named("a", assign("spec.c[name: *].c[name: z].v", "1")) + mutator("ModifySet", "b", "spec.l", "values: {fromList: [1]}")
	check(t, []example{
		{"nothing to change", scene{policies: assign("spec.size", "1000000")}, "skip"},
		{"DELETE", scene{policies: assign("spec.a", "1"), operation: policy.Delete}, miss},
		{"a scalar on the way", scene{policies: assign("spec.size.a", "1")}, `error mutate: spec.size.a: the location expects an object with "a", but found number`},
		{"null on the way", scene{policies: nested, object: podWith("{c: null}")}, "error mutate: ..."},
		{"not a set", scene{policies: nested, object: podWith("{l: 1}")}, "skip | error mutate: spec.l: expected a list..."},
	})
}

func TestInvalidMutators(t *testing.T) {
	for _, c := range []struct{ policies, want string }{
		{assign("", "1"), "expected a name at the end"},
		{assign("spec.", "1"), "expected a name at the end"},
		{assign("spec.1", "1"), `expected a name at "1"`},
		{assign("spec.c[name].v", "1"), `expected ":"`},
		{assign("spec.c[name: 1a].v", "1"), `expected "]"`},
		{assign("spec.c[id: 99999999999999999999].v", "1"), "too large"},
		{assign(`spec."a`, "1"), "never closed"},
		{assign("spec.c[a: b][c: d]", "1"), `expected "." or the end`},
		{assign("metadata.labels.a", "b"), "can't change metadata"},
		{assign("spec.c[name: *].name", "b"), "changing the key"},
		{assign("spec.c[name: *]", "{name: a}"), "cannot end in a *"},
		{assign("spec.c[name: a]", "{name: b}"), "whose name is a"},
		{assign("spec.a", "null"), "exactly one of"},
		{assign("spec.a", "1", pathTest("MustExist", "spec.b")), "not a prefix"},
		{assign("spec.a", "1", pathTest("Exists", "spec.a")), "neither MustExist"},
		{assign("spec.a.b", "1", pathTest("MustNotExist", "spec.a"), pathTest("MustExist", "spec.a.b")), "conflicting path test"},
		{strings.Replace(assign("spec.a", "1"), forPods, "", 1), "applyTo is required"},
		{strings.Replace(assign("spec.a", "1"), "[Pod]", "[Pod], operations: [DELETE]", 1), "not one of CREATE"},
		{mutator("AssignMetadata", "m", "metadata.name", "assign: {value: a}"), "must be metadata.labels.NAME"},
		{mutator("AssignMetadata", "m", "metadata.labels.a", "assign: {value: 1}"), "expected string"},
		{mutator("AssignMetadata", "m", "metadata.labels.a", "assign: {externalData: {provider: p}}"), "only the data source Username"},
		{mutator("Assign", "m", "spec.a", "assign: {externalData: {provider: p, failurePolicy: UseDefault}}"), "needs a default"},
		{mutator("ModifySet", "m", "spec.c[name: a]", ""), "must end in a field"},
		{mutator("AssignImage", "m", "spec.image", ""), "is required"},
		{mutator("AssignImage", "m", "spec.image", "assignTag: latest"), "not of the form"},
		{mutator("AssignImage", "m", "spec.image", "assignPath: a.b/c"), "set assignDomain too"},
		{named("a", assign("spec.c.v", "1")) + assign("spec.c[name: z].v", "1"), "conflicting schemas: Assign m"},
	} {
		_, err := load.New(gatekeeper.New(gatekeeper.Options{RefuseConflicts: true})).Load(corpustest.Parse(t, c.policies))
		if got := cmp.Or(err, error(policy.Diagnostic{})).Error(); !strings.Contains(got, c.want) || !strings.HasPrefix(got, "test.yaml:5: ") {
			t.Errorf("%s\ngot  %s\nwant %s", c.policies, got, c.want)
		}
	}
}
