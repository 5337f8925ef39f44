package gatortest_test

import (
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/gatortest"
)

func TestLibrarySuites(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(corpustest.Path(t, "corpus", "gatekeeper-library", "library"), "*", "*", "suite.yaml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no suites: %v", err)
	}
	for _, engine := range []string{gatekeeper.CEL, gatekeeper.Rego} {
		t.Run(engine, func(t *testing.T) {
			counts := map[suite.Status]int{}
			for _, file := range files {
				result, err := gatortest.Run(t.Context(), file, gatortest.Options{Gatekeeper: gatekeeper.Options{Engine: engine}})
				if err != nil {
					t.Error(err)
				}
				if result.Count(suite.Passed) == 0 {
					t.Errorf("%s: no case passed", file)
				}
				for _, warning := range result.Warnings {
					t.Log(warning)
				}
				for _, c := range result.Cases {
					counts[c.Status]++
					if c.Status == suite.Failed {
						t.Errorf("%s: %s: %s", c.Location, c.Name, c.Message)
					}
				}
			}
			t.Logf("%d suites: %v", len(files), counts)
		})
	}
}
