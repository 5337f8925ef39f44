package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
	"sanmon.dev/sanmon/internal/kube"
)

// scanLimit is how long a scan may take before the run is given up.
const scanLimit = time.Hour

// span is what some work took. The zero value was not measured.
type span struct{ wall, cpu time.Duration }

// scanned is two scans of a cluster in which nothing changes.
type scanned struct {
	first, second span
	peakMiB       float64
	violations    int
	// reports are those after the first scan, and rewrites the writes to them in the second.
	reports, rewrites int
}

func (s scanned) print(engine string, set policySet, pods int) {
	rewrites := "-"
	if s.reports > 0 && s.second.wall > 0 {
		rewrites = strconv.Itoa(s.rewrites)
	}
	printRow(engine+", "+set.name, strconv.Itoa(pods), strconv.Itoa(s.violations), strconv.Itoa(s.reports), figure(s.first.wall.Seconds()), figure(s.first.cpu.Seconds()),
		figure(s.second.wall.Seconds()), figure(s.second.cpu.Seconds()), rewrites, figure(s.peakMiB))
}

// scans measures the scanning process on stored Pods, with a fresh kube-apiserver for each size and each peer.
func (b *bench) scans(ctx context.Context) error {
	// Gatekeeper's set goes first, because the other leaves its reports behind.
	audited := slices.IndexFunc(b.load.sets, policySet.isGatekeeper)
	reported := slices.IndexFunc(b.load.sets, func(set policySet) bool { return set.group() == "kyverno.io" })
	if audited < 0 || reported < 0 {
		return errors.New("the workload needs a set for Gatekeeper and one of classic Kyverno policies")
	}
	sets := []policySet{b.load.sets[audited], b.load.sets[reported]}
	printHeader("Scanning stored Pods", "Scanner", "Pods", "Violations", "Reports", "First scan, s", "Its CPU, s", "Second scan, s", "Its CPU, s", "Its report writes", "Peak MiB")
	large, err := b.ourScans(ctx, sets, b.manyPods)
	if err != nil {
		return err
	}
	small, err := b.ourScans(ctx, sets, b.pods)
	if err == nil {
		err = b.peerScans(ctx, sets)
	}
	if err != nil || b.manyPods == 0 {
		return err
	}
	printHeader(fmt.Sprintf("%d Pods against %d", b.manyPods, b.pods), "Set", "First scan ×", "Its CPU ×", "Second scan ×", "Its CPU ×", "Peak memory ×")
	for i, set := range sets {
		l, s := large[i], small[i]
		printRow(set.name, ratio(l.first.wall.Seconds(), s.first.wall.Seconds()), ratio(l.first.cpu.Seconds(), s.first.cpu.Seconds()),
			ratio(l.second.wall.Seconds(), s.second.wall.Seconds()), ratio(l.second.cpu.Seconds(), s.second.cpu.Seconds()), ratio(l.peakMiB, s.peakMiB))
	}
	return nil
}

// startFilled returns a control plane that holds the workload's Pods, repeated.
func (b *bench) startFilled(ctx context.Context, count int) (*controlplane.ControlPlane, error) {
	plane, err := b.startPlane(ctx)
	if err != nil {
		return nil, err
	}
	pods := make([]doc.Object, len(b.load.reviews))
	for i, r := range b.load.reviews {
		pods[i] = r.manifest("")
	}
	creators, creating := errgroup.WithContext(ctx)
	creators.SetLimit(8)
	for i := 0; i < count && creating.Err() == nil; i++ {
		creators.Go(func() error {
			return plane.Create(creating, doc.Set(pods[i%len(pods)], doc.Path{"metadata", "name"}, fmt.Sprint("pod-", i)))
		})
	}
	if err := creators.Wait(); err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	log.Printf("%d Pods are stored", count)
	return plane, nil
}

// viewer grants what the role "view" would have if a controller were there to aggregate it.
func viewer(namespace, account string) doc.Object {
	return doc.Object{
		"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": doc.Object{"name": "bench-view"},
		"roleRef":  doc.Object{"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:aggregate-to-view"},
		"subjects": []any{doc.Object{"kind": "ServiceAccount", "namespace": namespace, "name": account}},
	}
}

func (b *bench) ourScans(ctx context.Context, sets []policySet, pods int) (all []scanned, err error) {
	if pods == 0 {
		return nil, nil
	}
	plane, err := b.startFilled(ctx, pods)
	if err != nil {
		return nil, err
	}
	defer func() { _ = plane.Stop() }() // Only a scratch folder could stay behind.
	clients, err := connect.New(plane.Config)
	if err == nil {
		err = errors.Join(install.Install(ctx, clients, install.Options{External: true}), plane.Create(ctx, viewer(names.Namespace, names.Account)))
	}
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		s, err := b.ourScan(ctx, plane, set, pods)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", set.name, err)
		}
		s.print("Sanmon", set, pods)
		all = append(all, s)
	}
	return all, nil
}

