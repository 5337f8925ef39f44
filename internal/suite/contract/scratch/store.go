package scratch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	pollInterval = 200 * time.Millisecond
	// writeLimit is longer than kube-apiserver waits for a webhook.
	writeLimit = 40 * time.Second
)

// store is the objects that a test has put into a cluster.
type store struct {
	api      *inspect.API
	patience time.Duration
	created  []doc.Object
}

// await repeats check until it succeeds, or returns its last error.
func (s *store) await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(s.patience); ; {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if stop, ok := errors.AsType[hopeless](err); ok {
			return stop.error
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// hopeless is an error that waiting does not mend.
type hopeless struct{ error }

// resourceOf guesses where the cluster had no such kind at first: a constraint's, or that of the parameters.
func (s *store) resourceOf(object doc.Object) schema.GroupVersionResource {
	kind := kube.KindOf(object)
	known, served := s.api.Find(kind.GroupKind())
	if !served {
		known = kube.NewTypes().ForKind(kind.GroupKind())
	}
	return kind.GroupVersion().WithResource(known.Resource)
}

func (s *store) client(object doc.Object) dynamic.ResourceInterface {
	return s.api.Dynamic.Resource(s.resourceOf(object)).Namespace(kube.Namespace(object))
}

func (s *store) get(ctx context.Context, object doc.Object) (doc.Object, error) {
	return s.api.Get(ctx, s.resourceOf(object), kube.Namespace(object), kube.Name(object))
}

// create waits for a kind that is new. An interruption lets the request finish, so that nothing appears after the clean-up.
func (s *store) create(ctx context.Context, object doc.Object) (stored doc.Object, err error) {
	s.created = append(s.created, object)
	err = s.await(ctx, func() error {
		if ctx.Err() != nil {
			return hopeless{ctx.Err()}
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeLimit)
		defer cancel()
		created, err := s.client(object).Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
		switch {
		case err == nil:
			stored = created.Object
			return nil
		// Gatekeeper's webhook refuses a constraint until it has loaded the template.
		case apierrors.IsNotFound(err), isConstraint(object) && strings.Contains(err.Error(), "ConstraintTemplate"):
			return err
		default:
			return hopeless{err}
		}
	})
	if status, refused := errors.AsType[*apierrors.StatusError](err); refused && status.Status().Code < 500 {
		s.created = s.created[:len(s.created)-1]
	}
	if err != nil {
		return nil, fmt.Errorf("creating %s: %w", inspect.Key(object), err)
	}
	return stored, nil
}

// remove deletes all that was created, even after ctx has ended: first what binds a policy to requests, then the rest, the newest first.
func (s *store) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.patience+writeLimit)
	defer cancel()
	var bindings, rest []doc.Object
	for _, object := range slices.Backward(s.created) {
		if object["kind"] == nativeBinding || object["kind"] == webhookConfiguration || isConstraint(object) {
			bindings = append(bindings, object)
		} else {
			rest = append(rest, object)
		}
	}
	s.created = nil
	var errs []error
	for _, object := range append(bindings, rest...) {
		// A copy that denies deletions takes a moment to go.
		err := s.await(ctx, func() error {
			switch err := s.client(object).Delete(ctx, kube.Name(object), metav1.DeleteOptions{}); {
			case apierrors.IsNotFound(err):
				return nil
			case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot delete resource"):
				return hopeless{err}
			default:
				return err
			}
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("%s is left in the cluster: %w", inspect.Key(object), err))
		}
	}
	return errors.Join(errs...)
}
