package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const chainsawModule = "github.com/kyverno/chainsaw@v0.2.15"

type outcome string

const (
	passed  outcome = "PASS"
	failed  outcome = "FAIL"
	skipped outcome = "SKIP"
)

// findTests returns the folders that hold a test. It is an error if there is none.
func findTests(suites []string, only *regexp.Regexp) (tests []string, err error) {
	for _, suite := range suites {
		// With the separator, a link to a folder is followed.
		err := filepath.WalkDir(suite+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.Name() == "chainsaw-test.yaml" || entry.Name() == "chainsaw-test.yml") && only.MatchString(filepath.Dir(file)) {
				tests = append(tests, filepath.Dir(file))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if tests == nil {
		return nil, fmt.Errorf("there is no chainsaw-test.yaml to run below %s", strings.Join(suites, ", "))
	}
	slices.Sort(tests)
	return slices.Compact(tests), nil
}

// findChainsaw looks on PATH, and otherwise builds it once into the user's cache folder.
func findChainsaw(ctx context.Context) (string, error) {
	if program, err := exec.LookPath("chainsaw"); err == nil {
		return program, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "sanmon", filepath.Base(chainsawModule))
	if program, err := exec.LookPath(filepath.Join(folder, "chainsaw")); err == nil {
		return program, nil
	}
	fmt.Fprintln(os.Stderr, "chainsaw is not on PATH; building", chainsawModule)
	install := exec.CommandContext(ctx, "go", "install", chainsawModule)
	install.Env = append(os.Environ(), "GOBIN="+folder)
	if output, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go install %s: %w\n%s", chainsawModule, err, output)
	}
	return filepath.Join(folder, "chainsaw"), nil
}

// somePassed is in Chainsaw's summary. It also exits with 0 if it ran nothing.
var somePassed = regexp.MustCompile(`(?m)^- Passed +tests [1-9]`)

func runTest(ctx context.Context, chainsaw, kubeconfig, folder string) (outcome, string) {
	command := exec.CommandContext(ctx, chainsaw, "test", "--no-color",
		"--fast-namespace-deletion", "--apply-timeout=10s", "--assert-timeout=25s", "--error-timeout=15s")
	command.Dir = folder
	command.Env = append(command.Environ(), "KUBECONFIG="+kubeconfig)
	output, err := command.CombinedOutput()
	switch {
	case err != nil:
		return failed, fmt.Sprintf("%s\n%s\n", output, err)
	case somePassed.Match(output):
		return passed, ""
	default:
		return skipped, ""
	}
}
