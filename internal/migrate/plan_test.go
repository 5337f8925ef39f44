//go:build unix

package migrate

import (
	"os"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/migrate/state"
)

func TestAnEmittedSecretIsItsOwners(t *testing.T) {
	folder := t.TempDir()
	secret := corpustest.Object(t, "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: value}}")
	if err := writeComponent(folder, stage{changes: changes(state.Create, secret)}); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(filepath.Join(folder, "01-secret-a.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode()&0o077 != 0 {
		t.Errorf("the mode is %v", info.Mode())
	}
}
