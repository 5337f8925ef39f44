package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func generatingFlags() []string {
	return []string{"--controller=generate,mutate-existing", "--allow-host=127.0.0.1"}
}

func TestGenerateAndMutateExisting(t *testing.T) {
	t.Parallel()
	b := newTestbed(t)
	policies := b.read("generate.yaml")
	b.apply(append(policies, b.valued("other", "source", "", "first"))...)
	for _, name := range []string{"copy", "applied"} {
		b.leaveAsKyvernoDoes(name)
	}
	b.replica = b.start(generatingFlags()...)
	b.replica.awaitReady()
	for _, policy := range policies {
		b.awaitEnforced(policy)
	}
	b.steps(
		step{"adoption", adoption},
		step{"synchronization", synchronization},
		step{"foreign objects", foreignObjects},
		step{"labels that lie", lyingLabels},
		step{"conditions that look elsewhere", outsideConditions},
		step{"dry runs and rejected requests", refusedRequests},
		step{"mutate existing", mutateExisting},
		step{"a tenant's policy", tenantPolicy},
		step{"checks on a policy", generateChecks},
		step{"crash", crash},
	)
}

// valued returns a ConfigMap with one value.
func (b *testbed) valued(namespace, name, labels, value string) doc.Object {
	return doc.Set(b.labelled("ConfigMap", namespace, name, labels), doc.Path{"data", "value"}, value)
}

func (b *testbed) inShop(name string) doc.Object { return b.labelled("ConfigMap", "shop", name, "") }

func (b *testbed) hasValue(name, want string) error {
	if got := doc.Get[string](b.get(b.inShop(name)), "data", "value"); got != want {
		return fmt.Errorf("the ConfigMap %s has %q, want %q", name, got, want)
	}
	return nil
}

func (b *testbed) awaitValue(name, want string) {
	b.Helper()
	b.eventually(func() error { return b.hasValue(name, want) })
}

func (b *testbed) ofCase(name string) (objects []doc.Object) {
	list := must(b.client(b.labelled("ConfigMap", `""`, "any", "")).List(b.Context(), metav1.ListOptions{LabelSelector: "case=" + name}))
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return objects
}

func (b *testbed) own(resource string) []doc.Object {
	return must(b.admin.List(b.Context(), schema.GroupVersionResource{Group: "sanmon.dev", Version: "v1alpha1", Resource: resource}, "sanmon"))
}

// leaveAsKyvernoDoes makes a trigger, and an outdated object with the labels that Kyverno gives for that policy.
func (b *testbed) leaveAsKyvernoDoes(policy string) {
	name := "kyverno-" + policy
	account := b.labelled("ServiceAccount", "shop", name, "case: "+policy)
	b.apply(account)
	labels := []string{"policy-name: " + policy, "trigger-kind: ServiceAccount", `trigger-group: ""`, "trigger-version: v1", "trigger-namespace: shop",
		"trigger-uid: " + doc.Get[string](b.get(account), "metadata", "uid")}
	if policy == "copy" {
		labels = append(labels, `policy-namespace: ""`, "rule-name: copy")
	} else {
		labels = append(labels, "trigger-name: "+name)
	}
	b.apply(b.valued("shop", name, "app.kubernetes.io/managed-by: kyverno, generate.kyverno.io/"+strings.Join(labels, ", generate.kyverno.io/"), "outdated"))
}

func adoption(b *testbed) {
	for name, value := range map[string]string{"kyverno-copy": "first", "kyverno-applied": "applied"} {
		b.awaitValue(name, value)
		b.remove(b.labelled("ServiceAccount", "shop", name, ""))
		b.awaitDeleted(b.inShop(name))
	}
}

