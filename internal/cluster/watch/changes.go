package watch

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/doc"
)

// watchSeconds is how long one watch lasts, so that a connection which has gone silent is noticed.
const watchSeconds = 600

// Head returns the current resourceVersion of a resource.
func Head(ctx context.Context, client dynamic.ResourceInterface) (string, error) {
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	return list.GetResourceVersion(), nil
}

// Changes hands use the events after version, bookmarks too, for a caller that keeps no objects.
// When the watch ends it returns the version from which to go on.
func Changes(ctx context.Context, client dynamic.ResourceInterface, version string, use func(apiwatch.EventType, doc.Object)) (string, error) {
	watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchSeconds))})
	if err != nil {
		return version, err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if event.Type == apiwatch.Error || !ok {
			return version, apierrors.FromObject(event.Object)
		}
		version = object.GetResourceVersion()
		use(event.Type, object.Object)
	}
	return version, nil
}
