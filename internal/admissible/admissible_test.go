package admissible

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

const (
	pod              = "apiVersion: v1, kind: Pod, "
	deployment       = "apiVersion: apps/v1, kind: Deployment, "
	widget           = "apiVersion: example.com/v1, kind: Widget, "
	named            = "metadata: {name: example}, "
	container        = "name: example, image: example"
	widgetDefinition = `apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
		spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, required: [spec], properties: {spec: {type: object, required: [size, colour, tags],
			x-kubernetes-validations: [{rule: "!has(self.spare) || self.spare <= self.size"}, {rule: "self.colour == oldSelf.colour"}],
			properties: {size: {type: integer, minimum: 3}, spare: {type: integer}, colour: {type: string, enum: [red, blue]},
				tags: {type: array, x-kubernetes-list-type: set, items: {type: string, pattern: "^[a-z]+$"}},
				parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id],
					items: {type: object, required: [id], properties: {id: {type: string}, weight: {type: integer, default: 1}}}}}}}}}}]}`
)

// parse reads the inside of a YAML flow mapping.
func parse(tb testing.TB, text string) doc.Object {
	tb.Helper()
	return corpustest.Object(tb, "{"+strings.ReplaceAll(text, "\t", " ")+"}")
}

func TestComplete(t *testing.T) {
	types := kube.NewTypes(parse(t, widgetDefinition))
	for _, c := range []struct{ header, sparse, want string }{
		{pod, "", named + "spec: {containers: [{" + container + "}]}"},
		{pod, "spec: {containers: [], initContainers: [{}, {name: example}]}",
			named + "spec: {containers: [{name: example-2, image: example}], initContainers: [{name: example-3, image: example}, {" + container + "}]}"},
		{pod, "spec: {volumes: [{name: v}], containers: [{volumeMounts: [{}, {name: w}]}]}", named + "spec: {volumes: [{name: v}, {name: w}], containers: [{" +
			container + ", volumeMounts: [{name: v, mountPath: /example}, {name: w, mountPath: /example-2}]}]}"},
		{pod, "spec: {hostNetwork: true, containers: [{ports: [{hostPort: 22}]}]}",
			named + "spec: {hostNetwork: true, containers: [{" + container + ", ports: [{hostPort: 22, containerPort: 22}]}]}"},
		{pod, "spec: {containers: [{securityContext: {procMount: Unmasked, seccompProfile: {type: Localhost}}}]}", named +
			"spec: {hostUsers: false, containers: [{" + container + ", securityContext: {procMount: Unmasked, seccompProfile: {type: Localhost, localhostProfile: example}}}]}"},
		{pod, "metadata: {annotations: {" + appArmorPrefix + "web: unconfined}}",
			"metadata: {name: example, annotations: {" + appArmorPrefix + "web: unconfined}}, spec: {containers: [{name: web, image: example}]}"},
		{deployment, "spec: {template: {metadata: {labels: {b: c, d: e}}}}",
			named + "spec: {selector: {matchLabels: {b: c}}, template: {metadata: {labels: {b: c, d: e}}, spec: {containers: [{" + container + "}]}}}"},
		{"apiVersion: batch/v1, kind: CronJob, ", "",
			named + "spec: {schedule: '0 * * * *', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{" + container + "}]}}}}}"},
		{"apiVersion: v1, kind: Service, ", "spec: {ports: [{nodePort: 30000}, {}]}",
			named + "spec: {type: NodePort, ports: [{name: example, port: 80, nodePort: 30000}, {name: example-2, port: 81}]}"},
		{"apiVersion: v1, kind: PodExecOptions, ", "stdin: true", "stdin: true"},
		{widget, "", named + "spec: {size: 3, colour: red, tags: []}"},
		{"apiVersion: example.com/v1, kind: Unknown, ", "spec: {a: 1}", named + "spec: {a: 1}"},
	} {
		got := Complete(parse(t, c.header+c.sparse), types)
		if diff := cmp.Diff(parse(t, c.header+c.want), got); diff != "" {
			t.Errorf("%s%s (-want +got):\n%s", c.header, c.sparse, diff)
		}
		if err := Check(got, types); err != nil {
			t.Errorf("%s%s: %v", c.header, c.sparse, err)
		}
	}
}

