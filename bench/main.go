// Command bench measures Sanmon beside two floors and, if told where they are, beside
// Kyverno and Gatekeeper. It prints Markdown tables. It needs Linux, and sends to loopback only.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// bench is one run's settings and scratch folder.
type bench struct {
	sanmon, floor string
	peers         peers
	load          *workload
	// duration is that of one measurement; a figure is the median of rounds of them.
	duration       time.Duration
	rounds         int
	objects        int
	pods, manyPods int
	peerTime       time.Duration
	chart          string
	scratch        string
}

type section struct {
	name string
	run  func(*bench, context.Context) error
}

func sections() []section {
	return []section{
		{"requests", (*bench).requests}, {"policies", (*bench).manyPolicies}, {"containers", (*bench).manyContainers},
		{"inventory", (*bench).largeInventory}, {"startup", (*bench).startup}, {"check", (*bench).manyObjects}, {"apiserver", (*bench).endToEnd},
		{"scan", (*bench).scans},
	}
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() error {
	var names []string
	for _, s := range sections() {
		names = append(names, s.name)
	}
	b := &bench{}
	flag.StringVar(&b.sanmon, "sanmon", "bin/sanmon", "the program to measure")
	flag.StringVar(&b.floor, "floor", "bin/floor", "the floor program")
	flag.StringVar(&b.peers.kyverno, "kyverno", "", "Kyverno's admission controller")
	flag.StringVar(&b.peers.kyvernoReports, "kyverno-reports", "", "Kyverno's reports controller")
	flag.StringVar(&b.peers.kyvernoManifest, "kyverno-manifest", "", "Kyverno's install.yaml, CRDs included")
	flag.StringVar(&b.peers.kyvernoCLI, "kyverno-cli", "", "the kyverno command")
	flag.StringVar(&b.peers.gatekeeper, "gatekeeper", "", "Gatekeeper's manager")
	flag.StringVar(&b.peers.gatekeeperManifest, "gatekeeper-manifest", "", "Gatekeeper's gatekeeper.yaml")
	flag.StringVar(&b.peers.gator, "gator", "", "the gator command")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "length of one measurement")
	flag.IntVar(&b.rounds, "rounds", 3, "measurements for each figure")
	flag.IntVar(&b.objects, "objects", 10000, "objects in the check section")
	flag.IntVar(&b.pods, "pods", 5000, "stored Pods in the scan section")
	flag.IntVar(&b.manyPods, "many-pods", 50000, "stored Pods in that section's larger run, which only Sanmon makes; 0 leaves it out")
	flag.DurationVar(&b.peerTime, "peer-time", 15*time.Second, "how long a peer's command must run before its time is scaled to all objects")
	flag.StringVar(&b.chart, "chart", "", "write the requests section as an SVG chart to this file")
	folder := flag.String("workload", "", "folder with reviews.jsonl, reviews.expect, namespaces.yaml and sets/ (default: generated)")
	only := flag.String("only", strings.Join(names, ","), "sections to run")
	flag.Parse()
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("-only: %q is not one of %s", name, strings.Join(names, ", "))
		}
	}

	var err error
	if b.scratch, err = os.MkdirTemp("", "sanmon-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	b.load, err = openWorkload(*folder)
	if err := errors.Join(err, b.peers.check(), b.writeCertificate()); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, s := range sections() {
		if slices.Contains(chosen, s.name) {
			if err := s.run(b, ctx); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}
