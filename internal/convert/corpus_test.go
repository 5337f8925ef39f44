package convert_test

import (
	"path/filepath"
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/testfile"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
)

// corpusBudget is small: the libraries bring objects of their own to start from.
const corpusBudget = 40

func run(t *testing.T, options convert.Options, path string) []*convert.Result {
	t.Helper()
	found, err := convert.Run(t.Context(), corpustest.Read(t, path), options)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(found.Results, func(result *convert.Result) bool { return result.Status == convert.Unchanged })
}

func TestGatekeeperLibrary(t *testing.T) {
	library := corpustest.Path(t, "corpus", "gatekeeper-library", "library")
	for _, to := range []form.Target{form.VAP, form.Gatekeeper} {
		t.Run(string(to), func(t *testing.T) {
			results := run(t, convert.Options{Target: to, Engine: gatekeeper.Rego, Budget: corpusBudget}, library)
			folder := &convert.Folder{Path: t.TempDir()}
			if err := folder.Write(results); err != nil {
				t.Fatal(err)
			}
			if warnings := (&testfile.Converter{Folder: folder, Results: results, Target: to}).Convert(t.Context(), []string{library}); len(warnings) > 0 {
				t.Error(warnings)
			}
			passed := 0
			for _, result := range results {
				failed := slices.ContainsFunc(result.Findings, func(f convert.Finding) bool { return f.Refuses() && f.Name != "inventory" })
				for _, test := range result.Tests {
					passed, failed = passed+test.Passed, failed || len(test.Problems) > 0
				}
				if failed {
					t.Error(converttest.Describe(result))
				}
			}
			if passed < 2*len(results) || passed == 0 {
				t.Errorf("only %d cases ran on %d policies", passed, len(results))
			}
		})
	}
}

func TestVAPLibrary(t *testing.T) {
	folders, err := filepath.Glob(corpustest.Path(t, "corpus", "vap-library", "C-*"))
	if err != nil {
		t.Fatal(err)
	}
	for _, to := range []form.Target{form.KyvernoCEL, form.Gatekeeper} {
		converttest.Corpus(t, to, corpusBudget, 1, folders...)
	}
}
