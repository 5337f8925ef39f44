// Package e2e_test runs sanmon migrate and sanmon test --cluster as real processes, against one real
// kube-apiserver for which sanmon serve runs the Kyverno and Gatekeeper policies. Parallel tests keep
// to a namespace and to policy names of their own. A test that disturbs the whole cluster is not parallel.
package e2e_test

import (
	"flag"
	"io"
	"os"
	"testing"

	"sanmon.dev/sanmon/internal/cli"
)

const asProgram = "SANMON_TEST_AS_PROGRAM"

// TestMain makes the test binary stand in for the program, which ends when its parent does.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		// The tests mostly wait for the cluster, so they need not take turns at the cores.
		_ = flag.Set("test.parallel", "16") // The testing package defines it.
		m.Run()
		shared.stop()
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	os.Exit(cli.Main(os.Args))
}
