// Package watch keeps copies of a cluster's objects current, and readable without a lock.
package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	firstRetry = 100 * time.Millisecond
	// lastRetry is short because requests wait for a replica that has fallen behind.
	lastRetry = 3 * time.Second
)

// Source is the objects to copy. An empty namespace or name means all.
type Source struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	// Labels, if set, is a label selector.
	Labels string
}

func (s Source) String() string {
	return strings.TrimRight(s.Resource.GroupResource().String()+" "+s.Namespace+"/"+s.Name, " /")
}

// Options are shared by the mirrors of one purpose.
type Options struct {
	Client dynamic.Interface
	// Resync is how often everything is listed anew.
	Resync time.Duration
	Log    *slog.Logger
	// Changed is called when contents or health have changed, Failed for each failed list or watch.
	Changed, Failed func()
	// Trim, if set, may take from an object what nobody reads. managedFields always go.
	Trim func(doc.Object)
}

// Mirror is a copy of a [Source]. When kube-apiserver is away it keeps what it has.
type Mirror struct {
	Source Source

	options  Options
	client   dynamic.ResourceInterface
	contents atomic.Pointer[Contents]
	failure  atomic.Pointer[failure]
	stop     context.CancelFunc
}

// failure is the last of a run of failed lists and watches.
type failure struct {
	err error
	at  time.Time
	// refusedFor is how long every attempt has been refused.
	refusedFor time.Duration
}

// Start follows source until ctx ends.
func Start(ctx context.Context, source Source, options Options) *Mirror {
	m := &Mirror{Source: source, options: options, client: options.Client.Resource(source.Resource).Namespace(source.Namespace)}
	ctx, m.stop = context.WithCancel(ctx)
	go m.run(ctx)
	return m
}

// Contents returns the objects, or nil before the first list.
func (m *Mirror) Contents() *Contents { return m.contents.Load() }

// Err says why the contents are missing or may be stale. It is nil while all is well.
func (m *Mirror) Err() error {
	if last := m.failure.Load(); last != nil {
		return last.err
	}
	return nil
}

// Refused reports whether kube-apiserver keeps answering in a way that waiting will not change.
// One that has just started refuses everything until it has read the roles, so contents are not given up soon.
func (m *Mirror) Refused() bool {
	last := m.failure.Load()
	if last == nil || m.Contents() != nil && last.refusedFor < time.Minute {
		return false
	}
	return last.refusedFor >= time.Second
}

// IsRefusal reports whether err says that a resource may not be read, or is not there.
func IsRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsBadRequest(err)
}

func (m *Mirror) run(ctx context.Context) {
	source := listWatch{&cache.ListWatch{ListWithContextFunc: m.list, WatchFuncWithContext: m.watch}}
	for delay := firstRetry; ; {
		round, cancel := context.WithTimeout(ctx, wait.Jitter(m.options.Resync, 0.1))
		reflector := cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, (*store)(m), cache.ReflectorOptions{Name: m.Source.String()})
		if err := reflector.ListAndWatchWithContext(round); err == nil {
			delay = firstRetry
		}
		cancel()
		if !Sleep(ctx, wait.Jitter(delay, 0.5)) {
			return
		}
		delay = min(2*delay, lastRetry)
	}
}

// listWatch opts out of streamed lists, which not every etcd serves.
type listWatch struct{ *cache.ListWatch }

func (listWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (m *Mirror) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// A reflector would accept a stale list, in which a policy could be missing.
	options.ResourceVersion = ""
	list, err := m.client.List(ctx, m.narrowed(options))
	if err != nil {
		return nil, m.fail(ctx, err)
	}
	for _, item := range list.Items {
		m.trim(item.Object)
	}
	return list, nil
}

func (m *Mirror) watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	watcher, err := m.client.Watch(ctx, m.narrowed(options))
	if err != nil {
		return nil, m.fail(ctx, err)
	}
	if m.failure.Swap(nil) != nil {
		m.options.Log.Info("watching again", "objects", m.Source)
		m.options.Changed()
	}
	return watcher, nil
}

func (m *Mirror) narrowed(options metav1.ListOptions) metav1.ListOptions {
	options.LabelSelector = m.Source.Labels
	if m.Source.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", m.Source.Name).String()
	}
	return options
}

// fail records err. What it returns hides the cause, on which a reflector would wait for up to a minute.
func (m *Mirror) fail(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		m.options.Failed()
		next := &failure{err: err, at: time.Now()}
		if last := m.failure.Load(); last == nil {
			m.options.Log.Warn("cannot watch", "objects", m.Source, "error", err)
		} else if IsRefusal(last.err) && IsRefusal(err) {
			next.refusedFor = last.refusedFor + next.at.Sub(last.at)
		}
		m.failure.Store(next)
		m.options.Changed()
	}
	return errors.New(err.Error())
}

func (m *Mirror) trim(object doc.Object) {
	delete(doc.Get[doc.Object](object, "metadata"), "managedFields")
	if m.options.Trim != nil {
		m.options.Trim(object)
	}
}

// store is a Mirror as the reflector sees it.
type store Mirror

func (s *store) Add(item any) error    { return s.apply(item, false) }
func (s *store) Update(item any) error { return s.apply(item, false) }
func (s *store) Delete(item any) error { return s.apply(item, true) }
func (s *store) Resync() error         { return nil }

func (s *store) apply(item any, deleted bool) error {
	object, err := objectOf(item)
	if err != nil {
		return err
	}
	(*Mirror)(s).trim(object)
	s.contents.Store(s.contents.Load().with(object, deleted))
	s.options.Changed()
	return nil
}

func (s *store) Replace(items []any, version string) error {
	byNamespace := map[string]doc.Object{}
	for _, item := range items {
		object, err := objectOf(item)
		if err != nil {
			return err
		}
		namespace := kube.Namespace(object)
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = doc.Object{}
		}
		byNamespace[namespace][kube.Name(object)] = object
	}
	s.contents.Store(newContents(ParseVersion(version), byNamespace))
	s.options.Changed()
	return nil
}

func objectOf(item any) (doc.Object, error) {
	object, ok := item.(*unstructured.Unstructured)
	if !ok {
		return nil, fmt.Errorf("the watch delivered a %T", item)
	}
	return object.Object, nil
}
