package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/explain"
	"sanmon.dev/sanmon/internal/policy"
)

// TestExplainAgreesWithCheck shows on the Pod Security policies of each language that a trace changes
// no record, and that every decision comes with the clauses that made it.
func TestExplainAgreesWithCheck(t *testing.T) {
	t.Parallel()
	workload, err := os.ReadFile(corpustest.Path(t, "bench", "reviews.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	reviews := strings.Join(strings.SplitAfterN(string(workload), "\n", 7)[:6], "")
	sets, _ := filepath.Glob(filepath.Join(corpustest.Path(t, "bench", "sets"), "*.yaml"))
	violations := 0
	for _, set := range sets {
		run := func(command string) (records []string) {
			cmd := exec.CommandContext(t.Context(), "sanmon", command, "-p", set, "-o", "jsonl", "-")
			cmd.Stdin = strings.NewReader(reviews)
			out, err := cmd.Output()
			if exitCode(err) > 1 {
				t.Fatalf("%s with %s: %v", command, set, err)
			}
			for line := range strings.Lines(string(out)) {
				var x explain.Explanation
				if err := json.Unmarshal([]byte(line), &x); err != nil {
					t.Fatal(err)
				}
				if command == "explain" && len(x.DecidedBy) == 0 {
					t.Errorf("%s: nothing decided %s of %s", set, x.Decision, x.PolicyID)
				}
				if x.Decision == policy.Violation {
					violations++
				}
				if record, _ := json.Marshal(x.Record); x.Decision != policy.NoMatch {
					records = append(records, string(record))
				}
			}
			slices.Sort(records)
			return records
		}
		if diff := cmp.Diff(run("check"), run("explain")); diff != "" {
			t.Errorf("%s (-check +explain):\n%s", set, diff)
		}
	}
	if violations == 0 {
		t.Error("no request violates a policy")
	}
}
