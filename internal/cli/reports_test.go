package cli_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
)

// Each case is a fault that was reported of another engine, with the right decision.
func TestReportedFaultsAreNotCopied(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(corpustest.Path(t, "cases", "reports"), "*", "expect.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d cases: %v", len(files), err)
	}
	for _, file := range files {
		folder := filepath.Dir(file)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var want, got struct{ Decision string }
			if text, err := os.ReadFile(file); err != nil || json.Unmarshal(text, &want) != nil {
				t.Fatalf("cannot read %s: %v", file, err)
			}
			args := []string{"check", "--raw", "--allow-empty", "-o", "jsonl", "-p", "policy.yaml", "resource.yaml"}
			for name, flag := range map[string]string{"exceptions.yaml": "-p", "expansion.yaml": "-p", "inventory.yaml": "--inventory"} {
				if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
					args = append(args, flag, name)
				}
			}
			var complaints bytes.Buffer
			command := exec.CommandContext(t.Context(), "sanmon", args...)
			command.Dir, command.Stderr = folder, &complaints
			output, err := command.Output()
			if len(output) > 0 {
				err = json.Unmarshal(output, &got)
			}
			// A rule that does not match leaves no record.
			if err != nil || cmp.Or(got.Decision, "skip") != want.Decision {
				t.Errorf("want %s, got %s%s%v", want.Decision, output, &complaints, err)
			}
		})
	}
}
