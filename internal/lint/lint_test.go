package lint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/lint"
)

// TestFindings holds each file to its comments: a line with "# want CHECK" has that finding, and no other line has any.
func TestFindings(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.yaml")
	unseen := lint.Names()
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var want, got []string
		for i, line := range strings.Split(string(text), "\n") {
			_, checks, _ := strings.Cut(line, "# want ")
			for check := range strings.FieldsSeq(checks) {
				want = append(want, fmt.Sprintf("%s:%03d %s", file, i+1, check))
			}
		}
		for _, finding := range lint.Run(t.Context(), corpustest.Read(t, file), lint.Options{}).Findings {
			got = append(got, fmt.Sprintf("%s:%03d %s", finding.Source.File, finding.Source.Line, finding.Check))
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return name == string(finding.Check) })
			if t.Logf("%s %s: %s. %s", finding.Source, finding.Check, finding.Message, finding.Fix); finding.Fix == "" || finding.PolicyID == "" {
				t.Errorf("%+v has no fix or no policy", finding)
			}
		}
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
			t.Errorf("findings (-want +got):\n%s", diff)
		}
	}
	if len(unseen) > 0 {
		t.Errorf("no file has a finding of %v", unseen)
	}
}

func TestExamplesAreClean(t *testing.T) {
	result := lint.Run(t.Context(), corpustest.Read(t, filepath.Join(corpustest.Root(), "examples")), lint.Options{})
	if len(result.Findings) > 0 || result.Silenced > 0 || result.Documents == 0 {
		t.Errorf("%s: %+v", result, result.Findings)
	}
}
