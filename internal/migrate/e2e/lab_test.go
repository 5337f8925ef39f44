package e2e_test

import "testing"

func TestGatekeeperToVAP(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "lab")
	b.apply(b.read("gatekeeper.yaml")...)
	b.awaitDenial(b.deployment("bad", ""), "[lab] no-owner")
}
