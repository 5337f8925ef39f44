// Package cleanup deletes what cleanup and deleting policies select, and objects whose TTL label has run out.
package cleanup

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	firstRetry, lastRetry = time.Second, time.Minute
	// sweepsAtOnce bounds the pages in memory, however many policies share a schedule.
	sweepsAtOnce = 4
)

// Controller is a [background.Controller] and a [background.Vetter].
type Controller struct {
	*background.Host
	deleted *prometheus.CounterVec
	sweeps  chan struct{}
	overdue backlog
}

// New returns a controller that does nothing until it leads.
func New(host *background.Host) *Controller {
	deleted := promauto.With(host.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sanmon_deleted_objects_total", Help: "Objects that cleanup has deleted, by a policy or by their TTL label.",
	}, []string{"by"})
	c := &Controller{Host: host, deleted: deleted, sweeps: make(chan struct{}, sweepsAtOnce)}
	host.PublishQueueAge(c.overdue.age)
	return c
}

// Lead implements [background.Controller].
func (c *Controller) Lead(ctx context.Context) {
	var jobs sync.WaitGroup
	jobs.Go(func() { c.expire(ctx) })
	c.followPolicies(ctx, &jobs)
	jobs.Wait()
}

// backlog has since when each run that is under way has been due.
type backlog struct{ due sync.Map }

// note returns the function that ends the entry.
func (b *backlog) note(since time.Time) (done func()) {
	b.due.Store(&since, nil)
	return func() { b.due.Delete(&since) }
}

func (b *backlog) age() (oldest time.Duration) {
	for entry := range b.due.Range {
		if since, ok := entry.(*time.Time); ok {
			oldest = max(oldest, time.Since(*since))
		}
	}
	return oldest
}

// spares reports whether object is on its way out already, or where no policy may act.
func (c *Controller) spares(object doc.Object) bool {
	return slices.Contains(c.Exempt.Namespaces, coverage.NamespaceOf(object)) || kube.Terminating(object)
}

// remove deletes object only as it was judged. A namesake, or a later edit, is a conflict.
func (c *Controller) remove(ctx context.Context, resource schema.GroupVersionResource, object doc.Object, propagation string) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		UID: new(types.UID(kube.UID(object))), ResourceVersion: new(kube.ResourceVersion(object)),
	}}
	if propagation != "" {
		options.PropagationPolicy = new(metav1.DeletionPropagation(propagation))
	}
	return c.Clients.Dynamic.Resource(resource).Namespace(kube.Namespace(object)).Delete(ctx, kube.Name(object), options)
}
