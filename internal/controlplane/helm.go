package controlplane

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const helmVersion = "4.2.0"

// Helm returns the path of the real helm: the one on PATH, or else conda-forge's.
func Helm(tb testing.TB) string {
	tb.Helper()
	if path, err := exec.LookPath("helm"); err == nil {
		return path
	}
	if _, err := exec.LookPath("micromamba"); err != nil || testing.Short() {
		tb.Skip("skipped: there is no helm on PATH, and micromamba is missing or -short forbids fetching it")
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
	prefix := filepath.Join(cache, "helm-"+helmVersion)
	if err := installFromCondaForge(tb.Context(), prefix, "kubernetes-helm="+helmVersion); err != nil {
		tb.Fatal(err)
	}
	return filepath.Join(prefix, "bin", "helm")
}