func synchronization(b *testbed) {
	b.apply(b.labelled("ServiceAccount", "shop", "synced", "case: copy"))
	b.awaitValue("synced", "first")
	b.ok(contains(kube.Labels(b.get(b.inShop("synced"))), "generate.kyverno.io/rule-name:copy"))
	b.apply(b.valued("other", "source", "", "second"))
	b.awaitValue("synced", "second")
	b.apply(b.valued("shop", "synced", "", "tampered"))
	b.awaitValue("synced", "second")
	b.remove(b.inShop("synced"))
	b.awaitValue("synced", "second")
	b.apply(b.labelled("ServiceAccount", "shop", "synced", "case: none"))
	b.awaitDeleted(b.inShop("synced"))
	if pending := b.own("pendingrequests"); len(pending) > 0 {
		b.Errorf("work that follows from the stored objects was queued: %v", pending)
	}
}

func foreignObjects(b *testbed) {
	for policy, value := range map[string]string{"copy": "second", "applied": "applied"} {
		name := "taken-" + policy
		b.apply(b.valued("shop", name, "generate.kyverno.io/policy-name: another", "mine"), b.labelled("ServiceAccount", "shop", name, "case: "+policy))
		b.eventually(func() error {
			return contains(b.replica.output("stderr"), "ConfigMap shop/"+name+" exists and was not generated")
		})
		b.ok(b.hasValue(name, "mine"))
		b.remove(b.inShop(name))
		b.awaitValue(name, value)
	}
}

func (b *testbed) awaitIdle() {
	b.Helper()
	b.eventually(func() error {
		return contains(b.replica.get("/metrics"), `sanmon_queue_age_seconds{controller="generate"} 0`+"\n")
	})
}

func lyingLabels(b *testbed) {
	claim := func(name, policy, account string) doc.Object {
		return b.valued("shop", name, "generate.kyverno.io/"+strings.Join([]string{"policy-name: " + policy, `policy-namespace: ""`, "rule-name: " + policy,
			"trigger-kind: ServiceAccount", "trigger-namespace: shop", "trigger-name: " + account}, ", generate.kyverno.io/"), "mine")
	}
	b.enforce(b.object(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: private}, spec: {background: false, rules: [{name: private,
		match: {any: [{resources: {kinds: [ServiceAccount], names: [private]}, subjects: [{kind: User, name: alice}]}]},
		generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: private, synchronize: true, clone: {namespace: other, name: source}}}]}}`))
	b.apply(b.labelled("ServiceAccount", "shop", "private", ""), claim("private", "private", "private"), claim("not-made", "copy", "missing"))
	// Events come in order, so once this is put back those have been seen.
	b.apply(b.valued("shop", "taken-copy", "", "tampered"))
	b.awaitValue("taken-copy", "second")
	b.awaitIdle()
	b.ok(b.hasValue("private", "mine"))
	b.ok(b.hasValue("not-made", "mine"))
}

func outsideConditions(b *testbed) {
	b.apply(b.valued("other", "switch", "", "open"))
	b.enforce(b.object(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: switched}, spec: {rules: [{name: switched,
		match: {any: [{resources: {kinds: [ServiceAccount], names: [switched]}}]},
		context: [{name: switch, apiCall: {urlPath: /api/v1/namespaces/other/configmaps/switch}}],
		preconditions: {all: [{key: "{{ switch.data.value }}", operator: Equals, value: open}]},
		generate: {apiVersion: v1, kind: ConfigMap, namespace: shop, name: switched, synchronize: true, data: {data: {value: made}}}}]}}`))
	b.apply(b.labelled("ServiceAccount", "shop", "switched", ""))
	b.awaitValue("switched", "made")
	b.remove(b.inShop("switched"))
	b.awaitValue("switched", "made")
	b.apply(b.valued("other", "switch", "", "shut"), b.labelled("ServiceAccount", "shop", "switched", "unrelated: change"), b.labelled("ServiceAccount", "shop", "later", "case: copy"))
	b.awaitValue("later", "second")
	b.awaitIdle()
	b.ok(b.hasValue("switched", "made"))
	b.remove(b.labelled("ServiceAccount", "shop", "switched", ""))
	b.awaitDeleted(b.inShop("switched"))
}