// contains tells whether whole is part with additions.
func contains(whole, part any) bool {
	switch part := part.(type) {
	case doc.Object:
		object, ok := whole.(doc.Object)
		return ok && !slices.ContainsFunc(sortedKeys(part), func(key string) bool {
			value, present := object[key]
			return !present || !contains(value, part[key])
		})
	case []any:
		list, ok := whole.([]any)
		return ok && len(list) >= len(part) && slices.EqualFunc(list[:len(part)], part, contains)
	}
	return doc.Equal(whole, part)
}

// spoil puts a value of any form somewhere below object.
func (d drawer) spoil(value any) any {
	if object, ok := value.(doc.Object); ok && len(object) > 0 && d.IntN(5) > 0 {
		key := pick(d, sortedKeys(object))
		return doc.Set(object, doc.Path{key}, d.spoil(object[key]))
	}
	if list, ok := value.([]any); ok && len(list) > 0 && d.IntN(5) > 0 {
		return append([]any{d.spoil(list[0])}, list[1:]...)
	}
	return pick(d, []any{nil, "", true, 1.5, doc.Object{}, []any{}, []any{doc.Object{}}, doc.Object{"name": []any{}}})
}

func TestCompleteOnlyAdds(t *testing.T) {
	d := newDrawer(*seed)
	for i := range 2000 {
		sparse := d.sparse()
		if i%2 == 1 {
			sparse, _ = d.spoil(Complete(sparse, d.types)).(doc.Object)
		}
		before := clone(sparse)
		completed := Complete(sparse, d.types)
		switch {
		case !doc.Equal(sparse, before):
			t.Fatalf("the input was changed: %v", before)
		case !contains(completed, sparse):
			t.Fatalf("%v became %v", sparse, completed)
		case !doc.Equal(completed, Complete(sparse, d.types)):
			t.Fatalf("two completions of %v differ", sparse)
		}
		kept := clone(completed)
		if Check(completed, d.types) == nil && CheckUpdate(completed, completed, "", d.types) != nil {
			t.Fatalf("%v cannot be updated to itself", completed)
		}
		if !doc.Equal(kept, completed) {
			t.Fatalf("checking changed %v", kept)
		}
	}
}

func wantFault(t *testing.T, subject string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", subject, err, want)
	}
}

func TestCheck(t *testing.T) {
	types := kube.NewTypes(parse(t, widgetDefinition))
	for _, c := range []struct{ sparse, want string }{
		{pod + "spec: {containers: [{image: 'A b:*', securityContext: {capabilities: {add: ['*', '', net_raw]}}}], volumes: [{hostPath: {path: x}}]}", ""},
		{pod + "spec: {unknown: 1}", ""},
		{pod + "spec: {containers: [{image: ' a'}]}", `spec.containers[0].image: " a": must be neither`},
		{pod + "spec: {containers: null}", "spec.containers: is required"},
		{pod + "spec: {hostPID: yes please}", "spec.hostPID: wrong type"},
		{pod + "spec: {ephemeralContainers: [{}]}", "spec.ephemeralContainers: can only be added"},
		{pod + "spec: {containers: [{securityContext: {privileged: true, allowPrivilegeEscalation: false}}]}",
			"spec.containers[0].securityContext: needs no privileged=true, given allowPrivilegeEscalation=false"},
		{pod + "spec: {containers: [{resources: {requests: {memory: 2Gi}, limits: {memory: 2G}}}]}", "needs requests<=limits"},
		{pod + "spec: {containers: [{name: a}], initContainers: [{name: a}]}", "the same name"},
		{pod + "spec: {hostnameOverride: a}", "spec.hostnameOverride: is not in Kubernetes 1.34"},
		{pod + "metadata: {resourceVersion: '1'}", "metadata.resourceVersion"},
		{deployment + "spec: {template: {spec: {ephemeralContainers: [{}]}}}", "spec.template: needs no spec.ephemeralContainers"},
		{deployment + "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: c}}}}", "selector must select"},
		{"apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'system:X'}, rules: [{apiGroups: ['']}]", ""},
		{"apiVersion: apps/v1beta1, kind: Deployment", "is not served"},
		{"apiVersion: example.com/v1, kind: Unknown, metadata: {labels: {a: '*'}}", "metadata.labels.a"},
		{widget + "spec: {spare: 4}", "self.spare <= self.size"},
	} {
		wantFault(t, c.sparse, Check(Complete(parse(t, c.sparse), types), types), c.want)
	}
}

