package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

func compile(t *testing.T, text string) *Resources {
	t.Helper()
	var build policy.Build
	var spec admissionregistrationv1.MatchResources
	source := corpustest.Parse(t, "{"+text+"}")[0]
	build.Decode(source, nil, &spec)
	compiled := Compile(&build, source, nil, &spec)
	if build.Failed() {
		t.Fatal(build.Err())
	}
	return compiled
}

// requests returns one request of each sort, by name.
func requests(t *testing.T) map[string]*policy.Request {
	world := inventory.New(corpustest.Object(t, `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {zone: indoor}}}`)).World()
	request := func(operation policy.Operation, subResource, object string) *policy.Request {
		made := policy.NewRequest(world, operation, corpustest.Object(t, "{"+object+"}"))
		made.SubResource = subResource
		return made
	}
	const pod = `apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}}`
	all := map[string]*policy.Request{
		"pod":       request(policy.Create, "", pod),
		"deleted":   request(policy.Delete, "", pod),
		"exec":      request(policy.Connect, "exec", pod),
		"updated":   request(policy.Update, "", `apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}`),
		"stray":     request(policy.Create, "", `apiVersion: v1, kind: Pod, metadata: {name: stray, namespace: unknown}`),
		"namespace": request(policy.Create, "", `apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {zone: outdoor}}`),
		"node":      request(policy.Create, "", `apiVersion: v1, kind: Node, metadata: {name: a}`),
		"hpa":       request(policy.Create, "", `apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: a, namespace: unknown}`),
		"event":     request(policy.Create, "", `apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: a, namespace: unknown}, note: hello`),
	}
	all["updated"].OldObject = all["pod"].Object
	return all
}

func TestMatches(t *testing.T) {
	const anyKind = `apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], `
	rules := func(fields string) string { return "resourceRules: [{" + fields + "}]" }
	autoscalers := func(version string) string {
		return rules(`apiGroups: [autoscaling], apiVersions: [` + version + `], operations: [CREATE], resources: [horizontalpodautoscalers]`)
	}
	all := requests(t)
	for spec, want := range map[string]string{
		`matchPolicy: Equivalent`:                                                                                                "deleted event exec hpa namespace node pod stray updated",
		rules(anyKind + `resources: ["*"]`):                                                                                      "deleted event hpa namespace node pod stray updated",
		rules(anyKind + `resources: [pods/*]`):                                                                                   "deleted exec pod stray updated",
		rules(anyKind + `resources: ["*/exec"]`):                                                                                 "exec",
		rules(anyKind + `resources: ["*"], scope: Cluster`):                                                                      "namespace node",
		rules(anyKind + `resources: [namespaces, events], scope: Namespaced`):                                                    "event",
		rules(anyKind + `resources: [pods], resourceNames: [stray]`):                                                             "stray",
		rules(`apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]`):                             "deleted updated",
		rules(`apiGroups: [apps], apiVersions: [v1], operations: ["*"], resources: [pods]`):                                      "",
		rules(`apiGroups: [""], apiVersions: [v1], resources: [pods]`):                                                           "",
		rules(`apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [events]`):                                      "event",
		rules(anyKind+`resources: [pods]`) + `, excludeResourceRules: [{` + anyKind + `resources: ["*"], resourceNames: [web]}]`: "stray",
		autoscalers("v2"):                           "hpa",
		autoscalers("v2beta1"):                      "",
		autoscalers("v2") + ", matchPolicy: Exact":  "",
		`objectSelector: {matchLabels: {app: web}}`: "deleted pod updated",
		`objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}`:                                     "event hpa namespace node stray updated",
		`namespaceSelector: {matchLabels: {zone: indoor}}`:                                                             "deleted exec node pod updated",
		`namespaceSelector: {matchLabels: {zone: outdoor}}`:                                                            "namespace node",
		`namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: unknown}}`:                                     "event hpa node stray",
		`namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [shop]}]}`: "event hpa node stray",
	} {
		compiled := compile(t, spec)
		var matched []string
		for name, request := range all {
			if allocations := testing.AllocsPerRun(1, func() { compiled.Matches(request) }); allocations > 0 {
				t.Errorf("%s: %v allocations for %s", spec, allocations, name)
			}
			if compiled.Matches(request) {
				matched = append(matched, name)
				if !inScope(compiled.Scope(), request) {
					t.Errorf("%s: %s is outside %v", spec, name, compiled.Scope())
				}
			}
		}
		if slices.Sort(matched); strings.Join(matched, " ") != want {
			t.Errorf("%s\ngot  %v\nwant [%s]", spec, matched, want)
		}
	}
}

func inScope(scope policy.Scope, request *policy.Request) bool {
	return (len(scope.Resources) == 0 || slices.Contains(scope.Resources, request.Resource.Resource)) &&
		(len(scope.Operations) == 0 || slices.Contains(scope.Operations, request.Operation)) &&
		(len(scope.Namespaces) == 0 || request.Namespace == "" || aboutNamespace(request) || slices.Contains(scope.Namespaces, request.Namespace))
}

func TestScopeOfSeveral(t *testing.T) {
	first := compile(t, `resourceRules: [{operations: ["*"], resources: [pods, pods/exec, secrets]}]`)
	second := compile(t, `resourceRules: [{operations: [CREATE], resources: [pods, nodes]}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}`)
	if got := fmt.Sprint(first.Scope(second, nil)); got != "{[] [pods] [CREATE] [shop]}" {
		t.Errorf("got %s", got)
	}
}

func TestConvertedEventIsReadWhole(t *testing.T) {
	events, request := compile(t, `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [events]}]`), requests(t)["event"]
	request.Object, _ = events.Fields(doc.Select(doc.Path{"message"})).Apply(request.Object).(doc.Object)
	resource, _ := events.Match(request)
	converted, err := Convert(request, resource)
	if err != nil || converted.Object["message"] != "hello" || converted.Object["apiVersion"] != "v1" || converted.RequestKind != request.Kind {
		t.Errorf("got %+v, %v", converted, err)
	}
}

func TestConversionWebhookIsOutOfReach(t *testing.T) {
	world := inventory.New(corpustest.Object(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  spec: {group: example.com, names: {kind: Widget, plural: widgets}, conversion: {strategy: Webhook}}}`)).World()
	request := policy.NewRequest(world, policy.Create, doc.Object{"apiVersion": "example.com/v2", "kind": "Widget"})
	if _, err := Convert(request, request.Resource.GroupResource().WithVersion("v1")); !errors.Is(err, policy.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestRevertKeepsWhatTheOtherVersionLacks(t *testing.T) {
	object := corpustest.Object(t, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
  spec: {minReplicas: 1, behavior: {}, metrics: [{type: Resource, resource: {name: memory}}]}}`)
	request := policy.NewRequest(inventory.New().World(), policy.Create, object)
	converted, err := Convert(request, request.Resource.GroupResource().WithVersion("v1"))
	if err != nil {
		t.Fatal(err)
	}
	edit := func(object doc.Object) doc.Object {
		return doc.Set(doc.Delete(object, doc.Path{"spec", "minReplicas"}), doc.Path{"spec", "maxReplicas"}, int64(3))
	}
	if got, err := Revert(request, converted, edit(converted.Object)); err != nil || !doc.Equal(got, edit(object)) {
		t.Errorf("got %v, %v", got, err)
	}
}
