package handover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// sweepRetry is the pause after a deletion that failed.
const sweepRetry = 5 * time.Second

func resourceOf(kind string) schema.GroupVersionResource {
	if kind == policyKind {
		return admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
	}
	return admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings")
}

// objects returns those of an order, the policy first.
func (o *order) objects() (objects []doc.Object) {
	if o.policy != nil {
		objects = append(objects, treeOf(o.policy))
	}
	if o.binding != nil {
		objects = append(objects, treeOf(o.binding))
	}
	return objects
}

func treeOf(object metav1.Object) doc.Object {
	tree, _ := doc.From(object) // The types of the API always encode.
	return doc.Delete(doc.Get[doc.Object](tree), doc.Path{"status"})
}

func (t *term) stored(wanted doc.Object) doc.Object {
	return t.mirrors[kube.KindOf(wanted).Kind].Contents().Get("", kube.Name(wanted))
}

func ownersOf(object doc.Object) []any { return doc.Get[[]any](object, "metadata", "ownerReferences") }

// mayReplace refuses an object that was not generated from a source of this kind and name, by whichever engine.
func mayReplace(stored, wanted doc.Object) error {
	source := ownersOf(wanted)[0]
	if stored == nil || slices.ContainsFunc(ownersOf(stored), func(owner any) bool {
		return doc.Get[string](owner, "kind") == doc.Get[string](source, "kind") && doc.Get[string](owner, "name") == doc.Get[string](source, "name")
	}) {
		return nil
	}
	return fmt.Errorf("there is a %s %s that was not generated from it", wanted["kind"], kube.Name(wanted))
}

// merged returns wanted with the metadata that others have added to stored.
func merged(stored, wanted doc.Object) doc.Object {
	if stored == nil {
		return wanted
	}
	result := doc.Set(stored, doc.Path{"spec"}, wanted["spec"])
	result = doc.Set(result, doc.Path{"metadata", "ownerReferences"}, ownersOf(wanted))
	for _, field := range []string{"labels", "annotations"} {
		for key, value := range doc.Get[doc.Object](wanted, "metadata", field) {
			result = doc.Set(result, doc.Path{"metadata", field, key}, value)
		}
	}
	return result
}

func isAsWanted(stored, wanted doc.Object) bool {
	return stored != nil && doc.Equal(stored, merged(stored, wanted))
}

// write does nothing if stored is out of date, since the newer one is on its way through the mirror.
func (t *term) write(ctx context.Context, stored, wanted doc.Object) (err error) {
	client, object := t.host.Clients.Dynamic.Resource(resourceOf(kube.KindOf(wanted).Kind)), &unstructured.Unstructured{Object: merged(stored, wanted)}
	if stored == nil {
		_, err = client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		_, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || stored != nil && apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// sweep deletes what was generated here for another source than those kept, and the remains of proofs.
// What was orphaned on purpose has no owner, and stays.
func (t *term) sweep(ctx context.Context, kept map[string]bool) {
	for _, kind := range []string{bindingKind, policyKind} {
		for _, object := range t.mirrors[kind].Contents().List("") {
			name, owners := kube.Name(object), ownersOf(object)
			unwanted := len(owners) > 0 && !slices.ContainsFunc(owners, func(owner any) bool { return kept[doc.Get[string](owner, "uid")] })
			if !kube.Annotations(object).Has(names.GeneratedAnnotation) || !unwanted && !strings.HasPrefix(name, proofPrefix) {
				continue
			}
			same := &metav1.Preconditions{UID: new(types.UID(kube.UID(object))), ResourceVersion: new(kube.ResourceVersion(object))}
			err := t.host.Clients.Dynamic.Resource(resourceOf(kind)).Delete(ctx, name, metav1.DeleteOptions{Preconditions: same})
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
				t.host.Failed()
				t.host.Log.Warn("a generated object is no longer wanted, but cannot be deleted", "kind", kind, "name", name, "error", err)
				t.due(time.Now().Add(sweepRetry))
			}
		}
	}
}