func refusedRequests(b *testbed) {
	awaitReceipts := func(want ...string) {
		b.Helper()
		b.eventually(func() error {
			var got []string
			for _, receipt := range b.ofCase("receipts") {
				got = append(got, doc.Get[string](receipt, "data", "value"))
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				return fmt.Errorf("got the receipts %q, want %q", got, want)
			}
			return nil
		})
	}
	order := func(labels string) doc.Object {
		return b.labelled("ConfigMap", "shop", "order", "case: receipt, "+labels)
	}
	// The requests about one object are seen to in order, so each receipt shows that those before it left none.
	b.admitted(order("step: dry"))
	b.ok(contains(b.tryApply(order("step: rejected, reject: 'yes'")), "rejected"))
	b.apply(order("step: first"))
	awaitReceipts("CREATE order first")
	b.ok(contains(b.tryApply(order("step: rejected, reject: 'yes'")), "rejected"))
	b.apply(order("step: second"), order("step: third"))
	dry := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
	b.ok(b.client(order("")).Delete(b.Context(), "order", dry))
	awaitReceipts("CREATE order first", "UPDATE order second", "UPDATE order third")
	b.remove(order(""))
	awaitReceipts("CREATE order first", "DELETE order third", "UPDATE order second", "UPDATE order third")

	const password = "correct horse"
	secret := func(labels, value string) doc.Object {
		return b.object(`{apiVersion: v1, kind: Secret, stringData: {password: %q},
			metadata: {namespace: shop, name: key, labels: {%s}, annotations: {copy: %[1]q}}}`, value, labels)
	}
	b.apply(secret("", password))
	b.ok(contains(b.tryApply(secret("case: receipt, reject: 'yes'", password+" battery")), "rejected"))
	b.eventually(func() error { return contains(b.own("pendingrequests"), "kind:Secret") })
	if kept := fmt.Sprint(b.own("pendingrequests")); strings.Contains(kept, password) || strings.Contains(kept, base64.StdEncoding.EncodeToString([]byte(password))[:16]) {
		b.Errorf("a Secret's data is kept: %s", kept)
	}
	b.apply(secret("case: receipt", password))
	awaitReceipts("CREATE order first", "DELETE order third", "UPDATE key -", "UPDATE order second", "UPDATE order third")
	b.eventually(func() error {
		return contains(b.replica.get("/metrics"), `sanmon_pending_requests{controller="generate"} 0`)
	})
	b.awaitIdle()
}

func mutateExisting(b *testbed) {
	// The target is a trigger too, so it would grow without end if the controller's own writes counted.
	b.apply(b.valued("shop", "log", "case: append", "-"))
	b.awaitValue("log", "--")
	b.admitted(b.valued("shop", "entry", "case: append", "dry"))
	b.apply(b.valued("shop", "entry", "case: append", "a"))
	b.awaitValue("log", "--a")
	b.apply(b.valued("shop", "entry", "case: append", "b"), b.valued("shop", "entry", "case: append", "c"))
	b.awaitValue("log", "--abc")

	// The old Secret's data is not kept, so its conditions are decided on admission.
	b.apply(b.valued("shop", "rotations", "", "seen"))
	for _, password := range []string{"one", "one", "two"} {
		b.apply(b.object(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: key, labels: {case: rotated}}, stringData: {password: %s}}`, password))
	}
	b.awaitValue("rotations", "seen one two")

	web := b.object(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`)
	b.apply(web)
	b.enforce(b.object(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: scale}, spec: {rules: [{name: scale,
		match: {any: [{resources: {kinds: [Namespace], names: [shop]}}]},
		mutate: {mutateExistingOnPolicyUpdate: true, targets: [{apiVersion: apps/v1, kind: Deployment/scale, namespace: shop}], patchStrategicMerge: {spec: {replicas: 3}}}}]}}`))
	b.eventually(func() error { return contains(b.get(web)["spec"], "replicas:3") })
	b.ok(b.hasValue("log", "--abc"))

	// It also mutates on admission, which the controller's write must not go through as well.
	b.apply(b.valued("shop", "once", "case: once", "x"))
	b.enforce(b.object(`{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: once}, spec: {evaluation: {mutateExisting: {enabled: true}},
		matchConstraints: {objectSelector: {matchLabels: {case: once}}, resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]},
		mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "replace", path: "/data/value", value: object.data.value + "+"}]'}}]}}`))
	b.awaitValue("once", "x+")
}

