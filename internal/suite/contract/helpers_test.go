package contract_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract"
)

const (
	contractFile   = "contract/policy.yaml"
	resultsFile    = "expected/results.yaml"
	vapFile        = "vap/policy.yaml"
	kyvernoFile    = "kyverno/policy.yaml"
	gatekeeperFile = "gatekeeper/policy.yaml"
)

// edit replaces text in a file. With no old text it appends, to a file that need not exist.
type edit struct{ file, old, new string }

// runExample runs an edited copy of the project's example.
func runExample(t *testing.T, edits ...edit) (contract.Result, error) {
	t.Helper()
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS(filepath.Join(corpustest.Root(), "examples", "replica-floor"))); err != nil {
		t.Fatal(err)
	}
	// A loaded machine must not fail a test, so the budget is one that nothing misses.
	for _, e := range append([]edit{{contractFile, "50ms", "1h"}}, edits...) {
		path := filepath.Join(root, e.file)
		before, _ := os.ReadFile(path)
		after := string(before) + e.new
		if e.old != "" {
			if after = strings.Replace(string(before), e.old, e.new, 1); after == string(before) {
				t.Fatalf("%s has no %q", e.file, e.old)
			}
		}
		write(t, path, after)
	}
	return contract.Run(t.Context(), filepath.Join(root, contractFile), contract.Options{})
}

// runText runs a contract that lies in a folder of its own.
func runText(t *testing.T, text string) contract.Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "contract.yaml")
	write(t, path, text)
	result, err := contract.Run(t.Context(), path, contract.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func cellName(record report.Record) string {
	return record.Implementation + "/" + cmp.Or(record.Case, record.Check)
}

// failures has, for each "implementation/case" that fails, a part of its problem.
type failures map[string]string

func (want failures) check(t *testing.T, result contract.Result) {
	t.Helper()
	if len(result.Records) == 0 {
		t.Fatal("nothing was checked")
	}
	failed := map[string]bool{}
	for _, record := range result.Records {
		if name := cellName(record); !*record.OK {
			failed[name] = true
			if part, wanted := want[name]; !wanted || !strings.Contains(record.Problem, part) {
				t.Errorf("%s fails with %q, want %q", name, record.Problem, cmp.Or(part, "a pass"))
			}
		}
	}
	for name := range want {
		if !failed[name] {
			t.Errorf("%s does not fail", name)
		}
	}
}

func everywhere(name, problem string) failures {
	return failures{"vap/" + name: problem, "gatekeeper/" + name: problem, "kyverno/" + name: problem}
}
