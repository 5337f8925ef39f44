// Package installtest installs Sanmon into a test's control plane.
package installtest

import (
	"testing"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/install"
)

// Kubeconfig installs for an external process, and returns the path of a kubeconfig for the chart's service account.
func Kubeconfig(tb testing.TB, plane *controlplane.ControlPlane) string {
	tb.Helper()
	clients, err := connect.New(plane.Config)
	if err == nil {
		err = install.Install(tb.Context(), clients, install.Options{External: true})
	}
	if err != nil {
		tb.Fatal(err)
	}
	return AccountKubeconfig(tb, plane, "sanmon", "sanmon")
}

// AccountKubeconfig returns the path of a kubeconfig for a service account.
func AccountKubeconfig(tb testing.TB, plane *controlplane.ControlPlane, namespace, account string) string {
	tb.Helper()
	file, err := plane.AccountKubeconfig(tb.Context(), namespace, account)
	if err != nil {
		tb.Fatal(err)
	}
	return file
}
