package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// inFolder writes files, given as names and texts in turn, into a new folder.
func inFolder(t *testing.T, files ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(folder, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// outputOf runs a command line in folder, and returns its standard output if it exits with code.
func outputOf(t *testing.T, folder string, code int, line string) []byte {
	t.Helper()
	stdout, _ := outputsOf(t, folder, code, line)
	return []byte(stdout)
}

func outputsOf(t *testing.T, folder string, code int, line string) (string, string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("sanmon", strings.Fields(line)...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	out, err := cmd.Output()
	if exitCode(err) != code {
		t.Fatalf("%s: exit code %d, want %d\n%.2000s%.2000s", line, exitCode(err), code, out, stderr.String())
	}
	return string(out), stderr.String()
}
