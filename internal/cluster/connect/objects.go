package connect

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

const pageSize = 500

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
	options := metav1.ListOptions{Limit: pageSize}
	for {
		list, err := c.Dynamic.Resource(resource).Namespace(namespace).List(ctx, options)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.Status().Continue != "" {
			// A slow reader outlives etcd's history. The rest comes from a later state.
			options.Continue = status.Status().Continue
			continue
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		page := make([]doc.Object, len(list.Items))
		for i, item := range list.Items {
			page[i] = item.Object
		}
		if err := use(page); err != nil {
			return err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// List returns all of a resource's objects. Namespace "" means all.
func (c *Clients) List(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]doc.Object, error) {
	var objects []doc.Object
	err := c.Pages(ctx, resource, namespace, func(page []doc.Object) error {
		objects = append(objects, page...)
		return nil
	})
	return objects, err
}
