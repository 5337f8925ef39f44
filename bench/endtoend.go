package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// endToEnd measures dry-run creations through a real kube-apiserver, a fresh one for each row.
func (b *bench) endToEnd(ctx context.Context) error {
	printHeader("Creating a Pod through kube-apiserver (dry run, concurrency 1)", "Enforced by", "p50 µs", "p99 µs", "CPU of kube-apiserver and webhook, µs")
	if err := b.throughPlane(ctx, "no policy", nil); err != nil {
		return err
	}
	for _, set := range b.load.sets {
		if set.group() == "policies.kyverno.io" {
			if err := b.throughPlane(ctx, "native VAP, from "+set.name, nativeFrom(set)); err != nil {
				return err
			}
		}
		ours, err := b.serve(ctx, set.name, set.objects)
		if err != nil {
			return err
		}
		err = b.throughPlane(ctx, "Sanmon, "+set.name, []doc.Object{ours.registration()}, ours.server.pid())
		ours.server.stop()
		if err == nil && b.peers.serves(set) {
			err = b.throughPeer(ctx, set)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) throughPlane(ctx context.Context, name string, enforcement []doc.Object, pids ...int) error {
	plane, err := b.startPlane(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = plane.Stop() }() // Only a scratch folder could stay behind.
	if err := plane.Create(ctx, enforcement...); err != nil {
		return err
	}
	return b.createPods(ctx, name, plane, len(enforcement) > 0, pids...)
}

func (b *bench) throughPeer(ctx context.Context, set policySet) error {
	peer, err := b.startPeer(ctx, set)
	if err != nil {
		return err
	}
	defer peer.stop()
	// Kyverno registers itself.
	if set.isGatekeeper() {
		if err := peer.plane.Create(ctx, peer.registration()); err != nil {
			return err
		}
	}
	return b.createPods(ctx, "Original, "+set.name, peer.plane, true, peer.server.pid())
}

func (b *bench) startPlane(ctx context.Context) (*controlplane.ControlPlane, error) {
	plane, err := controlplane.Start(ctx)
	for i := 0; err == nil && i < len(b.load.namespaces); i++ {
		if err = plane.CreateNamespace(ctx, kube.Name(b.load.namespaces[i]), nil); err != nil {
			_ = plane.Stop() // The first error is the one to report.
		}
	}
	return plane, err
}

func (b *bench) createPods(ctx context.Context, name string, plane *controlplane.ControlPlane, enforced bool, pids ...int) error {
	pods := make([]doc.Object, len(b.load.reviews))
	for i, r := range b.load.reviews {
		pods[i] = r.manifest(fmt.Sprint("pod-", i))
	}
	create := func(ctx context.Context, i int) error {
		i %= len(pods)
		_, err := plane.DryRun(ctx, pods[i])
		if err != nil && !strings.Contains(err.Error(), "denied") {
			return err
		}
		if allowed := b.load.reviews[i].allowed || !enforced; allowed != (err == nil) {
			return fmt.Errorf("%w for review %d through %s: %v", errWrongVerdict, i+1, name, fmt.Sprint(err))
		}
		return nil
	}
	// kube-apiserver learns of policies and webhooks through a watch.
	const attempts = 30
	var err error
	for range attempts {
		if _, err = closedLoop(ctx, 1, b.duration, create); err == nil || !pause(ctx) {
			break
		}
	}
	if err != nil {
		return err
	}
	s, err := closedLoop(ctx, 1, 2*b.duration, create, append(pids, plane.PID())...)
	if err == nil {
		printRow(name, figure(s.p50), figure(s.p99), figure(s.cpu))
	}
	return err
}

// pause waits a second, and reports whether the run goes on.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Second):
		return true
	}
}

// registration sends the creation of Pods to the endpoint.
func (e endpoint) registration() doc.Object {
	return doc.Object{
		"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": doc.Object{"name": "bench"},
		"webhooks": []any{doc.Object{
			"name": "bench.sanmon.dev", "sideEffects": "None", "admissionReviewVersions": []any{"v1"},
			"clientConfig": doc.Object{"url": e.url, "caBundle": base64.StdEncoding.EncodeToString(e.ca)},
			"rules":        []any{doc.Object{"apiGroups": []any{""}, "apiVersions": []any{"v1"}, "operations": []any{"CREATE"}, "resources": []any{"pods"}}},
		}},
	}
}

// nativeFrom moves the expressions of Kyverno's ValidatingPolicies into bound ValidatingAdmissionPolicies.
func nativeFrom(set policySet) []doc.Object {
	const version = "admissionregistration.k8s.io/v1"
	shared := doc.Select(doc.Path{"matchConstraints"}, doc.Path{"matchConditions"}, doc.Path{"variables"}, doc.Path{"validations"})
	var objects []doc.Object
	for _, object := range set.objects {
		metadata := doc.Object{"name": kube.Name(object)}
		objects = append(objects,
			doc.Object{"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": shared.Apply(object["spec"])},
			doc.Object{"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata,
				"spec": doc.Object{"policyName": kube.Name(object), "validationActions": []any{"Deny"}}})
	}
	return objects
}
