// Package e2e_test runs sanmon serve as real processes, under the chart's service account,
// against a real kube-apiserver. A control plane is costly, so each test takes several steps on one.
package e2e_test

import (
	"io"
	"os"
	"testing"

	"sanmon.dev/sanmon/internal/cli"
)

const asProgram = "SANMON_TEST_AS_PROGRAM"

// TestMain makes the test binary stand in for the program, which ends when its parent does.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		m.Run()
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	os.Exit(cli.Main(os.Args))
}

type step struct {
	name string
	run  func(*testbed)
}

// steps stops at the first failure, since the later ones build on it.
func (b *testbed) steps(steps ...step) {
	for _, next := range steps {
		if !b.Run(next.name, func(t *testing.T) { next.run(&testbed{t, b.shared}) }) {
			b.FailNow()
		}
	}
}

func TestPoliciesAndReplicas(t *testing.T) {
	t.Parallel()
	b := newTestbed(t)
	b.steps(
		step{"policies", func(b *testbed) {
			b.applyFile("stored-before.yaml")
			b.replica = b.start("--allow-host=127.0.0.1", "--exempt-namespace=vendor-*", "--exception-namespace=shop", "--decision-log=-")
			b.replica.awaitReady()
			b.steps(
				step{"stored before the start", storedBefore},
				step{"each language", eachLanguage},
				step{"registration", registration},
				step{"own writes", ownWrites},
				step{"broken policies", brokenPolicies},
				step{"native policies", nativePolicies},
				step{"a generated policy", generatedPolicy},
				step{"expansion", expansion},
				step{"a kind defined later", kindDefinedLater},
				step{"exclusions", exclusions},
				step{"inventory", inventory},
				step{"namespaced policies", namespacedPolicies},
				step{"outgoing calls", outgoingCalls},
				step{"a call that hangs", hangingCall},
				step{"images", images},
				step{"secrets", secrets},
				step{"bypass", bypass},
				step{"metrics", metrics},
			)
		}},
		step{"replicas", replicas},
	)
}

func TestModesAndOutage(t *testing.T) {
	t.Parallel()
	network := newClusterNetwork(t)
	newTestbed(t, network.flags...).steps(
		step{"shadow", shadow},
		step{"cleanup", cleanup},
		step{"client certificate", clientCertificate},
		step{"leader only", leaderOnly},
		step{"outage", outage},
		step{"as the chart runs it", network.asTheChartRunsIt},
	)
}
