package feed

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Patch merges patch into exactly this version of the object. If there is a newer one it
// does nothing, since that is on its way through the feed and will be looked at in turn.
func (o *Object) Patch(ctx context.Context, clients *connect.Clients, patch doc.Object, subresource ...string) error {
	text, err := json.Marshal(doc.Set(patch, doc.Path{"metadata", "resourceVersion"}, kube.ResourceVersion(o.Stored)))
	if err == nil {
		client := clients.Dynamic.Resource(o.Resource).Namespace(kube.Namespace(o.Stored))
		_, err = client.Patch(ctx, kube.Name(o.Stored), types.MergePatchType, text, metav1.PatchOptions{}, subresource...)
	}
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", o.Key, err)
}

// PatchStatus is [Object.Patch] for fields of the status.
func (o *Object) PatchStatus(ctx context.Context, clients *connect.Clients, status doc.Object) error {
	return o.Patch(ctx, clients, doc.Object{"status": status}, "status")
}
