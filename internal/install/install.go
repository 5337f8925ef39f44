// Package install puts the Helm chart's objects into a cluster without Helm, and takes them out.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// product is the name of the release, and of what manages it.
	product = "sanmon"
	// installedSelector finds what [Install] has applied.
	installedSelector = "app.kubernetes.io/name=sanmon,app.kubernetes.io/instance=sanmon," + names.ManagedByLabel + "=sanmon"
	fieldManager      = "sanmon-install"
	pollInterval      = 100 * time.Millisecond
)

// Options say what to install.
type Options struct {
	// Namespace is "sanmon" by default.
	Namespace string
	// External sets the value "external".
	External bool
	// Values override the chart's.
	Values doc.Object
	// Progress, if set, gets a line for each object.
	Progress io.Writer
}

// session is one run against a cluster.
type session struct {
	clients  *connect.Clients
	types    *kube.Types
	progress io.Writer
}

func newSession(clients *connect.Clients, progress io.Writer) *session {
	return &session{clients: clients, types: kube.NewTypes(), progress: cmp.Or(progress, io.Discard)}
}

// Plan returns the objects that [Install] would apply, in order. It only reads the cluster.
func Plan(ctx context.Context, clients *connect.Clients, options Options) ([]doc.Object, error) {
	s, namespace := newSession(clients, nil), cmp.Or(options.Namespace, names.Namespace)
	if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return nil, fmt.Errorf("namespace %q: %s", namespace, strings.Join(faults, "; "))
	}
	if err := s.refuseHelmRelease(ctx, "helm upgrade"); err != nil {
		return nil, err
	}
	values := options.Values
	if options.External {
		values = Merge(values, doc.Object{"external": true})
	}
	objects, err := render(release{Name: product, Namespace: namespace, Service: product}, values, func(apiVersion, kind, namespace, name string) (doc.Object, error) {
		return s.get(ctx, reference{schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name})
	})
	if err != nil {
		return nil, err
	}
	wanted := doc.Object{
		"apiVersion": "v1", "kind": "Namespace",
		"metadata": doc.Object{"name": namespace, "labels": doc.Object{"pod-security.kubernetes.io/enforce": "restricted"}},
	}
	if existing, err := s.get(ctx, referenceTo(wanted)); existing != nil || err != nil {
		return objects, err
	}
	return slices.Insert(objects, 0, wanted), nil
}

// Install applies the chart, and deletes what an earlier installation had and this one
// has not. It returns when the definitions are served; it does not wait for Pods.
func Install(ctx context.Context, clients *connect.Clients, options Options) error {
	objects, err := Plan(ctx, clients, options)
	if err != nil {
		return err
	}
	s, applied := newSession(clients, options.Progress), map[reference]bool{}
	for _, object := range objects {
		if err := s.apply(ctx, object); err != nil {
			return err
		}
		applied[referenceTo(object)] = true
	}
	for target := range applied {
		if target.kind.Kind == definitionKind {
			if err := s.awaitDefinition(ctx, target); err != nil {
				return err
			}
		}
	}
	installed, err := s.installed(ctx)
	if err != nil {
		return err
	}
	return s.deleteAll(ctx, slices.DeleteFunc(installed, func(target reference) bool { return applied[target] }))
}

func (s *session) resource(kind schema.GroupVersionKind) schema.GroupVersionResource {
	return kind.GroupVersion().WithResource(s.types.ForKind(kind.GroupKind()).Resource)
}

func (s *session) client(target reference) dynamic.ResourceInterface {
	return s.clients.Dynamic.Resource(s.resource(target.kind)).Namespace(target.namespace)
}

func (s *session) get(ctx context.Context, target reference) (doc.Object, error) {
	return s.clients.Get(ctx, s.resource(target.kind), target.namespace, target.name)
}

func (s *session) refuseHelmRelease(ctx context.Context, advice string) error {
	role, err := s.get(ctx, reference{kind: rbacKind("ClusterRole"), name: "sanmon:core"})
	if kube.Labels(role).Get(names.ManagedByLabel) == "Helm" {
		return fmt.Errorf("Sanmon was installed from the chart, as the release %q; use %s", kube.Labels(role).Get("app.kubernetes.io/instance"), advice)
	}
	return err
}

func (s *session) apply(ctx context.Context, object doc.Object) error {
	target := referenceTo(object)
	// A definition that its own product has since written over is that product's.
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: target.kind.Kind != definitionKind}
	_, err := s.client(target).Apply(ctx, target.name, &unstructured.Unstructured{Object: object}, options)
	switch {
	case apierrors.IsConflict(err) && !options.Force:
		fmt.Fprintln(s.progress, "left alone", target)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%s: does the cluster serve %s? %w", target, target.kind.GroupVersion(), err)
	case err != nil:
		return fmt.Errorf("%s: %w", target, err)
	default:
		fmt.Fprintln(s.progress, "applied", target)
	}
	return nil
}

func (s *session) awaitDefinition(ctx context.Context, target reference) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		definition, err := s.get(ctx, target)
		established := false
		for _, condition := range doc.Get[[]any](definition, "status", "conditions") {
			switch doc.Get[string](condition, "type") + "=" + doc.Get[string](condition, "status") {
			case "Established=True":
				established = true
			case "NamesAccepted=False":
				return false, errors.New(doc.Get[string](condition, "message"))
			}
		}
		return established, err
	})
	if err != nil {
		return fmt.Errorf("%s is not served: %w", target, err)
	}
	return nil
}

// installed returns what [Install] has applied, dependants first, without the definitions.
func (s *session) installed(ctx context.Context) ([]reference, error) {
	var found []reference
	for _, kind := range slices.Backward(chartKinds()) {
		if kind.Kind == definitionKind {
			continue
		}
		list, err := s.client(reference{kind: kind}).List(ctx, metav1.ListOptions{LabelSelector: installedSelector})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			found = append(found, referenceTo(item.Object))
		}
	}
	return found, nil
}

func (s *session) deleteAll(ctx context.Context, targets []reference) error {
	for _, target := range targets {
		if _, err := s.delete(ctx, target); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) delete(ctx context.Context, target reference) (existed bool, err error) {
	err = s.client(target).Delete(ctx, target.name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w", target, err)
	}
	fmt.Fprintln(s.progress, "deleted", target)
	return true, nil
}