func tenantPolicy(b *testbed) {
	b.enforce(b.object(`{apiVersion: policies.kyverno.io/v1, kind: NamespacedGeneratingPolicy, metadata: {namespace: shop, name: tenant}, spec: {
		matchConstraints: {objectSelector: {matchLabels: {case: tenant}}, resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}]},
		generate: [{template: {interpolate: cel, value: %q}}]}}`,
		"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: (( object.metadata.name ))\n  namespace: (( object.metadata.labels.into ))\ndata: {value: made}\n"))
	b.apply(b.labelled("ServiceAccount", "other", "outsider", "case: tenant, into: shop"),
		b.labelled("ServiceAccount", "shop", "escape", "case: tenant, into: other"), b.labelled("ServiceAccount", "shop", "inside", "case: tenant, into: shop"))
	b.awaitValue("inside", "made")
	b.enforce(b.object(`{apiVersion: policies.kyverno.io/v1, kind: NamespacedGeneratingPolicy, metadata: {namespace: shop, name: odd-kind}, spec: {evaluation: {generateExisting: {enabled: true}},
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts], resourceNames: [inside]}]},
		generate: [{template: {value: "{apiVersion: v1, kind: ../other/ConfigMap, metadata: {name: escape}}"}}]}}`))
	b.eventually(func() error { return contains(b.replica.output("stderr"), "is not a kind") })
	b.eventually(func() error { return contains(b.replica.output("stderr"), "cross-namespace generation denied") })
	if b.get(b.labelled("ConfigMap", "other", "escape", "")) != nil || b.get(b.inShop("outsider")) != nil {
		b.Error("a namespaced policy has reached beyond its namespace")
	}
}