// scanner is sanmon serve in a cluster.
type scanner struct {
	*process
	metricsURL string
}

func (b *bench) startScanner(ctx context.Context, plane *controlplane.ControlPlane, flags ...string) (*scanner, error) {
	kubeconfig, err := plane.AccountKubeconfig(ctx, names.Namespace, names.Account)
	secure, secureErr := freePort()
	plain, plainErr := freePort()
	if err := errors.Join(err, secureErr, plainErr); err != nil {
		return nil, err
	}
	secure, plain = loopback+":"+secure, loopback+":"+plain
	server, err := b.start(ctx, nil, b.sanmon, append([]string{
		"serve", "--kubeconfig=" + kubeconfig, "--listen=" + secure, "--webhook-url=https://" + secure, "--metrics-listen=" + plain, "--drain-delay=0s",
	}, flags...)...)
	return &scanner{server, "http://" + plain + "/metrics"}, err
}

// metrics returns a function that sums the series which start with a prefix.
func (s *scanner) metrics() (func(prefix string) float64, error) {
	response, err := http.Get(s.metricsURL)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return func(prefix string) (sum float64) {
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, prefix) {
				value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64) // Prometheus wrote it.
				sum += value
			}
		}
		return sum
	}, err
}

// awaitScans returns the metrics after a number of scans, and the time of all so far.
func (s *scanner) awaitScans(count float64) (sum func(string) float64, total span, err error) {
	err = s.awaitFor(scanLimit, time.Second/2, func() (err error) {
		if sum, err = s.metrics(); err == nil && sum("sanmon_scan_duration_seconds_count") != count {
			return fmt.Errorf("scan %v has not finished", count)
		}
		return err
	})
	if err != nil {
		return nil, span{}, err
	}
	return sum, span{time.Duration(sum("sanmon_scan_duration_seconds_sum") * float64(time.Second)), cpuTime(s.pid())}, nil
}

// ourScan starts the measured process once the policies are stored. Constraints need another to define their kinds.
func (b *bench) ourScan(ctx context.Context, plane *controlplane.ControlPlane, set policySet, pods int) (s scanned, err error) {
	definer, err := b.startScanner(ctx, plane, "--controller=")
	if err != nil {
		return s, err
	}
	for i := 0; err == nil && i < len(set.objects); i++ {
		err = definer.await(func() error { return plane.Create(ctx, set.objects[i]) })
	}
	if definer.terminate(); err != nil {
		return s, err
	}
	flags := []string{"--scan-interval=2s"}
	if set.isGatekeeper() {
		// Gatekeeper's audit writes no reports either.
		flags = append(flags, "--max-reports=0")
	}
	server, err := b.startScanner(ctx, plane, flags...)
	if err != nil {
		return s, err
	}
	defer server.terminate()
	first, one, err := server.awaitScans(1)
	if err != nil {
		return s, err
	}
	second, both, err := server.awaitScans(2)
	if err != nil {
		return s, err
	}
	const writes = "sanmon_report_writes_total"
	s = scanned{
		first: one, second: span{both.wall - one.wall, both.cpu - one.cpu}, peakMiB: server.memory("VmHWM"),
		reports: int(first("sanmon_reports ")), rewrites: int(second(writes) - first(writes)),
	}
	if set.isGatekeeper() {
		s.violations, err = auditedViolations(ctx, plane, set)
	} else {
		for _, action := range []string{"deny", "warn", "observe"} {
			s.violations += int(first(`sanmon_scan_results{action="` + action + `",decision="violation"}`))
		}
	}
	if err == nil && (int(first("sanmon_scan_objects")) != pods || s.violations == 0 || !set.isGatekeeper() && s.reports != pods) {
		err = fmt.Errorf("%v objects were scanned, with %d violations and %d reports", first("sanmon_scan_objects"), s.violations, s.reports)
	}
	for _, object := range slices.Backward(set.objects) {
		err = errors.Join(err, plane.Resource(object).Delete(ctx, kube.Name(object), metav1.DeleteOptions{}))
	}
	return s, err
}

// auditedViolations sums the statuses of a set's constraints.
func auditedViolations(ctx context.Context, plane *controlplane.ControlPlane, set policySet) (total int, err error) {
	for _, object := range set.objects {
		stored, err := plane.Resource(object).Get(ctx, kube.Name(object), metav1.GetOptions{})
		if err != nil {
			return 0, err
		}
		total += int(doc.Get[int64](stored.Object, "status", "totalViolations"))
	}
	return total, nil
}
