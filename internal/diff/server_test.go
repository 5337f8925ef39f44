package diff_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// requireAccepted saves the reports' witnesses and has a real kube-apiserver create what was saved.
func requireAccepted(t *testing.T, reports []*diff.Report) {
	plane, folder := controlplane.ForTest(t), t.TempDir()
	for _, found := range reports {
		if err := found.Save(folder, diff.Saved{}); err != nil {
			t.Fatal(err)
		}
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if err != nil || len(files) < len(reports) {
		t.Fatalf("%d witnesses were saved for %d pairs: %v", len(files), len(reports), err)
	}
	namespaces := []string{"", "default"}
	for _, source := range corpustest.Read(t, files...) {
		witness := source.Object
		if namespace := kube.Namespace(witness); !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
			if err := plane.CreateNamespace(t.Context(), namespace, nil); err != nil {
				t.Fatal(err)
			}
		}
		for _, needed := range admissible.Prerequisites(witness) {
			if err := plane.Create(t.Context(), needed); err != nil && !apierrors.IsAlreadyExists(err) {
				t.Fatal(err)
			}
		}
		// An ephemeral container can only be added to a Pod that exists.
		if len(doc.Get[[]any](witness, "spec", "ephemeralContainers")) > 0 {
			err = addEphemeralContainers(t, plane, witness)
		} else {
			_, err = plane.DryRun(t.Context(), witness)
		}
		if err != nil {
			t.Errorf("%v\n%v", err, witness)
		}
	}
	t.Logf("%d witnesses", len(files))
}

func addEphemeralContainers(t *testing.T, plane *controlplane.ControlPlane, pod doc.Object) error {
	pods := plane.Resource(pod)
	if err := plane.Create(t.Context(), doc.Delete(pod, doc.Path{"spec", "ephemeralContainers"})); err != nil {
		return err
	}
	_, err := pods.Update(t.Context(), &unstructured.Unstructured{Object: pod}, metav1.UpdateOptions{}, "ephemeralcontainers")
	return errors.Join(err, pods.Delete(t.Context(), kube.Name(pod), metav1.DeleteOptions{}))
}
