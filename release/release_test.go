package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestTheArchiveWorksOutsideTheCheckout(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out linking the program")
	}
	out := t.TempDir()
	if err := release("..", out, []string{runtime.GOOS + "/" + runtime.GOARCH}); err != nil {
		t.Fatal(err)
	}
	run := func(folder string, env []string, args ...string) string {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = folder, env
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", args, err, output)
		}
		return string(output)
	}
	sums, err := os.ReadFile(filepath.Join(out, "SHA256SUMS"))
	lines := strings.Split(strings.TrimSpace(string(sums)), "\n")
	if err != nil || len(lines) != 2 {
		t.Fatalf("%v: %s", err, sums)
	}
	var names []string
	for _, line := range lines {
		sum, name, _ := strings.Cut(line, "  ")
		if archive, err := os.ReadFile(filepath.Join(out, name)); err != nil || fmt.Sprintf("%x", sha256.Sum256(archive)) != sum {
			t.Errorf("%s does not have its checksum: %v", name, err)
		}
		run(out, nil, "tar", "xf", name)
		names = append(names, name)
	}

	unpacked, bare := filepath.Join(out, strings.TrimSuffix(names[0], ".tar.gz")), []string{"HOME=" + out}
	if output := run(unpacked, bare, "./sanmon", "check", "-p", "examples/policies", "--fail-on", "deny", "examples/manifests"); !strings.Contains(output, "3 violations (0 blocking)") {
		t.Error(output)
	}
	if version := strings.Trim(strings.Fields(run(unpacked, bare, "./sanmon", "version"))[2], "()"); !strings.Contains(names[0], "_"+version+"_") {
		t.Errorf("%s holds the version %s", names[0], version)
	}
	if text, err := os.ReadFile(filepath.Join(unpacked, "THIRD_PARTY_NOTICES")); !bytes.Contains(text, []byte("==> github.com/open-policy-agent/opa ")) {
		t.Errorf("OPA's license is missing: %v", err)
	}
	run(out, nil, "diff", "-r", "sanmon", filepath.Join(must(filepath.Abs("..")), "charts", "sanmon"))
}

func TestZip(t *testing.T) {
	archive := must(pack("a.zip", below("a", []file{{name: "sanmon.exe", mode: 0o755, data: []byte("text")}}), time.Now()))
	if text, err := fs.ReadFile(must(zip.NewReader(bytes.NewReader(archive), int64(len(archive)))), "a/sanmon.exe"); string(text) != "text" {
		t.Errorf("got %q, %v", text, err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
