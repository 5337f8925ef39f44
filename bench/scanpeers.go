package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func (b *bench) peerScans(ctx context.Context, sets []policySet) error {
	for _, set := range sets {
		name, program, scan := "Kyverno's reports controller", b.peers.kyvernoReports, b.kyvernoScan
		if set.isGatekeeper() {
			name, program, scan = "Gatekeeper's audit", b.peers.gatekeeper, b.gatekeeperAudit
		}
		if program == "" {
			continue
		}
		plane, err := b.startFilled(ctx, b.pods)
		if err != nil {
			return err
		}
		running, stopAll := context.WithCancel(ctx)
		p := &peer{plane: plane, kubeconfig: b.file("peer.kubeconfig"), stopAll: stopAll}
		s, err := scan(running, p, set)
		if p.stop(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		s.print(name, set, b.pods)
	}
	return nil
}

// kyvernoScan lasts until every Pod has its report. Nothing tells when a later scan has ended.
func (b *bench) kyvernoScan(ctx context.Context, p *peer, set policySet) (s scanned, err error) {
	const controller = "kyverno-reports-controller"
	if err := p.install(ctx, b.peers.kyvernoManifest, controller); err != nil {
		return s, err
	}
	clients, err := connect.New(p.plane.Config)
	if err := errors.Join(err, p.plane.Create(ctx, viewer(kube.Namespace(p.deployment), controller))); err != nil {
		return s, err
	}
	for _, object := range set.objects {
		for attempt := 0; ; attempt++ {
			if err := p.plane.Create(ctx, object); err == nil {
				break
			} else if attempt == 30 || !pause(ctx) {
				return s, err
			}
		}
	}
	started := time.Now()
	if err := b.startKyvernoProgram(ctx, p, b.peers.kyvernoReports); err != nil {
		return s, err
	}
	reports := schema.GroupVersionResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Resource: "policyreports"}
	err = p.server.awaitFor(scanLimit, time.Second, func() error {
		list, err := clients.Dynamic.Resource(reports).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		if s.reports = len(list.Items) + int(ptr.Deref(list.GetRemainingItemCount(), 0)); s.reports < b.pods {
			return fmt.Errorf("there are %d reports", s.reports)
		}
		return nil
	})
	if err != nil {
		return s, err
	}
	s.first, s.peakMiB = span{time.Since(started), cpuTime(p.server.pid())}, p.server.memory("VmHWM")
	err = clients.Pages(ctx, reports, "", func(page []doc.Object) error {
		for _, report := range page {
			s.violations += int(doc.Get[int64](report, "summary", "fail"))
		}
		return nil
	})
	return s, err
}

// gatekeeperAudit times, by its log, the first two audits that start once every constraint is loaded.
func (b *bench) gatekeeperAudit(ctx context.Context, p *peer, set policySet) (s scanned, err error) {
	if err := errors.Join(os.Mkdir(b.file("audit"), 0o700), p.install(ctx, b.peers.gatekeeperManifest, "gatekeeper-audit")); err != nil {
		return s, err
	}
	// The first process only defines the constraints' kinds.
	if err := b.startGatekeeperProgram(ctx, p, "definer", gatekeeperControllers+" --audit-interval=0"); err != nil {
		return s, err
	}
	for i := 0; err == nil && i < len(set.objects); i++ {
		err = p.server.await(func() error { return p.plane.Create(ctx, set.objects[i]) })
	}
	if p.server.stop(); err != nil {
		return s, err
	}
	if err := b.startGatekeeperProgram(ctx, p, "audit", gatekeeperControllers+" --audit-interval=15 --api-cache-dir="+b.file("audit")); err != nil {
		return s, err
	}
	count := func(event string) int { return strings.Count(p.server.output(), `"event_type":"`+event+`"`) }
	logged := func(event string, times int) (at time.Time, cpu time.Duration, err error) {
		err = p.server.awaitFor(scanLimit, time.Second/4, func() error {
			if count(event) < times {
				return fmt.Errorf("%s is not logged %d times", event, times)
			}
			return nil
		})
		return time.Now(), cpuTime(p.server.pid()), err
	}
	for _, object := range slices.DeleteFunc(slices.Clone(set.objects), isTemplate) {
		err := p.server.await(func() error {
			stored, err := p.plane.Resource(object).Get(ctx, kube.Name(object), metav1.GetOptions{})
			if err == nil && !slices.ContainsFunc(doc.Get[[]any](stored.Object, "status", "byPod"), func(pod any) bool {
				return doc.Get[string](pod, "id") == "audit" && doc.Get[bool](pod, "enforced")
			}) {
				err = errors.New(kube.Name(object) + " is not loaded")
			}
			return err
		})
		if err != nil {
			return s, err
		}
	}
	early := count("audit_started")
	for i, audit := range []*span{&s.first, &s.second} {
		started, before, startErr := logged("audit_started", early+i+1)
		finished, after, err := logged("audit_finished", early+i+1)
		if err := errors.Join(startErr, err); err != nil {
			return s, err
		}
		*audit = span{finished.Sub(started), after - before}
	}
	s.peakMiB = p.server.memory("VmHWM")
	if s.violations, err = auditedViolations(ctx, p.plane, set); err == nil && s.violations == 0 {
		err = errors.New("it found no violation")
	}
	return s, err
}
