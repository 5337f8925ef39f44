package kyvernotest_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

// Kyverno passes every suite of the corpus, and each checks something.
func TestCorpus(t *testing.T) {
	root := corpustest.Path(t, "corpus")
	for _, folder := range []string{"kyverno-library", "kyverno-cli"} {
		found := 0
		err := filepath.WalkDir(filepath.Join(root, folder), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == kyvernotest.FileName {
				found++
				name, _ := filepath.Rel(root, filepath.Dir(file))
				t.Run(name, func(t *testing.T) { expectPass(t, file) })
			}
			return err
		})
		if err != nil || found == 0 {
			t.Fatalf("%s: found %d suites: %v", folder, found, err)
		}
	}
}

func expectPass(t *testing.T, file string) {
	t.Parallel()
	result, err := kyvernotest.Run(t.Context(), file, kyvernotest.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range result.Cases {
		if c.Status == suite.Failed {
			t.Errorf("%s: %s", c.Name, c.Message)
		}
	}
	if result.Count(suite.Passed)+result.Count(suite.Failed) == 0 {
		t.Errorf("nothing was checked: %+v", result.Cases)
	}
}
