package census

import (
	"cmp"
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// slack allows for a clock that differs from the cluster's.
const slack = time.Minute

// Scanner is a program that checks existing objects, and how often.
type Scanner struct {
	Engine doctor.Engine
	Cycle  time.Duration
}

// Scanners are the programs that scan in a cluster.
type Scanners struct {
	now    time.Time
	sanmon *scanstate.Summary

	kyverno, kyvernoNative bool
	kyvernoCycle           time.Duration

	gatekeeper      bool
	gatekeeperCycle time.Duration
}

// Scanners goes by signs of life: a Lease, a ready Deployment or a fresh audit.
func (c *Census) Scanners(ctx context.Context) (*Scanners, error) {
	if c.scanners != nil {
		return c.scanners, nil
	}
	s := &Scanners{now: time.Now(), kyvernoNative: true, kyvernoCycle: time.Hour, gatekeeperCycle: time.Minute}
	workloads, err := c.Workloads(ctx)
	if err != nil {
		return nil, err
	}
	if s.sanmon, err = scanstate.Read(ctx, c.API.Clients, c.Webhooks.SanmonNamespace(ctx)); err != nil {
		return nil, err
	}
	if s.kyverno, err = c.isLed(ctx, "kyverno-reports-controller"); err != nil {
		return nil, err
	}
	for _, workload := range workloads {
		s.configure(workload)
	}
	c.scanners = s
	return s, nil
}

func (c *Census) isLed(ctx context.Context, name string) (bool, error) {
	leases, err := c.API.Dynamic.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err != nil {
		return false, err
	}
	for _, lease := range leases.Items {
		renewed, _ := time.Parse(time.RFC3339, doc.Get[string](lease.Object, "spec", "renewTime")) // Never is long ago.
		if doc.Get[string](lease.Object, "spec", "holderIdentity") != "" && time.Since(renewed) < slack {
			return true, nil
		}
	}
	return false, nil
}

func (s *Scanners) configure(w Workload) {
	s.kyverno = s.kyverno && !slices.Contains(w.Flag("backgroundScan"), "false")
	s.kyvernoNative = s.kyvernoNative && !slices.Contains(w.Flag("validatingAdmissionPolicyReports"), "false")
	for _, text := range w.Flag("backgroundScanInterval") {
		cycle, _ := time.ParseDuration(text) // The controller would not start.
		s.kyvernoCycle = cmp.Or(cycle, s.kyvernoCycle)
	}
	if operations := w.Flag("operation"); w.Engine != doctor.Gatekeeper || len(operations) > 0 && !slices.Contains(operations, "audit") {
		return
	}
	for _, seconds := range w.Flag("audit-interval") {
		s.gatekeeperCycle, _ = time.ParseDuration(seconds + "s") // 0 turns the audit off.
	}
	s.gatekeeper = s.gatekeeperCycle > 0 && doc.Get[int64](w.Object, "status", "readyReplicas") > 0
}

// WantsScans reports whether the implementation asks its engine to validate existing objects.
func (i *Implementation) WantsScans() bool {
	return slices.ContainsFunc(i.Rules, func(rule *policy.Rule) bool { return rule.Policy.Scans && rule.Stage == policy.Validate })
}

// Of returns who scans with any validation of a side.
func (s *Scanners) Of(side Side) (scanners []Scanner) {
	for _, i := range side.Where((*Implementation).Validates) {
		for _, scanner := range s.of(i) {
			if !slices.Contains(scanners, scanner) {
				scanners = append(scanners, scanner)
			}
		}
	}
	return scanners
}

func (s *Scanners) of(i *Implementation) (scanners []Scanner) {
	if s.sanmon != nil && s.sanmon.Alive(s.now) && s.sanmon.Scans(inspect.Key(i.Main)) {
		scanners = append(scanners, Scanner{doctor.Sanmon, s.sanmon.Interval})
	}
	switch labels, status := kube.Labels(i.Main), i.Main["status"]; i.Family() {
	case policy.KyvernoFamily:
		if s.kyverno && i.WantsScans() && !labels.Has("reports.kyverno.io/disabled") {
			scanners = append(scanners, Scanner{doctor.Kyverno, s.kyvernoCycle})
		}
	case policy.NativeFamily:
		if s.kyverno && s.kyvernoNative && labels.Get("reports.kyverno.io/enabled") == "true" {
			scanners = append(scanners, Scanner{doctor.Kyverno, s.kyvernoCycle})
		}
	case policy.GatekeeperFamily:
		audited, _ := time.Parse(time.RFC3339, doc.Get[string](status, "auditTimestamp")) // Never is long ago.
		// Only Sanmon writes the audited generation.
		fresh := doc.Get[any](status, "auditedGeneration") == nil && s.now.Sub(audited) < 2*s.gatekeeperCycle+slack
		if i.WantsScans() && (s.gatekeeper || fresh) {
			scanners = append(scanners, Scanner{doctor.Gatekeeper, s.gatekeeperCycle})
		}
	}
	return scanners
}

// Names returns the engines of scanners.
func Names(scanners []Scanner) []string {
	return collect(scanners, func(scanner Scanner) []string { return []string{string(scanner.Engine)} })
}