func TestCheckUpdate(t *testing.T) {
	types := kube.NewTypes(parse(t, widgetDefinition))
	const debugged = "spec: {ephemeralContainers: [{name: a}]}"
	for _, c := range []struct{ header, old, updated, subresource, want string }{
		{pod, "", "metadata: {labels: {a: b}}, spec: {containers: [{image: other}], tolerations: [{}]}", "", ""},
		{pod, "", "spec: {hostPID: true}", "", "spec: changes where it is immutable"},
		{pod, "", "metadata: {name: other}", "", "metadata.name"},
		{pod, "spec: {activeDeadlineSeconds: 5}", "spec: {activeDeadlineSeconds: 6}", "", "can only be lowered"},
		{pod, "spec: {dnsPolicy: x}", "", "", "the old object: spec.dnsPolicy"},
		{pod, "", debugged, "", "immutable"},
		{pod, debugged, debugged, "", ""},
		{pod, debugged, "spec: {ephemeralContainers: [{name: a}, {securityContext: {privileged: true}}]}", "ephemeralcontainers", ""},
		{pod, debugged, "", "ephemeralcontainers", "can only be added to"},
		{pod, "", "spec: {ephemeralContainers: [{ports: [{}]}]}", "ephemeralcontainers", "needs no ports"},
		{pod, "", "", "binding", "are not known"},
		{deployment, "", "spec: {template: {spec: {hostPID: true}}}", "", ""},
		{deployment, "", "spec: {selector: {matchLabels: {a: b}}}", "", "spec.selector"},
		{"apiVersion: v1, kind: ConfigMap, immutable: true, ", "", "data: {a: b}", "", "data: changes"},
		{widget, "", "spec: {size: 4}", "", ""},
		{widget, "", "spec: {colour: blue}", "", "oldSelf.colour"},
	} {
		old, updated := Complete(parse(t, c.header+c.old), types), Complete(parse(t, c.header+c.updated), types)
		wantFault(t, c.header+c.old+" to "+c.updated, CheckUpdate(old, updated, c.subresource, types), c.want)
	}
}

// leadsSomewhere tells whether each alternative of each step is a field of one of the nodes before it.
func (r route) leadsSomewhere(from []*schema.Node) bool {
	for _, step := range r {
		var next []*schema.Node
		for _, key := range step {
			before := len(next)
			for _, node := range from {
				if node.Form == schema.List {
					node = node.Element
				}
				if field := node.Fields[key]; field != nil || node.Form == schema.Map {
					next = append(next, field)
				}
			}
			if len(next) == before {
				return false
			}
		}
		from = next
	}
	return true
}

// A misspelt name would make a rule that never fires.
func TestTablesNameRealFields(t *testing.T) {
	byType := map[string][]*schema.Node{}
	var visit func(*schema.Node)
	visit = func(node *schema.Node) {
		byType[node.Type] = append(byType[node.Type], node)
		for _, field := range node.Fields {
			visit(field)
		}
		if node.Element != nil {
			visit(node.Element)
		}
	}
	for _, bare := range bareObjects() {
		visit(schema.Of(kube.KindOf(bare), kube.NewTypes()))
	}
	byType["EndpointSlice"], byType["Pod/ephemeralcontainers"] = byType["discovery.EndpointSlice"], byType["Pod"]
	routes := map[string][]route{}
	for name := range specials() {
		routes[name] = nil
	}
	for name, entry := range immutabilities() {
		routes[name] = slices.Concat(entry.fixed, entry.exempt)
	}
	for name, implied := range rules() {
		for _, r := range implied {
			for _, term := range append([]term{r.conclusion}, r.premises...) {
				routes[name] = append(routes[name], slices.Concat(r.scope, term.route), slices.Concat(r.scope, term.bound))
			}
		}
	}
	for name, all := range routes {
		if byType[name] == nil {
			t.Errorf("there is no type %s", name)
		}
		for _, r := range all {
			if !r.leadsSomewhere(byType[name]) {
				t.Errorf("%s has no %v", name, r)
			}
		}
	}
}

func BenchmarkSmallPod(b *testing.B) {
	types := kube.NewTypes()
	sparse := parse(b, pod+"spec: {initContainers: [{securityContext: {privileged: true}}]}")
	completed := Complete(sparse, types)
	b.Run("Complete", func(b *testing.B) {
		for b.Loop() {
			Complete(sparse, types)
		}
	})
	b.Run("Check", func(b *testing.B) {
		for b.Loop() {
			if err := Check(completed, types); err != nil {
				b.Fatal(err)
			}
		}
	})
}
