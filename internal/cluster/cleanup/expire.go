package cleanup

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/dialect/kyverno/ttl"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// rightsInterval is how soon a new kind, or a new right to delete one, is noticed.
	rightsInterval = time.Minute
	// lookPause gathers a burst of changes into one look.
	lookPause = 250 * time.Millisecond
)

// expirer follows the objects that have the TTL label, of the kinds that the controller may delete.
type expirer struct {
	*Controller
	mirrors map[watch.Source]*watch.Mirror
	// setbacks has, by UID, the objects whose label is invalid or whose deletion has failed.
	setbacks map[string]setback
}

type setback struct {
	label string
	wait  time.Duration
	until time.Time
}

func (c *Controller) expire(ctx context.Context) {
	var changed watch.Signal
	set, e := watch.Set{Options: c.Watching}, &expirer{Controller: c}
	set.Options.Changed = changed.Notify
	set.Options.Trim = func(object doc.Object) {
		maps.DeleteFunc(object, func(key string, _ any) bool { return key != "apiVersion" && key != "kind" && key != "metadata" })
	}
	for askAt := time.Now(); ; {
		if !time.Now().Before(askAt) {
			askAt = time.Now().Add(rightsInterval)
			if sources, err := c.deletable(ctx); err == nil {
				e.mirrors = set.Keep(ctx, sources)
			} else if ctx.Err() == nil {
				c.Failed()
				c.Log.Error("the kinds that may be deleted are not known", "error", err)
				askAt = time.Now().Add(rightsInterval / 10)
			}
		}
		news := changed.Next()
		due := e.look(ctx, askAt)
		if !watch.Sleep(ctx, lookPause) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-news:
		case <-time.After(time.Until(due)):
		}
	}
}

func (c *Controller) deletable(ctx context.Context) (sources []watch.Source, err error) {
	api, err := inspect.Discover(ctx, c.Clients)
	if err != nil {
		return nil, err
	}
	for _, stored := range api.Stored {
		resource := inspect.Resource(stored)
		lacking, err := c.lacks(ctx, resource.GroupResource(), "", "", "delete", "list", "watch")
		if err != nil {
			return nil, err
		}
		if lacking == "" {
			sources = append(sources, watch.Source{Resource: resource, Labels: ttl.Label})
		}
	}
	return sources, nil
}

// look deletes what has expired. It returns when to look again, which is no later than latest.
func (e *expirer) look(ctx context.Context, latest time.Time) time.Time {
	earlier := e.setbacks
	e.setbacks = map[string]setback{}
	for source, mirror := range e.mirrors {
		contents := mirror.Contents()
		if contents == nil {
			continue
		}
		for _, object := range contents.List("") {
			if ctx.Err() != nil || e.spares(object) {
				continue
			}
			if due := e.consider(ctx, source.Resource, object, earlier[kube.UID(object)]); !due.IsZero() && due.Before(latest) {
				latest = due
			}
		}
	}
	return latest
}

// consider returns when object is next due, or the zero time.
func (e *expirer) consider(ctx context.Context, resource schema.GroupVersionResource, object doc.Object, last setback) time.Time {
	label := kube.Labels(object).Get(ttl.Label)
	expiry, err := ttl.Expiry(object)
	switch {
	case err != nil:
		e.setbacks[kube.UID(object)] = setback{label: label, wait: firstRetry}
		if last.wait == 0 || last.label != label {
			e.Log.Warn("an object is kept", "object", inspect.Key(object), "error", err)
		}
		return time.Time{}
	case expiry.After(time.Now()):
		return expiry
	case last.until.After(time.Now()):
		e.setbacks[kube.UID(object)] = last
		return last.until
	}
	propagation := kube.Annotations(object).Get(ttl.PropagationAnnotation)
	if !slices.Contains([]string{"Foreground", "Background", "Orphan"}, propagation) {
		propagation = ""
	}
	switch err := e.remove(ctx, resource, object, propagation); {
	case err == nil:
		e.deleted.WithLabelValues("ttl").Inc()
		e.Log.Info("deleted", "object", inspect.Key(object), "uid", kube.UID(object), "ttl", label)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), ctx.Err() != nil:
		// The watch brings what has changed.
	default:
		e.Failed()
		e.Log.Error("a deletion failed and will be tried again", "object", inspect.Key(object), "error", err)
		wait := min(max(2*last.wait, firstRetry), 10*lastRetry)
		e.setbacks[kube.UID(object)] = setback{label, wait, time.Now().Add(wait)}
		return time.Now().Add(wait)
	}
	return time.Time{}
}
