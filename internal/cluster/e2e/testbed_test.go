package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install/installtest"
	"sanmon.dev/sanmon/internal/kube"
)

// patience is generous because the machine may be busy. Nothing waits it out unless it fails.
const patience = 3 * time.Minute

// testbed is a cluster with Sanmon installed, as one step sees it.
type testbed struct {
	*testing.T
	*shared
}

type shared struct {
	plane      *controlplane.ControlPlane
	admin      *connect.Clients
	kubeconfig string
	service    *proxy
	// replica is the one that several steps share.
	replica *replica
	types   atomic.Pointer[kube.Types]
	// warning is the last that kube-apiserver sent.
	warning atomic.Pointer[string]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newTestbed(t *testing.T, apiServerFlags ...string) *testbed {
	plane := controlplane.ForTest(t, apiServerFlags...)
	b := &testbed{t, &shared{plane: plane, admin: must(connect.New(plane.Config)), kubeconfig: installtest.Kubeconfig(t, plane), service: newProxy(t)}}
	config := rest.CopyConfig(plane.Config)
	config.WarningHandler = b.shared
	b.admin.Dynamic = dynamic.NewForConfigOrDie(config)
	b.types.Store(kube.NewTypes())
	b.warning.Store(new(""))
	for _, namespace := range []string{"shop", "other"} {
		b.ok(plane.CreateNamespace(t.Context(), namespace, nil))
	}
	return b
}

func (s *shared) HandleWarningHeader(_ int, _, text string) { s.warning.Store(&text) }

func (b *testbed) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *testbed) eventually(check func() error) {
	b.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			b.Fatal(err)
		}
	}
}

// contains is an error unless got, a text or an error, holds want.
func contains(got any, want string) error {
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		return fmt.Errorf("got %.2000s\nwant %q in it", text, want)
	}
	return nil
}

func (b *testbed) object(format string, args ...any) doc.Object {
	b.Helper()
	return corpustest.Object(b.T, fmt.Sprintf(format, args...))
}

func (b *testbed) client(object doc.Object) dynamic.ResourceInterface {
	kind := kube.KindOf(object)
	if b.types.Load().ForKind(kind.GroupKind()).Versions == nil {
		b.types.Store(kube.NewTypes(must(b.admin.List(context.Background(), feed.Definitions(), ""))...))
	}
	resource := kind.GroupVersion().WithResource(b.types.Load().ForKind(kind.GroupKind()).Resource)
	return b.admin.Dynamic.Resource(resource).Namespace(kube.Namespace(object))
}

func (b *testbed) tryApply(object doc.Object) error {
	_, err := b.client(object).Apply(b.Context(), kube.Name(object), &unstructured.Unstructured{Object: object}, metav1.ApplyOptions{FieldManager: "test", Force: true})
	return err
}

func (b *testbed) apply(objects ...doc.Object) {
	b.Helper()
	for _, object := range objects {
		b.ok(b.tryApply(object))
	}
}

// read returns the objects of a file in testdata, after replacing pairs of texts.
func (b *testbed) read(file string, replacements ...string) (objects []doc.Object) {
	text := strings.NewReplacer(replacements...).Replace(string(must(os.ReadFile(filepath.Join("testdata", file)))))
	for _, source := range corpustest.Parse(b.T, text) {
		objects = append(objects, source.Object)
	}
	return objects
}

func (b *testbed) applyFile(file string) {
	b.Helper()
	b.apply(b.read(file)...)
}

// enforce applies objects as a user would, waiting for each one's status, and removes them when the step ends.
func (b *testbed) enforce(objects ...doc.Object) {
	b.Helper()
	for _, object := range objects {
		b.apply(object)
		if object["kind"] != "ConstraintTemplate" {
			b.Cleanup(func() { _ = b.client(object).Delete(context.Background(), kube.Name(object), metav1.DeleteOptions{}) })
		}
		b.awaitEnforced(object)
	}
}

func (b *testbed) awaitEnforced(object doc.Object) {
	b.Helper()
	b.eventually(func() error {
		stored := b.get(object)
		status, generation := stored["status"], doc.Get[any](stored, "metadata", "generation")
		var entry any
		var enforced bool
		switch kind := kube.KindOf(object); {
		case kind.Kind == "PolicyException":
			return nil
		case kind.Group == feed.KyvernoGroup:
			entry = doc.Get[any](status, "conditions", "0")
			enforced = doc.Get[string](entry, "type") == "Ready" && doc.Get[string](entry, "status") == "True"
		case kind.Group == feed.KyvernoCELGroup:
			entry, enforced = doc.Get[any](status, "conditionStatus", "conditions", "0"), doc.Get[bool](status, "conditionStatus", "ready")
		case kind.Group == feed.TemplateGroup:
			entry, enforced = doc.Get[any](status, "byPod", "0"), doc.Get[bool](status, "created")
		case kind.Group == feed.ConstraintGroup, kind.Group == feed.MutationGroup:
			entry, enforced = doc.Get[any](status, "byPod", "0"), doc.Get[bool](status, "byPod", "0", "enforced")
		case kind.Group == feed.ExpansionGroup:
			entry, enforced = doc.Get[any](status, "byPod", "0"), doc.Get[any](status, "byPod", "0", "errors") == nil
		default:
			return nil
		}
		if !enforced || doc.Get[any](entry, "observedGeneration") != generation {
			return fmt.Errorf("%s has generation %v and the status %v", kube.Name(object), generation, status)
		}
		return nil
	})
}

// get returns the stored form of object, or nil.
func (b *testbed) get(object doc.Object) doc.Object {
	stored, err := b.client(object).Get(b.Context(), kube.Name(object), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return stored.Object
}

func (b *testbed) remove(object doc.Object) {
	b.Helper()
	b.ok(b.client(object).Delete(b.Context(), kube.Name(object), metav1.DeleteOptions{}))
}

// try returns what a dry run makes of object.
func (b *testbed) try(object doc.Object) (doc.Object, error) {
	created, err := b.client(object).Create(b.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return nil, err
	}
	return created.Object, nil
}

func (b *testbed) admitted(object doc.Object) doc.Object {
	b.Helper()
	created, err := b.try(object)
	b.ok(err)
	return created
}

func (b *testbed) denies(object doc.Object, message string) error {
	_, err := b.try(object)
	if err := contains(err, "denied the request"); err != nil {
		return err
	}
	return contains(err, message)
}

func (b *testbed) denied(object doc.Object, message string) {
	b.Helper()
	b.ok(b.denies(object, message))
}

// configMap has the label "breaks", by which the policies in testdata know a violation.
func configMap(namespace, breaks string) doc.Object {
	return doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{
		"name": "sample", "namespace": namespace, "labels": doc.Object{"breaks": breaks},
	}}
}

func configuration(phase, name string) doc.Object {
	return doc.Object{"apiVersion": "admissionregistration.k8s.io/v1", "kind": phase + "WebhookConfiguration", "metadata": doc.Object{"name": name}}
}

// webhooks returns those of both phases by name.
func (b *testbed) webhooks(name string) map[string]admissionv1.MutatingWebhook {
	byName := map[string]admissionv1.MutatingWebhook{}
	for _, phase := range []string{"Mutating", "Validating"} {
		var stored admissionv1.MutatingWebhookConfiguration
		b.ok(doc.Into(b.get(configuration(phase, name)), &stored))
		for _, webhook := range stored.Webhooks {
			byName[strings.TrimSuffix(webhook.Name, ".sanmon.dev")] = webhook
		}
	}
	return byName
}
