package controlplane

import (
	"testing"
	"time"
)

// ForTest starts a control plane that stops with the test. Only go test -short skips it.
func ForTest(tb testing.TB, flags ...string) *ControlPlane {
	tb.Helper()
	if testing.Short() {
		tb.Skip("skipped: -short leaves out the tests against a real kube-apiserver")
	}
	plane, err := Start(tb.Context(), flags...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			tb.Error(err)
		}
	})
	return plane
}

// Eventually repeats check until it succeeds, for what kube-apiserver learns through a watch.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			tb.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
