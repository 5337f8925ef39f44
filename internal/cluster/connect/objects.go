package connect

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// Get returns an object, or nil and no error if there is none.
func (c *Clients) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (doc.Object, error) {
	object, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return object.Object, nil
}

// Pages hands a resource's objects to use, some hundreds at a time. Namespace "" means all.
func (c *Clients) Pages(ctx context.Context, resource schema.GroupVersionResource, namespace string, use func([]doc.Object) error) error {
	return c.Texts(ctx, Query{Resource: resource, Namespace: namespace}, func(page *Page) (err error) {
		objects := make([]doc.Object, len(page.Items))
		for i := range objects {
			if objects[i], err = page.Object(i); err != nil {
				return err
			}
		}
		return use(objects)
	})
}

// Each hands the objects of a query to use, and stops at its first error.
func (c *Clients) Each(ctx context.Context, query Query, use func(doc.Object) error) error {
	return c.Texts(ctx, query, func(page *Page) error {
		for i := range page.Items {
			object, err := page.Object(i)
			if err == nil {
				err = use(object)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// List returns all of a resource's objects. Namespace "" means all.
func (c *Clients) List(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]doc.Object, error) {
	var objects []doc.Object
	err := c.Each(ctx, Query{Resource: resource, Namespace: namespace}, func(object doc.Object) error {
		objects = append(objects, object)
		return nil
	})
	return objects, err
}
