package controlplane

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const helmVersion, cosignVersion = "4.2.0", "3.0.4"

// Helm returns the path of the real helm: the one on PATH, or else conda-forge's.
func Helm(tb testing.TB) string {
	tb.Helper()
	return tool(tb, "helm", "kubernetes-helm", helmVersion)
}

// Cosign is [Helm] for cosign.
func Cosign(tb testing.TB) string {
	tb.Helper()
	return tool(tb, "cosign", "cosign", cosignVersion)
}

func tool(tb testing.TB, program, condaPackage, version string) string {
	tb.Helper()
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	if _, err := exec.LookPath("micromamba"); err != nil || testing.Short() {
		tb.Skipf("skipped: there is no %s on PATH, and micromamba is missing or -short forbids fetching it", program)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		tb.Fatal(err)
	}
	cache = filepath.Join(cache, "sanmon")
	unlock, err := lock(cache)
	if err != nil {
		tb.Fatal(err)
	}
	defer unlock()
	prefix := filepath.Join(cache, program+"-"+version)
	if err := installFromCondaForge(tb.Context(), prefix, condaPackage+"="+version); err != nil {
		tb.Fatal(err)
	}
	return filepath.Join(prefix, "bin", program)
}
