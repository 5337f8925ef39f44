package scratch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const quotaName = "sanmon-no-pods"

// Furnish creates the namespaces and what is stored in them.
func (c *Copy) Furnish(ctx context.Context) error {
	if err := c.createNamespaces(ctx); err != nil {
		return err
	}
	for _, object := range c.furniture() {
		if _, err := c.create(ctx, object); err != nil {
			return err
		}
		if kube.Name(object) != quotaName {
			continue
		}
		// A quota counts only once it has a status, and its controller may be slower than a workload's.
		status := []byte(`{"status":{"hard":{"pods":"0"},"used":{"pods":"0"}}}`)
		if _, err := c.client(object).Patch(ctx, quotaName, types.MergePatchType, status, metav1.PatchOptions{}, "status"); err != nil {
			return fmt.Errorf("putting %s in force: %w", inspect.Key(object), err)
		}
	}
	return nil
}

// furniture returns what is stored, in order: Pods and ConfigMaps, quotas that allow no further Pod, and then all that might start one.
func (c *Copy) furniture() []doc.Object {
	var first, quotas, last []doc.Object
	for _, object := range c.Stored {
		// Nothing here would release a finalizer, and the garbage collector takes an object whose owner is elsewhere.
		object = doc.Delete(doc.Delete(c.placed(object), doc.Path{"metadata", "finalizers"}), doc.Path{"metadata", "ownerReferences"})
		if object["kind"] == "Pod" || object["kind"] == "ConfigMap" {
			first = append(first, object)
		} else {
			last = append(last, object)
		}
	}
	if last == nil {
		return first
	}
	for _, namespace := range c.scratchNames() {
		quotas = append(quotas, doc.Object{
			"apiVersion": "v1", "kind": "ResourceQuota", "metadata": doc.Object{"name": quotaName, "namespace": namespace},
			"spec": doc.Object{"hard": doc.Object{"pods": "0"}},
		})
	}
	return slices.Concat(first, quotas, last)
}

// isOverQuota reports whether only our own quota refused a Pod. Quotas are asked last, so every policy has admitted it.
func isOverQuota(refusal error) bool {
	return apierrors.IsForbidden(refusal) && strings.Contains(refusal.Error(), "is forbidden: exceeded quota: "+quotaName+",")
}

func (c *Copy) createNamespaces(ctx context.Context) error {
	for _, original := range slices.Sorted(maps.Keys(c.namespaces)) {
		name, metadata := c.namespaces[original], doc.Object{}
		for _, object := range c.Inventory {
			if kube.IsNamespace(kube.KindOf(object)) && kube.Name(object) == original {
				metadata = doc.Object{"labels": doc.Object(kube.Labels(object)), "annotations": doc.Object(kube.Annotations(object))}
			}
		}
		metadata["name"] = name
		metadata = doc.Set(doc.Delete(metadata, doc.Path{"labels", corev1.LabelMetadataName}), doc.Path{"labels", Label}, c.tag)
		namespace, err := c.create(ctx, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
		if err != nil {
			return err
		}
		c.owner = doc.Object{"apiVersion": "v1", "kind": "Namespace", "name": name, "uid": doc.Get[string](namespace, "metadata", "uid")}
		if err := c.createAccounts(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// createAccounts gives a namespace those without which its Pods are refused.
func (c *Copy) createAccounts(ctx context.Context, namespace string) error {
	needed := map[string]bool{}
	for _, object := range slices.Concat(c.Subjects, c.Stored) {
		if object["kind"] == "Pod" {
			needed[cmp.Or(doc.Get[string](object, "spec", "serviceAccountName"), "default")] = true
		}
	}
	for name := range needed {
		account := doc.Object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": doc.Object{"name": name, "namespace": namespace}}
		if _, err := c.create(ctx, account); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
