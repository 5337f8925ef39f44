// Package corpustest helps tests to find the public test data and to write small inputs.
package corpustest

import (
	"os"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Root returns the root of the checkout, which lies above a test's working folder.
func Root() string {
	folder, _ := os.Getwd() // Without one, every path is relative and fails where it is opened.
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
	}
	return folder
}

// Path returns a path in the folder "shared" beside the checkout. It skips the test where that is absent.
func Path(tb testing.TB, elements ...string) string {
	tb.Helper()
	shared := filepath.Join(Root(), "..", "shared")
	if _, err := os.Stat(shared); err != nil {
		tb.Skipf("skipped: the public test data is not at %s", shared)
	}
	return filepath.Join(shared, filepath.Join(elements...))
}

// Read returns the Kubernetes objects at paths.
func Read(tb testing.TB, paths ...string) []*policy.Source {
	tb.Helper()
	batch, err := (&manifest.Reader{Lenient: true}).Read(paths...)
	if err != nil {
		tb.Fatal(err)
	}
	return batch.Sources
}

// Parse returns the documents of a YAML text, as if read from test.yaml.
func Parse(tb testing.TB, text string) []*policy.Source {
	tb.Helper()
	documents, err := manifest.Parse("test.yaml", []byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	sources := make([]*policy.Source, len(documents))
	for i, document := range documents {
		sources[i] = document.Source
	}
	return sources
}

// Object returns the one object of a YAML text.
func Object(tb testing.TB, text string) doc.Object {
	tb.Helper()
	sources := Parse(tb, text)
	if len(sources) != 1 {
		tb.Fatalf("found %d documents, want 1", len(sources))
	}
	return sources[0].Object
}
