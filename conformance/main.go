// Command conformance runs Chainsaw tests, such as Kyverno's own, against Sanmon on real control planes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
)

type options struct {
	program, logs string
	planes        int
	only          *regexp.Regexp
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.StringVar(&o.program, "sanmon", "bin/sanmon", "the `program` to test")
	flag.StringVar(&o.logs, "logs", "bin/conformance-logs", "the `folder` for the servers' logs and the output of failed tests")
	flag.IntVar(&o.planes, "planes", 3, "how many control planes share the tests")
	flag.Func("run", "only the tests whose folder matches this `expression`", func(text string) (err error) {
		o.only, err = regexp.Compile(text)
		return err
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	counts, err := run(ctx, o, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
	if counts[skipped] > 0 {
		fmt.Printf("%d skipped themselves\n", counts[skipped])
	}
	fmt.Printf("%d passed, %d failed\n", counts[passed], counts[failed])
	if counts[failed] > 0 || counts[passed] == 0 {
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, suites []string) (map[outcome]int, error) {
	if len(suites) == 0 || o.planes < 1 {
		return nil, errors.New("usage: make conformance SUITE=DIR [CONFORMANCEFLAGS='-planes N -run EXPRESSION']")
	}
	tests, err := findTests(suites, o.only)
	if err != nil {
		return nil, err
	}
	chainsaw, err := findChainsaw(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.logs, 0o755); err != nil {
		return nil, err
	}
	return (&schedule{options: o, chainsaw: chainsaw, counts: map[outcome]int{}}).run(ctx, tests)
}
