package diff_test

import (
	"flag"
	"runtime/debug"
	"testing"

	"sanmon.dev/sanmon/internal/diff"
)

var (
	seed   = flag.Uint64("seed", 1, "the seed of the searches, and of the planted faults")
	stride = flag.Int("stride", 5, "try every n-th policy of the libraries")
)

func compare(t *testing.T, old, updated diff.Side, options diff.Options) *diff.Report {
	t.Helper()
	found, err := diff.Compare(t.Context(), old, updated, options)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// The search makes much garbage on a small heap. The command, too, collects less often.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}
