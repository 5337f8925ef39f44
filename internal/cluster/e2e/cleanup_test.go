package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func cleanup(b *testbed) {
	b.applyFile("cleanup.yaml")
	b.replica = b.start("--allow-host=127.0.0.1")
	b.replica.awaitReady()
	b.steps(step{"TTL label", ttlLabel}, step{"cleanup policy", cleanupPolicy}, step{"only what was judged", onlyWhatWasJudged})
}

func (b *testbed) labelled(kind, namespace, name, labels string) doc.Object {
	return b.object(`{apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s, labels: {%s}}}`, kind, namespace, name, labels)
}

func (b *testbed) awaitDeleted(object doc.Object) {
	b.Helper()
	b.eventually(func() error {
		if b.get(object) != nil {
			return fmt.Errorf("%s is still there", kube.Name(object))
		}
		return nil
	})
}

func (b *testbed) stillThere(objects ...doc.Object) {
	b.Helper()
	for _, object := range objects {
		if b.get(object) == nil {
			b.Errorf("%s/%s was deleted", kube.Namespace(object), kube.Name(object))
		}
	}
}

func (b *testbed) awaitSweep(policy doc.Object) {
	b.Helper()
	b.eventually(func() error { return contains(b.get(policy)["status"], "lastExecutionTime") })
}

func ttlLabel(b *testbed) {
	const label = "cleanup.kyverno.io/ttl: "
	kept := []doc.Object{
		b.labelled("ConfigMap", "shop", "young", label+"1d"),
		b.labelled("ConfigMap", "shop", "misspelt", label+"1y1s"),
		b.labelled("ConfigMap", "kube-system", "excluded", label+"0s"),
		b.labelled("ServiceAccount", "shop", "not-granted", label+"0s"),
	}
	past, soon := b.labelled("ConfigMap", "shop", "past", label+"2001-01-01T120000Z"), b.labelled("ConfigMap", "shop", "soon", label+"2s")
	b.apply(append(kept, past, soon)...)
	b.awaitDeleted(past)
	b.awaitDeleted(soon)
	b.stillThere(kept...)
	b.eventually(func() error { return contains(b.replica.get("/metrics"), `sanmon_deleted_objects_total{by="ttl"} 2`) })
}

func cleanupPolicy(b *testbed) {
	const written = `{apiVersion: kyverno.io/v2, kind: CleanupPolicy, metadata: {name: stale, namespace: shop}, spec: {
  schedule: "@every 1s", deletionPropagationPolicy: Orphan, match: {any: [{resources: {kinds: [%s]}}]},
  conditions: {all: [{key: "{{ target.metadata.labels.age || '' }}", operator: Equals, value: stale}]}}}`
	b.denied(b.object(written, "ServiceAccount"), "no permission to delete kind ServiceAccount")
	b.denied(b.object(written, "Namespace"), "Namespace")

	stale, fresh, elsewhere := b.labelled("ConfigMap", "shop", "stale", "age: stale"), b.labelled("ConfigMap", "shop", "fresh", ""), b.labelled("ConfigMap", "other", "stale", "age: stale")
	b.apply(stale, fresh, elsewhere)
	b.enforce(b.object(written, "ConfigMap"))
	b.awaitSweep(b.object(written, "ConfigMap"))
	// No garbage collector runs here to take the finalizer off.
	b.ok(contains(doc.Get[any](b.get(stale), "metadata", "finalizers"), metav1.FinalizerOrphanDependents))
	if doc.Get[any](b.get(fresh), "metadata", "deletionTimestamp") != nil || doc.Get[any](b.get(elsewhere), "metadata", "deletionTimestamp") != nil {
		b.Error("an object that the policy does not select is being deleted")
	}
}

// onlyWhatWasJudged changes two objects while the policy, which calls a service, is judging the first.
func onlyWhatWasJudged(b *testbed) {
	replaced, edited, doomed := b.labelled("ConfigMap", "other", "a", "fate: doomed"), b.labelled("ConfigMap", "other", "b", "fate: doomed"), b.labelled("ConfigMap", "other", "c", "fate: doomed")
	b.apply(replaced, edited, doomed)
	judging, changed := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(judging) })
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		announce()
		select {
		case <-changed:
		case <-call.Context().Done():
		}
		fmt.Fprint(w, `{"sure": true}`)
	}))
	defer service.Close()
	policy := b.object(`{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: doomed}, spec: {
  schedule: "* * * * * * *", matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], objectSelector: {matchLabels: {fate: doomed}}},
  conditions: [{name: sure, expression: "http.Get('%s').sure == true"}]}}`, service.URL)
	b.enforce(policy)
	b.eventually(func() error {
		select {
		case <-judging:
			return nil
		default:
			return fmt.Errorf("the policy has not called %s", service.URL)
		}
	})
	b.remove(replaced)
	b.apply(b.labelled("ConfigMap", "other", "a", ""), b.labelled("ConfigMap", "other", "b", "fate: spared"))
	close(changed)
	b.awaitSweep(policy)
	b.awaitDeleted(doomed)
	b.stillThere(replaced, edited)
}
