package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// schedule shares tests out among control planes. Each runs one at a time, since policies are cluster-wide.
type schedule struct {
	options
	chainsaw string

	mutex  sync.Mutex
	counts map[outcome]int
}

func (s *schedule) run(ctx context.Context, tests []string) (map[outcome]int, error) {
	waiting := make(chan string, len(tests))
	for _, test := range tests {
		waiting <- test
	}
	close(waiting)
	group, ctx := errgroup.WithContext(ctx)
	for i := range min(s.planes, len(tests)) {
		group.Go(func() error { return s.work(ctx, filepath.Join(s.logs, fmt.Sprintf("server-%d.log", i+1)), waiting) })
	}
	return s.counts, group.Wait()
}

func (s *schedule) work(ctx context.Context, logFile string, waiting <-chan string) error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	var bed *testbed
	defer func() { bed.stop() }()
	for test := range waiting {
		if bed == nil {
			if bed, err = startTestbed(ctx, s.program, log); err != nil {
				return err
			}
		}
		fmt.Fprintln(log, "===", test)
		started := time.Now()
		result, output := runTest(ctx, s.chainsaw, bed.plane.Kubeconfig, test)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !bed.serving() {
			result, output = failed, output+"\nThe server has ended; see "+logFile
			bed.stop()
			bed = nil
		}
		if err := s.record(test, result, output, time.Since(started)); err != nil {
			return err
		}
	}
	return nil
}

func (s *schedule) record(test string, result outcome, output string, took time.Duration) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.counts[result]++
	fmt.Printf("%s %3.0fs %s\n", result, took.Seconds(), test)
	if result != failed {
		return nil
	}
	name := strings.TrimLeft(strings.ReplaceAll(filepath.ToSlash(test), "/", "_"), "._")
	file := filepath.Join(s.logs, name[max(0, len(name)-200):]+".log")
	fmt.Println("          see", file)
	return os.WriteFile(file, []byte(output), 0o644)
}
