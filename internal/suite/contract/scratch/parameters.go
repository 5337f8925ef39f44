package scratch

import (
	"cmp"
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// parameters returns the inventory that is of a native policy's paramKind.
func (c *Copy) parameters() (objects []doc.Object) {
	for _, object := range c.Inventory {
		if slices.ContainsFunc(c.Policies, func(policy doc.Object) bool {
			return policy["kind"] == nativePolicy && kube.KindOf(doc.Get[doc.Object](policy, "spec", "paramKind")).GroupKind() == kube.KindOf(object).GroupKind()
		}) {
			objects = append(objects, object)
		}
	}
	return objects
}

// supplyParameters stores them as objects of the lab's own kind, and points the installed policies there.
// If the evaluator is to be down, it points them to a kind that does not exist, so that kube-apiserver cannot run them.
func (c *Copy) supplyParameters(ctx context.Context) error {
	kind, parameters := c.lab.parameterKind(), c.parameters()
	if c.Down {
		kind.Kind, parameters = "Unavailable", nil
	}
	clusterScoped := slices.ContainsFunc(parameters, func(object doc.Object) bool {
		known, served := c.api.Find(kube.KindOf(object).GroupKind())
		return kube.Namespace(object) == "" && (!served || !known.Namespaced)
	})
	for i, object := range c.installed {
		reference := doc.Path{"spec", "paramRef"}
		switch {
		case object["kind"] == nativePolicy && (c.Down || doc.Get[any](object, "spec", "paramKind") != nil):
			if err := c.lab.defineParameters(); err != nil {
				return err
			}
			c.installed[i] = doc.Set(object, doc.Path{"spec", "paramKind"}, doc.Object{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind})
		case object["kind"] == nativeBinding && doc.Get[any](object, reference...) != nil && (clusterScoped || c.byLabel):
			c.installed[i] = doc.Set(object, reference.Child("namespace"), cmp.Or(doc.Get[string](object, reference.Child("namespace")...), c.namespaceOf(nil)))
		}
	}
	for _, object := range parameters {
		metadata := doc.Object{"name": kube.Name(object), "namespace": c.namespaceOf(object), "labels": doc.Object(kube.Labels(object)), "annotations": doc.Object(kube.Annotations(object))}
		object = doc.Set(doc.Set(doc.Set(object, doc.Path{"metadata"}, metadata), doc.Path{"apiVersion"}, kind.GroupVersion().String()), doc.Path{"kind"}, kind.Kind)
		if _, err := c.create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}
