package controlplane

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Resource returns the client for object's kind and namespace, which is "default" if it
// names none. The plural and the scope of a custom kind are guessed.
func (c *ControlPlane) Resource(object doc.Object) dynamic.ResourceInterface {
	kind := kube.KindOf(object)
	known := kube.NewTypes(object).ForKind(kind.GroupKind())
	resource := c.Client.Resource(kind.GroupVersion().WithResource(known.Resource))
	if !known.Namespaced {
		return resource
	}
	return resource.Namespace(cmp.Or(kube.Namespace(object), "default"))
}

// Create stores objects, in order. Policies and definitions take effect a little later.
func (c *ControlPlane) Create(ctx context.Context, objects ...doc.Object) error {
	for _, object := range objects {
		if _, err := c.Resource(object).Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// DryRun returns what kube-apiserver would make of object if it were created.
func (c *ControlPlane) DryRun(ctx context.Context, object doc.Object) (doc.Object, error) {
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationIgnore}
	created, err := c.Resource(object).Create(ctx, &unstructured.Unstructured{Object: object}, options)
	if err != nil {
		return nil, err
	}
	return created.Object, nil
}

// CreateNamespace makes sure of a namespace and of its default ServiceAccount, without
// which Pods are refused and which no controller is there to make.
func (c *ControlPlane) CreateNamespace(ctx context.Context, name string, labels doc.Object) error {
	for _, object := range []doc.Object{
		{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name, "labels": labels}},
		{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": doc.Object{"name": "default", "namespace": name}},
	} {
		if err := c.Create(ctx, object); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