func generateChecks(b *testbed) {
	generating := func(target string) doc.Object {
		return b.object(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: checked},
			spec: {rules: [{name: checked, match: {any: [{resources: {kinds: [Namespace]}}]}, generate: {apiVersion: v1, name: made, data: {}, %s}}]}}`, target)
	}
	b.admitted(generating("kind: ConfigMap, namespace: shop"))
	b.denied(generating("kind: ConfigMap"), "target namespace must be set")
	b.denied(generating("kind: Service, namespace: shop"), "sanmon-generate requires permissions get,create for resource v1/Service")
	widened := b.read("generate.yaml", "kinds: [ServiceAccount]", "kinds: [ServiceAccount, Secret]")
	b.ok(contains(b.tryApply(widened[slices.IndexFunc(widened, func(o doc.Object) bool { return kube.Name(o) == "copy" })]), "immutable fields"))
}

// crash kills the leader while two rules are halfway through 200 namespaces, and a third has yet to act on a deletion.
func crash(b *testbed) {
	const namespaces = 200
	passes := make(chan struct{}, 2*namespaces)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		select {
		case <-passes:
			fmt.Fprint(w, `"through"`)
		case <-call.Context().Done():
		}
	}))
	b.Cleanup(gate.Close)
	follower := b.startAside(generatingFlags()...)
	policies := b.read("crash.yaml", "GATE", gate.URL)
	b.enforce(policies[:2]...)
	b.apply(b.valued("shop", "leaving", "", "goodbye"), b.labelled("ServiceAccount", "shop", "unlabelled", "case: copy"), b.labelled("ServiceAccount", "shop", "robbed", "case: copy"))
	b.awaitValue("unlabelled", "second")
	b.awaitValue("robbed", "second")
	for i := range namespaces {
		if i == namespaces/2 {
			b.enforce(policies[2])
		}
		b.apply(b.object(`{apiVersion: v1, kind: Namespace, metadata: {name: many-%d}}`, i))
	}
	for range 3 * namespaces / 4 {
		passes <- struct{}{}
	}
	b.eventually(func() error {
		if len(passes) > 0 || len(b.ofCase("new"))+len(b.ofCase("all")) < 3*namespaces/4 {
			return fmt.Errorf("the first %d objects are not made", 3*namespaces/4)
		}
		return nil
	})
	// Without synchronize, what is deleted stays so once the Checkpoint has passed its trigger.
	unwanted := b.ofCase("new")[0]
	b.eventually(func() error {
		for _, checkpoint := range b.own("checkpoints") {
			seen, _ := strconv.ParseUint(doc.Get[string](checkpoint, "spec", "rules", "0", "seen", "namespaces", "resourceVersion"), 10, 64)
			if doc.Get[string](checkpoint, "spec", "policy", "name") == "new-namespaces" &&
				seen >= watch.VersionOf(b.get(b.labelled("Namespace", `""`, kube.Namespace(unwanted), ""))) {
				return nil
			}
		}
		return fmt.Errorf("no progress is saved: %v", b.own("checkpoints"))
	})
	b.remove(unwanted)
	const wanted = 2*namespaces - 1
	follower.awaitReady()
	b.service.add(follower.address)
	b.service.drop(b.replica.address)
	alice := must(b.admin.As("alice"))
	alice.Config.Impersonate.Groups = []string{"system:masters"}
	configMaps := dynamic.NewForConfigOrDie(alice.Config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"})
	b.eventually(func() error {
		return configMaps.Namespace("shop").Delete(b.Context(), "leaving", metav1.DeleteOptions{})
	})
	before := slices.Concat(b.ofCase("new"), b.ofCase("all"))
	b.replica.signal(syscall.SIGKILL)

	// None of this is seen by any leader.
	b.remove(b.labelled("ServiceAccount", "shop", "taken-copy", ""))
	b.apply(b.labelled("ServiceAccount", "shop", "unlabelled", ""))
	b.remove(b.inShop("robbed"))
	b.remove(b.object(`{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: applied}}`))
	close(passes)

	b.awaitValue("farewell", "through alice goodbye")
	b.awaitValue("robbed", "second")
	for _, name := range []string{"taken-copy", "unlabelled", "taken-applied"} {
		b.awaitDeleted(b.inShop(name))
	}
	b.eventually(func() error {
		if err := contains(follower.get("/metrics"), `sanmon_queue_age_seconds{controller="generate"} 0`+"\n"); err != nil {
			return err
		}
		if made := len(b.ofCase("new")) + len(b.ofCase("all")); made < wanted {
			return fmt.Errorf("%d of %d objects are made", made, wanted)
		}
		return nil
	})
	after := map[string]doc.Object{}
	placeOf := func(object doc.Object) string { return kube.Namespace(object) + "/" + kube.Labels(object).Get("case") }
	for _, object := range slices.Concat(b.ofCase("new"), b.ofCase("all")) {
		if after[placeOf(object)] != nil {
			b.Errorf("%s was generated twice", placeOf(object))
		}
		after[placeOf(object)] = object
	}
	for _, object := range before {
		if !doc.Equal(object, after[placeOf(object)]) {
			b.Errorf("%s was written again", placeOf(object))
		}
	}
	if len(after) != wanted || after[placeOf(unwanted)] != nil || len(b.own("checkpoints")) > 10 {
		b.Errorf("%d objects and %d checkpoints for %d namespaces", len(after), len(b.own("checkpoints")), namespaces)
	}
}
