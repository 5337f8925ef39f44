// Package lease elects the one replica that writes. It follows the protocol of client-go's
// leaderelection, which would bring the whole typed clientset into the build.
package lease

import (
	"context"
	"log/slog"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/cluster/watch"
)

// Election is one candidate for one Lease.
type Election struct {
	Client                    dynamic.Interface
	Namespace, Name, Identity string
	// Duration is how long others wait for a silent leader. The leader gives up after two thirds of it.
	Duration time.Duration
	Log      *slog.Logger

	// Clocks differ, so a Lease's age is the time since this candidate saw it change.
	seenVersion string
	seenAt      time.Time
}

// Run calls lead for each term that the candidate wins, until ctx ends. The context of
// lead ends before anyone else can take the Lease. Losing it only starts the next campaign.
func (e *Election) Run(ctx context.Context, lead func(context.Context)) {
	for failing := false; ctx.Err() == nil; e.pause(ctx) {
		asked := time.Now()
		won, err := e.claim(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			e.Log.Warn("cannot take part in the election", "lease", e.Name, "error", err)
		}
		failing = err != nil
		if won {
			e.serve(ctx, asked, lead)
		}
	}
}

func (e *Election) serve(ctx context.Context, asked time.Time, lead func(context.Context)) {
	e.Log.Info("leading", "lease", e.Name, "identity", e.Identity)
	term, end := context.WithCancel(ctx)
	defer end()
	grace := e.Duration * 2 / 3
	deadline := time.AfterFunc(grace-time.Since(asked), end)
	defer deadline.Stop()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		lead(term)
	}()
	for e.pause(term); term.Err() == nil; e.pause(term) {
		asked := time.Now()
		if held, err := e.claim(term); held {
			deadline.Reset(grace - time.Since(asked))
		} else if err == nil {
			end()
		}
	}
	<-finished
	e.Log.Info("no longer leading", "lease", e.Name)
	if ctx.Err() != nil {
		e.release(context.WithoutCancel(ctx))
	}
}

func (e *Election) pause(ctx context.Context) { watch.Sleep(ctx, e.Duration/8) }

// claim takes or renews the Lease. It returns false and no error if another holds it.
func (e *Election) claim(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Duration/2)
	defer cancel()
	lease, err := e.read(ctx)
	if err != nil {
		return false, err
	}
	// The holder of a Lease that was deleted leads until it notices, so it is waited out too.
	vanished := lease.ResourceVersion == "" && e.seenVersion != ""
	if lease.ResourceVersion != e.seenVersion && !vanished {
		e.seenVersion, e.seenAt = lease.ResourceVersion, time.Now()
	}
	spec, now := &lease.Spec, metav1.NowMicro()
	if holder := ptr.Deref(spec.HolderIdentity, ""); holder != e.Identity {
		theirs := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
		if age := time.Since(e.seenAt); holder != "" && age < theirs || vanished && age < e.Duration {
			return false, nil
		}
		spec.HolderIdentity, spec.AcquireTime, spec.LeaseTransitions = &e.Identity, &now, new(ptr.Deref(spec.LeaseTransitions, -1)+1)
	}
	spec.RenewTime, spec.LeaseDurationSeconds = &now, new(int32(math.Ceil(e.Duration.Seconds())))
	err = e.write(ctx, lease)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	return err == nil, err
}

// release lets the next leader start at once.
func (e *Election) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, e.Duration/4)
	defer cancel()
	lease, err := e.read(ctx)
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == e.Identity {
		lease.Spec.HolderIdentity = nil
		err = e.write(ctx, lease)
	}
	if err != nil {
		e.Log.Warn("the Lease is left to expire", "lease", e.Name, "error", err)
	}
}

func (e *Election) leases() dynamic.ResourceInterface {
	return e.Client.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(e.Namespace)
}

// read returns the Lease, or a new one without a resourceVersion.
func (e *Election) read(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: e.Name}}
	lease.SetGroupVersionKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"))
	stored, err := e.leases().Get(ctx, e.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return lease, nil
	}
	if err != nil {
		return nil, err
	}
	return lease, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, lease)
}

func (e *Election) write(ctx context.Context, lease *coordinationv1.Lease) error {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(lease)
	if err != nil {
		return err
	}
	if lease.ResourceVersion == "" {
		_, err = e.leases().Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	} else {
		_, err = e.leases().Update(ctx, &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{})
	}
	return err
}
