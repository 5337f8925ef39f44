package defaults

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

func TestEqualsServerSideDryRun(t *testing.T) {
	plane := controlplane.ForTest(t)
	definition := corpustest.Read(t, "testdata/definition.yaml")[0].Object
	if err := plane.Create(t.Context(), definition); err != nil {
		t.Fatal(err)
	}
	types := kube.NewTypes(definition)
	seen := recordAdmission(t, plane)
	controlplane.Eventually(t, func() error {
		_, err := plane.DryRun(t.Context(), doc.Object{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": doc.Object{"name": "first"}})
		if err == nil && seen.Swap(nil) == nil {
			return errors.New("the webhook was not called")
		}
		return err
	})
	compare := func(t *testing.T, sources []*policy.Source) {
		for _, source := range sources {
			object := source.Object
			if types.ForKind(kube.KindOf(object).GroupKind()).Namespaced {
				object = doc.Set(object, doc.Path{"metadata", "namespace"}, "default")
			}
			if account := doc.Get[string](object, "spec", "serviceAccount"); account != "" {
				if err := plane.Create(t.Context(), doc.Object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": doc.Object{"name": account}}); err != nil {
					t.Fatal(err)
				}
			}
			seen.Store(nil)
			before := doc.Hash(object)
			ours, _, ourErr := Apply(object, types)
			theirs, theirErr := plane.DryRun(t.Context(), object)
			// Only webhook configurations are not sent to webhooks.
			if admitted := seen.Load(); admitted != nil {
				theirs = *admitted
			}
			if err := errors.Join(ourErr, theirErr); err != nil {
				t.Errorf("%s: %v", source.Location, err)
			} else if diff := cmp.Diff(predictable(theirs, object), ours); diff != "" {
				t.Errorf("%s: -server +ours\n%s", source.Location, diff)
			}
			if doc.Hash(object) != before {
				t.Errorf("%s: the input was changed", source.Location)
			}
		}
	}
	t.Run("own", func(t *testing.T) { compare(t, corpustest.Read(t, "testdata/objects.yaml")) })
	t.Run("application", func(t *testing.T) { compare(t, corpustest.Read(t, corpustest.Path(t, "corpus", "manifests"))) })
}

// recordAdmission registers a validating webhook that keeps the last object it saw. The answer
// to a dry run is not quite that, because it has been decoded, and so defaulted, once more.
func recordAdmission(t *testing.T, plane *controlplane.ControlPlane) *atomic.Pointer[doc.Object] {
	var seen atomic.Pointer[doc.Object]
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, readErr := io.ReadAll(r.Body)
		review, err := doc.Decode(string(body))
		if err = errors.Join(readErr, err); err != nil {
			t.Error(err)
		}
		if doc.Get[bool](review, "request", "dryRun") {
			seen.Store(new(doc.Get[doc.Object](review, "request", "object")))
		}
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": true}}`,
			doc.Get[string](review, "request", "uid"))
	}))
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := plane.Create(t.Context(), corpustest.Object(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: recorder}
webhooks:
  - name: recorder.example.com
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {url: "`+server.URL+`", caBundle: "`+authority+`"}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]
`)); err != nil {
		t.Fatal(err)
	}
	return &seen
}

// predictable removes from the server's answer what the package says that it leaves out.
func predictable(answer, sent doc.Object) doc.Object {
	generated := []string{"metadata uid", "metadata creationTimestamp", "metadata managedFields", "status lastPhaseTransitionTime"}
	switch answer["kind"] {
	case "Service":
		generated = append(generated, "spec ipFamilies", "spec healthCheckNodePort", "spec ports 0 nodePort", "spec ports 1 nodePort")
		if doc.Get[string](sent, "spec", "clusterIP") == "" {
			generated = append(generated, "spec clusterIP", "spec clusterIPs")
		}
	case "Job":
		generated = append(generated, "spec selector")
		for _, key := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			generated = append(generated, "metadata labels "+key, "spec template metadata labels "+key)
		}
	case "Pod":
		answer = withoutToken(answer, doc.Path{"spec", "volumes"})
		for _, list := range []string{"containers", "initContainers"} {
			for i := range doc.Get[[]any](answer, "spec", list) {
				answer = withoutToken(answer, doc.Path{"spec", list, fmt.Sprint(i), "volumeMounts"})
			}
		}
	}
	for _, text := range generated {
		if given, _ := doc.Lookup(sent, strings.Fields(text)...); given == nil {
			answer = doc.Delete(answer, strings.Fields(text))
		}
	}
	return answer
}

func withoutToken(pod doc.Object, path doc.Path) doc.Object {
	kept := slices.DeleteFunc(slices.Clone(doc.Get[[]any](pod, path...)), func(entry any) bool {
		return strings.HasPrefix(doc.Get[string](entry, "name"), "kube-api-access-")
	})
	if len(kept) == 0 {
		return doc.Delete(pod, path)
	}
	return doc.Set(pod, path, kept)
}
