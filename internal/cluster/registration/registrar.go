package registration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/webhook"
)

const stampAnnotation = names.Group + "/registration-v1"

// Stamp says what the leader had loaded when it wrote a registration.
type Stamp struct {
	Epoch uint64 `json:"epoch"`
	// Digest and Newest are those of a [feed.Snapshot].
	Digest string        `json:"digest"`
	Newest feed.Versions `json:"newest"`
}

// StampOf returns a configuration's stamp, or the zero value.
func StampOf(configuration doc.Object) (stamp Stamp) {
	if json.Unmarshal([]byte(kube.Annotations(configuration).Get(stampAnnotation)), &stamp) != nil {
		return Stamp{}
	}
	return stamp
}

// MetBy reports whether a replica that has loaded stored may answer calls of the stamp's epoch.
func (s Stamp) MetBy(stored *feed.Snapshot) bool {
	return s.Digest == stored.Digest || stored.Includes(s.Newest)
}

// Resource returns that of a phase's configurations.
func Resource(phase webhook.Phase) schema.GroupVersionResource {
	if phase == webhook.Mutate {
		return admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")
	}
	return admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
}

// Registrar writes the configurations. Only the leader uses it.
type Registrar struct {
	Options
	Clients *connect.Clients
	// YieldUntil is how long a registration for newer policies than this replica's is left alone, lest it
	// be narrowed. After that, and with sound watches, it can only have been restored from another cluster.
	YieldUntil time.Time
}

// Register makes both configurations fit need, and returns their epoch. If they
// must change, that is later than after and than any that they had before.
func (r *Registrar) Register(ctx context.Context, need Need, after uint64) (epoch uint64, changed bool, err error) {
	phases, hooks := []webhook.Phase{webhook.Validate, webhook.Mutate}, r.hooks(need)
	stored := map[webhook.Phase]doc.Object{}
	for _, phase := range phases {
		if stored[phase], err = r.Clients.Get(ctx, Resource(phase), "", r.Name); err != nil {
			return 0, false, err
		}
		stamp := StampOf(stored[phase])
		if !stamp.MetBy(need.Stored) && (need.Stored.Stale || time.Now().Before(r.YieldUntil)) {
			return 0, false, errors.New("the webhooks were registered for policies that this replica has not loaded yet")
		}
		epoch = max(epoch, stamp.Epoch)
	}
	for _, phase := range phases {
		var current admissionv1.MutatingWebhookConfiguration
		stamp := StampOf(stored[phase])
		changed = changed || stamp.Epoch != epoch || stamp.Digest != need.Stored.Digest || doc.Into(stored[phase], &current) != nil ||
			!equality.Semantic.DeepEqual(current.Webhooks, r.at(hooks[phase], phase, epoch, need.CABundle))
	}
	if !changed {
		return epoch, false, nil
	}
	// The clock keeps epochs rising when the configurations were deleted while nobody watched.
	stamp := Stamp{Epoch: max(epoch+1, after+1, uint64(time.Now().UnixMilli())), Digest: need.Stored.Digest, Newest: need.Stored.Newest}
	for _, phase := range phases {
		if err := r.write(ctx, phase, stored[phase], stamp, r.at(hooks[phase], phase, stamp.Epoch, need.CABundle)); err != nil {
			return 0, false, fmt.Errorf("%s %s: %w", Resource(phase).Resource, r.Name, err)
		}
	}
	return stamp.Epoch, true, nil
}

// write keeps the metadata that others have added. It fails if stored is no longer current.
func (r *Registrar) write(ctx context.Context, phase webhook.Phase, stored doc.Object, stamp Stamp, webhooks []admissionv1.MutatingWebhook) error {
	tree, err := doc.From(webhooks)
	if err != nil {
		return err
	}
	text, err := json.Marshal(stamp)
	if err != nil {
		return err
	}
	object := doc.Set(stored, doc.Path{"metadata", "annotations", stampAnnotation}, string(text))
	// AKS would otherwise edit the selectors back and forth with the leader.
	object = doc.Set(object, doc.Path{"metadata", "annotations", "admissions.enforcer/disabled"}, "true")
	object = doc.Set(object, doc.Path{"metadata", "labels", names.ManagedByLabel}, names.Enforcing)
	object["webhooks"] = tree
	client, written := r.Clients.Dynamic.Resource(Resource(phase)), &unstructured.Unstructured{Object: object}
	if stored != nil {
		_, err = client.Update(ctx, written, metav1.UpdateOptions{})
		return err
	}
	kind := "ValidatingWebhookConfiguration"
	if phase == webhook.Mutate {
		kind = "MutatingWebhookConfiguration"
	}
	written.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(kind))
	written.SetName(r.Name)
	_, err = client.Create(ctx, written, metav1.CreateOptions{})
	return err
}
