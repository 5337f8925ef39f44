package certs

import (
	"context"
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/doc"
)

// rotate takes the next step of a rotation, if one is due.
func (k *Keeper) rotate(ctx context.Context) error {
	secret, err := k.read(ctx)
	if err != nil {
		return err
	}
	state, err := parseSecret(secret)
	var next *stored
	if err != nil || state.serving.validFor(state.bundle, k.options.Hosts) != nil {
		next, err = k.replace(state.bundle)
	} else {
		next, err = k.advance(ctx, state)
	}
	if next == nil || err != nil {
		return err
	}
	if err := k.write(ctx, secret, next); err != nil {
		return err
	}
	k.hold(next.held)
	return nil
}

// replace fills a Secret that has no usable certificate. One that still works is put
// back and rotated out in the usual steps, so deleting the Secret renews the key safely.
func (k *Keeper) replace(bundle authorities) (*stored, error) {
	fresh, authority, err := issue(k.options.Hosts, k.options.Validity)
	if err != nil {
		return nil, err
	}
	if current := k.held.Load(); current != nil && current.serving.validFor(current.bundle, k.options.Hosts) == nil {
		return &stored{held: held{current.serving, current.bundle.with(authority)}, next: fresh}, nil
	}
	return &stored{held: held{fresh, bundle.with(authority)}, switched: time.Now()}, nil
}

// advance returns the state that follows a sound one, or nil if it is too early.
func (k *Keeper) advance(ctx context.Context, state stored) (*stored, error) {
	switch {
	case state.next != nil && state.next.validFor(state.bundle, k.options.Hosts) == nil:
		trusted, err := k.trustedBundles(ctx)
		if err != nil || k.trust.since(state.next, trusted) < k.settle {
			return nil, err
		}
		return &stored{held: held{state.next, state.bundle}, switched: time.Now()}, nil
	case len(state.bundle) > 1 && time.Since(state.switched) > k.overlap:
		needed := slices.DeleteFunc(slices.Clone(state.bundle), func(authority *certificate) bool {
			return !state.serving.trustedBy([]authorities{{authority}})
		})
		if len(needed) > 0 && len(needed) < len(state.bundle) {
			return &stored{held: held{state.serving, needed}}, nil
		}
	}
	if time.Until(state.serving.Leaf.NotAfter) > k.options.Validity/2 {
		return nil, nil
	}
	fresh, authority, err := issue(k.options.Hosts, k.options.Validity)
	if err != nil {
		return nil, err
	}
	return &stored{held: held{state.serving, state.bundle.with(authority)}, next: fresh, switched: state.switched}, nil
}

// trustedBundles returns the bundle of each registered webhook, as kube-apiserver has stored it.
func (k *Keeper) trustedBundles(ctx context.Context) ([]authorities, error) {
	var bundles []authorities
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
		object, err := k.options.Clients.Get(ctx, admissionv1.SchemeGroupVersion.WithResource(resource), "", k.options.Configuration)
		// The two kinds agree on the fields that matter here.
		var configuration admissionv1.ValidatingWebhookConfiguration
		if err := errors.Join(err, doc.Into(object, &configuration)); err != nil {
			return nil, err
		}
		for _, webhook := range configuration.Webhooks {
			bundles = append(bundles, parseAuthorities(webhook.ClientConfig.CABundle))
		}
	}
	return bundles, nil
}

// trustTimer measures for how long a certificate has been trusted at every look.
type trustTimer struct {
	candidate *pair
	start     time.Time
}

func (t *trustTimer) since(candidate *pair, bundles []authorities) time.Duration {
	switch {
	case !candidate.trustedBy(bundles):
		t.candidate = nil
		return 0
	case t.candidate == nil || !t.candidate.equal(candidate):
		t.candidate, t.start = candidate, time.Now()
	}
	return time.Since(t.start)
}
