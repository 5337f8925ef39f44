package kyvernocel_test

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// dialect is shared so that each environment is built once.
var dialect = sync.OnceValue(kyvernocel.New)

func compile(tb testing.TB, sources []*policy.Source) []*policy.Rule {
	tb.Helper()
	set, err := load.New(dialect()).Load(sources)
	if err != nil {
		tb.Fatal(err)
	}
	return set.Rules
}

func run(t *testing.T, policies string, request *policy.Request) engine.Verdict {
	t.Helper()
	return engine.New(compile(t, corpustest.Parse(t, policies))).Run(t.Context(), request)
}

// summary has a line "decision: message" for each result.
func summary(verdict engine.Verdict) string {
	var rows []string
	for _, result := range verdict.Results {
		rows = append(rows, string(result.Decision)+": "+result.Message)
	}
	return strings.Join(rows, "\n")
}

// document returns a policy named p. Its spec is the inside of a YAML flow mapping.
func document(kind, spec string) string {
	metadata := "{name: p}"
	if strings.HasPrefix(kind, "Namespaced") {
		metadata = "{name: p, namespace: shop}"
	}
	return fmt.Sprintf("---\n{apiVersion: policies.kyverno.io/v1, kind: %s, metadata: %s, spec: {%s}}\n", kind, metadata, spec)
}

// exceptionTo returns an exception to the policy p. The metadata is like spec in [document].
func exceptionTo(kind, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {%s}, spec: {policyRefs: [{kind: %s, name: p}], %s}}\n", metadata, kind, spec)
}

// Parts of specs, and objects.
const (
	podRule = `{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: ["*"]}`
	onPods  = `matchConstraints: {resourceRules: [` + podRule + `]}, `
	onAll   = `matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]}, `

	podFields  = `spec: {containers: [{name: main, image: "till:4"}]}`
	pod        = `{apiVersion: v1, kind: Pod, metadata: {name: till, namespace: shop, uid: u1, labels: {app: till}}, ` + podFields + `}`
	podsSpec   = `spec: {template: {metadata: {labels: {app: inner}}, ` + podFields + `}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: till, namespace: shop}, ` + podsSpec + `}`
	cronJob    = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: till, namespace: shop}, spec: {jobTemplate: {` + podsSpec + `}}}`

	cluster = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {shared: "yes"}}, data: {k: one}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}, data: {k: two}}
---
{apiVersion: v1, kind: ConfigMap, data: {k: three}, metadata: {name: c, namespace: vault, uid: u9, resourceVersion: "7",
  annotations: {note: kept}, ownerReferences: [{kind: Secret, name: s}]}}
`
)

func worldOf(sources []*policy.Source) *policy.World {
	var objects []doc.Object
	for _, source := range sources {
		objects = append(objects, source.Object)
	}
	world := inventory.New(objects...).World()
	world.Now = func() time.Time { return time.Date(2030, time.March, 4, 5, 6, 7, 0, time.UTC) }
	return world
}

// creation returns the request to create object in the cluster above.
func creation(t *testing.T, object string) *policy.Request {
	t.Helper()
	return policy.NewRequest(worldOf(corpustest.Parse(t, cluster)), policy.Create, corpustest.Object(t, object))
}

// decisionCase is a policy's answer to the creation of object, which is pod if left out.
type decisionCase struct {
	name, policies, object string
	change                 func(*policy.Request)
	// want is the [summary].
	want string
}

func (c decisionCase) decide(t *testing.T) engine.Verdict {
	t.Helper()
	request := creation(t, cmp.Or(c.object, pod))
	if c.change != nil {
		c.change(request)
	}
	verdict := run(t, c.policies, request)
	if got := summary(verdict); got != c.want {
		t.Fatalf("got  %q\nwant %q", got, c.want)
	}
	return verdict
}

func decideAll(t *testing.T, cases []decisionCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.decide(t) })
	}
}

func fromCLI(r *policy.Request) { r.Origin = policy.KyvernoCLI }

func dryRun(r *policy.Request) { r.DryRun = true }

func deletion(r *policy.Request) { r.Operation, r.Object, r.OldObject = policy.Delete, nil, r.Object }

// wantAt checks the value at a dotted path against YAML.
func wantAt(t *testing.T, root any, path, want string) {
	t.Helper()
	got, _ := doc.Lookup(root, strings.Split(path, ".")...)
	if !doc.Equal(got, corpustest.Object(t, "value: "+want)["value"]) {
		t.Errorf("%s = %v, want %s", path, got, want)
	}
}
