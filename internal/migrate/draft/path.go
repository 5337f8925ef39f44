// Package draft writes a policy's first contract from what its old form does in a cluster.
package draft

import (
	"path/filepath"

	"sanmon.dev/sanmon/internal/migrate/state"
)

// folderOf returns where a policy's contract is kept, with its fixtures.
func folderOf(dir state.Dir, id string) string { return dir.Join("contracts", state.FileName(id)) }

// Path returns the contract's own file.
func Path(dir state.Dir, id string) string { return contractIn(folderOf(dir, id)) }

func contractIn(folder string) string { return filepath.Join(folder, "contract", "policy.yaml") }
